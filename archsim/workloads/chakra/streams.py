"""Finds the CUDA streams of a recorded rank. A stream runs its nodes one at a time, and streams overlap."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import TypeAlias

from archsim.formats.chakra.messages import NO_WORK_TYPES, Node, NodeType
from archsim.formats.chakra.ranks import RankFile

Stream: TypeAlias = list[Node]  # In the order in which they run.

_COPY_PREFIXES = ("Memcpy", "Memset")  # These start the names of the nodes that run on a copy engine.


def streams_of(rank_file: RankFile) -> list[Stream]:
    """Returns the GPU nodes of each stream, by their start times if all have one, or else in the file's order.

    Older converters wrote no `stream`, and gave a GPU node its stream as its `tid`. Such a `tid` is no CPU thread's.
    """
    cpu_threads = {node.attributes.get("tid") for node in rank_file.nodes if node.attributes.get("is_cpu_op")}
    streams: dict[Hashable, Stream] = defaultdict(list)
    for node in rank_file.nodes:
        attributes = node.attributes
        if attributes.get("is_cpu_op") or node.type in NO_WORK_TYPES:
            continue
        if "stream" in attributes:
            streams[attributes["stream"]].append(node)
        elif "tid" in attributes and attributes["tid"] not in cpu_threads:
            streams[attributes["tid"]].append(node)
    for stream in streams.values():
        without_start = sum(node.start_micros == 0 for node in stream)
        if without_start <= 1:  # The first node may start at 0, which reads as having no start time.
            stream.sort(key=lambda node: node.start_micros)
    return list(streams.values())


def ids_on_side_streams(streams: list[Stream]) -> set[int]:
    """Returns the ids of the nodes on every stream of a GPU but its main one, whose kernels take longest."""
    main_stream = max(streams, key=_kernel_micros, default=None)
    return {node.id for stream in streams if stream is not main_stream for node in stream}


def _kernel_micros(stream: Stream) -> int:
    """Returns the total duration of a stream's compute nodes, leaving out memory copies."""
    kernels = (node for node in stream if node.type == NodeType.COMPUTE and not node.name.startswith(_COPY_PREFIXES))
    return sum(node.duration_micros for node in kernels)
