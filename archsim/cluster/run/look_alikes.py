"""Finds the folded replicas' collectives that need not be unfolded into transfers.

A follower's reused collective never runs, so only its links and its bytes matter. If it stays within one host, those
follow from the same collective of an earlier replica that lies in the same place in a host of the same kind: the bytes
are equal, and the links' numbers differ by a constant. The earlier collective is called the *model* of the later one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.hashing import first_equal_rows
from archsim.cluster.graph.replicas import SHARED, WrittenOut
from archsim.cluster.graph.tasks import TaskKind
from archsim.cluster.hardware.layout import Layout
from archsim.core.arrays import Ints


class LookAlikes(NamedTuple):
    """The collectives that are not unfolded. Each array has an entry per collective."""

    collectives: Ints  # Their tasks, in rising order.
    models: Ints  # The task of each one's model, which is unfolded.
    link_shifts: Ints  # What is added to the number of a model's link to give that of the collective's own.


NO_LOOK_ALIKES = LookAlikes(*np.zeros((3, 0), np.int64))


def find_look_alikes(written: WrittenOut, layout: Layout) -> LookAlikes:
    """Returns the followers' collectives that promise to run alone, stay within a host, and have a model."""
    graph = written.graph
    tasks = np.flatnonzero((graph.tasks["kind"] == TaskKind.COLLECTIVE) & (written.replica != SHARED))
    collectives = [graph.collectives[position] for position in graph.tasks["source"][tasks].tolist()]
    promises = np.array([each.alone and each.sizes is None for each in collectives], bool)
    lowest = np.array([min(each.group) for each in collectives], np.int64)
    highest = np.array([max(each.group) for each in collectives], np.int64)

    wanted = np.flatnonzero(promises & (highest < layout.gpus))  # The GPUs are the first devices.
    wanted = wanted[layout.gpu_hosts[lowest[wanted]] == layout.gpu_hosts[highest[wanted]]]
    tasks = tasks[wanted]
    place = layout.locate(lowest[wanted])  # A replica's group is a shift of the first's, so one member places it.
    cases = written.original[tasks], layout.kinds[place.host], place.vertex
    first_like = first_equal_rows(np.rec.fromarrays(cases))

    has_model = (first_like != np.arange(len(tasks))) & (written.leading[tasks] != tasks)
    first_links = layout.first_link[place.host]
    link_shifts = first_links - first_links[first_like]
    return LookAlikes(tasks[has_model], tasks[first_like][has_model], link_shifts[has_model])
