"""Applies a cluster's faults as their ticks come, and notices the jobs that they cut off.

A transfer that has no route is stalled until a repair gives it one. If no later epoch does, its job is *cut off*.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable

import numpy as np

from archsim.cluster.run.engine import Engine, Flag
from archsim.cluster.run.skipping import Skipper
from archsim.cluster.run.tables import FIRST, EngineTables
from archsim.config.units import brief_seconds
from archsim.core.arrays import Bools, Floats
from archsim.core.errors import SimulationError
from archsim.core.simulation import Simulation


class CutOff(SimulationError):
    """The only job of a run has a transfer that can never arrive."""


class FaultPlayer:
    """Takes an engine and its network from epoch to epoch. `on_change` gets the links' bandwidths in each."""

    def __init__(self, engine: Engine, tables: EngineTables, skipper: Skipper, simulation: Simulation) -> None:
        self.on_change: Callable[[Floats], object] = lambda bandwidths: None
        self._engine = engine
        self._tables = tables
        self._skipper = skipper
        self._simulation = simulation
        self._faults = tables.layout.faults
        self._dead_lanes_by_epoch: dict[int, Bools] = {}
        engine.faults = self

    def start(self) -> None:
        """Prepares a run from tick 0."""
        self._engine.network.set_dead_lanes(self._dead_lanes(epoch=0))
        for tick in self._faults.ticks[1:]:
            self._engine.schedule_fault(tick)

    def restored(self) -> None:
        """Goes to the checkpoint's epoch, in which the restored flows already are."""
        self._enter_present_epoch()
        self._engine.network.set_dead_lanes(self._dead_lanes(self._tables.epoch))

    def describe_stall(self, task: int) -> str:
        """Returns why a transfer has no route."""
        tables = self._tables
        _, links = tables.network_lanes.hops_of(tables.lanes_of(np.array([task])))
        dead_link = links[self._faults.dead_links(tables.epoch)[links]][0]
        return (
            f"{tables.graph.lowered.name(task)} has no way round the dead link {tables.layout.links.names[dead_link]}"
        )

    def stalled_tasks(self) -> list[int]:
        """Returns the tasks whose flows are stalled."""
        tags = self._engine.network.stalled_tags()
        return [tag - FIRST for tag in tags if tag - FIRST < len(self._tables.rows)]  # The others are an executor's.

    def is_lost(self, task: int) -> bool:
        """Returns whether a stalled task is a job's own, and stays on a dead lane in all later epochs."""
        tables = self._tables
        epochs = range(tables.epoch + 1, len(self._faults.ticks))
        stays_dead = all(self._dead_lanes(epoch)[tables.lane_in_epoch(task, epoch) - FIRST] for epoch in epochs)
        return stays_dead and bool(tables.rows["flags"][task] & Flag.FOREGROUND)

    # What the engine calls.

    def change(self) -> None:
        """Begins the next epoch."""
        tables = self._tables
        rerouted = tables.graph.routes.rerouted
        successors = np.arange(len(tables.network_lanes.weights))
        lanes_before = tables.lanes_of(rerouted)
        self._enter_present_epoch()
        successors[lanes_before] = tables.lanes_of(rerouted)
        self._engine.network.change_links(tables.link_capacities(), self._dead_lanes(tables.epoch), successors)
        self._skipper.start_afresh()
        for task in self.stalled_tasks():
            self.stalled(task)

    def stalled(self, task: int) -> None:
        """Hears that a task's flow is on a dead lane, and cuts its job off if it will stay there."""
        tables = self._tables
        if not self.is_lost(task):
            return
        if tables.graph.job_of_task is None:
            when = brief_seconds(float(self._simulation.now * self._simulation.tick))
            raise CutOff(f"the job is cut off after {when}: {self.describe_stall(task)}")
        self._engine.cut_off(task)

    def _enter_present_epoch(self) -> None:
        self._tables.enter_epoch(bisect.bisect_right(self._faults.ticks, self._simulation.now) - 1)
        self.on_change(self._faults.bandwidths(self._tables.layout.links.bandwidth, self._tables.epoch))

    def _dead_lanes(self, epoch: int) -> Bools:
        """Returns whether each lane of the network crosses a link that is cut in an epoch."""
        if epoch not in self._dead_lanes_by_epoch:
            paths = self._tables.graph.routes.paths
            has_lane = np.diff(paths.offsets) > 0
            self._dead_lanes_by_epoch[epoch] = paths.crosses(self._faults.dead_links(epoch))[has_lane]
        return self._dead_lanes_by_epoch[epoch]
