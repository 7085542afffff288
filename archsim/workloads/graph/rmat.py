"""Graph500's R-MAT graphs (Chakrabarti, Zhan and Faloutsos, 2004), whose degrees are very uneven."""

from itertools import accumulate

import numpy as np

from archsim.core.arrays import Ints
from archsim.core.random import permutation, stream_seed, words
from archsim.formats.graphs import Graph

# The chances that an edge falls in the upper left, upper right and lower left quadrant. The lower right has 0.05.
QUADRANT_CHANCES = (0.57, 0.19, 0.19)
_BATCH = 2**15  # So many edges are drawn at a time, so that they stay in the host's cache.


def draw_edges(seed: int, scale: int, count: int) -> tuple[Ints, Ints]:
    """Returns the rows and the columns of `count` entries in a matrix of 2^scale rows, with loops and repeats."""
    upper_left, upper, not_lower_right = (np.uint64(int(chance * 2**64)) for chance in accumulate(QUADRANT_CHANCES))
    rows = np.zeros(count, np.int64)
    columns = np.zeros(count, np.int64)
    for first in range(0, count, _BATCH):
        batch = slice(first, min(first + _BATCH, count))
        for bit in range(scale):
            draws = words(stream_seed(seed, f"{first}.{bit}"), batch.stop - first)
            is_lower = draws >= upper
            is_right = (draws >= not_lower_right) | ((draws >= upper_left) & ~is_lower)
            rows[batch] = 2 * rows[batch] + is_lower
            columns[batch] = 2 * columns[batch] + is_right
    return rows, columns


def rmat(seed: int, scale: int, edge_factor: int) -> Graph:
    """Returns a graph of 2^scale vertices, from `edge_factor` drawn edges per vertex.

    The ids are scrambled. Many vertices have no edge, so id 0, where a search starts by default, goes to a random
    neighbour of the vertex with the most drawn edges. That puts it in the large component.
    """
    vertices = 2**scale
    rows, columns = draw_edges(seed, scale, edge_factor * vertices)
    ids = permutation(stream_seed(seed, "ids"), vertices)
    is_edge = rows != columns
    rows = rows[is_edge]
    columns = columns[is_edge]
    if len(rows):
        hub = np.argmax(np.bincount(rows, minlength=vertices) + np.bincount(columns, minlength=vertices))
        around_hub = np.concatenate([columns[rows == hub], rows[columns == hub]])
        ids -= ids[around_hub].min()
        ids %= vertices
    return Graph.from_numbers(np.arange(vertices), ids[rows], ids[columns])
