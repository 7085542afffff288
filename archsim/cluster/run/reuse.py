"""Simulates once a collective that repeats under the same conditions, and reuses its time and its bytes.

The premise is that each run has its links to itself. Every run then starts on idle links with all ranks ready, so
all runs are alike, and a straggler only moves their starts. The premise is checked in two parts:

- Before the run, a group loses the shortcut if a transfer between other devices is routed over its links.
- The members' own transfers may use those links, but not while a collective runs. That is what `alone` promises.
  Each such transfer claims the group's links in the engine, which reports two claims that overlap.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.builder import TaskGraph
from archsim.cluster.graph.tasks import TaskKind, TaskTables
from archsim.cluster.hardware.routing import Paths
from archsim.cluster.run.lowering import Lowered
from archsim.core.arrays import Ints

Group = tuple[int, ...]  # The devices of a collective.
NO_GROUP = -1


class Symmetry(NamedTuple):
    """What the shortcut needs from its workload."""

    log_alone: Callable[
        [TaskTables], NDArray[Any]
    ]  # Simulates a graph on an idle cluster, and returns the engine's log.
    excluded: Collection[Group]  # Groups that are known to break their promise.
    on_overlap: Callable[[Group, int, int], None]  # Takes the group, and two tasks that used its links at once.


class Reuse:
    """The collectives of a lowered graph for which one run stands for all.

    `moves` are the graph's transfers, and `path` has the number of each one's path.
    """

    def __init__(self, lowered: Lowered, moves: Ints, path: Ints, paths: Paths, symmetry: Symmetry) -> None:
        self._lowered = lowered
        lengths = np.diff(paths.offsets)[path]
        # These two have an entry for each hop of each transfer: the task, and the link.
        users = np.repeat(moves, lengths)
        first_hops = paths.offsets[path] - np.cumsum(lengths) + lengths
        hops = paths.hops[np.repeat(first_hops, lengths) + np.arange(len(users))]

        self.groups: list[Group] = []
        group_of_task = self._number_groups(symmetry.excluded)
        holders, ends = self._check_routes(group_of_task, users, hops)
        self.rows = np.flatnonzero(group_of_task[:-1] != NO_GROUP)  # The collectives that are reused.
        self.launches = lowered.launch[self.rows]
        self.inner = np.isin(lowered.owner, self.rows)  # The tasks that therefore do not run.
        self.inner[self.launches] = False
        self.ticks = self._measure(symmetry.log_alone)

        # For each task, up to two groups whose links it claims.
        self.claims = np.full((len(lowered.tasks), 2), NO_GROUP)
        self.claims[self.launches, 0] = group_of_task[self.rows]
        held = np.isin(holders, group_of_task[self.rows]) & ~self.inner[users]
        for column, end in enumerate(ends):
            claiming = held & (holders == end)
            self.claims[users[claiming], column] = end[claiming]
        self.claims[self.claims[:, 0] == self.claims[:, 1], 1] = NO_GROUP

        skipped = self.inner[users]
        self._users, self._hops = users[skipped], hops[skipped]
        self._moves = moves[self.inner[moves] & (lengths > 0)]
        self._credited_runs = np.zeros(len(lowered.tasks), np.int64)
        self._credited_bytes = np.zeros(len(self.rows))  # As a share of the run that is under way.
        self._credited_work = np.zeros(len(self.rows))
        self._credited_ticks = self.ticks.copy()  # After a restore, these are the checkpoint's until `retime`.

    @property
    def state(self) -> dict[str, NDArray[Any]]:
        """What the network's counters have been given so far. A checkpoint saves it."""
        return {
            "credited": self._credited_runs,
            "creditedBytes": self._credited_bytes,
            "creditedWork": self._credited_work,
            "creditedTicks": self._credited_ticks,
        }

    def credit(self, progress: NDArray[Any], now: int, links: NDArray[Any], totals: NDArray[Any]) -> None:
        """Adds to the network's counters what the skipped flows would have, given the engine's progress.

        A run that is under way counts in proportion to its time so far, so no window gets more than its links carry.
        """
        tasks = self._lowered.tasks
        runs = progress["ended"].astype(np.int64) - self._credited_runs
        self._credited_runs[:] = progress["ended"]
        launches = progress[self.launches]
        elapsed = (np.uint64(now) - launches["since"]) * (launches["started"] > launches["ended"])
        share = np.minimum(elapsed / np.maximum(self._credited_ticks, 1), 1)
        same_run = runs[self.rows] == 0

        def newly_due(tasks_inside: Ints, amounts: Ints, before: NDArray[Any]) -> NDArray[np.uint64]:
            owners = self._lowered.owner[tasks_inside]
            position = np.searchsorted(self.rows, owners)
            after = np.maximum(share, before * same_run)
            parts = [np.floor(amounts * each[position]).astype(np.int64) for each in (before, after)]
            due: NDArray[np.uint64] = (runs[owners] * amounts + parts[1] - parts[0]).astype(np.uint64)
            return due

        sizes = tasks["size"][self._users]
        work = np.rint(sizes / tasks["efficiency"][self._users]).astype(np.int64)
        np.add.at(links["linkBytes"], self._hops, newly_due(self._users, sizes, self._credited_bytes))
        np.add.at(links["linkWork"], self._hops, newly_due(self._users, work, self._credited_work))
        for name, column in (("flows", "parts"), ("bytesSent", "size"), ("bytesReceived", "size")):
            totals[name] += newly_due(self._moves, tasks[column][self._moves], self._credited_bytes).sum()
        for credited in (self._credited_bytes, self._credited_work):
            credited[:] = np.maximum(share, credited * same_run)

    def retime(self, progress: NDArray[Any]) -> None:
        """Ends a restore, after `credit`.

        A run that is under way keeps the tick of its end. If its links have changed, its remaining bytes say
        nothing of how busy the new links are, so they are left out of the utilisation.
        """
        launches = progress[self.launches]
        self._credited_work[(launches["started"] > launches["ended"]) & (self._credited_ticks != self.ticks)] = 1
        self._credited_ticks[:] = self.ticks

    def _number_groups(self, excluded: Collection[Group]) -> Ints:
        """Returns the position in `groups` of each collective that promises to run alone.

        The last entry is for the tasks that belong to no collective, whose owner is -1.
        """
        original, numbers = self._lowered.original, dict[Group, int]()
        group_of_task = np.full(len(self._lowered.tasks) + 1, NO_GROUP)
        for row in np.flatnonzero(original.tasks["kind"] == TaskKind.COLLECTIVE).tolist():
            collective = original.collectives[original.tasks["source"][row]]
            if collective.alone and collective.sizes is None and collective.group not in excluded:
                group_of_task[row] = numbers.setdefault(collective.group, len(numbers))
        self.groups = list(numbers)
        return group_of_task

    def _check_routes(self, group_of_task: Ints, users: Ints, hops: Ints) -> tuple[Ints, Ints]:
        """Takes out of `group_of_task` the groups that share a device with another, or a link with a stranger.

        For each hop, it returns the group that uses its link, and the groups of its transfer's source and target.
        """
        lowered, group_of_device, disturbed = self._lowered, dict[int, int](), set[int]()
        for number, group in enumerate(self.groups):
            for device in group:
                if (other := group_of_device.setdefault(device, number)) != number:
                    disturbed |= {number, other}
        own = group_of_task[lowered.owner[users]]
        holder_of_link = np.full(hops.max(initial=0) + 1, NO_GROUP)
        holder_of_link[hops[own != NO_GROUP]] = own[own != NO_GROUP]
        holders = holder_of_link[hops]
        devices = (lowered.tasks[end][users].tolist() for end in ("source", "target"))
        ends = np.array([[group_of_device.get(device, NO_GROUP) for device in each] for each in devices], np.int64)
        foreign = (holders != NO_GROUP) & (holders != ends).all(axis=0) & (holders != own)
        disturbed |= {*holders[foreign].tolist(), *own[foreign].tolist()}
        group_of_task[np.isin(group_of_task, list(disturbed))] = NO_GROUP
        return holders, ends

    def _measure(self, log_alone: Callable[[TaskTables], NDArray[Any]]) -> NDArray[np.uint64]:
        """Each group runs its kinds of collective one after the other, and the groups share no link."""
        graph, original = TaskGraph(), self._lowered.original
        kinds, last, wanted = dict[Any, tuple[int, int]](), dict[Group, int](), []
        start = graph.delay()
        for task in original.tasks[self.rows]:
            spec = original.collectives[task["source"]]
            if (kind := (*spec[:3], -(-int(task["size"]) // int(task["parts"])))) not in kinds:
                before = last.get(spec.group, start)
                last[spec.group] = graph.collective(
                    spec.op, spec.group, kind[3], algorithm=spec.algorithm, after=before
                )
                kinds[kind] = before, last[spec.group]
            wanted.append(kinds[kind])
        graph.watch([start, *(task for _, task in kinds.values())])
        ends = dict(log_alone(graph.finish())[["task", "end"]].tolist())
        return np.array([ends[task] - ends[before] for before, task in wanted], np.uint64)
