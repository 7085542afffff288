"""PageRank by power iteration.

In each iteration, every vertex gives each neighbour an equal *share* of its rank. The shares are summed in fixed point,
so the memory needs only integer atomics, and the sums do not depend on the order in which the shares arrive.
"""

from typing import NamedTuple

from archsim.program import Array, clock, kernel, phase, places, remote_add
from archsim.workloads.graph.adjacency import Adjacency, Visitor
from archsim.workloads.graph.sharing import LINE, Step, Workers

ONE = float(2**60)  # The number 1 in fixed point. The ranks sum to 1, and their changes to at most 2.
UNIT = 1 / ONE


class Push(NamedTuple):
    """The visitor that posts its vertex's share to each neighbour."""

    share: Array[int]
    received: Array[int]

    @kernel
    def visit(self, vertex: int, neighbours: Array[int]) -> None:
        share = self.share[vertex]  # The thread of a hub's piece migrates to the hub for this, and then back.
        for k in range(len(neighbours)):
            remote_add(self.received, neighbours[k], share)


class Pull(NamedTuple):
    """The visitor that migrates to each neighbour to read its share."""

    share: Array[int]
    received: Array[int]

    @kernel
    def visit(self, vertex: int, neighbours: Array[int]) -> None:
        total = 0
        for k in range(len(neighbours)):
            total += self.share[neighbours[k]]
        remote_add(self.received, vertex, total)


class Spread(NamedTuple):
    """The loop body that carries the shares along a vertex's edges."""

    adjacency: Adjacency
    visitor: Visitor

    @kernel
    def handle(self, item: int, place: int) -> None:
        self.adjacency.visit(item, self.visitor)


class Update(NamedTuple):
    """The loop body in which each vertex turns what it has received into its new rank and share."""

    rank: Array[float]
    degree: Array[int]
    share: Array[int]
    received: Array[int]
    change: Array[int]  # Counters of how far each place's vertices' ranks have moved, in fixed point.
    base: Array[float]  # In each place's line, the rank that a vertex gets from random jumps in this iteration.
    damping: float

    @kernel
    def handle(self, item: int, place: int) -> None:
        rank = self.base[LINE * place] + self.damping * UNIT * self.received[item]
        remote_add(self.change, LINE * place, int(ONE * abs(rank - self.rank[item])))
        self.rank[item] = rank
        self.received[item] = 0
        self.share[item] = int(ONE * rank / max(1, self.degree[item]))


@kernel
def main(
    workers: Workers,
    spread_all: Step,
    update_all: Step,
    update: Update,
    isolated: int,
    tolerance: float,
    residuals: Array[float],
) -> int:
    """Iterates until the residual is below `tolerance` or `residuals` is full, and returns the ticks that it took."""
    start = clock()
    vertices = len(update.rank)
    base = 1 / vertices
    for iteration in range(len(residuals)):
        phase("spread")
        workers.run(spread_all)
        phase("update")
        # The rank of each isolated vertex is the last base. It has no neighbours, so it gives that rank to everyone.
        base = (1 - update.damping + update.damping * isolated * base) / vertices
        for place in range(places()):
            update.base[LINE * place] = base
        workers.run(update_all)
        residual = UNIT * workers.collect(update.change)
        residuals[iteration] = residual
        if residual < tolerance:
            break
    return clock() - start
