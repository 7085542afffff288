"""A finished task graph, as flat tables, and the checks that it can run."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.devices import OF_A_GPU, SPAN, DeviceKind, device_name
from archsim.cluster.graph.ordering import blocked
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory

MAX_TASKS = 2**25
MAX_FIRINGS = 2**40
MAX_BYTES = 2**56
WEIGHTS = 1e-4, 1e4  # Beyond these, rounding would show in the shares.
# The host's memory at its peak, while a graph is prepared. A task's figure includes two waits.
BYTES_A_TASK, BYTES_A_WAIT, BYTES_A_HOP = 700, 100, 55
BYTES_A_LINK = 1600  # With its lines of statistics.
OPS = ("allreduce", "allgather", "reduce-scatter", "alltoall", "broadcast", "reduce", "gather", "scatter", "sendrecv")

# A task's number, or an array of them. A graph's methods broadcast their arguments as numpy does, so the shape of
# what they return, and whether it has one, is known only when they run.
TaskIds: TypeAlias = Any


class TaskKind(IntEnum):
    DELAY = 0
    COMPUTE = 1
    SUM = 2
    UPDATE = 3
    TRANSFER = 4
    COLLECTIVE = 5


class TaskRole(IntEnum):
    REQUIRED = 0
    OPTIONAL = 1  # The run ends without it.
    BACKGROUND = 2  # Nor does it count as communication.


# A task fires `parts` times in each of `repeat` iterations, and its size, seconds and flops are for an iteration.
TASK = np.dtype(
    [
        ("size", "<i8"),
        ("repeat", "<i8"),
        ("seconds", "<f8"),  # For a transfer, a latency that each part has beside its path's.
        ("flops", "<f8"),
        ("weight", "<f8"),
        ("efficiency", "<f8"),
        ("parts", "<i4"),
        ("source", "<i4"),  # A device, or a position in `collectives`.
        ("target", "<i4"),
        ("lane", "<i4"),  # 0 for none.
        ("priority", "<i4"),
        ("label", "<i4"),
        ("kind", "u1"),
        ("role", "u1"),
        ("watched", "u1"),
    ]
)
# Firing j of `task` needs (scale * j + offset) // divisor * each firings of `on` to have ended, or all that it has.
WAIT = np.dtype([("offset", "<i8"), *((name, "<i4") for name in ("task", "on", "scale", "divisor", "each"))])


class Collective(NamedTuple):
    op: str
    algorithm: str
    group: tuple[int, ...]  # Devices. The first is the root.
    sizes: Any = None  # For an alltoall of unequal sizes, a matrix by sender and receiver.
    alone: bool = False  # A promise; see reuse.py.


class Measure(NamedTuple):
    """Which firings end iterations. Each mark is a series, whose steady period is measured."""

    marks: tuple[int, ...] = ()
    warmup: int = 0  # Firings of each that are left out at the start, and at the end.
    cooldown: int = 0
    firings: int = 1  # Over all marks, that make an iteration.
    samples: float = 0  # In an iteration.


@dataclass
class TaskTables:
    tasks: NDArray[Any]
    waits: NDArray[Any]
    labels: list[str]
    places: list[str]  # For each label, 'file:line' if a user's code gave it.
    collectives: list[Collective]
    measure: Measure
    uses: NDArray[Any]  # Of buffers.py.
    machine: dict[str, object] | None = None  # What a saved graph ran on, as config.json describes a tree.

    def devices(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each use of a device: the task, and the device."""
        job, sources = self.tasks["kind"], self.tasks["source"]
        placed, moves, joint = map(
            np.flatnonzero,
            (
                (job >= TaskKind.COMPUTE) & (job <= TaskKind.TRANSFER),
                job == TaskKind.TRANSFER,
                job == TaskKind.COLLECTIVE,
            ),
        )
        groups = [self.collectives[number].group for number in sources[joint].tolist()]
        users = np.concatenate([placed, moves, np.repeat(joint, list(map(len, groups)))])
        return users, np.concatenate([sources[placed], self.tasks["target"][moves], *groups]).astype(np.int64)

    def needs(self) -> tuple[int, int]:
        """How many GPUs and CPU nodes."""
        kind, number = np.divmod(self.devices()[1], SPAN)
        return int(number[np.isin(kind, OF_A_GPU)].max(initial=-1)) + 1, int(
            number[kind == DeviceKind.CPU_NODE].max(initial=-1)
        ) + 1

    def name(self, number: int) -> str:
        task = self.tasks[number]
        label, place, where = self.labels[task["label"]], self.places[task["label"]], ""
        if task["kind"] == TaskKind.TRANSFER:
            where = f" from {device_name(task['source'])} to {device_name(task['target'])}"
        elif TaskKind.COMPUTE <= task["kind"] <= TaskKind.UPDATE:
            where = f" on {device_name(task['source'])}"
        return f"{label!r}{where}" + f" ({place})" * bool(place)


def require_room(tasks: int, what: str, waits: int = 0, hops: int = 0, links: int = 0) -> None:
    """Refuses a graph that is too large. Its waits, its paths' hops and the cluster's links refine the estimate."""
    if tasks > MAX_TASKS:
        raise ConfigError(f"{what} has {tasks:,} tasks, and a graph has at most {MAX_TASKS:,}")
    size = tasks * BYTES_A_TASK + max(waits - 2 * tasks, 0) * BYTES_A_WAIT + hops * BYTES_A_HOP
    size += links * BYTES_A_LINK
    if size > 2**28:  # The check itself takes longer than a small graph.
        require_memory(size, f"{what}, with {tasks:,} tasks,")


def check_tasks(tasks: NDArray[Any], last_device: DeviceKind = DeviceKind.STORAGE) -> tuple[int, str] | None:
    """The first task that has a value out of range, and the cause."""
    job = tasks["kind"]
    ranges: list[tuple[str, float, float]] = [
        ("size", 0, MAX_BYTES),
        ("seconds", 0, 1e7),
        ("flops", 0, 1e24),
        ("weight", *WEIGHTS),
        ("efficiency", 1e-6, 1),
        ("parts", 1, 2**30),
        ("repeat", 0, MAX_FIRINGS),
        ("lane", 0, MAX_TASKS),
        ("kind", 0, max(TaskKind)),
        ("role", 0, max(TaskRole)),
    ]
    faults = [(~((tasks[f] >= a) & (tasks[f] <= b)), f"its {f} must be from {a:g} to {b:g}") for f, a, b in ranges]
    ends = np.stack([tasks["source"] * (job != TaskKind.COLLECTIVE), tasks["target"]])
    kind, on_cpu = tasks["source"] // SPAN, (job == TaskKind.SUM) | (job == TaskKind.UPDATE)
    faults += [
        (tasks["parts"] * tasks["repeat"].astype(float) > MAX_FIRINGS, f"it runs more than {MAX_FIRINGS:g} times"),
        (((ends < 0) | (ends // SPAN > last_device)).any(axis=0), "that is not a device"),
        ((job == TaskKind.COMPUTE) & (kind > DeviceKind.HOST), "only a GPU or a CPU computes"),
        (
            (job == TaskKind.COMPUTE) & (kind != DeviceKind.GPU) & (tasks["flops"] + tasks["size"] > 0),
            "a CPU takes seconds",
        ),
        (on_cpu & (kind != DeviceKind.CPU_NODE) & (kind != DeviceKind.HOST), "only a CPU sums and updates at a rate"),
    ]
    return next(((int(wrong.argmax()), cause) for wrong, cause in faults if wrong.any()), None)


def check_waits(graph: TaskTables) -> bool:
    """Whether any is out of the range in which the engine's arithmetic is exact."""
    waits = graph.waits
    firings = (graph.tasks["repeat"] * graph.tasks["parts"])[waits["task"]].astype(float)
    reach = waits["scale"] * firings + np.abs(waits["offset"].astype(float))
    in_range = (waits["scale"] >= 0) & (waits["divisor"] >= 1) & (waits["each"] >= 1) & (reach < 2**62)
    return not (in_range.all() and (reach / waits["divisor"] * waits["each"] < 2**62).all())


def refuse_cycles(graph: TaskTables) -> None:
    """Among first firings. One that needs later ones to show is a deadlock, which the run reports."""
    waits, alive = graph.waits, graph.tasks["repeat"] > 0
    first = waits[(waits["offset"] >= waits["divisor"]) & alive[waits["on"]] & alive[waits["task"]]]
    stuck = blocked(len(graph.tasks), np.ascontiguousarray(first["task"]), np.ascontiguousarray(first["on"]))
    if not stuck.any():
        return
    first = first[stuck[first["on"]]]
    cause = dict(zip(first["task"].tolist(), first["on"].tolist(), strict=True))
    raise ConfigError("the tasks wait for each other in a cycle:\n  " + "\n  ".join(circle(graph, cause)))


def circle(graph: TaskTables, cause: dict[int, int]) -> list[str]:
    """Follows who waits for whom, to a cycle or to the end."""
    seen: dict[int, int] = {}
    task = min(cause)
    while task in cause and task not in seen:
        seen[task] = len(seen)
        task = cause[task]
    chain = list(seen)[seen.get(task, 0) :]
    lines = [f"{graph.name(task)} waits for {graph.name(cause[task])}" for task in chain[:10]]
    return lines + [f"and {len(chain) - 10:,} more"] * (len(chain) > 10)
