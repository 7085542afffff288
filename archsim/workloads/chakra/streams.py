"""The CUDA streams of a recorded rank."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from archsim.formats.chakra.messages import Node, NodeType
from archsim.formats.chakra.ranks import Rank

_COPIES = "Memcpy", "Memset"  # How the names of a copy engine's nodes start.


def streams_of(rank: Rank) -> list[list[Node]]:
    """Returns the GPU nodes of each stream, by their start times if all have one, or else in the file's order.

    Older converters wrote no `stream`, and gave a GPU node its stream as its `tid`. Such a `tid` is no CPU thread's.
    """
    threads = {node.attributes.get("tid") for node in rank.nodes if node.attributes.get("is_cpu_op")}
    streams: dict[Hashable, list[Node]] = defaultdict(list)
    for node in rank.nodes:
        given = node.attributes
        if given.get("is_cpu_op") or node.type <= NodeType.METADATA:
            continue
        if "stream" in given:
            streams[given["stream"]].append(node)
        elif "tid" in given and given["tid"] not in threads:
            streams[given["tid"]].append(node)
    for nodes in streams.values():
        if sum(node.start_micros == 0 for node in nodes) <= 1:  # The first may start at 0, which reads as no time.
            nodes.sort(key=lambda node: node.start_micros)
    return list(streams.values())


def side_nodes(streams: list[list[Node]]) -> set[int]:
    """Returns the ids of the nodes on every stream but the one whose kernels take longest."""

    def kernel_micros(nodes: list[Node]) -> int:
        return sum(node.micros for node in nodes if node.type == NodeType.COMPUTE and not node.name.startswith(_COPIES))

    busiest = max(streams, key=kernel_micros, default=None)
    return {node.id for nodes in streams if nodes is not busiest for node in nodes}
