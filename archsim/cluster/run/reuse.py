"""Counts the traffic of the collectives that are reused. Their flows are not simulated, so the network misses them."""

from __future__ import annotations

import numpy as np

from archsim.cluster.run.lowered import LoweredGraph
from archsim.cluster.run.reusable import ReusableCollectives
from archsim.core.arrays import AnyArray, Bools, Floats, Ints, Rows, Ticks


class Reuse:
    """Credits the network's counters with what the reused collectives' flows would have added to them."""

    def __init__(self, graph: LoweredGraph, reused: ReusableCollectives) -> None:
        self._graph = graph
        self._reused = reused
        self._credited_runs = np.zeros(len(graph.tasks), np.int64)  # By task.
        # These three have an entry for each reused collective. The first two are shares of the run that is under way.
        self._credited_bytes = np.zeros(len(reused.collectives))
        self._credited_work = np.zeros(len(reused.collectives))
        self._credited_ticks = reused.ticks.copy()  # After a restore, these are the checkpoint's until `retime`.

    @property
    def state(self) -> dict[str, AnyArray]:
        """The arrays that say what the counters have been given so far. A checkpoint saves them."""
        return {
            "credited": self._credited_runs,
            "creditedBytes": self._credited_bytes,
            "creditedWork": self._credited_work,
            "creditedTicks": self._credited_ticks,
        }

    def credit(self, progress: Rows, now: int, links: Rows, totals: Rows) -> None:
        """Brings the network's counters, by link and in total, up to date with the tasks' `progress`.

        A run that is under way counts in proportion to its time so far, so no window gets more than its links carry.
        """
        reused = self._reused
        flows = reused.flows
        tasks = self._graph.tasks
        new_runs = (progress["ended"].astype(np.int64) - self._credited_runs)[reused.ends]
        elapsed = np.where(self._under_way(progress), np.uint64(now) - progress["since"][reused.launches], 0)
        share_now = np.minimum(elapsed / np.maximum(self._credited_ticks, 1), 1)

        def share_after(share_before: Floats) -> Floats:
            """Returns the share of each current run that is credited afterwards. Within a run it never falls."""
            return np.where(new_runs == 0, np.maximum(share_now, share_before), share_now)

        def newly_due(per_run: Ints, share_before: Floats) -> Ticks:
            """Returns what each skipped flow adds to a counter, if one whole run of it adds `per_run`."""
            positions = flows.collectives
            before = np.floor(per_run * share_before[positions]).astype(np.int64)
            after = np.floor(per_run * share_after(share_before)[positions]).astype(np.int64)
            due: Ticks = (new_runs[positions] * per_run + after - before).astype(np.uint64)
            return due

        sizes = tasks["size"][flows.tasks]
        work = np.rint(sizes / tasks["efficiency"][flows.tasks]).astype(np.int64)
        due_bytes = newly_due(sizes, self._credited_bytes)
        for counter, due in (("linkBytes", due_bytes), ("linkWork", newly_due(work, self._credited_work))):
            np.add.at(links[counter], flows.hop_links, due[flows.hop_flows])
        totals["flows"] += newly_due(tasks["parts"][flows.tasks], self._credited_bytes).sum()
        totals["bytesSent"] += due_bytes.sum()
        totals["bytesReceived"] += due_bytes.sum()

        self._credited_runs[:] = progress["ended"]
        self._credited_bytes[:] = share_after(self._credited_bytes)
        self._credited_work[:] = share_after(self._credited_work)

    def retime(self, progress: Rows) -> None:
        """Changes from the checkpoint's times to the present ones. It ends a restore, after `credit`.

        A run that is under way keeps the tick of its end. If its links have changed, its remaining bytes say
        nothing of how busy the new links are, so they are left out of the utilisation.
        """
        self._credited_work[self._under_way(progress) & (self._credited_ticks != self._reused.ticks)] = 1
        self._credited_ticks[:] = self._reused.ticks

    def _under_way(self, progress: Rows) -> Bools:
        """Returns whether each reused collective is in the middle of a run."""
        launches = progress[self._reused.launches]
        return launches["started"] > launches["ended"]
