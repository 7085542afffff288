"""An undirected graph without loops or repeated edges, and the limits on its size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.core.arrays import Ints
from archsim.core.host import memory_bytes
from archsim.formats.graphs.numbering import Ids, number_ids

MAX_VERTICES = 2**26
MAX_EDGES = 2**28  # As they are listed, with loops and repeats.
# The host's memory for a graph, for its copy in simulated memory, and for checking a result.
BYTES_PER_VERTEX = 200
BYTES_PER_EDGE = 160
_VERTEX_BITS = 32  # An edge is sorted as one word, which holds both of its ends.


def why_too_large(vertices: int, edges: int) -> str | None:
    """Returns why a graph of this size is refused, or None if it is not."""
    if vertices > MAX_VERTICES:
        return f"a graph has at most {MAX_VERTICES:,} vertices, not {vertices:,}"
    if edges > MAX_EDGES:
        return f"a graph has at most {MAX_EDGES:,} edges, not {edges:,}"
    if BYTES_PER_VERTEX * vertices + BYTES_PER_EDGE * edges > memory_bytes():
        size = f"{vertices:,} vertices and {edges:,} edges" if vertices else f"{edges:,} edges"
        return f"{size} need more than the {memory_bytes() / 2**30:,.1f} GiB of memory that this host has to spare"
    return None


class Graph(NamedTuple):
    """A graph in compressed sparse rows. Its vertices are numbered from 0, in the order of their ids."""

    ids: Ids  # What the file calls each vertex, in ascending order.
    bounds: Ints  # Vertex v has the neighbours from bounds[v] up to bounds[v + 1].
    neighbours: Ints  # Each edge is here twice, once for each end. A vertex's neighbours are in ascending order.

    @classmethod
    def from_numbers(cls, ids: Ids, first: Ints, second: Ints) -> Graph:
        """Returns the graph with an edge between the vertices numbered first[k] and second[k], for each k."""
        words = np.concatenate([first << _VERTEX_BITS | second, second << _VERTEX_BITS | first])
        words.sort()
        owners = words >> _VERTEX_BITS
        neighbours = words & (2**_VERTEX_BITS - 1)
        is_kept = owners != neighbours
        is_kept[1:] &= words[1:] != words[:-1]
        degrees = np.bincount(owners[is_kept], minlength=len(ids))
        return cls(ids, np.append(0, np.cumsum(degrees)), neighbours[is_kept])

    @classmethod
    def from_ids(cls, pairs: Ids) -> Graph:
        """Returns the graph with an edge for each row of two ids. Its vertices are the ids that occur."""
        ids, numbers = number_ids(pairs.ravel())
        return cls.from_numbers(ids, numbers[0::2], numbers[1::2])

    @property
    def vertices(self) -> int:
        """The number of vertices, including those without an edge."""
        return len(self.ids)

    @property
    def edges(self) -> int:
        """The number of undirected edges."""
        return len(self.neighbours) // 2

    def degrees(self) -> Ints:
        """Returns how many neighbours each vertex has."""
        return np.diff(self.bounds)

    def owners(self) -> Ints:
        """Returns, for each entry of `neighbours`, the vertex whose neighbour it is."""
        return np.repeat(np.arange(self.vertices), self.degrees())

    def number_of(self, vertex_id: int) -> int | None:
        """Returns the number of the vertex with this id, or None if there is no such vertex."""
        if not int(self.ids[0]) <= vertex_id <= int(self.ids[-1]):
            return None
        number = int(np.searchsorted(self.ids, np.array(vertex_id, self.ids.dtype)))
        return number if self.ids[number] == vertex_id else None
