"""Carries out, on their nodelets, the tasks that the engine delegates. It runs per chunk or kernel, never per word."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

import numpy as np

from archsim.cluster.graph.buffers import WORD, Use
from archsim.cluster.graph.tasks import TaskKind
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.nodelet_host.conveyor import Conveyor
from archsim.cluster.nodelet_host.forecast import warn_if_long
from archsim.cluster.nodelet_host.records import ExecutorState, NextStep
from archsim.cluster.nodelet_host.spaces import Region, Spaces
from archsim.cluster.nodelet_host.task_kernels import TaskKernels
from archsim.cluster.nodelet_host.values import Values
from archsim.cluster.nodelet_host.work import HostParts, HostWork
from archsim.cluster.run.engine import Engine
from archsim.cluster.run.executor import Executor
from archsim.cluster.run.lowered import LoweredGraph
from archsim.core.arrays import AnyArray, Bools
from archsim.core.host import require_memory
from archsim.core.simulation import Simulation

CACHE_LINE_BYTES = 64


class NodeletExecutor(Executor):
    """The executor of all hosts of nodelets in a cluster.

    It takes over every task that touches words on nodelets, except a computation that has only a time. It observes
    the other tasks that touch words, and moves their values at no cost, so that the sums can be checked.
    """

    def __init__(
        self, hosts: Mapping[int, HostParts], graph: LoweredGraph, layout: Layout, simulation: Simulation
    ) -> None:
        self._graph = graph
        self._layout = layout
        self._kinds = graph.tasks["kind"].tolist()
        self._work = HostWork(hosts, simulation, self._take_next_step)
        self._conveyors: dict[int, Conveyor] = {}  # By task.
        self._kernels: dict[int, TaskKernels] = {}  # By task.

        # A buffer keeps its alignment if it starts on a line, or a burst, of the first nodelet.
        alignments = {n: host.nodelets * max(host.dma.burst, CACHE_LINE_BYTES) // WORD for n, host in hosts.items()}
        self._spaces = spaces = Spaces(graph, layout, alignments)
        uses = spaces.uses
        on_nodelets = np.isin(spaces.hosts, list(hosts))
        only_timed = (graph.tasks["kind"][uses["task"]] == TaskKind.COMPUTE) & (uses["how"] != Use.SPENDS)
        self.delegated = np.zeros(len(graph.tasks), bool)
        self.delegated[uses["task"][on_nodelets & ~only_timed]] = True
        self.observed = np.zeros(len(graph.tasks), bool)
        self.observed[uses["task"][~self.delegated[uses["task"]] | (uses["how"] == Use.CHECKS)]] = True

        warn_if_long(graph, uses[on_nodelets & self.delegated[uses["task"]]])
        require_memory(sum(spaces.words.values()) * WORD, "a run word by word on nodelets")
        self._other_memories = {host: np.zeros(words) for host, words in spaces.words.items() if host not in hosts}
        for number, host in hosts.items():
            host.program.reserve(spaces.words[number], self._work.report)

    def connect(self, engine: Engine, crosses_links: Bools) -> None:
        self._engine = engine
        memories = {number: host.program.values for number, host in self._work.hosts.items()}
        self._values = Values(memories | self._other_memories, self._layout.gpu_hosts.tolist())
        for host in self._work.hosts.values():
            host.dma.bursts.on_done = self._work.report
        for task in np.flatnonzero(self.delegated).tolist():
            kind = TaskKind(self._kinds[task])
            if kind == TaskKind.TRANSFER:
                crosses = bool(crosses_links[task])
                self._conveyors[task] = Conveyor(task, crosses, self._spaces, self._values, self._work, engine)
            else:
                self._kernels[task] = TaskKernels(task, kind, self._spaces, self._work, engine)

    # What the engine calls.

    def begin(self, task: int, firing: int, size: int) -> None:
        (self._conveyors.get(task) or self._kernels[task]).begin(firing, size)

    def drained(self, task: int) -> None:
        self._conveyors[task].drained()

    def arrived(self, task: int) -> None:
        self._conveyors[task].arrived()

    def observe(self, task: int, firing: int) -> None:
        iteration = firing // self._spaces.parts[task]
        for region in self._spaces.regions[task]:
            if region.how == Use.CHECKS:
                words = self._spaces.words_of(task, region, firing)
                self._values.check(region, iteration, words, self._graph.name(task))
                self._work.state["checked"] += len(words)
            elif not self.delegated[task]:
                self._change_values(task, region, firing)

    # Checkpoints.

    def save(self) -> ExecutorState:
        return self._work.state

    def restore(self, state: object) -> None:
        self._work.state = cast(ExecutorState, state)

    def state_arrays(self) -> Mapping[str, AnyArray]:
        return {f"host{number}": values for number, values in self._other_memories.items()}

    # Statistics.

    def sum_rate(self) -> float | None:
        return self._work.rate("sum")

    def update_rate(self) -> float | None:
        return self._work.rate("update")

    def words_checked(self) -> int:
        return self._work.state["checked"]

    def summary(self, links_are_full: bool) -> list[tuple[str, str]]:
        """Returns rows that say whether the sums were checked, and give the measured rates as flags of cluster.py."""
        rows = []
        ticks = self._work.state["ticks"]
        if checked := self.words_checked():
            rows.append(("sums", f"all {checked:,} words that came back were exact"))
        elif ticks["sum"] or ticks["reduce"]:  # A server or a collective has added something.
            rows.append(("sums", "not checked"))
        rates = {"--sum-rate": self.sum_rate(), "--update-rate": self.update_rate()}
        if flags := " ".join(f"{flag} {rate / 1e9:.4g}GB/s" for flag, rate in rates.items() if rate):
            if links_are_full:
                flags += "; too low, since the links set the pace: measure with a higher --bandwidth"
            rows.append(("for cluster.py", flags))
        return rows

    def _change_values(self, task: int, region: Region, firing: int) -> None:
        """Does to a region's values what a firing that ran no kernel has done."""
        iteration, part = divmod(firing, self._spaces.parts[task])
        words = self._spaces.words_of(task, region, firing)
        source = next((other for other in self._spaces.regions[task] if other.how == Use.READS), None)
        kind = self._kinds[task]
        if region.how == Use.MAKES:
            self._values.make_gradients(region, iteration, words)
        elif region.how == Use.CLEARS:
            self._values.clear(region.host, words)
        elif region.how in (Use.WRITES, Use.ADDS) and source and kind != TaskKind.COMPUTE:
            adds = region.how == Use.ADDS and (kind == TaskKind.SUM or part < region.count)
            self._values.move(source.host, self._spaces.words_of(task, source, firing), region.host, words, adds)

    def _take_next_step(self, step: NextStep) -> None:
        """Goes on with a task whose burst or kernels have ended, and has the engine look at what that made ready."""
        task = step[1]
        if step[0] == "finish":
            self._kernels[task].finish(step[2])
        elif step[0] == "read":
            self._conveyors[task].read(step[2])
        elif step[0] == "written":
            self._conveyors[task].written(step[2])
        else:
            self._conveyors[task].done(step[2])
        self._engine.resume_soon()
