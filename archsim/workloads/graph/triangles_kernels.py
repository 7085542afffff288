"""Triangle counting, by intersecting sorted rows.

The vertices are numbered by ascending degree, and a vertex's row holds only its higher neighbours. So a hub's row is
short, and the triangle u < v < w is found once: at the edge (u, v), as a w that is in the rows of both.
"""

from typing import NamedTuple

from archsim.program import Array, Ragged, clock, kernel, remote_add
from archsim.workloads.graph.sharing import LINE, Step, Workers


@kernel
def count_common(row: Array[int], first: int, other: Array[int]) -> int:
    """Returns how many words of `row`, from index `first` on, are also in `other`. Both are in ascending order."""
    common = 0
    position = 0
    reached = -1  # The last word of `other` that was read.
    for k in range(first, len(row)):
        wanted = row[k]
        while reached < wanted:  # If the rows have different homes, the thread migrates for this loop, and back.
            if position == len(other):
                return common
            reached = other[position]
            position += 1
        if reached == wanted:
            common += 1
    return common


class Intersect(NamedTuple):
    """The loop body that counts the triangles at one edge. The loop is over edges, so no vertex holds up the others."""

    higher: Ragged[int]  # For each vertex, its higher neighbours.
    lower_end: Array[int]  # For each edge, its lower vertex.
    position: Array[int]  # For each edge, its index in the row of its lower vertex.
    found: Array[int]  # Counters.

    @kernel
    def handle(self, item: int, place: int) -> None:
        position = self.position[item]
        row = self.higher[self.lower_end[item]]
        if position + 1 < len(row):
            common = count_common(row, position + 1, self.higher[row[position]])
            if common > 0:
                remote_add(self.found, LINE * place, common)


@kernel
def main(workers: Workers, intersect: Step, found: Array[int], triangles: Array[int]) -> int:
    """Stores the number of triangles in triangles[0], and returns the ticks that it took."""
    start = clock()
    workers.run(intersect)
    triangles[0] = workers.collect(found)
    return clock() - start
