"""Folds the replicas that are alike, so that one of them computes for all.

Every replica keeps its transfers, which only rank_folding.py thins out. What is simulated once are the computations,
the delays and the reused collectives. The premise is that the replicas of a class do everything at the same ticks. They
start alike, and wait for the same shared tasks, so the premise holds if these checks do:

- Their GPUs are of one kind, and equally slow.
- Their transfers are alike, as likeness.py defines that, and their reused collectives take equally long.
- No shared task uses their GPUs or their links. The exception is the graph's `Closing`, and whatever follows that.
- None of their links is unsteady, as one with a fault is.

A few transfers may meet those of the closing, and so take longer in one replica than in the next. The leader then
waits for the slowest. That is the only approximation, and nothing is folded if it could matter.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archsim.cluster.graph.replicas import SHARED, WrittenOut
from archsim.cluster.graph.tasks import Replicas, TaskKind, TaskTables, tasks_after
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.folded import NO_LEADER, FoldedReplicas
from archsim.cluster.run.likeness import NO_USER, colours_of, combine, find_alike, first_alike
from archsim.cluster.run.lowered import NO_COLLECTIVE
from archsim.cluster.run.rank_folding import fold_ranks
from archsim.cluster.run.reusable import ReusableCollectives
from archsim.cluster.run.tables import PreparedGraph
from archsim.core.arrays import Bools, Floats, Ints

MOST_DRIFT = 0.005  # The share of the run's time that waiting for the slowest replica may add at the worst.


class Folding:
    """Decides which replicas of a graph are folded. `slowdown` says how many times longer each GPU computes.

    `part` is the part of the cluster whose devices the graph names.
    """

    def __init__(self, graph: TaskTables, layout: Layout, part: Layout, slowdown: Floats) -> None:
        assert graph.replicas
        self._graph = graph
        self._replicas: Replicas = graph.replicas
        self._layout = layout
        self._part = part
        self._slowdown = slowdown
        self._all = np.arange(self._replicas.count)

        own = graph.tasks[self._replicas.tasks]
        first_gpus = np.flatnonzero(np.bincount(own["source"][own["kind"] == TaskKind.COMPUTE]))
        self._gpus = part.in_whole(first_gpus + self._replicas.stride * self._all[:, None])  # A row per replica.

        # These two have an entry per task of `graph`. An intruder is a shared task that may run at any time.
        self._intrudes = np.ones(len(graph.tasks), bool)
        self._intrudes[self._replicas.tasks] = False
        self._closes = np.zeros(len(graph.tasks), bool)
        if closing := self._replicas.closing:
            self._closes[: closing.end + 1] = self._intrudes[: closing.end + 1]
            self._intrudes &= ~self._closes & ~tasks_after(graph, closing.end)

    def leaders_by_gpus(self) -> Ints:
        """Returns for each replica the first whose GPUs are like its own. That is known before anything is routed."""
        layout = self._layout
        if layout.in_detail.any():  # A detailed host must see every task.
            return self._all
        gpus = self._gpus.ravel()
        replicas, positions = np.indices(self._gpus.shape).reshape(2, -1)
        speeds = colours_of(positions, layout.kinds[layout.gpu_hosts[gpus]], self._slowdown[gpus])
        intruders = self._graph.tasks[self._intrudes]
        is_shared = np.isin(gpus, self._part.in_whole(intruders["source"][intruders["kind"] == TaskKind.COMPUTE]))
        disturbed = np.isin(self._all, replicas[is_shared])
        return first_alike(colours_of(combine(speeds, replicas, len(self._all)), self._set_apart(disturbed)))

    def leaders_by_links(self, written: WrittenOut, prepared: PreparedGraph, leaders: Ints) -> Ints:
        """Splits the classes that `leaders` gives, until their transfers are alike too. Returns the new leaders."""
        lowered = prepared.lowered
        original = written.original[lowered.origin]
        replica = written.replica[lowered.origin]
        on_network = np.isin(written.graph.tasks["kind"][lowered.origin], (TaskKind.TRANSFER, TaskKind.COLLECTIVE))
        simulated = on_network & (replica != SHARED)
        reused_times = np.zeros(len(self._all), np.uint64)
        if reused := prepared.reused:
            simulated &= ~np.isin(lowered.origin, reused.collectives)
            owners = written.replica[reused.collectives]
            times = colours_of(written.original[reused.collectives], reused.ticks)
            reused_times = combine(times[owners != SHARED], owners[owners != SHARED], len(self._all))
        if not self._drift_is_small(prepared, simulated, self._closes[original]):
            return self._all

        disturbed = self._share_links(prepared, replica, self._intrudes[original])
        colours = colours_of(leaders, reused_times, self._set_apart(disturbed))
        users = np.where(simulated, replica, NO_USER)
        return find_alike(lowered, prepared.routes, self._layout, colours, users, written.original)

    def fold(self, written: WrittenOut, prepared: PreparedGraph, leaders: Ints) -> PreparedGraph:
        """Returns a prepared graph, which was written out for these leaders, with the tasks that stand for others."""
        class_sizes = np.bincount(leaders)
        lowered = prepared.lowered
        copies = np.ones(len(lowered.tasks), np.int64)
        is_local = ~np.isin(written.graph.tasks["kind"], (TaskKind.TRANSFER, TaskKind.COLLECTIVE))
        local = np.flatnonzero(is_local & (written.replica != SHARED))
        copies[local] = class_sizes[written.replica[local]]

        reused = prepared.reused
        if reused:
            reused = _reused_by_leaders(reused, written.leading, lowered.launch_of)
            for tasks in (reused.ends, reused.launches):
                copies[tasks] = np.bincount(tasks)[tasks]

        gpu_leaders = np.full(self._layout.gpus, NO_LEADER)
        in_company = class_sizes[leaders] > 1
        gpu_leaders[self._gpus[in_company]] = self._gpus[leaders[in_company]]
        prepared = replace(prepared, reused=reused, folded=FoldedReplicas(leaders, copies, gpu_leaders))
        if self._replicas.rank_tasks is None or self._layout.in_detail.any():
            return prepared
        before_the_end = (written.replica != SHARED) | (self._closes | self._intrudes)[written.original]
        concurrent = before_the_end[lowered.origin]
        if reused:
            concurrent &= ~reused.skipped
        return fold_ranks(prepared, written, self._replicas.rank_tasks, concurrent, self._layout)

    def _set_apart(self, replicas: Bools) -> Ints:
        """Returns a column in which each of these replicas has a number of its own, and the others have 0."""
        return np.where(replicas, self._all + 1, 0)

    def _share_links(self, prepared: PreparedGraph, replica_of_task: Ints, others: Bools) -> Bools:
        """Returns whether each replica has an unsteady link, or one on which some of these other tasks are routed."""
        their_links = np.append(prepared.routes.hops_of(others)[1], prepared.routes.unsteady_links)
        if not len(their_links):
            return np.zeros(len(self._all), bool)
        tasks, links = prepared.routes.hops_of(replica_of_task != SHARED)
        sharing = tasks[np.isin(links, their_links)]
        if reused := prepared.reused:  # The routes lack the look-alikes' links.
            flows = reused.flows.hop_flows[np.isin(reused.flows.hop_links, their_links)]
            sharing = np.append(sharing, reused.collectives[reused.flows.collectives[flows]])
        return np.isin(self._all, replica_of_task[sharing])

    def _drift_is_small(self, prepared: PreparedGraph, own: Bools, closes: Bools) -> bool:
        """Returns whether the tasks that close the graph cannot delay the replicas' `own` transfers by much.

        At the worst, all of the closing's transfers on a link are under way during each late transfer.
        """
        closing = self._replicas.closing
        if not closing or not closing.late_transfers:
            return True
        lowered = prepared.lowered
        bandwidths = self._layout.links.bandwidth
        weights = lowered.tasks["weight"]
        their_tasks, their_links = prepared.routes.hops_of(closes)
        their_weight = np.bincount(their_links, weights[their_tasks], len(bandwidths))

        tasks, links = prepared.routes.hops_of(own)
        if their_weight[links[lowered.collective_of[tasks] != NO_COLLECTIVE]].any():
            return False  # The number of late transfers does not count the many steps of collectives.
        work = lowered.tasks["size"][tasks] / lowered.tasks["parts"][tasks] / lowered.tasks["efficiency"][tasks]
        delays = work * their_weight[links] / weights[tasks] / bandwidths[links]
        return bool(closing.late_transfers * delays.max(initial=0) <= MOST_DRIFT * closing.least_seconds)


def _reused_by_leaders(reused: ReusableCollectives, leading: Ints, launch_of: Ints) -> ReusableCollectives:
    """Returns the reused collectives, with those of the followers left to their leaders' tasks."""
    ends = leading[reused.collectives]
    follows = ends != reused.collectives
    skipped = reused.skipped.copy()
    skipped[reused.collectives[follows]] = True
    skipped[reused.launches[follows]] = True
    return replace(reused, ends=ends, launches=launch_of[ends], skipped=skipped)
