"""Names whatever a trace says that a replay does not obey."""

from __future__ import annotations

from collections.abc import Iterable

from archsim.core.errors import excerpt
from archsim.formats.chakra.messages import BARRIER, Node, NodeType
from archsim.formats.chakra.ranks import Rank, mention

MOST_NAMED = 6
_OURS = "archsim_"
_PLACEMENT = {"is_cpu_op", "tid", "stream"}
_MESSAGE = {"comm_size", "comm_src", "comm_dst", "comm_tag", "pg_name", "comm_group"}
_OBEYED = {
    NodeType.INVALID: _PLACEMENT,
    NodeType.METADATA: _PLACEMENT,
    NodeType.LOAD: _PLACEMENT | {"tensor_size"},
    NodeType.STORE: _PLACEMENT | {"tensor_size"},
    NodeType.COMPUTE: _PLACEMENT | {"num_ops", "tensor_size"},
    NodeType.SEND: _PLACEMENT | _MESSAGE | {"comm_type"},  # Generators repeat the node's type as its comm_type.
    NodeType.RECEIVE: _PLACEMENT | _MESSAGE | {"comm_type"},
    NodeType.COLLECTIVE: _PLACEMENT | {"comm_type", "comm_size", "pg_name", "comm_group", "involved_dim"},
}
# Where they are not obeyed, these mean something only if they are not zero or empty.
_KNOWN = set().union(*_OBEYED.values(), {"comm_priority", "tensor_loc"})
# These say where a node or a trace came from, and have no bearing on time.
_PROVENANCE_OF_NODE = {"rf_id", "fw_parent", "seq_id", "scope", "fw_tid", "op_schema"}
_PROVENANCE_OF_TRACE = {"version", "schema", "pid", "time", "start_ts", "finish_ts", "input_file", "collective"}
_EXPECTED = {kind: names | _PROVENANCE_OF_NODE for kind, names in _OBEYED.items()}


def unobeyed(ranks: list[Rank]) -> list[str]:
    """Returns a warning for each kind of thing that is ignored, and one for all unknown attributes."""
    unknown: set[str] = set()
    first_with: dict[str, str] = {}  # For each warning, the first node that deserves it.
    for number, rank in enumerate(ranks):
        unknown.update(rank.metadata.keys() - _PROVENANCE_OF_TRACE)
        for node in rank.nodes:
            others = node.attributes.keys() - _EXPECTED[NodeType(node.type)]
            unknown.update(others - _KNOWN)
            for warning in _warnings_of(node, number, others & _KNOWN):
                if warning not in first_with:
                    first_with[warning] = f"{mention(node)} of {rank.path}"
    warnings = [f"{warning}, as in {place}" for warning, place in first_with.items()]
    if names := sorted(name for name in unknown if not name.startswith(_OURS)):
        listed = ", ".join(excerpt(name, 24) for name in names[:MOST_NAMED])
        if len(names) > MOST_NAMED:
            listed += f" and {len(names) - MOST_NAMED:,} more"
        warnings.append(f"unknown attributes are ignored: {listed}")
    return warnings


def _warnings_of(node: Node, rank: int, misplaced: set[str]) -> Iterable[str]:
    given = node.attributes
    for name in sorted(misplaced):
        if given[name]:
            yield f"the {name} of {NodeType(node.type).name.lower()} nodes is ignored"
    for field in node.unknown_fields:
        yield f"the field numbered {field}, which Chakra's schema 0.0.4 lacks, is ignored"
    if node.start_micros:
        yield "start times only order the nodes of a stream, and delay none"
    if node.type == NodeType.INVALID:
        yield "nodes without a type take no time"
    if node.type == NodeType.METADATA and node.micros:
        yield "the duration of metadata nodes is ignored"
    if node.type == NodeType.SEND and given.get("comm_src", rank) != rank:
        yield "a send leaves the rank of its file, though its comm_src is another"
    if node.type == NodeType.RECEIVE and given.get("comm_dst", rank) != rank:
        yield "a receive arrives at the rank of its file, though its comm_dst is another"
    if given.get("pg_name") and str(given.get("comm_group", given["pg_name"])) != str(given["pg_name"]):
        yield "comm_group is ignored where a pg_name differs from it"
    if given.get("is_cpu_op"):
        if given.get("stream"):
            yield "the stream of CPU nodes is ignored"
        if node.type <= NodeType.COMPUTE and not node.micros and (given.get("num_ops") or given.get("tensor_size")):
            yield "CPU nodes without a duration take no time, whatever their num_ops and tensor_size"
        if node.type > NodeType.COMPUTE and given.get("comm_size") and given.get("comm_type") != BARRIER:
            yield "communication with is_cpu_op and a comm_size runs between the GPUs, and not the hosts"
