"""Lets the recording of rank 0 stand for every rank."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archsim.cluster.graph.tasks import TaskKind, TaskTables, require_room
from archsim.core.arrays import Ints, Rows
from archsim.core.host import require_memory
from archsim.workloads.chakra.footprint import graph_bytes
from archsim.workloads.chakra.graph_builder import NO_LANE


def mirrored(graph: TaskTables, gpus: int, trace_name: str) -> TaskTables:
    """Returns rank 0's graph extended to `gpus` GPUs, each of which does what GPU 0 does.

    Every further GPU gets its own copy of each task but the collectives, which all GPUs share.
    """
    private_tasks = np.flatnonzero(graph.tasks["kind"] != TaskKind.COLLECTIVE)
    what = f"{trace_name}, mirrored on {gpus:,} GPUs,"
    members = sum(len(collective.group) for collective in graph.collectives)  # Each unfolds into a task or more.
    require_memory(graph_bytes(len(private_tasks) * gpus + members, len(graph.waits) * gpus), what)
    require_room(len(graph.tasks) + len(private_tasks) * (gpus - 1), what)

    tasks = np.append(graph.tasks, _copies_of_tasks(graph, private_tasks, gpus))
    waits = np.append(graph.waits, _copies_of_waits(graph, private_tasks, gpus))
    return replace(graph, tasks=tasks, waits=waits)


def _copies_of_tasks(graph: TaskTables, private_tasks: Ints, gpus: int) -> Rows:
    """Returns a row of copies of GPU 0's private tasks for each further GPU, on that GPU's devices and lanes."""
    copies = np.tile(graph.tasks[private_tasks], (gpus - 1, 1))
    gpu_of_row = np.arange(1, gpus, dtype=np.int32)[:, None]
    lanes_per_gpu = graph.tasks["lane"].max(initial=0)
    # gpu(n) and host_of(n) are gpu(0) + n and host_of(0) + n. A delay has no source, and only a transfer a target.
    copies["source"] += np.where(copies["kind"] != TaskKind.DELAY, gpu_of_row, 0)
    copies["target"] += np.where(copies["kind"] == TaskKind.TRANSFER, gpu_of_row, 0)
    copies["lane"] += np.where(copies["lane"] != NO_LANE, gpu_of_row * lanes_per_gpu, 0)
    return copies


def _copies_of_waits(graph: TaskTables, private_tasks: Ints, gpus: int) -> Rows:
    """Returns a row of copies of the graph's waits for each further GPU, between that GPU's copies of the tasks."""
    # counterpart[row, task] is what stands for GPU 0's task on a further GPU: the same collective, or else a copy.
    # The copies are numbered after the graph's own tasks, GPU by GPU.
    counterpart = np.tile(np.arange(len(graph.tasks), dtype=np.int32), (gpus - 1, 1))
    copy_numbers = len(graph.tasks) + np.arange((gpus - 1) * len(private_tasks))
    counterpart[:, private_tasks] = copy_numbers.reshape(gpus - 1, len(private_tasks))
    copies = np.tile(graph.waits, (gpus - 1, 1))
    copies["task"] = counterpart[:, graph.waits["task"]]
    copies["on"] = counterpart[:, graph.waits["on"]]
    return copies
