"""Turns the recorded run of a task graph into Chakra's nodes.

Chakra has no repetition, lanes or priorities. So each firing of a task gets nodes of its own, and these depend on
what the firing waited for, and on whatever used the same device or lane before it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable
from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.devices import SPAN, DeviceKind
from archsim.cluster.graph.tasks import Collective, TaskKind, TaskTables
from archsim.formats.chakra.messages import COMM_TYPES, NodeType
from archsim.workloads.chakra.machine import Recording
from archsim.workloads.chakra.nodes import GROUPS_ID, Attributes, Completion, Event, RankNodes
from archsim.workloads.chakra.placement import Placement, flows_by_weight
from archsim.workloads.chakra.process_groups import WORLD, ProcessGroups
from archsim.workloads.chakra.replay import GATHERS

EVEN_ENOUGH = 0.02  # An alltoall is one collective if no rank sends or receives more than this above the mean.
MOST_OPS = 2**63 - 1
_COMM_TYPE = {op: number for number, op in reversed(COMM_TYPES.items())}


class Loss(Enum):
    """What the standard fields could not hold of a graph."""

    ALGORITHM = "Chakra names no algorithm for a collective"
    AS_MESSAGES = "sendrecv and uneven alltoalls become plain sends, without the collective library's costs"
    HOST_MEMORY = "a rank is a GPU, so what a host's memory or disks send or receive takes a GPU's path"
    PIPELINING = "a send that follows another starts when that has arrived, and not when it has left"
    WEIGHTS = "Chakra has no weights, and parallel sends only approximate them"
    OWN_COSTS = "Chakra has no latency or efficiency for a single transfer"
    SIGNALS = "a wait for another rank becomes a message of one byte, which takes a message's latency"


class _Task(NamedTuple):
    """The columns of TASK that an export needs."""

    kind: int
    size: int
    seconds: float
    flops: float
    weight: float
    efficiency: float
    parts: int
    repeat: int
    source: int
    target: int
    lane: int
    label: int


class _Wait(NamedTuple):
    on: int
    scale: int
    offset: int
    divisor: int
    each: int

    def needed(self, firing: int, most: int) -> int:
        """Returns how many firings of `on` must have ended. That task has `most` in all."""
        return min(max(self.scale * firing + self.offset, 0) // self.divisor * self.each, most)


class _Firing(NamedTuple):
    number: int  # Of its task.
    task: _Task
    name: str
    size: int
    needs: list[Completion]  # What it waited for.
    turns: list[Completion]  # Its task's last firing, and the last one on its device or lane.
    ready: int  # The tick by which all of those had ended.
    end: int


class Unrolled:
    """Fills `nodes`. `first_events` has the first thing that each task did, unless the task only waited."""

    def __init__(self, graph: TaskTables, recording: Recording, placement: Placement, nodes: RankNodes) -> None:
        self._graph = graph
        self._recording = recording
        self._placement = placement
        self._nodes = nodes
        self._tasks = [_Task(*row) for row in graph.tasks[list(_Task._fields)].tolist()]
        self._waits: list[list[_Wait]] = [[] for _ in self._tasks]
        for task, *wait in graph.waits[["task", *_Wait._fields]].tolist():
            self._waits[task].append(_Wait(*wait))
        self._completions: list[list[Completion]] = [[] for _ in self._tasks]  # By task and firing.
        self._last_on: dict[Hashable, Completion] = {}  # By device or lane.
        self._remainders: dict[Hashable, float] = defaultdict(float)  # Microseconds that rounding has left over.
        self._flows = flows_by_weight(graph)
        self._stripes: dict[int, list[tuple[int, int]]] = {}  # By task.
        self.groups = ProcessGroups(placement.ranks)
        self.first_events: dict[int, Event] = {}
        self.losses: set[Loss] = set()

        for number, start, end in recording.firings.tolist():  # A firing ends after all that it waited for.
            self._add_firing(number, start, end)
        if nodes.signals:
            self.losses.add(Loss.SIGNALS)

    def _add_firing(self, number: int, start: int, end: int) -> None:
        task, earlier = self._tasks[number], self._completions[number]
        moves_bytes = task.kind == TaskKind.COLLECTIVE or (
            task.kind == TaskKind.TRANSFER and task.source != task.target
        )
        only_waits = start == end and not moves_bytes
        needs = self._needs(number, since_last_firing=not only_waits)
        resource = self._resource(task, only_waits)
        turns = [self._last_on[resource]] if resource in self._last_on else []
        if earlier and not only_waits:
            turns.append(earlier[-1])
        before = needs + turns

        events: list[Event] = []
        if not only_waits:
            share, longer = divmod(task.size, task.parts)
            size = share + 1 if len(earlier) % task.parts < longer else share
            ready = start if task.kind < TaskKind.TRANSFER else max((each.tick for each in before), default=0)
            firing = _Firing(number, task, self._graph.labels[task.label], size, needs, turns, ready, end)
            events = self._add_nodes(firing, resource)
        if events:
            self.first_events.setdefault(number, events[0])
        earlier.append(Completion(events, end) if events else Completion.of_all(before, end))
        if resource is not None:
            self._last_on[resource] = earlier[-1]

    def _needs(self, number: int, since_last_firing: bool) -> list[Completion]:
        firing = len(self._completions[number])
        needs = []
        for wait in self._waits[number]:
            most = self._tasks[wait.on].repeat * self._tasks[wait.on].parts
            count = wait.needed(firing, most)
            already = wait.needed(firing - 1, most) if firing and since_last_firing else 0
            if count > already:
                needs.append(self._completions[wait.on][count - 1])
        return needs

    def _resource(self, task: _Task, only_waits: bool) -> Hashable:
        if task.lane:
            return "lane", task.lane
        if only_waits or not TaskKind.COMPUTE <= task.kind <= TaskKind.UPDATE:
            return None
        if task.source < SPAN:
            return "gpu", task.source
        return "cpu", self._placement.host_number(task.source)

    def _add_nodes(self, firing: _Firing, resource: Hashable) -> list[Event]:
        task = firing.task
        if task.kind == TaskKind.TRANSFER:
            return self._add_transfer(firing)
        if task.kind == TaskKind.COLLECTIVE:
            return self._add_collective(firing, self._graph.collectives[task.source])
        if task.kind == TaskKind.DELAY:
            return [self._add_delay(firing)]
        if task.source < SPAN:
            return [self._add_kernel(firing, resource)]
        attributes: Attributes = {"is_cpu_op": True, "num_ops": 0, "tensor_size": firing.size}
        micros = self._micros(self._seconds(firing), resource)
        if not micros:
            attributes["tensor_size"] = 0  # Its time has gone to the next node.
        return [self._add(firing, self._placement.rank_of(task.source) or 0, NodeType.COMPUTE, attributes, micros)]

    def _add(self, firing: _Firing, rank: int, kind: NodeType, attributes: Attributes, micros: int) -> Event:
        needs = self._nodes.after(firing.needs + firing.turns, rank)
        return self._nodes.add(rank, firing.name, kind, needs, attributes, micros)

    def _seconds(self, firing: _Firing) -> float:
        return (firing.end - firing.ready) * self._recording.tick

    def _micros(self, seconds: float, series: Hashable) -> int:
        """Rounds a duration, and carries the remainder to the next of the same series, so that their sum holds."""
        exact = seconds * 1e6 + self._remainders[series]
        micros = math.floor(exact + 0.5)
        self._remainders[series] = exact - micros
        return micros

    def _add_kernel(self, firing: _Firing, resource: Hashable) -> Event:
        """A reader takes either the duration or the roofline's time, so each must be the whole of the kernel's."""
        task, rank, layout = firing.task, firing.task.source, self._recording.layout
        seconds = self._seconds(firing) / self._recording.slowdown.get(rank, 1)
        micros = self._micros(seconds, resource)
        flops, size = task.flops / task.parts, firing.size
        if task.seconds or seconds < 1e-6:
            gpu = layout.host(int(layout.gpu_hosts[rank])).model
            flops = micros * 1e-6 * gpu.half_flops
            size = min(size, int(micros * 1e-6 * gpu.memory_bandwidth))
        # ASTRA-sim's roofline divides one of these by the other.
        work = {"num_ops": min(max(round(flops), 1), MOST_OPS), "tensor_size": max(size, 1)}
        return self._add(firing, rank, NodeType.COMPUTE, {"is_cpu_op": False, **work}, micros)

    def _add_delay(self, firing: _Firing) -> Event:
        """A delay occupies nothing, so it has a thread of its own, on the rank that knows most of what it follows."""
        rank = Completion.of_all(firing.needs + firing.turns, firing.ready).hub
        attributes: Attributes = {"is_cpu_op": True, "tid": firing.number + 1, "num_ops": 0, "tensor_size": 0}
        micros = self._micros(self._seconds(firing), firing.number)
        return self._add(firing, rank, NodeType.COMPUTE, attributes, micros)

    def _add_transfer(self, firing: _Firing) -> list[Event]:
        """Chakra has no disks, so a load or a store with the recorded duration stands for the use of one."""
        task = firing.task
        sender, receiver = self._placement.rank_of(task.source), self._placement.rank_of(task.target)
        is_message = sender is not None and receiver is not None and sender != receiver
        events = self._add_sends(firing) if is_message else []
        if not is_message or DeviceKind.DISK in (task.source // SPAN, task.target // SPAN):
            kind = NodeType.LOAD if task.source // SPAN > task.target // SPAN else NodeType.STORE
            rank = (receiver or 0) if sender is None else sender
            micros = self._micros(self._seconds(firing), firing.number)
            events.append(self._add(firing, rank, kind, {"is_cpu_op": False, "tensor_size": firing.size}, micros))
        return events

    def _add_sends(self, firing: _Firing) -> list[Event]:
        task = firing.task
        if firing.number not in self._stripes:
            self._stripes[firing.number] = self._placement.stripes(task.source, task.target)
            self._note_losses_of_transfer(task)
        if firing.turns and max(turn.tick for turn in firing.turns) == firing.ready:
            self.losses.add(Loss.PIPELINING)
        pairs = self._stripes[firing.number] * self._flows[task.weight]
        share, longer = divmod(firing.size, len(pairs))
        events = []
        for position, (sender, receiver) in enumerate(pairs):
            size = share + 1 if position < longer else share
            needs = self._nodes.after(firing.needs, sender)
            for turn in firing.turns:  # Each stripe follows only its own last piece.
                needs += turn.on(sender) or self._nodes.after([turn], sender)
            if size or not position:
                events.append(self._nodes.add_message(sender, receiver, firing.name, size, needs))
        return events

    def _note_losses_of_transfer(self, task: _Task) -> None:
        self._note_host_memory((task.source, task.target))
        if len(self._flows) > 1:
            self.losses.add(Loss.WEIGHTS)
        if task.seconds or task.efficiency != 1:
            self.losses.add(Loss.OWN_COSTS)

    def _note_host_memory(self, devices: tuple[int, ...]) -> None:
        if any(device // SPAN in (DeviceKind.HOST, DeviceKind.DISK) for device in devices):
            self.losses.add(Loss.HOST_MEMORY)

    def _add_collective(self, firing: _Firing, collective: Collective) -> list[Event]:
        ranks = [self._placement.rank_of(device) or 0 for device in collective.group]
        members = tuple(dict.fromkeys(ranks))
        if len(members) == 1:
            return [self._add_delay(firing)]
        self._note_host_memory(collective.group)
        if collective.algorithm != "auto":
            self.losses.add(Loss.ALGORITHM)
        if collective.op == "sendrecv":
            ring = zip(ranks, ranks[1:] + ranks[:1], strict=True)
            return self._add_exchange(firing, [(sender, receiver, firing.size) for sender, receiver in ring])
        size = -(-firing.size // len(members)) if collective.op in GATHERS else firing.size
        if collective.sizes is not None and not (size := even_size(collective.sizes)):
            blocks = [(ranks[i], ranks[j], int(block)) for (i, j), block in np.ndenumerate(collective.sizes) if block]
            return self._add_exchange(firing, blocks)

        group = self.groups.idle_at(members, firing.ready)
        attributes: Attributes = {"is_cpu_op": False, "comm_type": _COMM_TYPE[collective.op], "comm_size": size}
        if group.name != WORLD:
            attributes["pg_name"] = group.name
        before = firing.needs + firing.turns + ([group.last] if group.last else [])
        micros = max(round(self._seconds(firing) * 1e6), 1)  # ASTRA-sim times a broadcast by this alone.
        event: Event = {}
        for rank, needs in self._nodes.after_on_any(before, members).items():
            if group.name != WORLD and not group.last:
                needs.append(GROUPS_ID)
            event |= self._nodes.add(rank, firing.name, NodeType.COLLECTIVE, needs, attributes, micros)
        group.last = Completion([event], firing.end)
        return [event]

    def _add_exchange(self, firing: _Firing, blocks: list[tuple[int, int, int]]) -> list[Event]:
        """Writes a collective that Chakra lacks as messages, none of which starts before all members are ready."""
        self.losses.add(Loss.AS_MESSAGES)
        ready = [Completion.of_all(firing.needs + firing.turns, firing.ready)]
        return [
            self._nodes.add_message(sender, receiver, firing.name, size, self._nodes.after(ready, sender))
            for sender, receiver, size in blocks
            if sender != receiver
        ]


def even_size(sizes: NDArray[np.int64]) -> int:
    """Returns the size of the even alltoall that sends as much as this matrix, or 0 if the matrix is too uneven."""
    sent = sizes - np.diag(np.diag(sizes))
    mean = sent.sum() / len(sizes)
    busiest = max(sent.sum(axis=0).max(), sent.sum(axis=1).max())
    largest_block = sent.max() * (len(sizes) - 1)
    if busiest > mean * (1 + EVEN_ENOUGH) or largest_block > mean * (1 + 10 * EVEN_ENOUGH):
        return 0
    return round(float(mean) * len(sizes) / (len(sizes) - 1))
