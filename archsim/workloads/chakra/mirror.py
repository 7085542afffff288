"""Lets the recording of rank 0 stand for every rank."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archsim.cluster.graph.tasks import TaskKind, TaskTables, require_room
from archsim.core.host import require_memory
from archsim.workloads.chakra.footprint import graph_bytes


def mirrored(graph: TaskTables, copies: int, trace: str) -> TaskTables:
    """Gives each further GPU its own copy of every task but the collectives, which all GPUs share."""
    is_collective = graph.tasks["kind"] == TaskKind.COLLECTIVE
    own = np.flatnonzero(~is_collective)
    what = f"{trace}, mirrored on {copies:,} GPUs,"
    members = sum(len(collective.group) for collective in graph.collectives)  # Each unfolds into a task or more.
    require_memory(graph_bytes(len(own) * copies + members, len(graph.waits) * copies), what)
    require_room(len(graph.tasks) + len(own) * (copies - 1), what)

    others = np.arange(1, copies, dtype=np.int32)[:, None]
    tasks = np.tile(graph.tasks[own], (copies - 1, 1))
    tasks["source"] += others * (tasks["kind"] != TaskKind.DELAY)
    tasks["target"] += others * (tasks["kind"] == TaskKind.TRANSFER)
    tasks["lane"] += others * graph.tasks["lane"].max(initial=0) * (tasks["lane"] != 0)

    numbers = np.tile(np.arange(len(graph.tasks), dtype=np.int32), (copies - 1, 1))
    numbers[:, own] = len(graph.tasks) + np.arange(tasks.size).reshape(tasks.shape)
    waits = np.tile(graph.waits, (copies - 1, 1))
    for end in ("task", "on"):
        waits[end] = numbers[:, graph.waits[end]]
    return replace(graph, tasks=np.append(graph.tasks, tasks), waits=np.append(graph.waits, waits))
