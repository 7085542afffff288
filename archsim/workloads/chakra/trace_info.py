"""Says what a Chakra trace holds, for `archsim trace info`."""

from collections import Counter

from archsim.formats.chakra.messages import COMM_TYPES, NodeType
from archsim.formats.chakra.ranks import read_trace
from archsim.workloads.chakra import extras


def describe_chakra_trace(trace: str) -> list[tuple[str, str]]:
    """Reads all ranks of a trace, and returns rows of a label and a text."""
    ranks = read_trace(trace)
    extras.check_whole(ranks)
    metadata = ranks[0].metadata
    nodes = [node for rank in ranks for node in rank.nodes]
    type_names = {node_type.value: node_type.name.lower() for node_type in NodeType}
    node_types = Counter(type_names.get(node.type, "other") for node in nodes)
    collectives = Counter(
        COMM_TYPES.get(node.attributes["comm_type"], "other")
        for node in nodes
        if node.type == NodeType.COLLECTIVE and "comm_type" in node.attributes
    )
    files = str(ranks[0].path) if len(ranks) == 1 else f"{ranks[0].path} to {ranks[-1].path.name}"
    rows = [
        ("files", files),
        ("format", f"Chakra {metadata.get('schema') or metadata.get('version') or ''}".strip()),
        ("ranks", f"{len(ranks):,}"),
        ("nodes", _list_counts(node_types) or "none"),
    ]
    if collectives:
        rows.append(("collective calls", _list_counts(collectives)))
    if extras.is_export(ranks):
        version = f"with archsim_* attributes of version {metadata.get('archsim_version')}"
        rows.append(("exported from", f"{metadata.get('archsim_workload')}, {version}"))
    return rows


def _list_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
