"""Reads a square Matrix Market file in coordinate form as a graph, with an edge for each entry."""

import re

import numpy as np

from archsim.core.arrays import Ints
from archsim.core.errors import excerpt
from archsim.formats.delimited import BadLine
from archsim.formats.graphs.cells import cells_of, count_filled, plain_pairs, whole_number
from archsim.formats.graphs.graph import Graph, why_too_large
from archsim.formats.graphs.numbering import Ids

BANNER = re.compile(r'[\s"]*%+\s*MatrixMarket(?![^\s,;"])', re.IGNORECASE)
_COLUMNS_OF_FIELD = {"pattern": 2, "real": 3, "double": 3, "integer": 3, "unsigned-integer": 3, "complex": 4}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
_VALUE = re.compile(r"[-+\N{MINUS SIGN}]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[ed][-+]?\d+)?|nan|inf|infinity)", re.I)


class MatrixMarket:
    """Parses the lines that follow a banner. Its methods raise BadLine."""

    def __init__(self, banner: str) -> None:
        words = re.findall(r'[^\s,;"]+', BANNER.sub("", banner).lower())
        if words[:2] == ["matrix", "array"]:
            raise BadLine("this is a dense 'array' matrix; a graph needs the 'coordinate' form")
        if len(words) != 4 or words[:2] != ["matrix", "coordinate"]:
            raise BadLine(f"the banner must go on 'matrix coordinate FIELD SYMMETRY', not {excerpt(' '.join(words))}")
        self._field, symmetry = words[2:]
        if self._field not in _COLUMNS_OF_FIELD:
            raise BadLine(f"the field {excerpt(self._field)} is none of {', '.join(_COLUMNS_OF_FIELD)}")
        if symmetry not in _SYMMETRIES:
            raise BadLine(f"the symmetry {excerpt(symmetry)} is none of {', '.join(_SYMMETRIES)}")
        self._columns = _COLUMNS_OF_FIELD[self._field]
        self._size = 0  # It is 0 until the size line has been read.
        self._declared = 0
        self._entries = 0

    def comment(self, line: str) -> None:
        """Takes a line without cells."""
        if BANNER.match(line):
            raise BadLine("a second banner; a file holds one matrix")

    def parse(self, line: str) -> tuple[int, int] | None:
        """Returns the row and the column of an entry, or None for the size line."""
        cells = cells_of(line)
        cells = cells[: count_filled(cells)]
        if not self._size:
            self._parse_size(cells)
            return None
        if len(cells) != self._columns:
            raise BadLine(f"an entry of a '{self._field}' matrix has {self._columns} numbers, not {len(cells)}")
        row = whole_number(cells[0], "the row")
        column = whole_number(cells[1], "the column")
        if not (1 <= row <= self._size and 1 <= column <= self._size):
            raise BadLine(f"the entry ({row}, {column}) is outside the declared size: indices are 1 to {self._size}")
        for value in cells[2:]:
            if not _VALUE.fullmatch(value):
                raise BadLine(f"the value is {excerpt(value)}, which is not a number")
        self._entries += 1
        if self._entries > self._declared:
            raise BadLine(f"there are more entries than the {self._declared:,} that the size line declares")
        return row, column

    def parse_plain(self, text: bytes) -> Ints | None:
        """Returns the entries of many lines at once, or None if `parse` must look at each line."""
        pairs = plain_pairs(text, self._columns) if self._size else None
        if pairs is None or pairs.min() < 1 or pairs.max() > self._size or self._entries + len(pairs) > self._declared:
            return None
        self._entries += len(pairs)
        return pairs

    def finish(self, pairs: Ids) -> Graph:
        """Returns the graph of all entries. A BadLine from here is about the size line."""
        if not self._size:
            raise BadLine("the file ends before the size line, 'rows columns entries'")
        if self._entries < self._declared:
            raise BadLine(f"the size line declares {self._declared:,} entries, but the file has {self._entries:,}")
        numbers = pairs.astype(np.int64, copy=False) - 1
        return Graph.from_numbers(np.arange(1, self._size + 1), numbers[:, 0], numbers[:, 1])

    def _parse_size(self, cells: list[str]) -> None:
        if len(cells) != 3:
            raise BadLine(f"expected the size line, 'rows columns entries', not {excerpt(' '.join(cells))}")
        rows = whole_number(cells[0], "the number of rows")
        columns = whole_number(cells[1], "the number of columns")
        self._declared = whole_number(cells[2], "the number of entries")
        if rows != columns:
            raise BadLine(f"the matrix has {rows:,} rows and {columns:,} columns; a graph needs a square matrix")
        if rows == 0:
            raise BadLine("the matrix has no rows, so the graph has no vertices")
        if cause := why_too_large(rows, self._declared):
            raise BadLine(cause)
        self._size = rows
