"""The builder of task graphs."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.buffers import USE, Use, out_of_range
from archsim.cluster.graph.devices import SPAN, DeviceKind, device_name
from archsim.cluster.graph.tasks import (
    MAX_BYTES,
    MAX_TASKS,
    OPS,
    TASK,
    WAIT,
    Collective,
    Measure,
    TaskKind,
    TaskRole,
    TaskTables,
    check_tasks,
    check_waits,
    refuse_cycles,
    require_room,
)
from archsim.config import units
from archsim.core.errors import ConfigError, excerpt, suggestion

_OPTIONS = {"parts": 1, "lane": 0, "priority": 0, "role": TaskRole.REQUIRED}


class TaskGraph:
    """Tasks, and what each waits for. A task is a number.

    Any argument may be an array, which makes an array of tasks. All methods that make tasks also take
      after     tasks to wait for: a list means all of them, and an array pairs up with the new tasks
      name      for timelines and messages
      repeat    iterations, in place of the graph's
      parts     equal pieces, which run in order
      lane      from `lanes`: a lane runs one piece at a time
      priority  on a busy device or lane, lower goes first
    """

    def __init__(self, iterations: int = 1) -> None:
        self.iterations = iterations
        self._rows: list[NDArray[Any]] = [np.zeros(0, TASK)]
        self._waits: list[NDArray[Any]] = [np.zeros(0, WAIT)]
        self._uses: list[NDArray[Any]] = [np.zeros(0, USE)]
        self._count = self._lanes = self._buffers = 0
        self._labels: dict[tuple[str, str], int] = {}
        self._collectives: list[Collective] = []
        self._measure = Measure()
        self._watched: list[int] = []
        self._unmatched: dict[tuple[bool, int, int, object], deque[tuple[int, int]]] = {}

    def compute(self, device: Any, time: Any = 0, *, flops: Any = 0, size: Any = 0, **options: Any) -> Any:
        """Occupies a GPU or a CPU for `time`, and a GPU also for its roofline's time for 16-bit flops and bytes."""
        return self._add(TaskKind.COMPUTE, "compute", options, source=device, seconds=time, flops=flops, size=size)

    def sum(self, cpu: Any, size: Any, **options: Any) -> Any:
        """Occupies a CPU at its host's `sum_rate`."""
        return self._add(TaskKind.SUM, "sum", options, source=cpu, size=size)

    def update(self, cpu: Any, size: Any, **options: Any) -> Any:
        """Occupies a CPU at its host's `update_rate`."""
        return self._add(TaskKind.UPDATE, "update", options, source=cpu, size=size)

    def delay(self, time: Any = 0, **options: Any) -> Any:
        """Occupies nothing. With no time, it only joins what it waits for."""
        return self._add(TaskKind.DELAY, "delay", options, seconds=time)

    def transfer(
        self,
        source: Any,
        target: Any,
        size: Any,
        *,
        weight: Any = 1,
        latency: Any = 0,
        efficiency: Any = 1,
        **options: Any,
    ) -> Any:
        """Ends when the bytes have arrived. The next piece starts once this one has left."""
        columns = {"size": size, "weight": weight, "seconds": latency, "efficiency": efficiency}
        return self._add(TaskKind.TRANSFER, "transfer", options, source=source, target=target, **columns)

    def send(self, source: int, target: int, size: Any, *, tag: object = 0, weight: float = 1, **options: Any) -> int:
        """A transfer that a `receive` must match. It does not wait for that."""
        task = self._add(TaskKind.TRANSFER, "send", options, source=source, target=target, size=size, weight=weight)
        return self._match(True, source, target, tag, task)

    def receive(self, target: int, source: int, *, tag: object = 0, **options: Any) -> int:
        """Ends once the matching send has arrived. Those of one pair and tag match in order."""
        return self._match(False, source, target, tag, self._add(TaskKind.DELAY, "receive", options))

    def collective(
        self, op: str, group: Any, size: Any, *, algorithm: str = "auto", alone: bool = False, **options: Any
    ) -> int:
        """One task for the whole group, whose first member is the root. `size` is as nccl-tests has it.

        An alltoall also takes a matrix of bytes, by sender and receiver. `alone` promises that the members take part
        in no other transfer while it runs, which lets one run stand for all.
        """
        if op not in OPS:
            raise ConfigError(f"there is no collective {excerpt(op)}{suggestion(str(op), OPS)}")
        members, sizes = _whole("group", group), _column("size", size)
        if members.ndim != 1 or not members.size or len(np.unique(members)) < members.size:
            raise ConfigError(f"the group of {op} must list each of its devices once")
        if members.min() < 0 or members.max() // SPAN > DeviceKind.HOST:
            raise ConfigError(f"the group of {op} must be of GPUs and CPUs")
        if sizes.ndim and (op != "alltoall" or sizes.shape != 2 * members.shape):
            raise ConfigError("only an alltoall has several sizes: a matrix with a row and a column for each member")
        if sizes.min() < 0 or sizes.sum(dtype=float) > MAX_BYTES:
            raise ConfigError(f"{op}: its size must be from 0 to {MAX_BYTES:g}")
        if sizes.ndim and options.get("parts", 1) != 1:
            raise ConfigError("an alltoall of unequal sizes has no parts")
        self._collectives.append(
            Collective(op, algorithm, tuple(members.tolist()), sizes if sizes.ndim else None, alone)
        )
        size = 0 if sizes.ndim else sizes
        return int(self._add(TaskKind.COLLECTIVE, op, options, source=len(self._collectives) - 1, size=size))

    def lanes(self, shape: Any = ()) -> Any:
        count = int(np.prod(shape))
        self._lanes += count
        return np.arange(self._lanes - count + 1, self._lanes + 1).reshape(shape)[()]

    def buffers(self, shape: Any = (), alternate: bool = False) -> Any:
        """For `use`. If they `alternate`, odd iterations have a second copy."""
        count = int(np.prod(shape))
        self._buffers += count
        return (2 * np.arange(self._buffers - count + 1, self._buffers + 1) + alternate).reshape(shape)[()]

    def use(self, tasks: Any, how: Use, buffer: Any, start: Any, words: Any, **more: Any) -> None:
        """Says which words they touch, on a host of nodelets. `more` are the other fields of buffers.py's USE."""
        given = {"task": tasks, "how": how, "buffer": buffer, "start": start, "words": words, "step": 1, **more}
        self._uses.append(_table(USE, given, lambda count: None).ravel())

    def sizes_of(self, tasks: Any) -> Any:
        return np.concatenate(self._rows)["size"][tasks]

    def wait(self, tasks: Any, on: Any, lag: int = 0) -> None:
        """Iteration i of `tasks` starts after iteration i - lag of `on`, or after its last."""
        self.wait_by(tasks, on, 1, 1 - lag, 0, 0)

    def follow(self, tasks: Any, on: Any, lag: int = 0) -> None:
        """The same, piece by piece."""
        self.wait_by(tasks, on, 1, 1 - lag, 1, 1)

    def wait_for_all(self, tasks: Any, on: Any) -> None:
        """`tasks` start after all iterations of `on`."""
        self.wait_by(tasks, on, 0, 2**40, 1, 1)

    def wait_by(self, tasks: Any, on: Any, scale: Any, offset: Any, divisor: Any, each: Any) -> None:
        """Piece j of `tasks`, counted through all iterations, needs (scale * j + offset) // divisor * each of `on`."""
        for others in on if isinstance(on, (list, tuple)) else [on]:
            given = dict(task=tasks, on=others, scale=scale, offset=offset, divisor=divisor, each=each)  # noqa: C408
            rows = _table(WAIT, given, lambda count: require_room(count // 8, "the graph")).ravel()
            for ends in (rows["task"], rows["on"]) if rows.size else ():
                if ends.min() < 0 or ends.max() >= self._count:
                    raise ConfigError(f"{ends[(ends < 0) | (ends >= self._count)][0]} is not a task of this graph")
            self._waits.append(rows)

    def measure(
        self, marks: Any, *, warmup: int = 0, cooldown: int = 0, firings: int = 1, samples: float = 0
    ) -> Measure:
        """Says which task ends an iteration, and how many iterations to leave out of `iterationTime`."""
        self._measure = Measure(tuple(_whole("task", marks).ravel().tolist()), warmup, cooldown, firings, samples)
        return self._measure

    def watch(self, tasks: Any) -> None:
        """Has each of their firings logged, for `GraphWorkload.task_log`."""
        self._watched += _whole("task", tasks).ravel().tolist()

    def finish(self, last_device: DeviceKind = DeviceKind.STORAGE) -> TaskTables:
        tasks, waits = np.concatenate(self._rows), np.concatenate(self._waits)
        whole = waits["divisor"] == 0  # From `wait`, which did not look up the parts.
        waits["divisor"][whole], waits["each"][whole] = (tasks["parts"][waits[end][whole]] for end in ("task", "on"))
        waits["offset"][whole] *= waits["divisor"][whole]
        labels, places = ([key[part] for key in self._labels] for part in (0, 1))
        graph = TaskTables(tasks, waits, labels, places, self._collectives, self._measure, np.concatenate(self._uses))
        if out_of_range(graph.uses, len(tasks)):
            raise ConfigError("use() takes tasks of this graph, and no negative number")
        if fault := check_tasks(tasks, last_device):
            label = tasks["label"][fault[0]]
            raise ConfigError(f"the task {labels[label]!r}{f' ({places[label]})' * bool(places[label])}: {fault[1]}")
        for (sent, source, _, tag), waiting in self._unmatched.items():
            if waiting:
                missing = "receive" if sent else f"send from {device_name(source)}"
                raise ConfigError(f"{graph.name(waiting[0][0])} has no {missing} with the tag {excerpt(tag)}")
        if check_waits(graph):
            raise ConfigError("a wait's lag, scale, divisor or count is out of range")
        marks, warmup, cooldown, firings, samples = self._measure
        if (
            not all(0 <= mark < len(tasks) for mark in (*marks, *self._watched))
            or min(warmup, cooldown, firings - 1, samples) < 0
        ):
            raise ConfigError("measure() and watch() take tasks of this graph, and no negative number")
        tasks["watched"][[*marks, *self._watched]] = True
        for mark in marks:
            if tasks["parts"][mark] != 1 or tasks["repeat"][mark] <= warmup + cooldown:
                raise ConfigError(f"{graph.name(mark)} is measured, so it needs one part, and iterations to measure")
        refuse_cycles(graph)
        return graph

    def _add(self, job: TaskKind, kind: str, options: dict[str, Any], **columns: Any) -> Any:
        known = {*_OPTIONS, "after", "name", "repeat"}
        for option in options.keys() - known:
            raise ConfigError(f"{kind} has no option '{option}'{suggestion(option, known)}")
        caller = sys._getframe(2)
        ours = caller.f_globals.get("__name__", "").startswith("archsim.")
        key = str(options.pop("name", kind)), "" if ours else f"{caller.f_code.co_filename}:{caller.f_lineno}"
        after = options.pop("after", [])
        fixed = {"kind": job, "label": self._labels.setdefault(key, len(self._labels))}
        given = {**_OPTIONS, "repeat": self.iterations, "weight": 1, "efficiency": 1, **options, **columns, **fixed}
        rows = _table(TASK, given, self._make_room)
        if rows.size and rows["lane"].max() > min(self._lanes, MAX_TASKS):
            raise ConfigError(f"{kind}: a lane comes from the graph's lanes()")
        self._rows.append(rows.ravel())
        self._count += rows.size
        numbers = np.arange(self._count - rows.size, self._count).reshape(rows.shape)
        self.wait(numbers, after)
        return numbers if numbers.ndim else int(numbers)

    def _make_room(self, count: int) -> None:
        if (self._count + count) >> 16 != self._count >> 16:
            require_room(self._count + count, "the graph")

    def _match(self, sent: bool, source: int, target: int, tag: object, task: Any) -> int:
        if not isinstance(task, int) or np.ndim(source) or np.ndim(target):
            raise ConfigError("send and receive take one pair of devices; transfer takes arrays")
        repeat = int(self._rows[-1]["repeat"][0])
        if waiting := self._unmatched.get((not sent, source, target, tag)):
            other, others = waiting.popleft()
            if others != repeat:
                raise ConfigError(f"a send and its receive must repeat alike, not {others} and {repeat} times")
            self.wait(*((other, task) if sent else (task, other)))
        else:
            self._unmatched.setdefault((sent, source, target, tag), deque()).append((task, repeat))
        return task


def _table(dtype: np.dtype[Any], given: dict[str, Any], make_room: Callable[[int], None]) -> NDArray[Any]:
    columns = {
        name: value if isinstance(value, int) and abs(value) < 2**31 else _column(name, value, dtype[name])
        for name, value in given.items()
    }
    try:
        shape = np.broadcast_shapes(*(c.shape for c in columns.values() if not isinstance(c, int) and c.ndim))
    except ValueError:
        shapes = ", ".join(f"{name} {np.shape(c)}" for name, c in columns.items() if np.ndim(c))
        raise ConfigError(f"arrays of these shapes do not pair up: {shapes}") from None
    make_room(int(np.prod(shape)) if shape else 1)
    rows = np.zeros(shape, dtype)
    for name, column in columns.items():
        rows[name] = column
    return rows


def _column(name: str, value: Any, dtype: Any = np.int64) -> NDArray[Any]:
    try:
        if isinstance(value, str) and name in ("size", "seconds"):
            value = units.parse_data_size(value) if name == "size" else float(units.parse_time(value))
        elif isinstance(value, (list, tuple)) and any(isinstance(each, str) for each in value):
            value = [_column(name, each, dtype) for each in value]
        if np.dtype(dtype).kind == "f":
            return np.asarray(value, float)
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{name} = {excerpt(value)}: {error}") from None
    return _whole(name, value, dtype)


def _whole(name: str, value: Any, dtype: Any = np.int64) -> NDArray[Any]:
    try:
        given = np.asarray(value)
        if given.dtype.kind in "biuf":
            with np.errstate(invalid="ignore"):
                if ((whole := given.astype(dtype)) == given).all():
                    return whole
    except ValueError:
        pass
    raise ConfigError(f"{name} = {excerpt(value)}: expected whole numbers, up to {np.iinfo(dtype).max:,}")
