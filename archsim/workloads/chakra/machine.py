"""Runs task graphs on the machine on which a saved graph was recorded, for an export to take its times from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from archsim.cluster import GraphWorkload, Layout
from archsim.cluster.graph.tasks import TaskTables
from archsim.cluster.hardware.host import MAX_NODES, Host
from archsim.cluster.system import Cluster
from archsim.config.rebuild import Entry, rebuild
from archsim.config.simobject import SimObject, simobject_class
from archsim.config.system import Root, Workload
from archsim.core.arrays import Rows
from archsim.core.errors import ConfigError
from archsim.core.simulation import ExitCause, Simulation
from archsim.runtime.instance import Instance

# A saved graph is data, so its machine may have only classes of these packages, none of which writes files.
_ALLOWED_PACKAGES = ("archsim.cluster.", "archsim.net.")


class Recording(NamedTuple):
    """What happened in one run of a task graph."""

    layout: Layout
    firings: Rows  # The `task` of each firing, and the ticks of its `start` and `end`, in the order of their ends.
    seconds_per_tick: float
    seconds: float  # Of the whole run.
    slowdown: Mapping[int, float]  # By GPU, for the stragglers: how many times longer their computation took.
    background: float  # The share of each host's bandwidth that background traffic asked for.


class _GivenGraph(GraphWorkload):
    """Runs a task graph that is already in memory."""

    _given_graph: TaskTables

    def make_tasks(self) -> TaskTables:
        return self._given_graph


class Machine:
    """The cluster on which a graph was saved, built anew for each run from the description in the graph's file.

    If there is no description, or it cannot be built, default GPUs on a star stand in. `assumption` is then a warning
    that says so, and is otherwise empty.
    """

    def __init__(self, graph: TaskTables, description: Mapping[str, object] | None) -> None:
        self._description = description
        self._gpus, self._cpu_nodes = graph.needs()
        self.assumption = ""
        if description is None:
            self._fall_back_to_star("the graph does not record a machine of GPUs")
            return
        try:
            self._build(_GivenGraph())
        except (ConfigError, KeyError, TypeError, ValueError, AttributeError) as error:
            without_advice = str(error).partition(";")[0]
            self._fall_back_to_star(f"the graph's machine cannot be built again ({without_advice})")

    def record(self, graph: TaskTables) -> Recording:
        """Runs the graph, and returns the start and end of every firing, with what an export needs of the machine."""
        tasks = graph.tasks.copy()
        tasks["watched"] = True
        instance, workload = self._run(replace(graph, tasks=tasks))
        log = workload.task_log()
        # A transfer that is split over NICs logs its further shares under higher numbers. Its first stands for all.
        log = log[log["task"] < len(tasks)]
        return Recording(
            layout=workload.layout,
            firings=log[["task", "start", "end"]],
            seconds_per_tick=float(instance.tick),
            seconds=float(instance.now * instance.tick),
            slowdown=dict.fromkeys(workload.stragglers, workload.slowdown),
            background=workload.background,
        )

    def seconds_to_run(self, graph: TaskTables) -> float:
        """Runs the graph, and returns the simulated time of its whole run."""
        instance, _ = self._run(graph)
        return float(instance.now * instance.tick)

    def _fall_back_to_star(self, cause: str) -> None:
        """Makes later runs use the default star in place of the graph's machine, and words the warning about it."""
        self._description = None
        self.assumption = (
            f"{cause}, so the durations and the order of the nodes are those of {Host().gpu} GPUs on a star, and "
            "a replay with --no-extras on another machine may be far off; "
            "archsim replay.py GRAPH --machine M --trace-out NEW records the machine"
        )

    def _run(self, graph: TaskTables) -> tuple[Instance, _GivenGraph]:
        """Simulates the graph to its end on a fresh machine, and returns the simulation and its workload."""
        workload = _GivenGraph()
        workload._given_graph = graph
        instance = Instance(self._build(workload))
        outcome = Simulation.simulate(instance)  # The bare event loop, since no script's session is involved.
        if outcome.cause is ExitCause.INTERRUPT:
            raise KeyboardInterrupt
        return instance, workload

    def _build(self, workload: _GivenGraph) -> Root:
        """Returns a new tree of the machine's SimObjects, with this workload in place of the recorded one."""

        def make_object(entry: Entry) -> SimObject:
            if entry["name"] == "workload":
                return workload
            cls = simobject_class(entry["type"], SimObject)
            if not cls.__module__.startswith(_ALLOWED_PACKAGES) or issubclass(cls, Workload):
                raise ConfigError(f"{cls.__name__} is not one of archsim's parts of a cluster")
            return cls()

        callers_root = Root.newest  # A new Root would take its place as the one that `instantiate` picks.
        try:
            if self._description is None:
                return Root(system=self._star(workload))
            return rebuild(dict(self._description), make_object, {})
        finally:
            Root.newest = callers_root

    def _star(self, workload: _GivenGraph) -> Cluster:
        """Returns the default cluster, large enough for the graph, with every kind of device that a graph can name."""
        gpus = max(self._gpus, 1)
        gpus_per_node = math.ceil(gpus / MAX_NODES)
        hosts = [Host(nodes=math.ceil(gpus / gpus_per_node), gpus_per_node=gpus_per_node, disks=1)]
        if self._cpu_nodes:
            hosts.append(Host(nodes=self._cpu_nodes, gpus_per_node=0))
        cluster = Cluster(hosts=hosts, workload=workload)
        cluster.network.front_end = cluster.network.topology.clone()  # The shared storage is on the front end.
        return cluster
