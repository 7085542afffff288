"""A job is what a workload hands to its cluster. All jobs of a run share one engine, as one merged graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate

import numpy as np

from archsim.cluster.graph.buffers import PRIVATE
from archsim.cluster.graph.tasks import NO_LANE, TaskKind, TaskTables
from archsim.core.arrays import Rows


@dataclass(frozen=True)
class Job:
    """A task graph for a cluster to run. The graph names the devices that it runs on, and holds its measure."""

    graph: TaskTables
    slowdown: Mapping[int, float] = field(default_factory=dict)  # How many times longer each straggling GPU takes.
    # True if the graph orders every other transfer apart from the collectives that are marked `alone`.
    keeps_collectives_alone: bool = False
    decisions: object = None  # The choices behind the graph that the workload reports, such as a pipeline's stages.


def task_ranges(jobs: Sequence[Job]) -> list[range]:
    """Returns the numbers that each job's tasks have in the merged graph."""
    sizes = [len(job.graph.tasks) for job in jobs]
    return [range(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]


def merge_graphs(jobs: Sequence[Job]) -> TaskTables:
    """Returns one graph with the tasks of all jobs, in order. No two jobs share a lane or a buffer.

    Only the first job's graph may have `replicas`.
    """
    assert not any(job.graph.replicas for job in jobs[1:])
    return reduce(_append_graph, (job.graph for job in jobs))


def first_free_buffer(uses: Rows) -> int:
    """Returns an even number above that of every buffer in use. An odd number would mean two copies."""
    highest = int(uses["buffer"].max(initial=PRIVATE))
    return highest + 2 - highest % 2


def _append_graph(first: TaskTables, second: TaskTables) -> TaskTables:
    """Returns a graph with the tasks of both. The second graph's numbers go on where the first graph's end."""
    tasks = second.tasks.copy()
    tasks["label"] += len(first.labels)
    tasks["lane"][tasks["lane"] != NO_LANE] += first.tasks["lane"].max(initial=0)
    tasks["source"][tasks["kind"] == TaskKind.COLLECTIVE] += len(first.collectives)

    waits = second.waits.copy()
    waits["task"] += len(first.tasks)
    waits["on"] += len(first.tasks)

    uses = second.uses.copy()
    uses["task"] += len(first.tasks)
    uses["buffer"][uses["buffer"] != PRIVATE] += first_free_buffer(first.uses)

    return replace(
        first,
        tasks=np.append(first.tasks, tasks),
        waits=np.append(first.waits, waits),
        uses=np.append(first.uses, uses),
        labels=[*first.labels, *second.labels],
        source_lines=[*first.source_lines, *second.source_lines],
        collectives=[*first.collectives, *second.collectives],
    )
