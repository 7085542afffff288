"""A graph's neighbours in simulated memory, laid out so that no hub holds up a step."""

from typing import NamedTuple, Protocol

import numpy as np

from archsim.formats.graphs import Graph
from archsim.program import Array, Matrix, Memory, Ragged, kernel, parallel_range


class Visitor(Protocol):
    """What an algorithm does with a vertex's edges."""

    def visit(self, vertex: int, neighbours: Array[int]) -> None:
        """Handles some of a vertex's neighbours."""


class Adjacency(NamedTuple):
    """Each vertex's neighbours. Those of a *hub*, which has many, are cut into pieces that are dealt to all places."""

    rows: Ragged[int]  # The neighbours of each vertex, at its home. A hub's row is empty.
    pieces: Ragged[int]
    piece_range: Matrix[int]  # For each vertex, its first piece and the end of its pieces.

    @kernel
    def visit(self, vertex: int, visitor: Visitor) -> None:
        """Shows all of a vertex's neighbours to the visitor. Each piece of a hub gets a thread, at its own place."""
        row = self.rows[vertex]
        if len(row) > 0:
            visitor.visit(vertex, row)
        else:
            own = self.piece_range[vertex]
            for piece in parallel_range(own[0], own[1], grain=1, at=self.pieces.start):
                visitor.visit(vertex, self.pieces[piece])


def place_adjacency(memory: Memory, graph: Graph, grain: int) -> Adjacency:
    """Allocates a graph's neighbours. A vertex with more than `grain` is a hub, and a piece has at most so many."""
    degrees = graph.degrees()
    is_hub = degrees > grain
    of_hub = np.repeat(is_hub, degrees)
    row_bounds = np.append(0, np.cumsum(np.where(is_hub, 0, degrees)))

    piece_counts = np.where(is_hub, -(-degrees // grain), 0)
    piece_ends = np.cumsum(piece_counts)
    piece_lengths = np.full(piece_ends[-1], grain)
    piece_lengths[piece_ends[is_hub] - 1] = (degrees[is_hub] - 1) % grain + 1  # A hub's last piece has the rest.
    return Adjacency(
        rows=memory.ragged(graph.neighbours[~of_hub], bounds=row_bounds),
        pieces=memory.ragged(graph.neighbours[of_hub], bounds=np.append(0, np.cumsum(piece_lengths))),
        piece_range=memory.matrix(np.column_stack([piece_ends - piece_counts, piece_ends])),
    )
