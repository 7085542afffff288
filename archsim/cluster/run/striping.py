"""Splits each transfer between hosts into stripes, one for each NIC that it may use."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archsim.cluster.graph.devices import DEVICES_PER_KIND, DeviceKind
from archsim.cluster.graph.rows import join_rows
from archsim.cluster.graph.tasks import TaskKind, require_room
from archsim.cluster.hardware.layout import NO_HOST, Layout
from archsim.cluster.run.lowered import LoweredGraph
from archsim.core.arrays import Ints, Rows


def stripe_transfers(graph: LoweredGraph, layout: Layout) -> LoweredGraph:
    """Returns the graph with each striped transfer as several, which share its bytes and have all of its waits.

    A transfer's own task becomes its first stripe. The further stripes are new tasks, after all others.
    """
    if layout.nics.max() == 1 or layout.transport.stripes == 1:
        return graph
    if not layout.transport.stripes and layout.own_nics.max() == 1 and _all_have_a_gpu_end(graph.tasks):
        return graph
    task_count = len(graph.tasks)
    further = _count_further_stripes(graph.tasks, layout)
    require_room(task_count + int(further.sum()), "the graph, striped over the NICs,")
    if not further.any():
        return graph
    copied, copy_number = _enumerate_copies(further)
    first_copy = task_count + np.cumsum(further) - further  # For each old task, where its new stripes begin.

    def extended(column: Ints) -> Ints:
        return np.append(column, column[copied])

    stripe = np.append(graph.stripe, copy_number + 1)
    stripe_count = extended(further + 1)
    tasks = join_rows(graph.tasks, graph.tasks.take(copied))
    even_share, odd_bytes = np.divmod(tasks["size"], stripe_count)
    tasks["size"] = even_share + (stripe < odd_bytes)

    further = np.pad(further, (0, len(copied)))  # A new stripe has no stripes of its own.
    waits = _repeat_for_stripes(graph.waits, "task", further, first_copy)
    waits = _repeat_for_stripes(waits, "on", further, first_copy)
    least_seconds = graph.least_seconds
    return replace(
        graph,
        tasks=tasks,
        waits=waits,
        uses=_repeat_for_stripes(graph.uses, "task", further, first_copy),
        origin=extended(graph.origin),
        collective_of=extended(graph.collective_of),
        template_task=extended(graph.template_task),
        stripe=stripe,
        stripe_count=stripe_count,
        least_seconds=least_seconds if least_seconds is None else np.append(least_seconds, least_seconds[copied]),
    )


def _all_have_a_gpu_end(tasks: Rows) -> bool:
    """Returns whether every transfer comes from a GPU or goes to one."""
    at_gpu = np.minimum(tasks["source"], tasks["target"]) < DEVICES_PER_KIND  # The GPUs are the first devices.
    return bool((at_gpu | (tasks["kind"] != TaskKind.TRANSFER)).all())


def _count_further_stripes(tasks: Rows, layout: Layout) -> Ints:
    """Returns, for each task, how many stripes it needs beyond the first.

    Unless the transport sets their number, a GPU uses the NICs that are its own, and a CPU uses all.
    """
    transfers = np.flatnonzero(tasks["kind"] == TaskKind.TRANSFER)
    source = layout.locate(tasks["source"][transfers])
    target = layout.locate(tasks["target"][transfers])
    most = np.maximum(layout.nics[source.host], layout.nics[target.host])
    usable = [np.where(end.kind == DeviceKind.GPU, layout.own_nics[end.host], most) for end in (source, target)]
    stripes = np.minimum(layout.transport.stripes or np.minimum(*usable), most)
    both_in_hosts = (source.host != NO_HOST) & (target.host != NO_HOST)
    passes_nics = (source.host != target.host) & ~layout.nvlink_joins_hosts(source, target)

    further = np.zeros(len(tasks), np.int64)
    further[transfers] = np.where(both_in_hosts & passes_nics, stripes - 1, 0)
    return further


def _repeat_for_stripes(table: Rows, column: str, further: Ints, first_copy: Ints) -> Rows:
    """Returns the table with a further row for each further stripe of the task that a row's `column` names."""
    copied, copy_number = _enumerate_copies(further[table[column]])
    copies = table.take(copied)
    copies[column] = first_copy[copies[column]] + copy_number
    return join_rows(table, copies)


def _enumerate_copies(counts: Ints) -> tuple[Ints, Ints]:
    """Returns each position as often as its count says, and which of its copies each entry is.

    The counts [2, 0, 1] give the positions [0, 0, 2] and the copies [0, 1, 0].
    """
    positions = np.repeat(np.arange(len(counts)), counts)
    first_entry = np.cumsum(counts) - counts
    return positions, np.arange(len(positions)) - first_entry[positions]
