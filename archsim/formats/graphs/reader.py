"""Takes a graph's file through the parser of its format, and says at which line a fault is."""

from pathlib import Path

import numpy as np

from archsim.core.errors import InputError
from archsim.formats.delimited import BadLine
from archsim.formats.graphs.cells import has_cells
from archsim.formats.graphs.edge_list import EdgeList
from archsim.formats.graphs.graph import Graph, why_too_large
from archsim.formats.graphs.matrix_market import BANNER, MatrixMarket
from archsim.formats.graphs.numbering import Ids
from archsim.io.notices import notify
from archsim.io.reading import text_chunks, whole_lines

MAX_LINE_BYTES = 2**20
_BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"  # `cat` puts it in the middle of a file.


def read_graph(path: str | Path) -> Graph:
    """Reads a Matrix Market file, which is known by its banner, or else an edge list. Raises InputError."""
    return _Reader(path).read()


class _Reader:
    """The state of reading one file."""

    def __init__(self, path: str | Path) -> None:
        self._path = path
        self._parser: EdgeList | MatrixMarket = EdgeList(self._warn)
        self._line = 0  # The number of the last line read.
        self._first_with_cells: int | None = None  # The number of the first line that is not blank or a comment.
        self._parts: list[Ids] = [np.zeros((0, 2), np.int64)]  # Each has a row of two ids per edge.
        self._edges = 0

    def read(self) -> Graph:
        try:
            for text in whole_lines(self._path, text_chunks(self._path), MAX_LINE_BYTES, lambda: self._line):
                self._scan(text)
        except BadLine as error:
            raise InputError(self._path, self._line, str(error)) from None
        pairs = np.concatenate(self._parts)
        self._parts.clear()
        try:
            graph = self._parser.finish(pairs)
        except BadLine as error:
            raise InputError(self._path, self._first_with_cells, str(error)) from None
        if cause := why_too_large(graph.vertices, graph.edges):
            raise InputError(self._path, None, cause)
        return graph

    def _scan(self, text: bytes) -> None:
        """Reads some whole lines. The file's top goes line by line, since that decides how to read the rest."""
        start = 0
        while not self._edges and start < len(text):
            end = text.index(b"\n", start) + 1
            self._scan_each_line(text[start:end])
            start = end
        rest = text[start:]
        pairs = self._parser.parse_plain(rest)
        if pairs is None:
            self._scan_each_line(rest)
        else:
            self._line += len(pairs)
            self._keep(pairs)
        if cause := why_too_large(0, self._edges):
            raise BadLine(cause)

    def _scan_each_line(self, text: bytes) -> None:
        pairs = []
        for line in text.decode().replace(_BYTE_ORDER_MARK, "").split("\n")[:-1]:
            self._line += 1
            if pair := self._parse(line):
                pairs.append(pair)
        if pairs:
            self._keep(np.array(pairs, np.int64 if max(map(max, pairs)) < 2**63 else object))

    def _parse(self, line: str) -> tuple[int, int] | None:
        """Returns the ids of the line's edge, if it has one."""
        if "\0" in line:
            raise BadLine("this is not a text file in UTF-8, or in UTF-16 with a byte-order mark")
        if has_cells(line):
            self._first_with_cells = self._first_with_cells or self._line
            return self._parser.parse(line)
        if self._first_with_cells is None and isinstance(self._parser, EdgeList) and BANNER.match(line):
            self._parser = MatrixMarket(line)
        else:
            self._parser.comment(line)
        return None

    def _keep(self, pairs: Ids) -> None:
        self._parts.append(pairs)
        self._edges += len(pairs)

    def _warn(self, doubt: str) -> None:
        notify(f"{self._path}:{self._first_with_cells}: {doubt}")
