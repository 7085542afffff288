"""Collects the tasks that the nodes of a trace become, and makes a task graph of them."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from archsim.cluster.graph.buffers import USE
from archsim.cluster.graph.tasks import (
    MAX_BYTES,
    TASK,
    WAIT,
    Collective,
    Measure,
    TaskKind,
    TaskTables,
    first_faulty_task,
)
from archsim.core.errors import ConfigError
from archsim.formats.chakra.messages import Node
from archsim.formats.chakra.ranks import RankFile, Trace
from archsim.workloads.chakra.communicators import Call
from archsim.workloads.chakra.dependencies import AWAITED, WAITING, Edges

NO_LANE = 0
# The value of each column of TASK, in the table's order, for a task that does not set it.
TASK_DEFAULTS: dict[str, float] = dict.fromkeys(TASK.names or (), 0) | {
    "repeat": 1,
    "parts": 1,
    "weight": 1,
    "efficiency": 1,
}


def origin_of(rank_file: RankFile, node: Node) -> str:
    """Returns the file and the id of a node, which messages about the node's task quote."""
    return f"{rank_file.path}, node {node.id}"


def size_attribute(rank_file: RankFile, node: Node, name: str, default: int | None = None) -> int:
    """Returns a node's attribute that counts bytes. Refuses more bytes than a task can have."""
    size = rank_file.whole_number(node, name, default)
    if size > MAX_BYTES:
        raise rank_file.error(node, f"its {name} is over the limit of {MAX_BYTES:g}")
    return size


class GraphBuilder:
    """The tasks of a replay so far. Each node has a task of its own, but the calls to one collective share a task."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._rows: list[tuple[float, ...]] = []  # Of TASK.
        self._labels: list[str] = []
        self._origins: list[str] = []  # By task, as `origin_of` words it.
        self._lanes: dict[Hashable, int] = {}
        self._collectives: list[Collective] = []
        self.task_of: list[dict[int, int]] = [{} for _ in trace]  # By rank, and then by node id.

    def add_task(self, rank: int, node: Node, kind: TaskKind, **columns: float) -> int:
        """Adds the task that stands for a node, and returns its number. `columns` override TASK_DEFAULTS."""
        task = len(self._rows)
        row = TASK_DEFAULTS | columns | {"kind": kind, "label": task}
        self._rows.append(tuple(row.values()))
        self._labels.append(node.name)
        self._origins.append(origin_of(self._trace[rank], node))
        self.task_of[rank][node.id] = task
        return task

    def add_collective(self, calls: list[Call], collective: Collective, size: int, lane: int) -> None:
        """Adds the one task that stands for all the ranks' calls to a collective. It is named after the first call."""
        first = calls[0]
        position = len(self._collectives)
        task = self.add_task(first.rank, first.node, TaskKind.COLLECTIVE, source=position, size=size, lane=lane)
        self._collectives.append(collective)
        for call in calls:
            self.task_of[call.rank][call.node.id] = task

    def lane_of(self, resource: Hashable) -> int:
        """Returns the lane of a resource that runs one task at a time, such as a CPU thread or a communicator."""
        return self._lanes.setdefault(resource, NO_LANE + 1 + len(self._lanes))

    def finish(self, edges: Edges) -> TaskTables:
        """Returns the task graph, with one wait per edge. Refuses a task that has a value out of range."""
        tasks = np.array(self._rows, TASK)
        if fault := first_faulty_task(tasks):
            task, cause = fault
            raise ConfigError(f"{self._origins[task]}: {cause}")
        waits = np.ones(len(edges), WAIT)  # With 1 in every other column, a task's one firing awaits the other's.
        waits["task"] = edges[:, WAITING]
        waits["on"] = edges[:, AWAITED]
        return TaskTables(tasks, waits, self._labels, self._origins, self._collectives, Measure(), np.zeros(0, USE))
