"""Breadth-first search, one level at a time. The *frontier* is the vertices that the last level has found.

There are two ways to find the next level. `Claim` migrates to each neighbour. `Offer` posts a write to each neighbour,
and `Accept` then scans all vertices for those that were written to.
"""

from typing import NamedTuple

from archsim.program import Array, clock, compare_and_swap, fetch_add, kernel, parallel_range, phase, places, remote_add
from archsim.workloads.graph.adjacency import Adjacency, Visitor
from archsim.workloads.graph.sharing import LINE, Step, Workers

NONE = -1  # The parent and the level of a vertex that has not been reached.
# A level uses remote writes only if its scan reads at most this many vertices per edge of the frontier. So a search
# takes time in proportion to its edges, however many levels it has.
MAX_SCANNED_PER_EDGE = 16

# The counters of each place. The first three are indices in the queue.
FRONTIER_FIRST = 0
FRONTIER_END = 1
TAIL = 2  # Where the next vertex that is found goes.
DEPTH = 3  # The level that is being found.
NEW_EDGES = 4  # The sum of the degrees of the vertices that this level has found.


class Tree(NamedTuple):
    """What the search has found so far."""

    parent: Array[int]
    level: Array[int]
    degree: Array[int]
    queue: Array[int]  # It is striped, and each place's words list that place's vertices in the order of finding.
    counters: Array[int]

    @kernel
    def add(self, vertex: int) -> None:
        """Puts a vertex that has just got its parent into the next frontier. All of this is at the vertex's home."""
        own = LINE * (vertex % places())
        self.level[vertex] = self.counters[own + DEPTH]
        self.queue[fetch_add(self.counters, own + TAIL, places())] = vertex
        remote_add(self.counters, own + NEW_EDGES, self.degree[vertex])


class Claim(NamedTuple):
    """The visitor that migrates to each neighbour, and becomes its parent if it has none."""

    tree: Tree

    @kernel
    def visit(self, vertex: int, neighbours: Array[int]) -> None:
        parent = self.tree.parent
        for k in range(len(neighbours)):
            neighbour = neighbours[k]
            if parent[neighbour] == NONE and compare_and_swap(parent, neighbour, NONE, vertex) == NONE:
                self.tree.add(neighbour)


class Offer(NamedTuple):
    """The visitor that stays where it is, and writes its vertex to each neighbour as a possible parent."""

    offered: Array[int]

    @kernel
    def visit(self, vertex: int, neighbours: Array[int]) -> None:
        for k in range(len(neighbours)):
            self.offered[neighbours[k]] = vertex


class Accept(NamedTuple):
    """The loop body in which each vertex without a parent takes the one that it was offered, if any."""

    tree: Tree
    offered: Array[int]

    @kernel
    def handle(self, item: int, place: int) -> None:
        if self.tree.parent[item] == NONE:
            offer = self.offered[item]
            if offer != NONE:
                self.tree.parent[item] = offer
                self.tree.add(item)


class Expand(NamedTuple):
    """The step that shows the neighbours of each vertex of the frontier to a visitor."""

    adjacency: Adjacency
    queue: Array[int]
    counters: Array[int]
    visitor: Visitor

    @kernel
    def first(self, place: int) -> int:
        return self.counters[LINE * place + FRONTIER_FIRST]

    @kernel
    def end(self, place: int) -> int:
        return self.counters[LINE * place + FRONTIER_END]

    @kernel
    def run(self, task: int, place: int) -> None:
        self.adjacency.visit(self.queue[task], self.visitor)


class Search(NamedTuple):
    """The steps of a search. The two that expand the frontier differ only in their visitors."""

    workers: Workers
    tree: Tree
    claim: Expand
    offer: Expand
    accept: Step

    @kernel
    def next_frontier(self) -> int:
        """Makes the vertices that were found last the frontier, and returns how many edges they have."""
        counters = self.tree.counters
        for own in parallel_range(0, len(counters), LINE, grain=1, at=counters):
            counters[own + FRONTIER_FIRST] = counters[own + FRONTIER_END]
            counters[own + FRONTIER_END] = counters[own + TAIL]
            counters[own + DEPTH] += 1
            self.workers.hand_in(counters, own + NEW_EDGES)
        edges: int = self.workers.take_total()
        return edges


@kernel
def main(search: Search, source: int, writes_remotely: bool, written_levels: Array[int]) -> int:
    """Searches from `source`, and returns the ticks that it took. It counts the levels that used remote writes."""
    start = clock()
    search.tree.parent[source] = source
    search.tree.add(source)
    while True:
        phase("advance")
        edges = search.next_frontier()
        if edges == 0:
            return clock() - start
        if writes_remotely and edges * MAX_SCANNED_PER_EDGE >= len(search.tree.parent):
            phase("offer")
            search.workers.run(search.offer)
            phase("accept")
            search.workers.run(search.accept)
            written_levels[0] += 1
        else:
            phase("claim")
            search.workers.run(search.claim)
