"""What the graph workloads share: their graph, their threads, and the rate of edges."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from archsim.config.param import Param
from archsim.config.units import brief_seconds
from archsim.core.errors import ConfigError, excerpt, suggestion
from archsim.formats.graphs import Graph, read_graph
from archsim.formats.graphs.graph import why_too_large
from archsim.io.reading import is_file
from archsim.program import Launch, Memory
from archsim.stats.kinds import Formula, Statistic, ratio
from archsim.workloads.graph.adjacency import Adjacency, place_adjacency
from archsim.workloads.graph.rmat import rmat
from archsim.workloads.graph.sharing import Body, ByLine, ByWord, Step, Workers, place_workers
from archsim.workloads.timed_kernel import TimedKernel

RMAT = "rmat"
SURELY_RMAT = "synthetic:rmat"  # It means the generator even where a file is called rmat.
DEFAULT_SCALE = 12
DEFAULT_EDGE_FACTOR = 16
MAX_THREADS = 2**18
MIN_GRAIN = 32  # Fewer edges than this are not worth a spawn.
PIECES_PER_THREAD = 8  # By default, a piece of a hub is this many times smaller than a thread's share of the edges.
_MILLION = 1e6


class GraphBenchmark(TimedKernel):
    """A kernel on a graph, which is timed without the graph's construction, and then checked.

    A subclass defines `launch`, `is_right`, `counted_edges` and `describe_result`. Its main kernel returns the ticks
    that it took.
    """

    abstract = True

    graph = Param.Path(RMAT, "The graph: a Matrix Market file, an edge list, or rmat for one of Graph500's")
    scale = Param.Int(None, f"An rmat graph has 2^scale vertices; {DEFAULT_SCALE} if not given", minimum=1, maximum=26)
    edge_factor = Param.Int(
        None, f"Edges drawn per vertex of an rmat graph; {DEFAULT_EDGE_FACTOR} if not given", minimum=1, maximum=2**16
    )
    threads = Param.Int(
        None,
        "Threads that share the work, on the whole machine; as many as it runs at once if not given",
        minimum=1,
        maximum=MAX_THREADS,
    )

    statistics: ClassVar[Sequence[Statistic]] = (
        Formula("vertices", "Vertices, with or without edges", "Count", lambda window: window.owner.input.vertices),
        Formula(
            "edges", "Undirected edges, without loops and repeats", "Count", lambda window: window.owner.input.edges
        ),
        Formula(
            "kernelTime",
            "Time from the kernel's start to its last thread's end; nan until then",
            "Second",
            lambda window: window.owner.seconds,
        ),
        Formula(
            "edgesPerSecond",
            "Undirected edges that the kernel has handled, per second of kernelTime",
            "(Count/Second)",
            lambda window: window.owner.edge_rate,
        ),
    )

    def launch(self, memory: Memory, workers: Workers) -> Launch:
        """Allocates the algorithm's arrays for the graph `input`, and says what the main thread runs."""
        raise NotImplementedError

    def counted_edges(self) -> int:
        """Returns the edges that count towards edgesPerSecond, once the kernel has ended."""
        raise NotImplementedError

    def describe_result(self) -> tuple[str, str]:
        """Returns the summary's row about what the finished kernel has found."""
        raise NotImplementedError

    @property
    def input(self) -> Graph:
        """The graph that the kernel runs on."""
        return self._input

    @property
    def edge_rate(self) -> float:
        """The counted edges per second of the kernel's time, or nan if it has not ended."""
        return ratio(self.counted_edges(), self.seconds) if self.has_ended else math.nan

    def validate(self) -> None:
        super().validate()
        if self.graph == RMAT and is_file(RMAT):
            raise ConfigError(
                f"{self}.graph: 'rmat' is both a file here and a generator; write ./rmat or {SURELY_RMAT}"
            )
        if self._is_generated:
            return
        if not is_file(self.graph):
            hint = suggestion(self.graph, [RMAT]) if self.graph.isalnum() else ""
            raise ConfigError(f"{self}.graph: there is no file {excerpt(self.graph, 200)}{hint}")
        for name in ("scale", "edge_factor"):
            if getattr(self, name) is not None:
                raise ConfigError(f"{self}.{name} applies only to the graph rmat, not to a file")

    def load(self, memory: Memory) -> Launch:
        self._input = self._generate() if self._is_generated else read_graph(self.graph)
        self._thread_count = self.threads or min(sum(place.slots() for place in self._places), MAX_THREADS)
        return self.launch(memory, place_workers(memory, self._thread_count))

    def loop(self, items: int, body: Body) -> Step:
        """Returns a step that runs `body` on so many vertices or edges, dealt out in the way that suits the machine."""
        return ByWord(items, body) if self._places[0].migrates else ByLine(items, body)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        name = f"R-MAT of scale {self.scale or DEFAULT_SCALE}" if self._is_generated else self.graph
        size = f"{self.input.vertices:,} vertices, {self.input.edges:,} edges"
        rows = [("graph", f"{name}: {size}, largest degree {self.input.degrees().max():,}")]
        if not self.has_ended:
            return [*rows, ("kernel", "it has not ended, so there is no result")]
        speed = f"{self.edge_rate / _MILLION:,.4g} million edges/s"
        timing = f"{brief_seconds(self.seconds)} with up to {self._thread_count:,} workers; {speed}"
        return [*rows, self.describe_result(), ("kernel", f"{timing}; the result is right")]

    @property
    def _is_generated(self) -> bool:
        return self.graph in (RMAT, SURELY_RMAT)

    def _generate(self) -> Graph:
        scale = self.scale or DEFAULT_SCALE
        edge_factor = self.edge_factor or DEFAULT_EDGE_FACTOR
        if cause := why_too_large(2**scale, edge_factor * 2**scale):
            raise ConfigError(f"{self}.scale: {scale} is too large: {cause}")
        return rmat(self.simulation.stream(RMAT), scale, edge_factor)


class Traversal(GraphBenchmark):
    """A kernel that goes from vertices to their neighbours, by reading the neighbours' words or by writing to them."""

    abstract = True

    method = Param.Choice(["migrate", "remote-write"])(
        None,
        "Whether a thread reads each neighbour's word, and so migrates, or posts a write to it; if not given, "
        "remote-write on nodelets and migrate on a multicore",
    )
    grain = Param.Int(
        None,
        "Most edges of one vertex that a thread takes; a vertex with more gets further threads; if not given, "
        f"1/{PIECES_PER_THREAD} of a thread's share of the edges, and at least {MIN_GRAIN}",
        minimum=1,
        maximum=2**31,
    )

    @property
    def writes_remotely(self) -> bool:
        """Whether the method is remote-write, by choice or by default."""
        return self.method == "remote-write" if self.method else self._places[0].migrates

    def place_neighbours(self, memory: Memory) -> Adjacency:
        """Allocates the graph's neighbours. By default, a lone thread gets no help with hubs."""
        share = len(self.input.neighbours) // self._thread_count
        usual_grain = share if self._thread_count == 1 else share // PIECES_PER_THREAD
        return place_adjacency(memory, self.input, self.grain or max(MIN_GRAIN, usual_grain))

    def table_by_vertex(self, header: str, cells: Iterable[str]) -> str:
        """Returns a CSV file with each vertex's id and cells. It has only the header if the kernel has not ended."""
        rows = zip(self.input.ids.tolist(), cells, strict=True) if self.has_ended else ()
        return f"vertex,{header}\n" + "".join(f"{vertex},{text}\n" for vertex, text in rows)
