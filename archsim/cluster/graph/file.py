"""Writes a task graph to a file, and reads it back.

The file is the line `archsim task graph 1`, and then one zlib stream. That stream holds a header, which is a line of
JSON, and then the bytes of three tables: the tasks, the waits and the uses.
"""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from archsim.cluster.graph.buffers import USE, has_use_out_of_range
from archsim.cluster.graph.devices import DEVICES_PER_KIND, DeviceKind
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
    first_faulty_task,
    has_wait_out_of_range,
    refuse_cycles,
    require_room,
)
from archsim.core.errors import ConfigError, InputError
from archsim.formats.own_traces import TASK_GRAPH_MAGIC
from archsim.io.guard import TRACE
from archsim.io.reading import read_chunks
from archsim.io.staging import new_file

VERSION = 1
FIRST_LINE = TASK_GRAPH_MAGIC + b"%d\n" % VERSION
COMPRESSION_LEVEL = 3
MAX_UNPACKED_BYTES = 2**32
MAX_ROWS = 8 * MAX_TASKS  # Of any one table.

Json: TypeAlias = Any  # A value in the header, as it was parsed. A damaged file may have anything there.


def write_graph(path: Path, graph: TaskTables, workload: str) -> None:
    """Saves a graph, with the name of the workload that made it. The file gets its name only once it is whole."""
    header = {
        "workload": workload,
        "tasks": len(graph.tasks),
        "waits": len(graph.waits),
        "uses": len(graph.uses),
        "labels": graph.labels,
        "collectives": [_collective_as_json(collective) for collective in graph.collectives],
        "measure": graph.measure._asdict(),
    }
    if graph.machine:
        header["machine"] = graph.machine
    header_line = json.dumps(header, separators=(",", ":"), default=lambda numpy_number: numpy_number.item()) + "\n"
    content = b"".join([header_line.encode(), graph.tasks.tobytes(), graph.waits.tobytes(), graph.uses.tobytes()])
    with new_file(path, TRACE) as staged:
        staged.write_bytes(FIRST_LINE + zlib.compress(content, COMPRESSION_LEVEL))


def read_graph(path: str | Path) -> tuple[TaskTables, str]:
    """Reads and checks a saved graph. Returns the graph, and the name of the workload that made it."""
    header_line, _, tables = _decompress(path).partition(b"\n")
    try:
        header = json.loads(header_line)
        graph = _parse_graph(header, tables)
        _check_graph(graph)
        refuse_cycles(graph)
        return graph, str(header["workload"])
    except ConfigError as error:
        raise InputError(path, None, str(error)) from None
    except (KeyError, TypeError, ValueError, IndexError, OverflowError, RecursionError):
        raise InputError(path, None, "the task graph is not as this version writes it") from None


def _decompress(path: str | Path) -> bytes:
    """Checks a file's first line, and returns the decompressed stream that follows that line."""
    decompressor = zlib.decompressobj()
    unpacked = []
    unpacked_bytes = 0
    offset = 0  # In the file.
    for chunk in read_chunks(path):
        compressed = chunk
        if offset == 0:
            if not chunk.startswith(TASK_GRAPH_MAGIC):
                break
            _check_version(path, chunk)
            compressed = chunk[len(FIRST_LINE) :]
        offset += len(chunk)
        try:
            unpacked.append(decompressor.decompress(compressed, max_length=MAX_UNPACKED_BYTES + 1 - unpacked_bytes))
        except zlib.error:
            raise InputError(path, None, f"the task graph is damaged, before offset {offset}") from None
        unpacked_bytes += len(unpacked[-1])
        if unpacked_bytes > MAX_UNPACKED_BYTES:
            raise InputError(path, None, f"the task graph unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")
    if offset == 0:
        raise InputError(path, None, "this is not a task graph; cluster.py --trace-out writes one")
    if not decompressor.eof:
        raise InputError(path, None, f"offset {offset}: the task graph is cut off")
    if decompressor.unused_data.strip():
        end_of_stream = offset - len(decompressor.unused_data)
        raise InputError(path, None, f"offset {end_of_stream}: something follows the task graph")
    return b"".join(unpacked)


def _check_version(path: str | Path, first_chunk: bytes) -> None:
    """Refuses a file whose first line is not FIRST_LINE. A file that ends within that line passes, as cut off."""
    if first_chunk.startswith(FIRST_LINE.replace(b"\n", b"\r")):
        raise InputError(path, None, "the task graph was copied as text, which has damaged it")
    if not first_chunk.startswith(FIRST_LINE[: len(first_chunk)]):
        raise InputError(path, None, f"this release reads version {VERSION} of task graphs")


def _parse_graph(header: Json, tables: bytes) -> TaskTables:
    """Builds a graph from a file's header and the bytes of its tables."""
    task_count = header["tasks"]
    wait_count = header["waits"]
    use_count = header.get("uses", 0)
    _require_within([task_count, wait_count, use_count], 0, MAX_ROWS)
    require_room(task_count, "the graph")
    tasks = np.frombuffer(tables, TASK, task_count)
    waits = np.frombuffer(tables, WAIT, wait_count, offset=tasks.nbytes)
    uses = np.frombuffer(tables[tasks.nbytes + waits.nbytes :], USE, use_count)
    labels = [str(label) for label in header["labels"]]
    machine = header.get("machine")
    if "machine" in header and not (isinstance(machine, dict) and "system" in machine):
        raise ValueError("the machine has no system")
    return TaskTables(
        tasks=tasks,
        waits=waits,
        labels=labels,
        source_lines=[""] * len(labels),
        collectives=[_parse_collective(entry) for entry in header["collectives"]],
        measure=Measure.from_file(header["measure"]),
        uses=uses,
        machine=machine,
    )


def _collective_as_json(collective: Collective) -> list[object]:
    """Returns a collective's entry in the header."""
    sizes = None if collective.sizes is None else collective.sizes.tolist()
    return [collective.op, collective.algorithm, collective.group, sizes, collective.alone]


def _parse_collective(entry: Json) -> Collective:
    """Reads and checks a collective's entry in the header. Its last field, `alone`, may be absent."""
    op, algorithm, group, sizes, *alone = entry
    if op not in OPS:
        raise ValueError("there is no such collective")
    _require_within([min(group), max(group)], 0, (DeviceKind.HOST + 1) * DEVICES_PER_KIND)  # GPUs and CPUs.
    matrix = None
    if sizes is not None:
        matrix = np.array(sizes, np.int64).reshape(len(group), len(group))
        _require_within(matrix, 0, MAX_BYTES)
    return Collective(op, str(algorithm), tuple(map(int, group)), matrix, any(alone))


def _check_graph(graph: TaskTables) -> None:
    """Raises a ValueError if any index or value in a graph's tables is out of range, since the engine trusts them."""
    tasks = graph.tasks
    for task_numbers in (graph.waits["task"], graph.waits["on"], graph.measure.marks):
        _require_within(task_numbers, 0, len(tasks))
    _require_within(tasks["label"], 0, len(graph.labels))
    _require_within(tasks["source"][tasks["kind"] == TaskKind.COLLECTIVE], 0, len(graph.collectives))
    if first_faulty_task(tasks) or has_wait_out_of_range(graph) or has_use_out_of_range(graph.uses, len(tasks)):
        raise ValueError("a table has a value out of range")


def _require_within(values: ArrayLike, least: float, end: float) -> None:
    """Raises a ValueError unless least <= value < end for all the values."""
    array = np.asarray(values)
    if not np.all((array >= least) & (array < end)):
        raise ValueError("a number is out of range")
