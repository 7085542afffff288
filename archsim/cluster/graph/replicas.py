"""Writes out the replicas of a graph that holds only the first of them. `Replicas` in tasks.py describes such a graph.

A replica is written out as a *leader* or as a *follower*. A leader gets all of its tasks. A follower gets only its
transfers and collectives, since the network needs those, and its leader's computations and delays stand for its own.
So a follower's transfer waits for the leader's tasks, and those wait for the transfers of all followers.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.rows import join_rows, tile_rows
from archsim.cluster.graph.tasks import NO_LANE, Collective, TaskKind, TaskTables, require_room
from archsim.core.arrays import Bools, Ints, Rows

SHARED = -1  # In place of a replica, for a task that belongs to none.


class WrittenOut(NamedTuple):
    """A graph with the copies of its replicas' tasks after all others. The arrays have an entry per task."""

    graph: TaskTables
    replica: Ints  # Or SHARED.
    original: Ints  # The task that it is a copy of, or else its own number.
    leading: Ints  # Its counterpart in its replica's leader, or its own number if it is shared.


def with_all_replicas(graph: TaskTables) -> TaskTables:
    """Returns a graph in which every replica has all of its tasks."""
    return write_out(graph, np.arange(graph.replicas.count)).graph if graph.replicas else graph


def write_out(graph: TaskTables, leaders: Ints) -> WrittenOut:
    """Writes out a graph's replicas. `leaders` has each one's leader, which is the first of those that are alike."""
    replicas = graph.replicas
    assert replicas
    is_own = np.zeros(len(graph.tasks), bool)
    is_own[replicas.tasks] = True
    communicates = is_own & np.isin(graph.tasks["kind"], (TaskKind.TRANSFER, TaskKind.COLLECTIVE))
    leads = leaders == np.arange(replicas.count)
    own_waits = graph.waits
    # A wait between two shared tasks needs no copy, but a mirrored trace's checkpoints of version 1 expect one.
    if replicas.closing:
        own_waits = own_waits.compress(is_own[own_waits["task"]] | is_own[own_waits["on"]])
    _require_room_for_copies(graph, own_waits, communicates, int(leads.sum()))

    # The matrices have a row per replica, and a column for each task that is the replicas' or shares a wait with one.
    is_involved = is_own.copy()
    is_involved[own_waits["task"]] = is_involved[own_waits["on"]] = True
    involved = np.flatnonzero(is_involved)
    is_copied = is_own[involved] & (leads[:, None] | communicates[involved])
    is_copied[0] = False
    replica_of_copy, column_of_copy = np.nonzero(is_copied)
    copied = involved[column_of_copy]
    numbers = np.tile(involved.astype(np.int32), (replicas.count, 1))  # The copy, or else the task itself.
    numbers[is_copied] = len(graph.tasks) + np.arange(len(copied))

    def copy_waits(waits: Rows, waiting: Ints, awaited: Ints) -> Rows:
        """Returns the waits once for each pair of replicas, from a task of the one to a task of the other."""
        copies = tile_rows(waits, len(waiting))
        copies["task"] = numbers[waiting][:, np.searchsorted(involved, waits["task"])]
        copies["on"] = numbers[awaited][:, np.searchsorted(involved, waits["on"])]
        return copies.ravel()

    tasks, collectives = _copy_tasks(graph, copied, replica_of_copy, replicas.stride)
    further_leaders = np.flatnonzero(leads)[1:]
    followers = np.flatnonzero(~leads)
    waits = [
        graph.waits,
        copy_waits(own_waits, further_leaders, further_leaders),
        copy_waits(own_waits[communicates[own_waits["task"]]], followers, leaders[followers]),
        copy_waits(own_waits[communicates[own_waits["on"]]], leaders[followers], followers),
    ]
    in_first_replica = np.arange(len(graph.tasks))
    return WrittenOut(
        replace(graph, tasks=tasks, waits=join_rows(*waits), collectives=collectives, replicas=None),
        replica=np.append(np.where(is_own, 0, SHARED), replica_of_copy),
        original=np.append(in_first_replica, copied),
        leading=np.append(in_first_replica, numbers[leaders[replica_of_copy], column_of_copy]),
    )


def _require_room_for_copies(graph: TaskTables, own_waits: Rows, communicates: Bools, leaders: int) -> None:
    """Refuses to write out so many leaders, and the other replicas as followers, that they would not fit in memory."""
    replicas = graph.replicas
    assert replicas
    followers = replicas.count - leaders
    waits_per_follower = int(communicates[own_waits["task"]].sum() + communicates[own_waits["on"]].sum())
    tasks = len(graph.tasks) + (leaders - 1) * len(replicas.tasks) + followers * int(communicates.sum())
    waits = len(graph.waits) + (leaders - 1) * len(own_waits) + followers * waits_per_follower
    require_room(tasks, replicas.name, waits)


def _copy_tasks(graph: TaskTables, copied: Ints, replica_of_copy: Ints, stride: int) -> tuple[Rows, list[Collective]]:
    """Returns the graph's tasks and its collectives, each followed by the copies, on their own devices and lanes."""
    copies = graph.tasks.take(copied)
    kind = copies["kind"]
    shift = (replica_of_copy * stride).astype(np.int32)  # gpu(n) and host_of(n) are gpu(0) + n and host_of(0) + n.
    is_collective = kind == TaskKind.COLLECTIVE
    collectives = list(graph.collectives)
    for position, gpus in zip(copies["source"][is_collective].tolist(), shift[is_collective].tolist(), strict=True):
        op, algorithm, group, sizes, alone = graph.collectives[position]
        collectives.append(Collective(op, algorithm, tuple([member + gpus for member in group]), sizes, alone))

    copies["source"] += np.where(kind == TaskKind.DELAY, 0, shift)
    copies["source"][is_collective] = np.arange(len(graph.collectives), len(collectives))
    copies["target"] += np.where(kind == TaskKind.TRANSFER, shift, 0)
    lanes_per_replica = graph.tasks["lane"].max(initial=0)
    copies["lane"] += np.where(copies["lane"] == NO_LANE, 0, replica_of_copy * lanes_per_replica).astype(np.int32)
    return join_rows(graph.tasks, copies), collectives
