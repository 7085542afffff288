"""Lets the recording of rank 0 stand for every rank."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archsim.cluster.graph.tasks import Replicas, TaskKind, TaskTables


def mirrored(graph: TaskTables, gpus: int, trace_name: str) -> TaskTables:
    """Returns rank 0's graph extended to `gpus` GPUs, each of which does what GPU 0 does.

    Every GPU is a replica of all tasks but the collectives, which the GPUs share.
    """
    own_tasks = np.flatnonzero(graph.tasks["kind"] != TaskKind.COLLECTIVE)
    name = f"{trace_name}, mirrored on {gpus:,} GPUs"
    return replace(graph, replicas=Replicas(own_tasks, gpus, stride=1, name=name))
