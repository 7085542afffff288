"""Unrolls the recorded run of a task graph into firings, each with the earlier firings that it followed.

A firing is one part of one iteration of a task. Chakra has no repetition, lanes or priorities. So each firing gets
nodes of its own, and these depend on what the firing waited for, and on whatever used its device or lane before it.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from archsim.cluster.graph.devices import DeviceKind
from archsim.cluster.graph.tasks import TaskKind, TaskTables
from archsim.core.arrays import Rows
from archsim.workloads.chakra.graph_builder import NO_LANE
from archsim.workloads.chakra.node_writer import Firing, NodeWriter, TaskRow, even_share
from archsim.workloads.chakra.placement import Placement, kind_of
from archsim.workloads.chakra.trace_builder import Completion, Operation

_KINDS_THAT_OCCUPY_A_PROCESSOR = (TaskKind.COMPUTE, TaskKind.SUM, TaskKind.UPDATE)
_KINDS_THAT_COMMUNICATE = (TaskKind.TRANSFER, TaskKind.COLLECTIVE)


class _Wait(NamedTuple):
    """A row of WAIT, without the task that waits. `on` is the task that it waits for."""

    on: int
    scale: int
    offset: int
    divisor: int
    each: int

    def firings_needed(self, firing_index: int, total_firings: int) -> int:
        """Returns how many firings of `on`, which has `total_firings`, must end before the waiting task's firing."""
        steps = max(self.scale * firing_index + self.offset, 0) // self.divisor  # The formula of `tasks.WAIT`.
        return min(steps * self.each, total_firings)


class Unroller:
    """Works out what each firing of a recorded run followed, and has a NodeWriter write the firing's nodes."""

    def __init__(self, graph: TaskTables, placement: Placement, writer: NodeWriter) -> None:
        self._labels = graph.labels
        self._placement = placement
        self._writer = writer
        self._rows = [TaskRow(*row) for row in graph.tasks[list(TaskRow._fields)].tolist()]  # By task.
        self._waits: list[list[_Wait]] = [[] for _ in self._rows]  # By the task that waits.
        for task, *wait in graph.waits[["task", *_Wait._fields]].tolist():
            self._waits[task].append(_Wait(*wait))
        self._completions: list[list[Completion]] = [[] for _ in self._rows]  # By task, and then by firing.
        self._last_user: dict[Hashable, Completion] = {}  # By resource: a lane, a GPU or a host's CPU.

    def unroll(self, firings: Rows) -> dict[int, Operation]:
        """Writes the nodes of the logged firings. Returns the first operation of each task that has any.

        The log must be in the order of the firings' ends, so that a firing comes after all that it waited for.
        """
        first_operations: dict[int, Operation] = {}
        for task, start, end in firings.tolist():
            if operations := self._add_firing(task, start, end):
                first_operations.setdefault(task, operations[0])
        return first_operations

    def _add_firing(self, task: int, start: int, end: int) -> list[Operation]:
        """Handles a task's next firing, which ran between two ticks, and returns the operations written for it.

        A firing that took no time and moved no bytes gets none. It only passes on what it followed to its followers.
        """
        row = self._rows[task]
        earlier_firings = self._completions[task]
        does_work = end != start or _moves_bytes(row)
        awaited = self._awaited_by_next_firing(task, follows_last_firing=does_work)
        resource = self._exclusive_resource(row, does_work)
        queued_behind = [self._last_user[resource]] if resource in self._last_user else []
        if earlier_firings and does_work:
            queued_behind.append(earlier_firings[-1])
        predecessors = awaited + queued_behind

        operations: list[Operation] = []
        if does_work:
            if row.kind in _KINDS_THAT_COMMUNICATE:
                begin = max((predecessor.tick for predecessor in predecessors), default=0)
            else:
                begin = start
            size = even_share(row.size, row.parts, index=len(earlier_firings) % row.parts)
            firing = Firing(task, row, self._labels[row.label], size, resource, awaited, queued_behind, begin, end)
            operations = self._writer.write(firing)

        completion = Completion(operations, end) if operations else Completion.of_all(predecessors, end)
        earlier_firings.append(completion)
        if resource is not None:
            self._last_user[resource] = completion
        return operations

    def _awaited_by_next_firing(self, task: int, follows_last_firing: bool) -> list[Completion]:
        """Returns, for each of a task's waits, the latest firing that the task's next firing needs to have ended.

        If the firing will depend on its task's last firing, whatever that one already waited for is left out.
        """
        firing_index = len(self._completions[task])
        awaited = []
        for wait in self._waits[task]:
            total_firings = self._rows[wait.on].repeat * self._rows[wait.on].parts
            needed = wait.firings_needed(firing_index, total_firings)
            already_awaited = 0
            if follows_last_firing and firing_index > 0:
                already_awaited = wait.firings_needed(firing_index - 1, total_firings)
            if needed > already_awaited:
                awaited.append(self._completions[wait.on][needed - 1])
        return awaited

    def _exclusive_resource(self, row: TaskRow, does_work: bool) -> Hashable | None:
        """Returns a key for the lane, GPU or host's CPU that a firing has to itself, or None if it occupies none."""
        if row.lane != NO_LANE:
            return ("lane", row.lane)
        if not does_work or row.kind not in _KINDS_THAT_OCCUPY_A_PROCESSOR:
            return None
        if kind_of(row.source) == DeviceKind.GPU:
            return ("gpu", row.source)
        return ("cpu", self._placement.host_index(row.source))


def _moves_bytes(row: TaskRow) -> bool:
    """Returns whether a task is a collective, or a transfer between two different devices."""
    return row.kind == TaskKind.COLLECTIVE or (row.kind == TaskKind.TRANSFER and row.source != row.target)
