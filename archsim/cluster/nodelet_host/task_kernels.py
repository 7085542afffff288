"""A computation, a sum or an update on nodelets. Each of its firings becomes a few kernels."""

from __future__ import annotations

from collections import deque

from archsim.cluster.graph.buffers import Use
from archsim.cluster.graph.tasks import TaskKind
from archsim.cluster.nodelet_host.kernels import ADD, CLEAR, FLOPS_PER_TURN, READ, SPEND, WRITE
from archsim.cluster.nodelet_host.program import KernelCall
from archsim.cluster.nodelet_host.records import Firing, Firings, Purpose
from archsim.cluster.nodelet_host.spaces import Spaces
from archsim.cluster.nodelet_host.values import gradient_offset
from archsim.cluster.nodelet_host.work import HostWork
from archsim.cluster.run.engine import Engine
from archsim.core.arithmetic import ceil_div


class TaskKernels:
    """Carries out one task that is not a transfer. Its firings end in the order in which they began."""

    def __init__(self, task: int, kind: TaskKind, spaces: Spaces, work: HostWork, engine: Engine) -> None:
        self._task = task
        self._kind = kind
        self._spaces = spaces
        self._work = work
        self._engine = engine
        self._regions = spaces.regions[task]
        self._host = self._regions[0].host

    def begin(self, firing: int, size: int) -> None:
        """Starts a firing's kernels. The task's regions say how large they are, so `size` is not needed."""
        firings = self._work.state["firings"].setdefault(self._task, Firings(open=deque(), stays=True))
        record = Firing(firing=firing)
        firings["open"].append(record)
        firings["stays"] = True
        if calls := [call for call in self._kernel_calls(firing) if call.words]:
            self._work.start_kernels(self._host, calls, self._purpose(calls), ("finish", self._task, record))
            self._admit_next_firing()
        else:
            self.finish(record)

    def finish(self, record: Firing) -> None:
        """Learns that a firing's kernels have ended."""
        record["done"] = True
        open_firings = self._work.state["firings"][self._task]["open"]
        while open_firings and "done" in open_firings[0]:
            open_firings.popleft()
            self._engine.ended(self._task)
        self._admit_next_firing()

    def _kernel_calls(self, firing: int) -> list[KernelCall]:
        """Returns a kernel for each region that the firing works on."""
        iteration = firing // self._spaces.parts[self._task]
        words_by_region = {region: self._spaces.words_of(self._task, region, firing) for region in self._regions}
        operands = next((words for region, words in words_by_region.items() if region.how == Use.READS), range(0))
        calls = []
        for region, words in words_by_region.items():
            if region.how == Use.ADDS:
                calls.append(KernelCall(ADD, operands[: len(words)], words.start - operands.start))
            elif region.how == Use.READS and self._kind != TaskKind.SUM:  # A sum reads its operands as it adds them.
                calls.append(KernelCall(READ, words))
            elif region.how in (Use.WRITES, Use.MAKES):
                offset = gradient_offset(region.host, iteration) - region.origin(iteration)
                calls.append(KernelCall(WRITE, words, offset))
            elif region.how == Use.CLEARS:
                calls.append(KernelCall(CLEAR, words))
            elif region.how == Use.SPENDS:  # Its words stand for flops.
                turns = ceil_div(len(words), FLOPS_PER_TURN)
                calls.append(KernelCall(SPEND, range(turns)))
        return calls

    def _purpose(self, calls: list[KernelCall]) -> Purpose:
        """Returns what these kernels' time counts as. To clear a buffer for the next sum is part of summing."""
        if self._kind == TaskKind.COMPUTE:
            return "compute"
        if self._kind == TaskKind.SUM or all(call.action == CLEAR for call in calls):
            return "sum"
        return "update"

    def _admit_next_firing(self) -> None:
        """Tells the engine, once per firing, that the task's next firing may begin."""
        firings = self._work.state["firings"][self._task]
        if firings["stays"] and (not firings["open"] or self._may_overlap(firings["open"])):
            firings["stays"] = False
            self._engine.left(self._task)

    def _may_overlap(self, open_firings: deque[Firing]) -> bool:
        """Returns whether the next firing may run beside these.

        The parts of one iteration's sum or update overlap, so that small parts still fill the cores.
        """
        next_firing = open_firings[-1]["firing"] + 1
        same_iteration = next_firing % self._spaces.parts[self._task] != 0
        has_room = len(open_firings) < self._work.hosts[self._host].max_in_hand
        return self._kind != TaskKind.COMPUTE and same_iteration and has_room
