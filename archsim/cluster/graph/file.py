"""A task graph as a file: a line with the version, and then, compressed, a line of JSON and the tables."""

from __future__ import annotations

import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from archsim.cluster.graph.buffers import USE, out_of_range
from archsim.cluster.graph.devices import SPAN, DeviceKind
from archsim.cluster.graph.tasks import (
    MAX_BYTES,
    MAX_TASKS,
    OPS,
    TASK,
    WAIT,
    Collective,
    Measure,
    TaskKind,
    TaskTables,
    check_tasks,
    check_waits,
    refuse_cycles,
    require_room,
)
from archsim.core.errors import ConfigError, InputError
from archsim.io.guard import TRACE
from archsim.io.reading import read_chunks
from archsim.io.staging import new_file

MAGIC = b"archsim task graph "
VERSION = 1
FIRST_LINE = MAGIC + b"%d\n" % VERSION
MAX_UNPACKED_BYTES = 2**32


def is_task_graph(path: str | Path) -> bool:
    """A pipe is not, since a look would consume it."""
    try:
        return os.path.isfile(path) and next(read_chunks(path), b"").startswith(MAGIC)  # noqa: PTH113 (takes any text)
    except InputError:
        return False


def write_graph(path: Path, graph: TaskTables, workload: str) -> None:
    """The file gets its name only once it is whole."""
    about = {
        "workload": workload,
        "tasks": len(graph.tasks),
        "waits": len(graph.waits),
        "uses": len(graph.uses),
        "labels": graph.labels,
        "collectives": [
            [*each[:3], None if each.sizes is None else each.sizes.tolist(), each.alone] for each in graph.collectives
        ],
        "measure": graph.measure._asdict(),
    }
    if graph.machine:
        about["machine"] = graph.machine
    text = json.dumps(about, separators=(",", ":"), default=lambda number: number.item()).encode()
    tables = (table.tobytes() for table in (graph.tasks, graph.waits, graph.uses))
    with new_file(path, TRACE) as staged:
        staged.write_bytes(FIRST_LINE + zlib.compress(b"".join([text, b"\n", *tables]), 3))


def read_graph(path: str | Path) -> tuple[TaskTables, str]:
    """Returns the name of the workload that made it, too."""
    text, _, tables = _unpack(path).partition(b"\n")
    try:
        about = json.loads(text)
        graph = _checked(about, tables)
        refuse_cycles(graph)
        return graph, str(about["workload"])
    except ConfigError as error:
        raise InputError(path, None, str(error)) from None
    except (KeyError, TypeError, ValueError, IndexError, OverflowError, RecursionError):
        raise InputError(path, None, "the task graph is not as this version writes it") from None


def _unpack(path: str | Path) -> bytes:
    unpacker, parts, size, offset = zlib.decompressobj(), [], 0, 0
    for chunk in read_chunks(path):
        skip = 0 if offset else len(FIRST_LINE)
        if skip and not chunk.startswith(MAGIC):
            break
        if skip and chunk.startswith(FIRST_LINE[:-1] + b"\r"):
            raise InputError(path, None, "the task graph was copied as text, which has damaged it")
        if skip and not chunk.startswith(FIRST_LINE[: len(chunk)]):
            raise InputError(path, None, f"this release reads version {VERSION} of task graphs")
        try:
            parts.append(unpacker.decompress(chunk[skip:], MAX_UNPACKED_BYTES + 1 - size))
        except zlib.error:
            raise InputError(path, None, f"the task graph is damaged, before offset {offset + len(chunk)}") from None
        size, offset = size + len(parts[-1]), offset + len(chunk)
        if size > MAX_UNPACKED_BYTES:
            raise InputError(path, None, f"the task graph unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")
    if not offset:
        raise InputError(path, None, "this is not a task graph; cluster.py --trace-out writes one")
    if not unpacker.eof:
        raise InputError(path, None, f"offset {offset}: the task graph is cut off")
    if unpacker.unused_data.strip():
        raise InputError(path, None, f"offset {offset - len(unpacker.unused_data)}: something follows the task graph")
    return b"".join(parts)


def _checked(about: dict[str, Any], tables: bytes) -> TaskTables:
    """The engine trusts what it is given, so every number is checked here."""

    def within(values: Any, least: float, end: float) -> None:
        if not np.all((np.asarray(values) >= least) & (np.asarray(values) < end)):
            raise ValueError

    within([about["tasks"], about["waits"], about.get("uses", 0)], 0, 8 * MAX_TASKS)
    require_room(about["tasks"], "the graph")
    tasks = np.frombuffer(tables, TASK, about["tasks"])
    waits = np.frombuffer(tables, WAIT, about["waits"], tasks.nbytes)
    uses = np.frombuffer(tables[tasks.nbytes + waits.nbytes :], USE, about.get("uses", 0))
    labels, collectives = list(map(str, about["labels"])), []
    for op, algorithm, group, sizes, *alone in about["collectives"]:
        matrix = None if sizes is None else np.array(sizes, np.int64).reshape(len(group), len(group))
        collectives.append(Collective(OPS[OPS.index(op)], str(algorithm), tuple(map(int, group)), matrix, any(alone)))
        within([min(group), max(group)], 0, (DeviceKind.HOST + 1) * SPAN)
        within(0 if matrix is None else matrix, 0, MAX_BYTES)
    given = about["measure"]
    counts = (int(given[name]) for name in ("warmup", "cooldown", "firings"))
    measure = Measure(
        tuple(map(int, given["marks"])), next(counts), next(counts), next(counts), float(given["samples"])
    )
    within([measure.warmup, measure.cooldown, measure.firings - 1, measure.samples], 0, 2**62)
    for numbers in (waits["task"], waits["on"], measure.marks):
        within(numbers, 0, len(tasks))
    within(tasks["label"], 0, len(labels))
    within(tasks["source"][tasks["kind"] == TaskKind.COLLECTIVE], 0, len(collectives))
    machine = about.get("machine")
    if "machine" in about and not (isinstance(machine, dict) and "system" in machine):
        raise ValueError
    graph = TaskTables(tasks, waits, labels, [""] * len(labels), collectives, measure, uses, machine)
    if check_tasks(tasks) or check_waits(graph) or out_of_range(uses, len(tasks)):
        raise ValueError
    return graph
