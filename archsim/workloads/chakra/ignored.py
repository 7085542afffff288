"""Warns of whatever a trace says that a replay does not obey."""

from __future__ import annotations

from collections.abc import Iterator

from archsim.core.errors import excerpt
from archsim.formats.chakra.messages import BARRIER, COMMUNICATION_TYPES, Node, NodeType
from archsim.formats.chakra.ranks import Trace
from archsim.workloads.chakra import extras

MAX_NAMES_LISTED = 6  # In the warning about unknown attributes.
MAX_NAME_LENGTH = 24

_ANY_NODE = {"is_cpu_op", "tid", "stream"}
# Generators of traces repeat a send's or a receive's type as its comm_type.
_MESSAGE = {"comm_size", "comm_src", "comm_dst", "comm_tag", "pg_name", "comm_group", "comm_type"}
_OBEYED = {  # The attributes that a replay obeys, by the type of their node.
    NodeType.INVALID: _ANY_NODE,
    NodeType.METADATA: _ANY_NODE,
    NodeType.LOAD: _ANY_NODE | {"tensor_size"},
    NodeType.STORE: _ANY_NODE | {"tensor_size"},
    NodeType.COMPUTE: _ANY_NODE | {"num_ops", "tensor_size"},
    NodeType.SEND: _ANY_NODE | _MESSAGE,
    NodeType.RECEIVE: _ANY_NODE | _MESSAGE,
    NodeType.COLLECTIVE: _ANY_NODE | {"comm_type", "comm_size", "pg_name", "comm_group", "involved_dim"},
}
# Attributes whose meaning is known. Where one is not obeyed, it deserves a warning unless it is zero or empty.
_KNOWN = set().union(*_OBEYED.values(), {"comm_priority", "tensor_loc"})
# Attributes that say where a node or a trace came from, and have no bearing on time.
_PROVENANCE_OF_NODE = {"rf_id", "fw_parent", "seq_id", "scope", "fw_tid", "op_schema"}
_PROVENANCE_OF_TRACE = {"version", "schema", "pid", "time", "start_ts", "finish_ts", "input_file", "collective"}
_EXPECTED = {node_type: names | _PROVENANCE_OF_NODE for node_type, names in _OBEYED.items()}


def warnings_of_ignored(trace: Trace) -> list[str]:
    """Returns warnings of what a replay ignores in a trace.

    Each kind of thing is named once, with the first node that has it. All unknown attributes share one warning.
    """
    unknown_names: set[str] = set()
    first_node_with: dict[str, str] = {}  # By warning.
    for rank, rank_file in enumerate(trace):
        unknown_names.update(rank_file.metadata.keys() - _PROVENANCE_OF_TRACE)
        for node in rank_file.nodes:
            unexpected = node.attributes.keys() - _EXPECTED[NodeType(node.type)]
            unknown_names.update(unexpected - _KNOWN)
            for warning in _warnings_of_node(node, rank, misplaced=unexpected & _KNOWN):
                if warning not in first_node_with:
                    first_node_with[warning] = rank_file.describe(node)
    warnings = [f"{warning}, as in {first_node}" for warning, first_node in first_node_with.items()]
    if names := sorted(name for name in unknown_names if not name.startswith(extras.PREFIX)):
        warnings.append(f"unknown attributes are ignored: {_short_list(names)}")
    return warnings


def _short_list(names: list[str]) -> str:
    """Returns the first few names, and how many more there are."""
    listed = ", ".join(excerpt(name, MAX_NAME_LENGTH) for name in names[:MAX_NAMES_LISTED])
    if len(names) > MAX_NAMES_LISTED:
        listed += f" and {len(names) - MAX_NAMES_LISTED:,} more"
    return listed


def _warnings_of_node(node: Node, rank: int, misplaced: set[str]) -> Iterator[str]:
    """Yields a warning for each thing that a replay ignores in one node of a rank.

    `misplaced` names the node's attributes that have a known meaning, but do not apply to its type.
    """
    attributes = node.attributes
    for name in sorted(misplaced):
        if attributes[name]:
            yield f"the {name} of {NodeType(node.type).name.lower()} nodes is ignored"
    for field in node.unknown_fields:
        yield f"the field numbered {field}, which Chakra's schema 0.0.4 lacks, is ignored"
    if node.start_micros:
        yield "start times only order the nodes of a stream, and delay none"
    if node.type == NodeType.INVALID:
        yield "nodes without a type take no time"
    if node.type == NodeType.METADATA and node.duration_micros:
        yield "the duration of metadata nodes is ignored"
    if node.type == NodeType.SEND and attributes.get("comm_src", rank) != rank:
        yield "a send leaves the rank of its file, though its comm_src is another"
    if node.type == NodeType.RECEIVE and attributes.get("comm_dst", rank) != rank:
        yield "a receive arrives at the rank of its file, though its comm_dst is another"
    pg_name = attributes.get("pg_name")
    if pg_name and str(attributes.get("comm_group", pg_name)) != str(pg_name):
        yield "comm_group is ignored where a pg_name differs from it"
    if attributes.get("is_cpu_op"):
        yield from _warnings_of_cpu_node(node)


def _warnings_of_cpu_node(node: Node) -> Iterator[str]:
    """Yields the further warnings that only a node with is_cpu_op can deserve."""
    attributes = node.attributes
    if attributes.get("stream"):
        yield "the stream of CPU nodes is ignored"
    if node.type in COMMUNICATION_TYPES:
        if attributes.get("comm_size") and attributes.get("comm_type") != BARRIER:
            yield "communication with is_cpu_op and a comm_size runs between the GPUs, and not the hosts"
    elif not node.duration_micros and (attributes.get("num_ops") or attributes.get("tensor_size")):
        yield "CPU nodes without a duration take no time, whatever their num_ops and tensor_size"
