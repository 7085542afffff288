"""Prepares jobs for a cluster's engine, and makes the dry runs that this takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from archsim.cluster.collectives.library import CollectiveLibrary
from archsim.cluster.graph.replicas import WrittenOut, write_out
from archsim.cluster.graph.tasks import TaskTables
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.execution import Execution
from archsim.cluster.run.executor import Executor
from archsim.cluster.run.job import Job, merge_graphs
from archsim.cluster.run.look_alikes import NO_LOOK_ALIKES, LookAlikes, find_look_alikes
from archsim.cluster.run.lowered import LoweredGraph
from archsim.cluster.run.lowering import lower
from archsim.cluster.run.reusable import Group, covers, find_reusable
from archsim.cluster.run.routes import Routes, route_transfers
from archsim.cluster.run.shortcuts import Shortcuts
from archsim.cluster.run.tables import EngineTables, PreparedGraph
from archsim.core.arrays import Rows
from archsim.core.events import LAST_TICK
from archsim.core.simulation import EVENTS_BETWEEN_POLLS, Simulation
from archsim.net.flow.flows import Flows

DRY_RUN_EVENTS = 2**22  # About a second. A promise to run alone that is broken later stops the run itself.


class Runner:
    """Takes some jobs from their graphs to the engine's tables. `simulation` gives the seed and the tick.

    A dry run simulates a graph on a clock and a network of its own, so that it leaves no trace in the statistics.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        layout: Layout,
        library: CollectiveLibrary,
        shortcuts: Shortcuts,
        simulation: Simulation,
    ) -> None:
        self._jobs = jobs
        self._layout = layout
        self._library = library
        self._shortcuts = shortcuts
        self._simulation = simulation
        self._slowdown = np.ones(layout.gpus)
        for job in jobs:
            for gpu, factor in job.slowdown.items():
                self._slowdown[gpu] *= factor

    def prepare(self) -> PreparedGraph:
        """Merges, lowers and routes the jobs' graphs, and finds the collectives to reuse and the replicas to fold."""
        graph = merge_graphs(self._jobs)
        if not graph.replicas:
            return self._prepare_as_written(graph)
        from archsim.cluster.run.folding import Folding  # Most graphs have no replicas.

        folding = Folding(graph, self._layout, self._slowdown)
        leaders = folding.leaders_by_gpus()
        written = write_out(graph, leaders)
        prepared = self._prepare_replicas(written)
        # A follower has all of its transfers, so their routes do not change if it turns out to be a leader.
        leaders_by_links = folding.leaders_by_links(written, prepared, leaders)
        if (leaders_by_links != leaders).any():
            leaders = leaders_by_links
            written = write_out(graph, leaders)
            prepared = self._prepare_replicas(written)
        return folding.fold(written, prepared, leaders)

    def tables(self, graph: PreparedGraph, executor: Executor | None = None) -> EngineTables:
        """Returns the engine's tables for a prepared graph, with the jobs' stragglers."""
        return EngineTables(graph, self._layout, self._slowdown, self._simulation.tick, executor)

    def dry_run(
        self,
        tables: EngineTables,
        on_overlap: Callable[[Group, str], None] | None = None,
        most_events: float = math.inf,
    ) -> Execution:
        """Runs the tables apart from the simulation, to their end or for `most_events`, and returns that run."""
        apart = Simulation(self._simulation.seed, self._simulation.tick)
        execution = Execution(tables, apart, self._shortcuts, on_overlap=on_overlap)
        execution.connect(Flows(apart.queue, len(self._layout.links.names)))
        execution.engine.start()
        while True:
            no_event_is_left = apart.queue.run(LAST_TICK, EVENTS_BETWEEN_POLLS)
            if no_event_is_left or apart.queue.executed >= most_events:
                return execution

    def _prepare_replicas(self, written: WrittenOut) -> PreparedGraph:
        """Prepares a graph whose replicas are written out. It unfolds the look-alikes only if some are not reused."""
        if all(job.keeps_collectives_alone for job in self._promising_jobs()) and not self._layout.in_detail.any():
            look_alikes = find_look_alikes(written, self._layout)
            if len(look_alikes.collectives):
                lowered, routes = self._lower_and_route(written.graph, look_alikes)
                reused = find_reusable(lowered, routes, self._layout, (), self._log_alone, look_alikes)
                if covers(reused, look_alikes, lowered, routes):
                    return PreparedGraph(lowered, routes, reused)
        return self._prepare_as_written(written.graph)

    def _prepare_as_written(self, graph: TaskTables) -> PreparedGraph:
        """Lowers and routes a graph that has no `replicas`, and finds the collectives that can be reused."""
        lowered, routes = self._lower_and_route(graph)
        promising = self._promising_jobs()
        if not promising or self._layout.in_detail.any():  # A detailed host must see every transfer.
            return PreparedGraph(lowered, routes)
        if all(job.keeps_collectives_alone for job in promising):
            return PreparedGraph(lowered, routes, find_reusable(lowered, routes, self._layout, (), self._log_alone))
        return self._without_broken_promises(lowered, routes)

    def _promising_jobs(self) -> list[Job]:
        """Returns the jobs that have a collective that is marked as `alone`."""
        return [job for job in self._jobs if any(collective.alone for collective in job.graph.collectives)]

    def _lower_and_route(
        self, graph: TaskTables, look_alikes: LookAlikes = NO_LOOK_ALIKES
    ) -> tuple[LoweredGraph, Routes]:
        lowered = lower(graph, self._layout, self._library, look_alikes)
        return lowered, route_transfers(lowered, self._layout, self._simulation.stream("routes"))

    def _log_alone(self, graph: TaskTables) -> Rows:
        """Returns the engine's log of a dry run of one graph, on a cluster with no other job and no straggler."""
        prepared = PreparedGraph(*self._lower_and_route(graph))
        tables = EngineTables(prepared, self._layout, np.ones(self._layout.gpus), self._simulation.tick)
        return self.dry_run(tables).log()

    def _without_broken_promises(self, lowered: LoweredGraph, routes: Routes) -> PreparedGraph:
        """Reuses only the groups whose collectives do run alone in a dry run, and warns of the others.

        To simulate one group in full moves the other groups' times, so the dry run repeats until it finds no more.
        """
        broken: dict[Group, str] = {}  # With the first overlap of each.

        def note_overlap(group: Group, cause: str) -> None:
            broken.setdefault(group, cause)

        while True:
            excluded = set(broken)
            reused = find_reusable(lowered, routes, self._layout, excluded, self._log_alone)
            prepared = PreparedGraph(lowered, routes, reused)
            if len(reused.collectives):
                self.dry_run(self.tables(prepared), note_overlap, DRY_RUN_EVENTS)
            if len(broken) == len(excluded):
                break
        if broken:
            first_cause = next(iter(broken.values()))
            self._simulation.warn(f"{first_cause}; such collectives are simulated in full")
        return prepared
