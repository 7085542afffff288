"""Runs task graphs on the machine on which a saved graph was recorded, for an export to take its times from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster import GraphWorkload, Layout
from archsim.cluster.graph.tasks import TaskTables
from archsim.cluster.hardware.host import MAX_NODES, Host
from archsim.cluster.system import Cluster
from archsim.config.rebuild import Entry, rebuild
from archsim.config.simobject import SimObject, simobject_class
from archsim.config.system import Root, Workload
from archsim.core.errors import ConfigError
from archsim.core.simulation import ExitCause, Simulation
from archsim.runtime.instance import Instance

_PACKAGES = "archsim.cluster.", "archsim.net."  # A graph is data, so it may build nothing that writes files.


class Recording(NamedTuple):
    """What happened in one run of a task graph."""

    layout: Layout
    firings: NDArray[np.void]  # The `task`, `start` and `end` of each, in the order of their ends.
    tick: float  # Seconds.
    seconds: float  # Of the whole run.
    slowdown: Mapping[int, float]  # Of the GPUs that straggled.
    background: float


class _GivenGraph(GraphWorkload):
    """Runs a task graph that is already in memory."""

    _graph: TaskTables

    def make_tasks(self) -> TaskTables:
        return self._graph


class Machine:
    """The machine that a saved graph describes. Where there is none, `assumption` says why, and what stands in."""

    def __init__(self, graph: TaskTables, description: Mapping[str, object] | None) -> None:
        self._description = description
        self._gpus, self._cpu_nodes = graph.needs()
        self.assumption = ""
        if description is None:
            self._assume("the graph does not record a machine of GPUs")
            return
        try:
            self._build()
        except (ConfigError, KeyError, TypeError, ValueError, AttributeError) as error:
            self._assume(f"the graph's machine cannot be built again ({str(error).partition(';')[0]})")

    def record(self, graph: TaskTables) -> Recording:
        """Runs the graph, and logs every firing of its tasks."""
        tasks = graph.tasks.copy()
        tasks["watched"] = True
        instance, workload = self._run(replace(graph, tasks=tasks))
        log = workload.task_log()
        return Recording(
            layout=workload.layout,
            firings=log[log["task"] < len(tasks)][["task", "start", "end"]],  # The others are further stripes.
            tick=float(instance.tick),
            seconds=float(instance.now * instance.tick),
            slowdown=dict.fromkeys(workload.stragglers, workload.slowdown),
            background=workload.background,
        )

    def seconds(self, graph: TaskTables) -> float:
        """Returns the time of the graph's whole run."""
        instance, _ = self._run(graph)
        return float(instance.now * instance.tick)

    def _assume(self, cause: str) -> None:
        self._description = None
        self.assumption = (
            f"{cause}, so the durations and the order of the nodes are those of {Host().gpu} GPUs on a star, and "
            "a replay with --no-extras on another machine may be far off; "
            "archsim replay.py GRAPH --machine M --trace-out NEW records the machine"
        )

    def _run(self, graph: TaskTables) -> tuple[Instance, _GivenGraph]:
        root, workload = self._build()
        workload._graph = graph
        instance = Instance(root)
        if Simulation.simulate(instance).cause is ExitCause.INTERRUPT:  # No script's session is involved.
            raise KeyboardInterrupt
        return instance, workload

    def _build(self) -> tuple[Root, _GivenGraph]:
        workload = _GivenGraph()

        def make(entry: Entry) -> SimObject:
            if entry["name"] == "workload":
                return workload
            kind = simobject_class(entry["type"], SimObject)
            if not kind.__module__.startswith(_PACKAGES) or issubclass(kind, Workload):
                raise ConfigError(f"{kind.__name__} is not one of archsim's parts of a cluster")
            return kind()

        callers_root = Root.newest
        try:
            if self._description is None:
                return Root(system=self._star(workload)), workload
            return rebuild(dict(self._description), make, {}), workload
        finally:
            Root.newest = callers_root

    def _star(self, workload: _GivenGraph) -> Cluster:
        """Returns the default cluster, with every kind of device that a graph can name."""
        gpus = max(self._gpus, 1)
        gpus_per_node = math.ceil(gpus / MAX_NODES)
        hosts = [Host(nodes=math.ceil(gpus / gpus_per_node), gpus_per_node=gpus_per_node, disks=1)]
        if self._cpu_nodes:
            hosts.append(Host(nodes=self._cpu_nodes, gpus_per_node=0))
        cluster = Cluster(hosts=hosts, workload=workload)
        cluster.network.front_end = cluster.network.topology.clone()
        return cluster
