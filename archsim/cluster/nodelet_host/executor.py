"""Carries out, on their nodelets, the tasks that the engine hands over. It runs once a chunk or kernel, not a word."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.buffers import WORD, Use
from archsim.cluster.graph.tasks import TaskKind
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.nodelet_host.conveyor import Conveyor
from archsim.cluster.nodelet_host.forecast import warn_if_long
from archsim.cluster.nodelet_host.host import NodeletHost
from archsim.cluster.nodelet_host.kernels import ADD, CLEAR, FLOPS_A_TURN, READ, SPEND, WRITE
from archsim.cluster.nodelet_host.spaces import Region, Spaces
from archsim.cluster.nodelet_host.values import Values, salt
from archsim.cluster.run.engine import Engine
from archsim.cluster.run.lowering import Lowered
from archsim.core.host import require_memory
from archsim.core.simulation import Simulation

Kernel = tuple[int, range, int]  # What it does, its words, and its `other`.
KINDS = ("sum", "update", "reduce", "compute")


class NodeletExecutor:
    """`relayed` and `noted` say which tasks it carries out, and of which it only wants to hear the end."""

    engine: Engine
    values: Values

    def __init__(
        self, lowered: Lowered, layout: Layout, hosts: Mapping[int, NodeletHost], simulation: Simulation
    ) -> None:
        self.hosts, self._lowered, self._layout, self._simulation = hosts, lowered, layout, simulation
        lines = {number: len(host.nodelets) * max(host.dma.burst, 64) // WORD for number, host in hosts.items()}
        self.spaces = spaces = Spaces(lowered, layout, lines)
        tasks, uses = lowered.tasks, spaces.uses
        self.parts, self._jobs = tasks["parts"].tolist(), tasks["kind"].tolist()
        on_nodelets, self.relayed, self.noted = np.isin(spaces.hosts, list(hosts)), *np.zeros((2, len(tasks)), bool)
        timed = (tasks["kind"][uses["task"]] == TaskKind.COMPUTE) & (uses["how"] != Use.SPENDS)
        self.relayed[uses["task"][on_nodelets & ~timed]] = True
        self.noted[uses["task"][~self.relayed[uses["task"]] | (uses["how"] == Use.CHECKS)]] = True
        self._conveyors: dict[int, Conveyor] = {}
        self._slots = {n: host.nodelets[0].slots() for n, host in hosts.items()}
        self.state: dict[str, Any] = {"streams": {}, "firings": {}, "tickets": {}, "issued": 0, "checked": 0}
        self.state["hosts"] = {
            number: dict.fromkeys((*KINDS, "landing", "since", "waited", "serves"), 0) for number in hosts
        }
        self.state |= {total: dict.fromkeys(KINDS, 0) for total in ("ticks", "bytes")}
        warn_if_long(lowered, uses[on_nodelets & self.relayed[uses["task"]]])
        require_memory(sum(spaces.words.values()) * WORD, "a run word by word on nodelets")
        self.plain_memories = {host: np.zeros(words) for host, words in spaces.words.items() if host not in hosts}
        for number, host in hosts.items():
            host.program.reserve(spaces.words[number], self._report)

    def connect(self, engine: Engine, linked: NDArray[np.bool_]) -> None:
        self.engine, engine.relay = engine, self
        memories = {number: host.program.values for number, host in self.hosts.items()}
        self.values = Values(memories | self.plain_memories, self._layout.gpu_hosts.tolist())
        for host in self.hosts.values():
            host.dma.bursts.on_done = self._report
        for task in np.flatnonzero(self.relayed & (self._lowered.tasks["kind"] == TaskKind.TRANSFER)).tolist():
            self._conveyors[task] = Conveyor(self, task, bool(linked[task]))

    def sum_rate(self) -> float | None:
        return self._rate("sum")

    def update_rate(self) -> float | None:
        return self._rate("update")

    def checked(self) -> int:
        return int(self.state["checked"])

    def summary(self, links_are_full: bool) -> list[tuple[str, str]]:
        rows, checked = [], self.checked()
        if checked or self.state["ticks"]["sum"] or self.state["ticks"]["reduce"]:
            rows.append(("sums", f"all {checked:,} words that came back were exact" if checked else "not checked"))
        rates = (("sum", self.sum_rate()), ("update", self.update_rate()))
        if flags := " ".join(f"--{kind}-rate {rate / 1e9:.4g}GB/s" for kind, rate in rates if rate):
            doubt = "; too low, since the links set the pace: measure with a higher --bandwidth" * links_are_full
            rows.append(("for cluster.py", flags + doubt))
        return rows

    def _rate(self, kind: str) -> float | None:
        """Bytes a second of one host. Kernels that run together share their time, by their number.

        Sums also take the time for which a server ran no kernel and its memory was still taking in what had arrived.
        """
        ticks = self.state["ticks"][kind]
        if kind == "sum":
            ticks += sum(own["waited"] for own in self.state["hosts"].values() if own["serves"])
        return self.state["bytes"][kind] / (ticks * float(self._simulation.tick)) if self.state["bytes"][kind] else None

    # What the engine calls.

    def begin(self, task: int, firing: int, size: int) -> None:
        if task in self._conveyors:
            return self._conveyors[task].begin(firing, size)
        regions, job = self.spaces.regions[task], self._jobs[task]
        kernels = [kernel for kernel in self._kernels(task, regions, firing) if kernel[1]]
        own = self.state["firings"].setdefault(task, {"open": deque(), "stays": True})
        own["open"].append(entry := {"firing": firing})
        own["stays"] = True
        if not kernels:
            return self._finish(task, entry)
        only_clears = all(what == CLEAR for what, *_ in kernels)
        kind = "compute" if job == TaskKind.COMPUTE else "sum" if job == TaskKind.SUM or only_clears else "update"
        self.start_kernels(regions[0].host, kernels, kind, ["finish", task, entry])
        return self._admit_next(task)

    def drained(self, task: int) -> None:
        self._conveyors[task].drained()

    def arrived(self, task: int) -> None:
        self._conveyors[task].arrived()

    def note(self, task: int, firing: int) -> None:
        iteration, part = divmod(firing, self.parts[task])
        regions = self.spaces.regions[task]
        source = next((region for region in regions if region.how == Use.READS), None)
        for region in regions:
            span = self.span(task, region, firing)
            if region.how == Use.CHECKS:
                self.values.check(region, iteration, span, self._lowered.graph().name(task))
                self.state["checked"] += len(span)
            elif self.relayed[task]:
                continue
            elif region.how in (Use.MAKES, Use.CLEARS):
                self.values.set(region, iteration, span)
            elif region.how in (Use.WRITES, Use.ADDS) and source and self._jobs[task] != TaskKind.COMPUTE:
                adds = region.how == Use.ADDS and (self._jobs[task] == TaskKind.SUM or part < region.count)
                self.values.move(source.host, self.span(task, source, firing), region.host, span, adds)

    # Work on a host. `then` is what follows: a method's name, the task, and its chunk.

    def span(self, task: int, region: Region, firing: int) -> range:
        span = region.span(*divmod(firing, self.parts[task]))
        stripe, ways = int(self._lowered.stripe[task]), int(self._lowered.ways[task])
        return span if ways == 1 else span[len(span) * stripe // ways : len(span) * (stripe + 1) // ways]

    def start_dma(self, host: int, writes: bool, span: range, then: list[Any]) -> None:
        entry = {"left": 1, "then": then} | ({"host": host, "kind": "landing"} if writes else {})
        self.hosts[host].dma.bursts.start(self._ticket(entry), writes, span.start, len(span))
        if writes:
            self._count_time(host, "landing", 1)

    def start_kernels(self, host: int, kernels: Sequence[Kernel], kind: str, then: list[Any]) -> None:
        counted = sum(len(span) for what, span, _ in kernels if what == (ADD if kind == "sum" else WRITE))
        entry: dict[str, Any] = {"then": then, "host": host, "kind": kind, "bytes": counted * WORD}
        ticket, run = self._ticket(entry), self.hosts[host].program.run
        entry["left"] = sum(run(ticket, what, s.start, len(s), other, self._slots[host]) for what, s, other in kernels)
        self._count_time(host, kind, 1)

    def _kernels(self, task: int, regions: Sequence[Region], firing: int) -> list[Kernel]:
        spans = {region: self.span(task, region, firing) for region in regions}
        iteration, kernels = firing // self.parts[task], list[Kernel]()
        operands = next((span for region, span in spans.items() if region.how == Use.READS), range(0))
        for region, span in spans.items():
            if region.how == Use.ADDS:
                kernels.append((ADD, operands[: len(span)], span.start - operands.start))
            elif region.how == Use.READS and self._jobs[task] != TaskKind.SUM:
                kernels.append((READ, span, 0))
            elif region.how in (Use.WRITES, Use.MAKES):
                kernels.append((WRITE, span, salt(region.host, iteration) - region.origin(iteration)))
            elif region.how == Use.CLEARS:
                kernels.append((CLEAR, span, 0))
            elif region.how == Use.SPENDS:
                kernels.append((SPEND, range(-(-len(span) // FLOPS_A_TURN)), 0))
        return kernels

    def _ticket(self, entry: dict[str, Any]) -> int:
        self.state["issued"] += 1
        self.state["tickets"][self.state["issued"]] = entry
        return int(self.state["issued"])

    def _report(self, ticket: int) -> None:
        entry = self.state["tickets"][ticket]
        entry["left"] -= 1
        if entry["left"]:
            return
        del self.state["tickets"][ticket]
        if "kind" in entry:
            self._count_time(entry["host"], entry["kind"], -1)
        if "bytes" in entry:
            self.state["bytes"][entry["kind"]] += entry["bytes"]
        method, task, chunk = entry["then"]
        if task in self._conveyors:
            getattr(self._conveyors[task], method)(chunk)
        else:
            self._finish(task, chunk)
        self.engine.resume_soon()

    def _finish(self, task: int, entry: dict[str, Any]) -> None:
        entry["done"], running = True, self.state["firings"][task]["open"]
        while running and "done" in running[0]:
            running.popleft()
            self.engine.ended(task)
        self._admit_next(task)

    def _admit_next(self, task: int) -> None:
        """The parts of an iteration's sum or update overlap, so that small ones still fill the cores."""
        own, host = self.state["firings"][task], self.hosts[self.spaces.regions[task][0].host]
        running, parts = own["open"], self.parts[task] if self._jobs[task] != TaskKind.COMPUTE else 1
        if own["stays"] and (not running or (len(running) < host.buffers and (running[-1]["firing"] + 1) % parts)):
            own["stays"] = False
            self.engine.left(task)

    def _count_time(self, host: int, kind: str, change: int) -> None:
        own, now = self.state["hosts"][host], self._simulation.now
        running = sum(own[each] for each in KINDS)
        for each in KINDS if running else ():
            self.state["ticks"][each] += (now - own["since"]) * own[each] / running
        if own["landing"] and not running:
            own["waited"] += now - own["since"]
        own["since"] = now
        own["serves"] |= kind == "sum"
        own[kind] += change
