"""Rebuilds the task graph that was exported, from the `archsim_*` attributes that extras.py wrote.

The engine trusts what it is given, so every number from the files is checked.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.buffers import USE, has_use_out_of_range
from archsim.cluster.graph.devices import DEVICES_PER_KIND, DeviceKind
from archsim.cluster.graph.tasks import (
    MAX_BYTES,
    OPS,
    TASK,
    WAIT,
    Collective,
    Measure,
    TaskKind,
    TaskTables,
    first_faulty_task,
    has_wait_out_of_range,
)
from archsim.core.arrays import Rows
from archsim.core.errors import InputError, excerpt
from archsim.formats.chakra.messages import Attributes, Node
from archsim.formats.chakra.ranks import RankFile, Trace, describe_node
from archsim.workloads.chakra import extras
from archsim.workloads.chakra.graph_builder import TASK_DEFAULTS, origin_of

_ADVICE = "--no-extras replays the standard fields alone"
# What an attribute raises that is missing, of the wrong type or out of range.
_DAMAGE = (KeyError, TypeError, ValueError, OverflowError)


class _FirstNode(NamedTuple):
    """The first node of a task, which carries the task's extras."""

    rank_file: RankFile
    node: Node


def rebuild_graph(trace: Trace) -> TaskTables:
    """Returns the task graph that an export was written from. Refuses an export that is edited or damaged."""
    for rank_file in trace:
        _refuse_if_changed(rank_file)
    graph = _read_tasks(_first_nodes(trace))
    graph_extras = extras.extras_in(trace[0].metadata)
    try:
        graph.measure = Measure.from_file(graph_extras)
        _require(graph_extras["tasks"] == len(graph.tasks))
        _check_references(graph)
    except _DAMAGE:
        raise InputError(trace[0].path, None, f"the trace's archsim_* attributes are damaged; {_ADVICE}") from None
    return graph


def _refuse_if_changed(rank_file: RankFile) -> None:
    """Refuses a file whose extras are of another version, or whose nodes are no longer those that were exported."""
    file_extras = extras.extras_in(rank_file.metadata)
    nodes = rank_file.nodes
    version = file_extras.get("version")
    if version != extras.VERSION:
        cause = f"its archsim_* attributes are of version {excerpt(version)}"
        raise InputError(rank_file.path, None, f"{cause}, and this release reads version {extras.VERSION}; {_ADVICE}")
    nodes_written = file_extras.get("nodes")
    if isinstance(nodes_written, int) and nodes_written > len(nodes):
        where = f"after {describe_node(nodes[-1])}" if nodes else "before its first node"
        cause = f"the file is cut off, with {len(nodes):,} of {nodes_written:,} nodes"
        raise InputError(rank_file.path, None, f"{where}: {cause}")
    if extras.checksum(nodes) != file_extras.get("checksum"):
        cause = "its nodes have changed since the export, so its archsim_* attributes no longer describe them"
        raise InputError(rank_file.path, None, f"{cause}; {_ADVICE}")


def _first_nodes(trace: Trace) -> list[_FirstNode]:
    """Returns the nodes that describe a task, in the order of the tasks' numbers."""
    first_nodes = [
        _FirstNode(rank_file, node)
        for rank_file in trace
        for node in rank_file.nodes
        if "archsim_task" in node.attributes
    ]
    return sorted(first_nodes, key=lambda first: first.rank_file.whole_number(first.node, "archsim_task"))


def _read_tasks(first_nodes: list[_FirstNode]) -> TaskTables:
    """Returns the graph of the tasks that these nodes describe, with their waits and uses but without a measure."""
    tasks = np.zeros(len(first_nodes), TASK)
    waits = [np.zeros(0, WAIT)]
    uses = [np.zeros(0, USE)]
    collectives: list[Collective] = []
    for task, (rank_file, node) in enumerate(first_nodes):
        task_extras = extras.extras_in(node.attributes)
        try:
            _require(task_extras["task"] == task)
            task_extras["label"] = task
            if extras.is_collective(task_extras):
                task_extras["source"] = len(collectives)
                collectives.append(_read_collective(task_extras))
            tasks[task] = _task_row(task_extras)
            if task_extras.get("waits"):
                waits.append(_unflatten(task_extras["waits"], WAIT))
            if task_extras.get("uses"):
                uses.append(_unflatten(task_extras["uses"], USE))
        except _DAMAGE:
            raise rank_file.error(node, f"its archsim_* attributes are damaged; {_ADVICE}") from None
    if fault := first_faulty_task(tasks):
        task, cause = fault
        raise first_nodes[task].rank_file.error(first_nodes[task].node, cause)
    labels = [first.node.name for first in first_nodes]
    origins = [origin_of(first.rank_file, first.node) for first in first_nodes]
    return TaskTables(tasks, np.concatenate(waits), labels, origins, collectives, Measure(), np.concatenate(uses))


def _task_row(task_extras: Attributes) -> tuple[float, ...]:
    """Returns a task's row of TASK, with the default in each column that its extras leave out."""
    return tuple(
        task_extras.get(extras.ATTRIBUTE_OF_COLUMN[column], default) for column, default in TASK_DEFAULTS.items()
    )


def _unflatten(values: Sequence[int], row_type: np.dtype[np.void]) -> Rows:
    """Returns the table whose rows a flat list of integers holds, one after another."""
    width = len(row_type.descr)
    _require(len(values) % width == 0)
    return np.array([tuple(values[start : start + width]) for start in range(0, len(values), width)], row_type)


def _read_collective(task_extras: Attributes) -> Collective:
    """Returns the collective that a task's extras describe. Raises one of _DAMAGE if no graph could have it."""
    op = task_extras["op"]
    group = tuple(map(int, task_extras["group"]))
    _require(op in OPS)
    _require(len(set(group)) == len(group))
    _require(min(group) >= 0 and max(group) // DEVICES_PER_KIND <= DeviceKind.HOST)  # GPUs, CPU machines and hosts.
    sizes = None
    if "sizes" in task_extras:
        sizes = np.array(task_extras["sizes"], np.int64).reshape(len(group), len(group))
        _require(op == "alltoall" and sizes.min() >= 0 and sizes.sum(dtype=float) <= MAX_BYTES)
    return Collective(op, str(task_extras["algorithm"]), group, sizes, bool(task_extras.get("alone")))


def _check_references(graph: TaskTables) -> None:
    """Raises ValueError if a wait, a mark or a use is out of range, or a task does not point to its collective."""
    tasks = graph.tasks
    tasks_referred_to = np.concatenate([graph.waits["task"], graph.waits["on"], graph.measure.marks])
    _require(((tasks_referred_to >= 0) & (tasks_referred_to < len(tasks))).all())
    collective_positions = tasks["source"][tasks["kind"] == TaskKind.COLLECTIVE]
    _require((collective_positions == np.arange(len(graph.collectives))).all())
    _require(not has_wait_out_of_range(graph))
    _require(not has_use_out_of_range(graph.uses, len(tasks)))


def _require(condition: object) -> None:
    """Raises ValueError unless the condition holds. The caller reports that as damaged attributes."""
    if not condition:
        raise ValueError("an archsim_* attribute is out of range")
