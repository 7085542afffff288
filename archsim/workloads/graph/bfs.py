"""The `bfs` workload: a breadth-first search, with its check, its statistics and its file of levels."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from archsim.config import units
from archsim.config.param import Declare
from archsim.config.parameter import ValueType
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError
from archsim.formats.graphs import Graph
from archsim.formats.graphs.cells import MAX_ID_DIGITS
from archsim.io.notices import notify
from archsim.program import Launch, Memory
from archsim.stats.kinds import Formula
from archsim.workloads.graph.benchmark import Traversal
from archsim.workloads.graph.bfs_kernels import (
    FRONTIER_END,
    FRONTIER_FIRST,
    NONE,
    TAIL,
    Accept,
    Claim,
    Expand,
    Offer,
    Search,
    Tree,
    main,
)
from archsim.workloads.graph.sharing import LINE, Workers, place_counters

_ALMOST_NOTHING = 0.01  # A search that covers a smaller share of the edges gets a warning.
_VERTEX_ID = Declare(ValueType("ID", units.parse_int, limits=(0, 10**MAX_ID_DIGITS - 1)))


def is_search_tree(graph: Graph, source: int, parent: Ints, level: Ints) -> bool:
    """Returns whether `level` has the distances from `source`, and `parent` a tree of shortest paths.

    A path of parents shows that no level is too low. None is too high if no edge skips a level or leaves the tree.
    """
    is_reached = level != NONE
    owners = graph.owners()
    own_level = level[owners]
    neighbours_level = level[graph.neighbours]
    if ((own_level == NONE) != (neighbours_level == NONE)).any() or (own_level > neighbours_level + 1).any():
        return False
    has_parent = np.zeros(graph.vertices, bool)
    has_parent[owners[(parent[owners] == graph.neighbours) & (own_level == neighbours_level + 1)]] = True
    has_parent[source] = True
    is_root_right = level[source] == 0 and parent[source] == source
    return bool(is_root_right and (has_parent == is_reached).all() and (parent[~is_reached] == NONE).all())


class Bfs(Traversal):
    """A breadth-first search of a graph from one vertex. It counts the edges of the component that it reaches."""

    source = _VERTEX_ID(None, "The vertex at which the search starts, by its id in the file; the lowest if not given")

    statistics = (
        Formula("reached", "Vertices that were reached, with the source", "Count", lambda window: window.owner.reached),
        Formula("depth", "Edges from the source to the farthest vertex", "Count", lambda window: window.owner.depth),
        Formula(
            "remoteWriteLevels",
            "Levels whose edges were followed by remote writes; the others' were followed by migrating",
            "Count",
            lambda window: window.owner.written_levels,
        ),
    )

    @property
    def reached(self) -> float:
        """The number of vertices that the search has reached, or nan if it has not ended."""
        return int(np.count_nonzero(self._levels.values != NONE)) if self.has_ended else math.nan

    @property
    def depth(self) -> float:
        """The highest level, where the source's is 0, or nan if the search has not ended."""
        return int(self._levels.values.max()) if self.has_ended else math.nan

    @property
    def written_levels(self) -> int:
        """The number of levels so far whose edges were followed by remote writes."""
        return int(self._written_levels[0])

    def launch(self, memory: Memory, workers: Workers) -> Launch:
        self._source_number = self._find_source()
        nothing = np.full(self.input.vertices, NONE)
        counters = place_counters(memory)
        for index in (FRONTIER_FIRST, FRONTIER_END, TAIL):
            counters.values[index::LINE] = np.arange(memory.places)  # Each place's first word of the queue.
        self._parents = memory.striped(nothing)
        self._levels = memory.striped(nothing)
        self._written_levels = memory.local([0])
        tree = Tree(
            parent=self._parents,
            level=self._levels,
            degree=memory.striped(self.input.degrees()),
            queue=memory.striped(nothing),
            counters=counters,
        )
        offered = memory.striped(nothing)
        frontier = (self.place_neighbours(memory), tree.queue, counters)
        claim = Expand(*frontier, Claim(tree))
        offer = Expand(*frontier, Offer(offered))
        search = Search(workers, tree, claim, offer, self.loop(self.input.vertices, Accept(tree, offered)))
        return Launch(main, search, self._source_number, self.writes_remotely, self._written_levels)

    def is_right(self) -> bool:
        return is_search_tree(self.input, self._source_number, self._parents.values, self._levels.values)

    def finished(self) -> None:
        super().finished()
        if self.counted_edges() < _ALMOST_NOTHING * self.input.edges:
            hub = self.input.ids[np.argmax(self.input.degrees())]
            notify(
                f"the search from vertex {self._source_id} reached only {self.reached:,} of {self.input.vertices:,} "
                f"vertices, so its speed says little; --source {hub} starts at the vertex with the most edges"
            )

    def counted_edges(self) -> int:
        return int(self.input.degrees()[self._levels.values != NONE].sum()) // 2

    def describe_result(self) -> tuple[str, str]:
        found = f"from vertex {self._source_id}, {self.reached:,} vertices reached, depth {self.depth:,}"
        if self.writes_remotely:
            return "search", f"{found}; {self.written_levels:,} of {self.depth + 1:,} levels by remote writes"
        return "search", f"{found}; by reading the neighbours"

    def result_files(self) -> list[str]:
        return ["levels.csv"]

    def write_results(self, folder: Path) -> None:
        parent_ids = self.input.ids[self._parents.values].tolist()
        cells = (
            "," if level == NONE else f"{level},{parent}"
            for level, parent in zip(self._levels.values.tolist(), parent_ids, strict=True)
        )
        (folder / "levels.csv").write_text(self.table_by_vertex("level,parent", cells), "utf-8")

    @property
    def _source_id(self) -> int:
        return int(self.input.ids[self._source_number])

    def _find_source(self) -> int:
        """Returns the number of the vertex at which the search starts."""
        number = 0 if self.source is None else self.input.number_of(self.source)
        if number is None:
            ids = self.input.ids
            raise ConfigError(
                f"{self}.source: {self.graph} has no vertex {self.source}; "
                f"its {len(ids):,} ids lie between {ids[0]} and {ids[-1]}"
            )
        return number
