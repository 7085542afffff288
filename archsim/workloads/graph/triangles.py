"""The `triangles` workload: triangle counting, with its check and its statistic."""

from __future__ import annotations

import math

import numpy as np

from archsim.core.arrays import Ints
from archsim.formats.graphs import Graph
from archsim.program import Launch, Memory
from archsim.stats.kinds import Formula
from archsim.workloads.graph.benchmark import GraphBenchmark
from archsim.workloads.graph.sharing import Workers, place_counters
from archsim.workloads.graph.triangles_kernels import Intersect, main


def edges_by_degree(graph: Graph) -> tuple[Ints, Ints]:
    """Renumbers the vertices by ascending degree, and returns each edge's lower and higher end, in sorted order."""
    number = np.empty(graph.vertices, np.int64)
    number[np.argsort(graph.degrees(), kind="stable")] = np.arange(graph.vertices)
    first = number[graph.owners()]
    second = number[graph.neighbours]
    return np.divmod(np.sort((first * graph.vertices + second)[first < second]), graph.vertices)


def count_triangles(lower: Ints, higher: Ints, vertices: int) -> int:
    """Counts on the host the pairs of edges from one lower end whose higher ends are joined by a third edge."""
    keys = lower * vertices + higher
    triangles = 0
    edges = np.arange(len(keys))
    for distance in range(1, len(keys)):  # Each edge is paired with the edge that is so much later in its row.
        edges = edges[edges + distance < len(keys)]
        edges = edges[lower[edges + distance] == lower[edges]]
        if not len(edges):
            break
        wanted = np.sort(higher[edges] * vertices + higher[edges + distance])
        triangles += int(np.count_nonzero(keys.take(np.searchsorted(keys, wanted), mode="clip") == wanted))
    return triangles


class Triangles(GraphBenchmark):
    """Counts the triangles of an undirected graph. Sorting the vertices by degree beforehand is not timed."""

    statistics = (Formula("triangles", "Triangles in the graph", "Count", lambda window: window.owner.triangles),)

    @property
    def triangles(self) -> float:
        """The number of triangles, or nan if the kernel has not ended."""
        return int(self._count[0]) if self.has_ended else math.nan

    def launch(self, memory: Memory, workers: Workers) -> Launch:
        lower, higher = edges_by_degree(self.input)
        bounds = np.append(0, np.cumsum(np.bincount(lower, minlength=self.input.vertices)))
        intersect = Intersect(
            higher=memory.ragged(higher, bounds=bounds),
            lower_end=memory.striped(lower),
            position=memory.striped(np.arange(len(lower)) - bounds[lower]),
            found=place_counters(memory),
        )
        self._count = memory.local([0])
        return Launch(main, workers, self.loop(len(lower), intersect), intersect.found, self._count)

    def is_right(self) -> bool:
        return int(self._count[0]) == count_triangles(*edges_by_degree(self.input), self.input.vertices)

    def counted_edges(self) -> int:
        return self.input.edges

    def describe_result(self) -> tuple[str, str]:
        return "triangles", f"{self.triangles:,}"
