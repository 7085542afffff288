"""Writes one firing of a task as Chakra nodes, and notes what those nodes cannot express.

trace_builder.py defines an *operation* (the nodes of one kernel, message or collective), a *completion* (the end of a
firing) and a *signal* (a message that only carries a dependency to another rank).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.devices import DeviceKind
from archsim.cluster.graph.tasks import Collective, TaskKind, TaskTables
from archsim.core.arrays import Ints
from archsim.formats.chakra.groups import Members
from archsim.formats.chakra.messages import COMM_TYPES, MICROS_PER_SECOND, Attributes, NodeType
from archsim.workloads.chakra.machine import Recording
from archsim.workloads.chakra.matching import GATHER_OPS
from archsim.workloads.chakra.placement import Placement, Stripe, kind_of, parallel_sends_by_weight
from archsim.workloads.chakra.process_groups import WORLD, ProcessGroups
from archsim.workloads.chakra.trace_builder import GROUPS_NODE_ID, Completion, Operation, TraceBuilder

MICROSECOND = 1e-6
MAX_NUM_OPS = 2**63 - 1  # The attribute is an int64.
# An alltoall counts as even if no rank's total, and no single block, is more than this share above its mean.
MAX_RANK_EXCESS = 0.02
MAX_BLOCK_EXCESS = 0.2

# Where two comm_types mean the same operation, this has the lower.
_COMM_TYPE_OF_OP = {op: comm_type for comm_type, op in reversed(COMM_TYPES.items())}


class Loss(Enum):
    """A way in which a trace's standard fields fall short of the graph. The value words it for a warning."""

    ALGORITHM = "Chakra names no algorithm for a collective"
    AS_MESSAGES = "sendrecv and uneven alltoalls become plain sends, without the collective library's costs"
    HOST_MEMORY = "a rank is a GPU, so what a host's memory or disks send or receive takes a GPU's path"
    PIPELINING = "a send that follows another starts when that has arrived, and not when it has left"
    WEIGHTS = "Chakra has no weights, and parallel sends only approximate them"
    OWN_COSTS = "Chakra has no latency or efficiency for a single transfer"
    SIGNALS = "a wait for another rank becomes a message of one byte, which takes a message's latency"


class TaskRow(NamedTuple):
    """The columns of TASK that an export needs, as Python numbers."""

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


class Firing(NamedTuple):
    """One part of one iteration of a task, as it happened in the recorded run."""

    task: int
    row: TaskRow
    name: str
    size: int  # This part's share of the task's bytes.
    resource: Hashable | None  # The lane, GPU or CPU that it had to itself.
    awaited: list[Completion]  # What its task's waits made it wait for.
    queued_behind: list[Completion]  # The last firing on its resource, and its own task's last firing.
    begin: int  # The tick at which it started or, for communication, by which all its predecessors had ended.
    end: int

    @property
    def predecessors(self) -> list[Completion]:
        """Everything that had to end before this firing could start."""
        return self.awaited + self.queued_behind


class _Block(NamedTuple):
    """The bytes that one rank sends to another within a collective."""

    sender: int
    receiver: int
    size: int


class NodeWriter:
    """Adds the nodes of each firing to a trace. `groups` has the process groups that its collectives have used."""

    def __init__(self, graph: TaskTables, recording: Recording, placement: Placement, builder: TraceBuilder) -> None:
        self._collectives = graph.collectives
        self._recording = recording
        self._placement = placement
        self._builder = builder
        self._parallel_sends = parallel_sends_by_weight(graph)
        self._stripes: dict[int, list[Stripe]] = {}  # By task.
        self._leftover_micros: dict[Hashable, float] = defaultdict(float)  # By series; see _round_to_micros.
        self._losses: set[Loss] = set()
        self.groups = ProcessGroups(placement.ranks)

    def write(self, firing: Firing) -> list[Operation]:
        """Adds the nodes that stand for a firing, and returns their operations."""
        row = firing.row
        if row.kind == TaskKind.TRANSFER:
            return self._add_transfer(firing)
        if row.kind == TaskKind.COLLECTIVE:
            return self._add_collective(firing, self._collectives[row.source])
        if row.kind == TaskKind.DELAY:
            return [self._add_delay(firing)]
        if kind_of(row.source) == DeviceKind.GPU:
            return [self._add_kernel(firing)]
        return [self._add_cpu_work(firing)]

    def losses(self) -> list[Loss]:
        """Returns the ways in which the nodes written so far fall short of the graph, in a fixed order."""
        found = self._losses | {Loss.SIGNALS} if self._builder.has_signals else self._losses
        return [loss for loss in Loss if loss in found]

    def _add_single_node(
        self, firing: Firing, rank: int, node_type: NodeType, attributes: Attributes, micros: int
    ) -> Operation:
        """Adds one node on a rank, which depends on all of the firing's predecessors."""
        deps = self._builder.deps_after(firing.predecessors, rank)
        return self._builder.add_node(rank, firing.name, node_type, deps, attributes, micros)

    def _recorded_seconds(self, firing: Firing) -> float:
        """Returns how long a firing took in the recorded run."""
        return (firing.end - firing.begin) * self._recording.seconds_per_tick

    def _round_to_micros(self, seconds: float, series: Hashable) -> int:
        """Rounds a duration to whole microseconds, and carries the remainder to the next duration of its series.

        A series is the firings of one resource or of one task. Its sum holds: 0.4, 0.4, 0.4 become 0, 1, 0.
        """
        exact = seconds * MICROS_PER_SECOND + self._leftover_micros[series]
        micros = math.floor(exact + 0.5)
        self._leftover_micros[series] = exact - micros
        return micros

    def _add_kernel(self, firing: Firing) -> Operation:
        """Adds the compute node of a firing on a GPU, leaving out a straggler's slowdown.

        A reader times the node either by its duration or by a roofline of its num_ops and tensor_size, so each must
        give the whole time. Where the task's own flops and bytes would not, they are derived from the duration.
        """
        row = firing.row
        rank = self._placement.rank_of(row.source)
        seconds = self._recorded_seconds(firing) / self._recording.slowdown.get(rank, 1)
        micros = self._round_to_micros(seconds, series=firing.resource)
        flops = row.flops / row.parts
        size = firing.size
        if row.seconds or seconds < MICROSECOND:
            gpu_model = self._recording.layout.host(self._placement.host_index(row.source)).model
            flops = micros * MICROSECOND * gpu_model.half_flops
            size = min(size, int(micros * MICROSECOND * gpu_model.memory_bandwidth))
        attributes: Attributes = {
            "is_cpu_op": False,
            # ASTRA-sim's roofline divides one of these by the other, so neither may be 0.
            "num_ops": min(max(round(flops), 1), MAX_NUM_OPS),
            "tensor_size": max(size, 1),
        }
        return self._add_single_node(firing, rank, NodeType.COMPUTE, attributes, micros)

    def _add_cpu_work(self, firing: Firing) -> Operation:
        """Adds the CPU node of a computation, a sum or an update that ran on a host's CPU."""
        rank = self._placement.rank_of(firing.row.source)
        micros = self._round_to_micros(self._recorded_seconds(firing), series=firing.resource)
        size = firing.size if micros else 0  # The time of a node rounded to 0 has gone to the next node.
        attributes: Attributes = {"is_cpu_op": True, "num_ops": 0, "tensor_size": size}
        return self._add_single_node(firing, rank, NodeType.COMPUTE, attributes, micros)

    def _add_delay(self, firing: Firing) -> Operation:
        """Adds a CPU node that only takes the firing's time. It occupies nothing, so its task has its own thread.

        The node goes on the rank that has most of what it follows, which saves signals.
        """
        rank = Completion.of_all(firing.predecessors, firing.begin).hub
        thread = firing.task + 1  # Not 0, which a reader may take for the thread of the nodes without a tid.
        attributes: Attributes = {"is_cpu_op": True, "tid": thread, "num_ops": 0, "tensor_size": 0}
        micros = self._round_to_micros(self._recorded_seconds(firing), series=firing.task)
        return self._add_single_node(firing, rank, NodeType.COMPUTE, attributes, micros)

    def _add_transfer(self, firing: Firing) -> list[Operation]:
        """Adds messages for a transfer between two ranks, and a load or a store for any other transfer.

        Chakra has no disks, so a transfer to or from another rank's disk gets both.
        """
        ends = (firing.row.source, firing.row.target)
        ranks = [self._placement.rank_of(device) for device in ends if kind_of(device) != DeviceKind.STORAGE]
        is_between_ranks = len(set(ranks)) == 2
        operations = self._add_messages(firing) if is_between_ranks else []
        if not is_between_ranks or DeviceKind.DISK in map(kind_of, ends):
            operations.append(self._add_load_or_store(firing, rank=ranks[0] if ranks else 0))
        return operations

    def _add_load_or_store(self, firing: Firing, rank: int) -> Operation:
        """Adds a node with a transfer's recorded duration: a load if the bytes move towards a GPU, or else a store."""
        # The kinds of device are numbered outwards from the GPU, to the hosts' memory, disks and shared storage.
        is_load = kind_of(firing.row.source) > kind_of(firing.row.target)
        attributes: Attributes = {"is_cpu_op": False, "tensor_size": firing.size}
        micros = self._round_to_micros(self._recorded_seconds(firing), series=firing.task)
        return self._add_single_node(firing, rank, NodeType.LOAD if is_load else NodeType.STORE, attributes, micros)

    def _add_messages(self, firing: Firing) -> list[Operation]:
        """Splits a transfer's bytes evenly into messages: one per stripe, times as many as stand for its weight."""
        row = firing.row
        if firing.task not in self._stripes:
            self._stripes[firing.task] = self._placement.stripes(row.source, row.target)
            self._note_losses_of_transfer(row)
        was_held_up_by_queue = any(previous.tick == firing.begin for previous in firing.queued_behind)
        if was_held_up_by_queue:
            self._losses.add(Loss.PIPELINING)
        stripes = self._stripes[firing.task] * self._parallel_sends[row.weight]
        operations = []
        for index, (sender, receiver) in enumerate(stripes):
            size = even_share(firing.size, len(stripes), index)
            deps = self._builder.deps_after(firing.awaited, sender)
            for previous in firing.queued_behind:  # A stripe follows only its own last message, if it had one.
                deps += previous.ids_on(sender) or self._builder.deps_after([previous], sender)
            if size > 0 or index == 0:  # Even a transfer of no bytes is one message.
                operations.append(self._builder.add_message(sender, receiver, firing.name, size, deps))
        return operations

    def _note_losses_of_transfer(self, row: TaskRow) -> None:
        """Records what plain sends cannot express of a transfer between two ranks."""
        self._note_use_of_host_memory((row.source, row.target))
        if len(self._parallel_sends) > 1:
            self._losses.add(Loss.WEIGHTS)
        if row.seconds or row.efficiency != 1:
            self._losses.add(Loss.OWN_COSTS)

    def _note_use_of_host_memory(self, devices: Iterable[int]) -> None:
        """Records a loss if any of these communicating devices is a GPU host's memory or disk, which is no rank."""
        if any(kind_of(device) in (DeviceKind.HOST, DeviceKind.DISK) for device in devices):
            self._losses.add(Loss.HOST_MEMORY)

    def _add_collective(self, firing: Firing, collective: Collective) -> list[Operation]:
        """Adds a firing of a collective: as a call on each member, or as messages if Chakra lacks the operation.

        A collective within a single rank becomes a delay.
        """
        ranks = [self._placement.rank_of(device) for device in collective.group]
        members = tuple(dict.fromkeys(ranks))  # Several devices may belong to one rank.
        if len(members) == 1:
            return [self._add_delay(firing)]
        self._note_use_of_host_memory(collective.group)
        if collective.algorithm != "auto":
            self._losses.add(Loss.ALGORITHM)

        if collective.op == "sendrecv":
            return self._add_blocks_as_messages(firing, _ring_blocks(ranks, firing.size))
        if collective.sizes is not None:
            comm_size = _size_of_even_alltoall(collective.sizes)
            if not comm_size:  # The matrix is uneven, or nothing in it leaves its rank.
                return self._add_blocks_as_messages(firing, _matrix_blocks(ranks, collective.sizes))
        elif collective.op in GATHER_OPS:
            comm_size = (firing.size + len(members) - 1) // len(members)  # One rank's input, rounded up.
        else:
            comm_size = firing.size
        return [self._add_calls(firing, collective.op, comm_size, members)]

    def _add_calls(self, firing: Firing, op: str, comm_size: int, members: Members) -> Operation:
        """Adds a collective node on each member, in a process group that was idle, after that group's last one."""
        group = self.groups.idle_group(members, firing.begin)
        attributes: Attributes = {"is_cpu_op": False, "comm_type": _COMM_TYPE_OF_OP[op], "comm_size": comm_size}
        if group.name != WORLD:
            attributes["pg_name"] = group.name
        predecessors = firing.predecessors
        if group.last_collective is not None:
            predecessors = [*predecessors, group.last_collective]
        # ASTRA-sim times a broadcast by its duration alone.
        micros = max(round(self._recorded_seconds(firing) * MICROS_PER_SECOND), 1)
        operation: Operation = {}
        for rank, deps in self._builder.collective_deps_after(predecessors, members).items():
            if group.name != WORLD and group.last_collective is None:
                deps.append(GROUPS_NODE_ID)  # A group is listed before its first use.
            operation |= self._builder.add_node(rank, firing.name, NodeType.COLLECTIVE, deps, attributes, micros)
        group.last_collective = Completion([operation], firing.end)
        return operation

    def _add_blocks_as_messages(self, firing: Firing, blocks: list[_Block]) -> list[Operation]:
        """Adds a collective that Chakra lacks as messages, none of which starts before all members are ready."""
        self._losses.add(Loss.AS_MESSAGES)
        all_ready = Completion.of_all(firing.predecessors, firing.begin)
        operations = []
        for sender, receiver, size in blocks:
            if sender != receiver:
                deps = self._builder.deps_after([all_ready], sender)
                operations.append(self._builder.add_message(sender, receiver, firing.name, size, deps))
        return operations


def even_share(total: int, shares: int, index: int) -> int:
    """Returns the size of one share when `total` is split evenly, larger shares first: 11 splits as 4, 4 and 3."""
    share, larger_shares = divmod(total, shares)
    return share + 1 if index < larger_shares else share


def _ring_blocks(ranks: list[int], size: int) -> list[_Block]:
    """Returns the blocks of a sendrecv, in which each rank sends to the next, and the last to the first."""
    next_ranks = ranks[1:] + ranks[:1]
    return [_Block(sender, receiver, size) for sender, receiver in zip(ranks, next_ranks, strict=True)]


def _matrix_blocks(ranks: list[int], sizes: Ints) -> list[_Block]:
    """Returns the blocks of an alltoall that are not empty. `sizes[i, j]` is what `ranks[i]` sends to `ranks[j]`."""
    return [_Block(ranks[i], ranks[j], int(size)) for (i, j), size in np.ndenumerate(sizes) if size]


def _size_of_even_alltoall(sizes: Ints) -> int | None:
    """Returns the comm_size of the even alltoall that sends as much as this matrix, or None if that is too uneven."""
    ranks = len(sizes)
    sent = sizes - np.diag(np.diag(sizes))  # A rank's block for itself goes nowhere.
    mean_per_rank = sent.sum() / ranks
    most_per_rank = max(sent.sum(axis=0).max(), sent.sum(axis=1).max())  # Received or sent.
    if most_per_rank > mean_per_rank * (1 + MAX_RANK_EXCESS):
        return None
    if sent.max() * (ranks - 1) > mean_per_rank * (1 + MAX_BLOCK_EXCESS):
        return None
    return round(float(mean_per_rank) * ranks / (ranks - 1))  # A comm_size includes the rank's block for itself.
