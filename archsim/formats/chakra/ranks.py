"""Finds the files of a trace, and reads them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

from archsim.core.errors import InputError, excerpt
from archsim.core.host import require_memory
from archsim.formats.chakra.messages import Node, NodeType, decode_metadata, decode_node
from archsim.formats.chakra.wire import read_varint
from archsim.io.reading import read_chunks

MAX_NODES = 2**21  # Of all ranks together.
MAX_DEPENDENCIES = 2**24
MAX_RECORD_BYTES = 2**26
MAX_FILE_BYTES = 2**32  # Unpacked.
# Host memory that a trace takes once it has been read.
BYTES_PER_NODE = 500
BYTES_PER_ATTRIBUTE = 40
BYTES_PER_DEPENDENCY = 45
NODES_BETWEEN_CHECKS = 2**16
_FILE = re.compile(r"(.+)\.(\d{1,7})\.et(?:\.gz|\.bz2|\.xz)?", re.ASCII | re.IGNORECASE)
_COMMUNICATION = NodeType.SEND, NodeType.RECEIVE, NodeType.COLLECTIVE


@dataclass
class Rank:
    path: Path
    metadata: dict[str, Any]
    nodes: list[Node]

    def error(self, node: Node, cause: str) -> InputError:
        return InputError(self.path, None, f"{mention(node)}: {cause}")

    def whole(self, node: Node, name: str, default: int | None = None) -> int:
        """An attribute that is a count, in whichever type it was stored."""
        value = node.attributes.get(name, default)
        if value is None:
            raise self.error(node, f"it has no {name}")
        if not isinstance(value, (int, float)) or not 0 <= value < 2**80:
            raise self.error(node, f"its {name} is {excerpt(value)}, and must be a number from 0 up")
        return round(value)


@dataclass
class TraceSize:
    """Counts what has been read of a trace, over all ranks."""

    nodes: int = 0
    attributes: int = 0
    dependencies: int = 0

    def add(self, node: Node) -> None:
        self.nodes += 1
        self.attributes += len(node.attributes)
        self.dependencies += len(node.needs) + len(node.ctrl_deps)

    @property
    def host_bytes(self) -> int:
        attributes = self.attributes * BYTES_PER_ATTRIBUTE
        return self.nodes * BYTES_PER_NODE + attributes + self.dependencies * BYTES_PER_DEPENDENCY


def mention(node: Node) -> str:
    return f"node {node.id} ({excerpt(node.name)})"


def is_rank_file(path: str | Path) -> bool:
    return bool(_FILE.fullmatch(Path(path).name))


def files_with(prefix: Path) -> list[tuple[int, Path]]:
    """Each file of this prefix, with its rank."""
    return _traces_in(prefix.parent).get(prefix.name, [])


def prefixes_beside(path: Path) -> tuple[str, set[str]]:
    """Returns the prefix of a rank's file, and the prefixes of the other traces in its folder."""
    own = _FILE.sub(r"\1", path.name)
    return own, _traces_in(path.parent).keys() - {own}


def find_ranks(given: str | Path) -> dict[int, Path]:
    """The files of the trace that a prefix, one of those files, or their folder names. Empty if there is none."""
    path = Path(given)
    found = files_with(path)
    if os.path.isdir(path) and not found:  # noqa: PTH112 (it takes any text without raising)
        traces = _traces_in(path)
        if len(traces) > 1:
            names = ", ".join(str(path / name) for name in sorted(traces)[:5])
            raise InputError(path, None, f"the folder holds {len(traces):,} traces; name one, such as {names}")
        found = next(iter(traces.values()), [])
    elif not found and os.path.isfile(path) and (match := _FILE.fullmatch(path.name)):  # noqa: PTH113
        found = files_with(path.parent / match[1])
    files: dict[int, Path] = {}
    for rank, file in found:
        if files.setdefault(rank, file) != file:
            raise InputError(file, None, f"{files[rank].name} is rank {rank} too; keep one of them")
    return files


def read_trace(given: str | Path, host_bytes: Callable[[TraceSize], int] = attrgetter("host_bytes")) -> list[Rank]:
    """Reads every rank of a trace.

    `host_bytes` estimates the memory that the caller will need for a trace of some size. Reading stops with a
    refusal as soon as the host does not have that much.
    """
    files = find_ranks(given)
    if not files:
        raise InputError(given, None, "there is no Chakra trace here; its files are PREFIX.0.et, PREFIX.1.et and so on")
    size = TraceSize()

    def count(node: Node) -> None:
        size.add(node)
        if size.nodes > MAX_NODES or size.dependencies > MAX_DEPENDENCIES:
            raise _Stop(f"the trace passes the limit of {MAX_NODES:,} nodes or {MAX_DEPENDENCIES:,} dependencies")
        if size.nodes % NODES_BETWEEN_CHECKS == 0:
            require_memory(host_bytes(size), f"{given}, in its first {size.nodes:,} nodes alone,")

    ranks = [_read_rank(path, count) for path in files.values()]
    require_memory(host_bytes(size), f"{given}, with {size.nodes:,} nodes,")
    if (gap := next((n for n, rank in enumerate(files) if n != rank), None)) is not None:
        raise missing_rank(ranks, gap, f"though there is a rank {max(files)}")
    return ranks


def missing_rank(ranks: list[Rank], number: int, evidence: str) -> InputError:
    """Names the first node that would talk to it."""
    for rank in ranks:
        for node in rank.nodes:
            peer = node.attributes.get("comm_dst" if node.type == NodeType.SEND else "comm_src")
            joins = node.type == NodeType.COLLECTIVE and "comm_size" in node.attributes
            if node.type in _COMMUNICATION and (peer == number or (joins and "pg_name" not in node.attributes)):
                return rank.error(node, f"it needs rank {number}, but {file_of(ranks, number)} is missing")
    return InputError(file_of(ranks, number), None, f"the file of rank {number} is missing, {evidence}")


def file_of(ranks: list[Rank], number: int) -> Path:
    """Where that rank would be."""
    path = ranks[0].path
    return path.with_name(_FILE.sub(rf"\1.{number}.et", path.name))


def _traces_in(folder: Path) -> dict[str, list[tuple[int, Path]]]:
    try:
        matches = [match for path in folder.iterdir() if (match := _FILE.fullmatch(path.name))]
    except (OSError, ValueError):
        return {}
    traces: dict[str, list[tuple[int, Path]]] = {}
    for match in sorted(matches, key=lambda match: (int(match[2]), match[0])):
        if not match[0].startswith("._"):  # What macOS puts beside each file of an archive.
            traces.setdefault(match[1], []).append((int(match[2]), folder / match[0]))
    return traces


def _read_rank(path: Path, count: Callable[[Node], None]) -> Rank:
    metadata: dict[str, Any] | None = None
    nodes: list[Node] = []
    try:
        for record in _records(path):
            if metadata is None:
                metadata = decode_metadata(record)
                continue
            nodes.append(decode_node(record))
            count(nodes[-1])
    except (_Stop, ValueError, IndexError, TypeError) as error:
        where = (
            f"after {mention(nodes[-1])}" if nodes else "in its metadata" if metadata is None else "in its first node"
        )
        cause = error if isinstance(error, _Stop) else "the file is damaged, or is not a Chakra trace"
        raise InputError(path, None, f"{where}: {cause}") from None
    if metadata is None:
        raise InputError(path, None, "the file is empty")
    return Rank(path, metadata, nodes)


class _Stop(Exception):
    """Why the next record cannot be had."""


def _records(path: Path) -> Iterator[bytes]:
    data, total = b"", 0
    try:
        for chunk in read_chunks(path):
            data, at, total = data + chunk, 0, total + len(chunk)
            if total > MAX_FILE_BYTES:
                raise _Stop(f"the file is longer than the limit of {MAX_FILE_BYTES >> 30} GiB")
            while True:
                try:
                    size, start = read_varint(data, at)
                except IndexError:
                    break
                if size > MAX_RECORD_BYTES:
                    raise _Stop(f"a record is over the limit of {MAX_RECORD_BYTES >> 20} MiB; is this a Chakra trace?")
                if start + size > len(data):
                    break
                at = start + size
                yield data[start:at]
            data = data[at:]
    except InputError as error:
        raise _Stop(str(error).removeprefix(f"{path}: ")) from None
    if data:
        raise _Stop(f"the file is cut off at offset {total}")
