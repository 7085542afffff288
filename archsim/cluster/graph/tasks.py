"""A finished task graph, as flat tables, and the checks that it can run.

A task runs `repeat` iterations of `parts` parts each, and so has `repeat * parts` firings. The package's docstring
defines these words.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from archsim.cluster.graph.devices import OF_A_GPU, DeviceKind, device_name, kinds_and_numbers
from archsim.cluster.graph.ordering import blocked
from archsim.core.arrays import Bools, Ints, Rows
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory

MAX_TASKS = 2**25
MAX_FIRINGS = 2**40  # Of one task.
MAX_BYTES = 2**56  # Of one iteration of a task.
MAX_COUNT = 2**62  # The engine's arithmetic on counts of firings is exact below this.
WEIGHTS = 1e-4, 1e4  # The least and the greatest weight of a flow. Beyond these, rounding would show in the shares.
NO_LANE = 0
OPS = ("allreduce", "allgather", "reduce-scatter", "alltoall", "broadcast", "reduce", "gather", "scatter", "sendrecv")
TRANSFER = "transfer"  # A bundle's operation, if it is no collective.

# The simulator's own memory at its peak, while it prepares a graph.
BYTES_PER_TASK = 700  # This includes WAITS_PER_TASK waits.
WAITS_PER_TASK = 2
BYTES_PER_WAIT = 140
BYTES_PER_HOP = 55
BYTES_PER_LINK = 1600  # This includes the link's lines of statistics.
UNCHECKED_BYTES = 2**28  # Asking for the free memory takes longer than preparing a small graph.

MAX_LISTED_WAITS = 10  # In the message about a cycle.

# A task's number, or an array of them. A graph's methods broadcast their arguments as numpy does, so the shape of
# what they return, and whether it has one, is known only when they run.
TaskIds: TypeAlias = Any


class TaskKind(IntEnum):
    """What a task does. Each kind is made by the TaskGraph method of the same name."""

    DELAY = 0
    COMPUTE = 1
    SUM = 2
    UPDATE = 3
    TRANSFER = 4
    COLLECTIVE = 5


class TaskRole(IntEnum):
    """Whether the run waits for a task, and whether the task belongs to the job that is measured."""

    REQUIRED = 0  # The run ends once all these tasks have ended.
    OPTIONAL = 1  # The run may end without it.
    BACKGROUND = 2  # The run may end without it, and it does not count as the job's communication.


# A row of the table of tasks. Its size, seconds and flops are for a whole iteration.
TASK = np.dtype(
    [
        ("size", "<i8"),  # Bytes.
        ("repeat", "<i8"),  # Iterations.
        ("seconds", "<f8"),  # For a transfer, a latency that each part has beside its path's.
        ("flops", "<f8"),
        ("weight", "<f8"),  # A transfer's share of a full link is in proportion to this.
        ("efficiency", "<f8"),  # A transfer occupies its links for size / efficiency bytes.
        ("parts", "<i4"),  # Firings per iteration.
        ("source", "<i4"),  # The device that computes or sends. For a collective, its position in `collectives`.
        ("target", "<i4"),  # The device that receives a transfer.
        ("lane", "<i4"),  # Or NO_LANE. A lane runs one firing at a time.
        ("priority", "<i4"),  # On a busy device or lane, lower goes first.
        ("label", "<i4"),  # The position of its name in `labels`.
        ("kind", "u1"),  # A TaskKind.
        ("role", "u1"),  # A TaskRole.
        ("watched", "u1"),  # Whether its firings are logged.
    ]
)
# A row of the table of waits. Firing j of `task` starts once this many firings of `on` have ended, or all that it has:
#
#     (scale * j + offset) // divisor * each
#
# For example, if all four are 1, firing j needs j + 1 firings, so it follows firing j of `on`.
WAIT = np.dtype(
    [
        ("offset", "<i8"),
        ("task", "<i4"),
        ("on", "<i4"),
        ("scale", "<i4"),
        ("divisor", "<i4"),
        ("each", "<i4"),
    ]
)

# The least and the greatest value of a task's fields.
_TASK_RANGES: dict[str, tuple[float, float]] = {
    "size": (0, MAX_BYTES),
    "seconds": (0, 1e7),
    "flops": (0, 1e24),
    "weight": WEIGHTS,
    "efficiency": (1e-6, 1),
    "parts": (1, 2**30),
    "repeat": (0, MAX_FIRINGS),
    "lane": (0, MAX_TASKS),
    "kind": (0, max(TaskKind)),
    "role": (0, max(TaskRole)),
}


class Collective(NamedTuple):
    """What a collective task needs beyond its row in the table of tasks."""

    op: str  # One of OPS.
    algorithm: str
    group: tuple[int, ...]  # The members' devices. The first is the root.
    sizes: Ints | None = None  # For an alltoall of unequal sizes, a matrix of bytes by sender and receiver.
    alone: bool = False  # A promise that the members take part in no other transfer while it runs.


class Measure(NamedTuple):
    """Which firings end an iteration of the job, so that its steady period can be measured."""

    marks: tuple[int, ...] = ()  # The tasks whose firings are timed, each as a series of its own.
    warmup: int = 0  # Firings of each mark that are left out at the start.
    cooldown: int = 0  # Firings of each mark that are left out at the end.
    firings: int = 1  # Firings per iteration, over all marks.
    samples: float = 0  # Training samples per iteration.

    @classmethod
    def from_file(cls, fields: Mapping[str, Any]) -> Measure:
        """Returns the measure that a file holds. Raises ValueError if a count is out of range."""
        measure = cls(
            marks=tuple(map(int, fields["marks"])),
            warmup=int(fields["warmup"]),
            cooldown=int(fields["cooldown"]),
            firings=int(fields["firings"]),
            samples=float(fields["samples"]),
        )
        counts = (measure.warmup, measure.cooldown, measure.firings, measure.samples)
        if not measure.has_valid_counts() or not all(count < MAX_COUNT for count in counts):
            raise ValueError("a number is out of range")
        return measure

    def has_valid_counts(self) -> bool:
        """Returns whether no count is negative, and an iteration has at least one firing."""
        return not (min(self.warmup, self.cooldown, self.samples) < 0 or self.firings < 1)


class Closing(NamedTuple):
    """A promise that the shared tasks up to the task `end` come after the replicas' own, as a sum of gradients does.

    Such a task computes on a GPU only once the replica there has finished with the GPU, and `end` comes after all. The
    closing's transfers may begin before the replicas' last ones have ended.
    """

    end: int
    late_transfers: int  # How many of a replica's transfers, one after the other, may run beside the closing's.
    least_seconds: float  # A time that the replicas take at least, against which a delay of those transfers is weighed.


@dataclass(frozen=True)
class Replicas:
    """Says that some of a graph's tasks are the first of several replicas. All other tasks are *shared*.

    Replica r has a copy of each of these tasks, on the devices r * `stride` further on, with lanes of its own. A wait
    between such a task and a shared one holds for every copy. The replicas compute only on GPUs, and no two on the
    same. None of their tasks is watched, and only their delays have lanes.
    """

    tasks: Ints
    count: int
    stride: int
    closing: Closing | None = None
    # Transfers and collectives that the ranks of a tensor group make side by side, a column per rank. A row's tasks
    # have consecutive numbers, differ only in their devices, and become ready together. None has a lane or is watched.
    rank_tasks: Ints | None = None
    name: str = "the graph"  # For the message that it does not fit in memory.


class Bundle(NamedTuple):
    """One message of a whole team of GPUs: the same collective in each of some groups, or a transfer in each pair."""

    op: str  # One of OPS, or TRANSFER.
    members: Ints  # A row of GPUs for each group or pair.
    size: int | Ints  # Bytes, or an alltoall's matrix of them.

    def without_members(self) -> tuple[str, bytes]:
        """Returns the operation and the size in a form that can be hashed."""
        return self.op, np.asarray(self.size, np.int64).tobytes()


class Lockstep(NamedTuple):
    """Says that a graph's tasks each stand for those of a whole team of GPUs; see spmd.py.

    The graph computes only on the first GPU of each team, and has a delay in the place of each message.
    """

    teams: Ints  # A row of GPUs for each team.
    replicas: int  # How many copies of a model the teams hold together.
    bundles: list[Bundle]
    tasks: list[Ints]  # For each bundle, the delays whose firings stand for its runs.
    end: int | None = None  # A task that ends after all bundles, so that no transfer after it can meet one.


class Fault(NamedTuple):
    """The first wrong entry that a check has found in an array, and what is wrong with it."""

    position: int
    cause: str


@dataclass
class TaskTables:
    """A finished task graph. A task's number is its row in `tasks`."""

    tasks: Rows  # Of TASK.
    waits: Rows  # Of WAIT.
    labels: list[str]  # The tasks' names.
    source_lines: list[str]  # For each label, 'file:line' if a user's code gave it, and otherwise empty.
    collectives: list[Collective]
    measure: Measure
    uses: Rows  # Of buffers.USE.
    machine: dict[str, object] | None = None  # What a saved graph ran on, as config.json describes a tree.
    replicas: Replicas | None = None  # If given, the tables hold only the first replica; see replicas.py.
    lockstep: Lockstep | None = None

    def devices(self) -> tuple[Ints, Ints]:
        """Lists every device that a task names, as two parallel arrays: the tasks, and their devices.

        A computation has one entry, a transfer has two, and a collective has one per member.
        """
        kind = self.tasks["kind"]
        sources = self.tasks["source"]
        with_source = np.flatnonzero((kind != TaskKind.DELAY) & (kind != TaskKind.COLLECTIVE))
        transfers = np.flatnonzero(kind == TaskKind.TRANSFER)
        collectives = np.flatnonzero(kind == TaskKind.COLLECTIVE)
        groups = [self.collectives[position].group for position in sources[collectives].tolist()]
        members = np.fromiter(itertools.chain.from_iterable(groups), np.int64)
        once_per_member = np.repeat(collectives, [len(group) for group in groups])

        tasks = np.concatenate([with_source, transfers, once_per_member])
        devices = np.concatenate([sources[with_source], self.tasks["target"][transfers], members])
        return tasks, devices.astype(np.int64)

    def needs(self) -> tuple[int, int]:
        """Returns the numbers of GPUs and of CPU nodes that a cluster must have to run this graph."""
        _, devices = self.devices()
        kinds, numbers = kinds_and_numbers(devices)
        last_gpu = numbers[np.isin(kinds, OF_A_GPU)].max(initial=-1)
        last_cpu_node = numbers[kinds == DeviceKind.CPU_NODE].max(initial=-1)
        return int(last_gpu) + 1, int(last_cpu_node) + 1

    def name(self, number: int) -> str:
        """Describes a task for a message, such as "'halo' from gpu(0) to gpu(1) (job.py:12)"."""
        task = self.tasks[number]
        text = repr(self.labels[task["label"]])
        if task["kind"] == TaskKind.TRANSFER:
            text += f" from {device_name(task['source'])} to {device_name(task['target'])}"
        elif task["kind"] in (TaskKind.COMPUTE, TaskKind.SUM, TaskKind.UPDATE):
            text += f" on {device_name(task['source'])}"
        if source_line := self.source_lines[task["label"]]:
            text += f" ({source_line})"
        return text


def require_room(tasks: int, what: str, waits: int = 0, hops: int = 0, links: int = 0) -> None:
    """Refuses a graph that has too many tasks, or would not fit in the simulator's memory.

    `what` names the graph in the message. Its waits, its paths' hops and the cluster's links refine the estimate.
    """
    if tasks > MAX_TASKS:
        raise ConfigError(f"{what} has {tasks:,} tasks, and a graph has at most {MAX_TASKS:,}")
    extra_waits = max(waits - WAITS_PER_TASK * tasks, 0)
    size = tasks * BYTES_PER_TASK + extra_waits * BYTES_PER_WAIT + hops * BYTES_PER_HOP + links * BYTES_PER_LINK
    if size > UNCHECKED_BYTES:
        require_memory(size, f"{what}, with {tasks:,} tasks,")


def first_faulty_task(tasks: Rows, last_device: DeviceKind = DeviceKind.STORAGE) -> Fault | None:
    """Returns a task that has a value out of range or an unfit device, with the cause; or None if all are sound.

    `last_device` is the last DeviceKind, in that enum's order, that a task may name.
    """
    checks = [*_range_checks(tasks), *_device_checks(tasks, last_device)]
    for is_wrong, cause in checks:
        if is_wrong.any():
            return Fault(int(is_wrong.argmax()), cause)
    return None


def _range_checks(tasks: Rows) -> list[tuple[Bools, str]]:
    """Returns, for each limit on a task's numbers, which tasks break that limit and a message."""
    checks = []
    for field, (least, greatest) in _TASK_RANGES.items():
        in_range = (tasks[field] >= least) & (tasks[field] <= greatest)  # False for a NaN too.
        checks.append((~in_range, f"its {field} must be from {least:g} to {greatest:g}"))
    firings = tasks["parts"] * tasks["repeat"].astype(float)
    checks.append((firings > MAX_FIRINGS, f"it runs more than {MAX_FIRINGS:g} times"))
    return checks


def _device_checks(tasks: Rows, last_device: DeviceKind) -> list[tuple[Bools, str]]:
    """Returns, for each rule on where a task may run, which tasks break that rule and a message."""
    source_kind, _ = kinds_and_numbers(tasks["source"])
    target_kind, _ = kinds_and_numbers(tasks["target"])
    source_is_device = tasks["kind"] != TaskKind.COLLECTIVE
    bad_source = source_is_device & ((source_kind < 0) | (source_kind > last_device))
    bad_target = (target_kind < 0) | (target_kind > last_device)

    on_gpu = source_kind == DeviceKind.GPU
    on_cpu = (source_kind == DeviceKind.CPU_NODE) | (source_kind == DeviceKind.HOST)
    computes = tasks["kind"] == TaskKind.COMPUTE
    uses_roofline = tasks["flops"] + tasks["size"] > 0
    sums_or_updates = (tasks["kind"] == TaskKind.SUM) | (tasks["kind"] == TaskKind.UPDATE)
    return [
        (bad_source | bad_target, "that is not a device"),
        (computes & ~on_gpu & ~on_cpu, "only a GPU or a CPU computes"),
        (computes & on_cpu & uses_roofline, "a CPU takes seconds"),
        (sums_or_updates & ~on_cpu, "only a CPU sums and updates at a rate"),
    ]


def has_wait_out_of_range(graph: TaskTables) -> bool:
    """Returns True if any wait is out of the range in which the engine's arithmetic is exact."""
    waits = graph.waits
    if ((waits["scale"] < 0) | (waits["divisor"] < 1) | (waits["each"] < 1)).any():
        return True
    # These bound the two intermediate values of WAIT's formula, at the waiting task's last firing.
    firings = (graph.tasks["repeat"] * graph.tasks["parts"])[waits["task"]].astype(float)
    numerator = waits["scale"] * firings + np.abs(waits["offset"].astype(float))
    needed = numerator / waits["divisor"] * waits["each"]
    return bool((numerator >= MAX_COUNT).any() or (needed >= MAX_COUNT).any())


def refuse_cycles(graph: TaskTables) -> None:
    """Raises a ConfigError if the first firings of some tasks wait for each other in a cycle.

    A cycle that shows only in later firings is a deadlock, which the run reports.
    """
    waits = waits_of_first_firings(graph)
    is_blocked = blocked(len(graph.tasks), np.ascontiguousarray(waits["task"]), np.ascontiguousarray(waits["on"]))
    if not is_blocked.any():
        return
    unmet = waits[is_blocked[waits["on"]]]
    waits_for = dict(zip(unmet["task"].tolist(), unmet["on"].tolist(), strict=True))
    raise ConfigError(
        "the tasks wait for each other in a cycle:\n  " + "\n  ".join(describe_stuck_tasks(graph, waits_for))
    )


def tasks_after(graph: TaskTables, task: int) -> Bools:
    """Returns whether each task is this one, or cannot start before this one has fired. The graph has no cycle."""
    waits = waits_of_first_firings(graph)
    # If the task waited for itself, it would hold up just those.
    return blocked(len(graph.tasks), np.append(waits["task"], np.int32(task)), np.append(waits["on"], np.int32(task)))


def waits_of_first_firings(graph: TaskTables) -> Rows:
    """Returns the waits that hold up their tasks' first firings."""
    waits = graph.waits
    fires = graph.tasks["repeat"] > 0
    holds_first_firing = waits["offset"] >= waits["divisor"]  # WAIT's formula is then positive for j = 0.
    return waits.compress(holds_first_firing & fires[waits["on"]] & fires[waits["task"]])


def describe_stuck_tasks(graph: TaskTables, waits_for: dict[int, int]) -> list[str]:
    """Returns lines of the form "A waits for B", which explain why some tasks are stuck.

    `waits_for` maps each stuck task to a task that holds it up. The lines follow that chain from the lowest task. If
    the chain runs into a cycle, they list only the cycle.
    """
    position_in_chain: dict[int, int] = {}
    task = min(waits_for)
    while task in waits_for and task not in position_in_chain:
        position_in_chain[task] = len(position_in_chain)
        task = waits_for[task]
    start_of_cycle = position_in_chain.get(task, 0)
    chain = list(position_in_chain)[start_of_cycle:]
    lines = [f"{graph.name(task)} waits for {graph.name(waits_for[task])}" for task in chain[:MAX_LISTED_WAITS]]
    if len(chain) > MAX_LISTED_WAITS:
        lines.append(f"and {len(chain) - MAX_LISTED_WAITS:,} more")
    return lines
