"""The `pagerank` workload: PageRank, with its check, its statistics and its file of ranks."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from archsim.config.param import Param
from archsim.core.arrays import Floats
from archsim.formats.graphs import Graph
from archsim.io.notices import notify
from archsim.program import Launch, Memory
from archsim.stats.kinds import Formula
from archsim.workloads.graph.benchmark import Traversal
from archsim.workloads.graph.pagerank_kernels import ONE, Pull, Push, Spread, Update, main
from archsim.workloads.graph.sharing import Workers, place_counters

_NOT_RUN = -1.0  # The residual of an iteration that has not ended.
_ROUNDING = 1e-13  # How far floating-point rounding may move the ranks in an iteration, in sum.


def ranks_after(graph: Graph, damping: float, iterations: int) -> Floats:
    """Returns the ranks after so many iterations from equal ranks, as the host computes them in floating point."""
    degrees = graph.degrees()
    has_edges = degrees > 0
    rank = np.full(graph.vertices, 1 / graph.vertices)
    received = np.zeros(graph.vertices)
    for _ in range(iterations):
        if graph.edges:
            shares = (rank / np.maximum(degrees, 1))[graph.neighbours]
            received[has_edges] = np.add.reduceat(shares, graph.bounds[:-1][has_edges])
        rank = (1 - damping + damping * rank[~has_edges].sum()) / graph.vertices + damping * received
    return rank


class PageRank(Traversal):
    """PageRank of an undirected graph, by power iteration. It counts each edge once per iteration."""

    damping = Param.Float(0.85, "Chance that the random walk follows an edge, and does not jump", minimum=0, maximum=1)
    tolerance = Param.Float(
        1e-6, "The run ends when an iteration changes the ranks by less than this, in sum", minimum=0, maximum=2
    )
    iterations = Param.Int(100, "Most iterations", minimum=1, maximum=10**6)

    statistics = (
        Formula("iterations", "Iterations that have ended", "Count", lambda window: window.owner.iterations_done),
        Formula(
            "residual",
            "Sum of the ranks' absolute changes in the last iteration",
            "Ratio",
            lambda window: window.owner.residual,
        ),
    )

    @property
    def iterations_done(self) -> int:
        """The number of iterations that have ended."""
        return int(np.count_nonzero(self._residuals.values != _NOT_RUN))

    @property
    def residual(self) -> float:
        """The sum of the ranks' absolute changes in the last iteration, or nan before the first has ended."""
        return float(self._residuals[self.iterations_done - 1]) if self.iterations_done else math.nan

    def launch(self, memory: Memory, workers: Workers) -> Launch:
        degrees = self.input.degrees()
        rank = np.full(self.input.vertices, 1 / self.input.vertices)
        self._rank = memory.striped(rank)
        self._residuals = memory.local(np.full(self.iterations, _NOT_RUN))
        update = Update(
            rank=self._rank,
            degree=memory.striped(degrees),
            share=memory.striped((ONE * rank / np.maximum(degrees, 1)).astype(np.int64)),
            received=memory.striped(np.zeros_like(degrees)),
            change=place_counters(memory),
            base=place_counters(memory, float),
            damping=self.damping,
        )
        visitor = Push if self.writes_remotely else Pull
        spread = Spread(self.place_neighbours(memory), visitor(update.share, update.received))
        isolated = int(np.count_nonzero(degrees == 0))
        spread_all = self.loop(self.input.vertices, spread)
        update_all = self.loop(self.input.vertices, update)
        return Launch(main, workers, spread_all, update_all, update, isolated, self.tolerance, self._residuals)

    def is_right(self) -> bool:
        error = np.abs(self._rank.values - ranks_after(self.input, self.damping, self.iterations_done)).sum()
        truncation = len(self.input.neighbours) / ONE  # Each share is rounded down to a unit of the fixed point.
        return bool(error <= self.iterations_done * (_ROUNDING + truncation))

    def finished(self) -> None:
        super().finished()
        if 0 < self.tolerance <= self.residual:
            notify(
                f"PageRank has not converged in {self.iterations:,} iterations: the residual is {self.residual:.3g}, "
                f"and the tolerance {self.tolerance:g}; raise --iterations, or give --tolerance 0 for a fixed number"
            )

    def counted_edges(self) -> int:
        return self.input.edges * self.iterations_done

    def describe_result(self) -> tuple[str, str]:
        top = int(np.argmax(self._rank.values))
        method = "remote adds" if self.writes_remotely else "reading the neighbours"
        progress = f"{self.iterations_done:,} iterations by {method}, residual {self.residual:.3g}"
        return "PageRank", f"{progress}; vertex {self.input.ids[top]} leads with {self._rank[top]:.4g}"

    def result_files(self) -> list[str]:
        return ["ranks.csv"]

    def write_results(self, folder: Path) -> None:
        (folder / "ranks.csv").write_text(self.table_by_vertex("rank", map(repr, self._rank.values.tolist())), "utf-8")
