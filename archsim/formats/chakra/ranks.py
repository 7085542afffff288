"""Finds the files of a Chakra trace, which are PREFIX.0.et, PREFIX.1.et and so on, and reads them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeAlias

from archsim.core.errors import InputError, excerpt
from archsim.core.host import require_memory
from archsim.formats.chakra.messages import (
    COMMUNICATION_TYPES,
    Attributes,
    Node,
    NodeType,
    decode_metadata,
    decode_node,
)
from archsim.formats.chakra.records import StopReading, read_records

# The limits of a trace, over all its ranks.
MAX_NODES = 2**21
MAX_DEPENDENCIES = 2**24
# Host memory that a trace takes once it has been read.
BYTES_PER_NODE = 500
BYTES_PER_ATTRIBUTE = 40
BYTES_PER_DEPENDENCY = 45
NODES_BETWEEN_CHECKS = 2**16  # Of the host's memory.
MACOS_SIDECAR = "._"  # Starts the name of the file that macOS puts beside each file of an archive.

_FILE_NAME = re.compile(r"(?P<prefix>.+)\.(?P<rank>\d{1,7})\.et(?:\.gz|\.bz2|\.xz)?", re.ASCII | re.IGNORECASE)
_MAX_WHOLE_NUMBER = 2**80
_MAX_TRACES_NAMED = 5  # In one message.


@dataclass
class RankFile:
    """The content of one rank's file."""

    path: Path
    metadata: Attributes
    nodes: list[Node]

    def describe(self, node: Node) -> str:
        """Returns how a message names a node of this file, such as "node 3 ('conv') of job.0.et"."""
        return f"{describe_node(node)} of {self.path}"

    def error(self, node: Node, cause: str) -> InputError:
        """Returns an error that names this file and one of its nodes."""
        return InputError(self.path, None, f"{describe_node(node)}: {cause}")

    def whole_number(self, node: Node, name: str, default: int | None = None) -> int:
        """Returns a node's attribute as an integer from 0 up, in whichever numeric type the file stored it.

        Without a default, the node must have the attribute.
        """
        value = node.attributes.get(name, default)
        if value is None:
            raise self.error(node, f"it has no {name}")
        if not isinstance(value, (int, float)) or not 0 <= value < _MAX_WHOLE_NUMBER:
            raise self.error(node, f"its {name} is {excerpt(value)}, and must be a number from 0 up")
        return round(value)


Trace: TypeAlias = list[RankFile]  # Indexed by rank.


class RankPath(NamedTuple):
    """A file of a trace, with the rank that its name gives."""

    rank: int
    path: Path


@dataclass
class TraceSize:
    """Counts the nodes of a trace, and their attributes and dependencies, over all ranks."""

    nodes: int = 0
    attributes: int = 0
    dependencies: int = 0

    def add(self, node: Node) -> None:
        """Counts one more node."""
        self.nodes += 1
        self.attributes += len(node.attributes)
        self.dependencies += len(node.data_deps) + len(node.ctrl_deps)

    @property
    def host_bytes(self) -> int:
        """The host memory that a trace of this size takes once it has been read."""
        return (
            self.nodes * BYTES_PER_NODE
            + self.attributes * BYTES_PER_ATTRIBUTE
            + self.dependencies * BYTES_PER_DEPENDENCY
        )


def is_rank_file(path: str | Path) -> bool:
    """Returns whether a path is named like the file of one rank, such as job.3.et or job.3.et.gz."""
    return bool(_FILE_NAME.fullmatch(Path(path).name))


def files_with(prefix: Path) -> list[RankPath]:
    """Returns the files of the trace that has this prefix, in the order of their ranks."""
    return _traces_in(prefix.parent).get(prefix.name, [])


def prefixes_beside(path: Path) -> tuple[str, set[str]]:
    """Returns the prefix of a rank's file, and the prefixes of the other traces in its folder."""
    prefix = _FILE_NAME.sub(r"\g<prefix>", path.name)
    return prefix, _traces_in(path.parent).keys() - {prefix}


def find_ranks(location: str | Path) -> dict[int, Path]:
    """Returns each rank's file of the trace at a location, or an empty dict if no trace is there.

    The location is the trace's prefix, one of its files, or a folder that holds no other trace.
    """
    paths: dict[int, Path] = {}
    for rank, path in _files_at(Path(location)):
        if rank in paths:
            raise InputError(path, None, f"{paths[rank].name} is rank {rank} too; keep one of them")
        paths[rank] = path
    return paths


def read_trace(location: str | Path, host_bytes: Callable[[TraceSize], int] = attrgetter("host_bytes")) -> Trace:
    """Reads every rank of the trace at a location, which is as `find_ranks` takes it.

    `host_bytes` estimates the memory that the caller will need for a trace of some size. Reading stops with a
    refusal as soon as the host does not have that much.
    """
    paths = find_ranks(location)
    if not paths:
        cause = "there is no Chakra trace here; its files are PREFIX.0.et, PREFIX.1.et and so on"
        raise InputError(location, None, cause)
    size = TraceSize()

    def count_and_check(node: Node) -> None:
        size.add(node)
        if size.nodes > MAX_NODES or size.dependencies > MAX_DEPENDENCIES:
            raise StopReading(f"the trace passes the limit of {MAX_NODES:,} nodes or {MAX_DEPENDENCIES:,} dependencies")
        if size.nodes % NODES_BETWEEN_CHECKS == 0:
            require_memory(host_bytes(size), f"{location}, in its first {size.nodes:,} nodes alone,")

    trace = [_read_rank_file(path, count_and_check) for path in paths.values()]
    require_memory(host_bytes(size), f"{location}, with {size.nodes:,} nodes,")
    for rank in range(len(paths)):
        if rank not in paths:
            raise missing_rank_error(trace, rank, f"though there is a rank {max(paths)}")
    return trace


def describe_node(node: Node) -> str:
    """Returns how a message names a node, such as "node 3 ('conv')"."""
    return f"node {node.id} ({excerpt(node.name)})"


def expected_path(trace: Trace, rank: int) -> Path:
    """Returns the path that a rank's file would have, for a message which says that the file is missing."""
    first = trace[0].path
    return first.with_name(_FILE_NAME.sub(rf"\g<prefix>.{rank}.et", first.name))


def missing_rank_error(trace: Trace, rank: int, evidence: str) -> InputError:
    """Returns the error for a rank that has no file. It names the first node that communicates with that rank.

    If no node does, the message ends with `evidence`, which says why the rank should exist.
    """
    missing = expected_path(trace, rank)
    for rank_file in trace:
        for node in rank_file.nodes:
            if _communicates_with(node, rank):
                return rank_file.error(node, f"it needs rank {rank}, but {missing} is missing")
    return InputError(missing, None, f"the file of rank {rank} is missing, {evidence}")


def _communicates_with(node: Node, rank: int) -> bool:
    """Returns whether a node names the rank as its peer, or is a collective of all ranks."""
    if node.type not in COMMUNICATION_TYPES:
        return False
    if node.attributes.get("comm_dst" if node.type == NodeType.SEND else "comm_src") == rank:
        return True
    return node.type == NodeType.COLLECTIVE and "comm_size" in node.attributes and "pg_name" not in node.attributes


def _files_at(location: Path) -> list[RankPath]:
    """Returns the files of a trace, taking the location first for a prefix, then for a folder, then for a file."""
    if files := files_with(location):
        return files
    # Unlike Path's methods, os.path's take any text without raising.
    if os.path.isdir(location):  # noqa: PTH112
        traces = _traces_in(location)
        if len(traces) > 1:
            names = ", ".join(str(location / prefix) for prefix in sorted(traces)[:_MAX_TRACES_NAMED])
            raise InputError(location, None, f"the folder holds {len(traces):,} traces; name one, such as {names}")
        return next(iter(traces.values()), [])
    if os.path.isfile(location) and (match := _FILE_NAME.fullmatch(location.name)):  # noqa: PTH113
        return files_with(location.parent / match["prefix"])
    return []


def _traces_in(folder: Path) -> dict[str, list[RankPath]]:
    """Returns the files of each trace in a folder, by the trace's prefix and in the order of their ranks."""
    try:
        names = [path.name for path in folder.iterdir() if not path.name.startswith(MACOS_SIDECAR)]
    except (OSError, ValueError):
        return {}
    matches = [match for name in names if (match := _FILE_NAME.fullmatch(name))]
    matches.sort(key=lambda match: (int(match["rank"]), match.string))
    traces: dict[str, list[RankPath]] = {}
    for match in matches:
        traces.setdefault(match["prefix"], []).append(RankPath(int(match["rank"]), folder / match.string))
    return traces


def _read_rank_file(path: Path, on_node: Callable[[Node], None]) -> RankFile:
    """Reads one rank's metadata and nodes. `on_node` is called with each node, and may raise StopReading."""
    metadata: Attributes | None = None
    nodes: list[Node] = []
    try:
        for record in read_records(path):
            if metadata is None:
                metadata = decode_metadata(record)
            else:
                nodes.append(decode_node(record))
                on_node(nodes[-1])
    except (StopReading, ValueError, IndexError) as error:
        if nodes:
            where = f"after {describe_node(nodes[-1])}"
        elif metadata is None:
            where = "in its metadata"
        else:
            where = "in its first node"
        cause = error if isinstance(error, StopReading) else "the file is damaged, or is not a Chakra trace"
        raise InputError(path, None, f"{where}: {cause}") from None
    if metadata is None:
        raise InputError(path, None, "the file is empty")
    return RankFile(path, metadata, nodes)
