"""Reads an edge list, in which each line has two vertex ids and perhaps further columns, which are ignored."""

import re
from collections.abc import Callable

from archsim.core.arrays import Ints
from archsim.core.errors import excerpt
from archsim.formats.delimited import BadLine
from archsim.formats.graphs.cells import cells_of, count_filled, plain_pairs, separator_of, split, whole_number
from archsim.formats.graphs.graph import Graph
from archsim.formats.graphs.matrix_market import BANNER
from archsim.formats.graphs.numbering import Ids

MAX_UNNAMED_COLUMNS = 8  # A wider table without a header is more likely a matrix than a list of edges.
# These match a column's name, in lower case and without punctuation.
_SOURCE = re.compile(r"(source|src|from)(node|vertex)?n?(id)?|(node|vertex|id)1|u")
_TARGET = re.compile(r"(target|dst|dest|destination|to)(node|vertex)?n?(id)?|(node|vertex|id)2|v")
_NO_VERTEX = re.compile(r"|unnamed0|(edge|row)?(id|index|no|nr|number)|edge|weight|value|time|timestamp|date|year")
_NUMBER_FIRST = re.compile(r'[\s",;]*[-+.\N{MINUS SIGN}]?\d')
_BIPARTITE = re.compile(r"%\s*bip\s+\w+\s*$")  # KONECT's files start so.
_HOW_TO_NAME = "name the edges' two columns 'source' and 'target' in a header"


class EdgeList:
    """Parses the lines of an edge list. Its methods raise BadLine. `warn` takes a doubt about the first edge."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._header: str | None = None
        self._first_cells: list[str] = []  # The cells of the first edge, which decide how many columns there are.
        self._columns = 0
        self._ends = (0, 1)  # The columns that hold an edge's ends.

    def comment(self, line: str) -> None:
        """Takes a line without cells."""
        if BANNER.match(line):
            raise BadLine("a Matrix Market banner must come before everything but comments")
        if _BIPARTITE.match(line):
            raise BadLine("the graph is bipartite, and its two sides use the same ids; give each vertex its own id")

    def parse(self, line: str) -> tuple[int, int] | None:
        """Returns the ids of an edge, or None for the header."""
        cells = cells_of(line)
        if not self._columns:
            if _is_header(line) and (self._header is None or _named_ends(split(line, _header_separator(line)))):
                self._header = line  # If it names the ends, then the text above it was a title.
                return None
            self._learn_columns(line, cells)
        if not count_filled(cells) <= self._columns <= len(cells):
            raise BadLine(f"expected {self._columns} columns, as in the first edge, not {count_filled(cells)}")
        first, second = self._ends
        return whole_number(cells[first], "a vertex id"), whole_number(cells[second], "a vertex id")

    def parse_plain(self, text: bytes) -> Ints | None:
        """Returns the edges of many lines at once, or None if `parse` must look at each line."""
        return plain_pairs(text, self._columns) if self._columns and self._ends == (0, 1) else None

    def finish(self, pairs: Ids) -> Graph:
        """Returns the graph of all edges. A BadLine from here is about the first line that has cells."""
        if not len(pairs):
            raise BadLine("the file holds no edges")
        if self._header is None and len(pairs) > 1:
            self._check_for_other_formats(pairs)
        return Graph.from_ids(pairs)

    def _learn_columns(self, line: str, cells: list[str]) -> None:
        """Decides from the first edge, and from the header above it, which columns there are."""
        if self._header is not None and _is_header(line):
            raise BadLine(
                f"{excerpt(line.strip())} is not an edge: vertex ids are whole numbers, and only one line may be a "
                "header; put # before other text"
            )
        if count_filled(cells) < 2:
            raise BadLine(f"an edge is two vertex ids, not {excerpt(line.strip())}")
        self._first_cells = cells
        if self._header is None:
            self._columns = count_filled(cells) if separator_of(line) == "\t" else len(cells)
            if count_filled(cells) > MAX_UNNAMED_COLUMNS:
                raise BadLine(f"there are {len(cells):,} columns; if this is a list of edges, {_HOW_TO_NAME}")
            return
        separator = separator_of(line)
        names = split(self._header, separator if separator in self._header else _header_separator(self._header))
        self._columns = max(count_filled(names), 2)
        if not count_filled(cells) <= count_filled(names) <= len(cells):
            raise BadLine(
                f"there are {count_filled(cells)} columns, but the header {excerpt(self._header.strip())} names "
                f"{count_filled(names)}; name each column, or put # before a title"
            )
        self._ends = _columns_of_ends(names[: self._columns])

    def _check_for_other_formats(self, pairs: Ids) -> None:
        """Looks for the formats whose lines also pass for edges: a line of counts at the top, or a dense matrix."""
        first, second = pairs[0]
        following = len(pairs) - 1
        if self._columns == len(pairs) > 2 and pairs.max() <= 1:
            raise BadLine(f"this looks like a dense adjacency matrix; if it is a list of edges, {_HOW_TO_NAME}")
        if self._first_cells[2:] == [str(following)] and min(first, second) >= pairs[1:].max():
            raise BadLine(
                f"this looks like a matrix's size line; add the %%MatrixMarket banner or, for an edge, {_HOW_TO_NAME}"
            )
        if second == following and first >= pairs[1:].max():
            self._warn(f"'{first} {second}' is read as an edge; if it counts the vertices and edges, put # before it")


def _header_separator(line: str) -> str:
    """Returns the separator of a line of text, whose cells may have spaces in them."""
    return next((mark for mark in "\t;,|" if mark in line), " ")


def _is_header(line: str) -> bool:
    """Returns whether a line has names where an edge has its two ids."""
    return not any(map(_NUMBER_FIRST.match, split(line, _header_separator(line))[:2]))


def _matching(pattern: re.Pattern[str], header: list[str]) -> list[int]:
    """Returns the columns whose names match a pattern."""
    return [column for column, name in enumerate(header) if pattern.fullmatch(re.sub(r"[\W_]", "", name.lower()))]


def _named_ends(header: list[str]) -> tuple[int, int] | None:
    """Returns the two columns that a header names as source and target, in ascending order, if it does."""
    sources = _matching(_SOURCE, header)
    targets = _matching(_TARGET, header)
    if len(sources) == len(targets) == 1:
        return min(*sources, *targets), max(*sources, *targets)
    return None


def _columns_of_ends(header: list[str]) -> tuple[int, int]:
    """Returns the columns that a header names as source and target, or else the first two."""
    if ends := _named_ends(header):
        return ends
    later = header[2:]
    if later and (_matching(_NO_VERTEX, header[:2]) or _matching(_SOURCE, later) or _matching(_TARGET, later)):
        raise BadLine(f"the header {excerpt(', '.join(header))} leaves the edges' ends in doubt; {_HOW_TO_NAME}")
    return 0, 1
