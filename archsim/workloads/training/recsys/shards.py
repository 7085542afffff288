"""The tasks by which an owner reads rows from its tiers, and updates them there."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from archsim.cluster import TaskGraph, disk_of
from archsim.cluster.graph.tasks import TaskIds
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.workloads.training.recsys.workers import TIERS, Workers
from archsim.workloads.training.tasks import TaskOptions, add_joins


class Shards:
    """Adds the tasks that serve requests for the rows that each worker owns.

    Requests come as arrays that pair up. Each request has an owner, a count of rows for each tier (the last axis of
    `rows`), and a task `after` which it may start. The tiers of a request work side by side.
    """

    def __init__(
        self, graph: TaskGraph, workers: Workers, row_size: int, block_size: int, options: TaskOptions
    ) -> None:
        self._graph = graph
        self._workers = workers
        self._options = options
        self._row_size = row_size
        self._row_size_on_disk = ceil_div(row_size, block_size) * block_size
        self._disk_read_lanes = graph.lanes(workers.count)
        self._disk_write_lanes = graph.lanes(workers.count)

    def read(self, owners: Ints, rows: Ints, after: Ints | int) -> Ints:
        """Adds the reading of rows. Returns a task per request, which ends once they are in the owner's own memory."""
        return self._on_each_tier(self._read_from_tier, "rows read", owners, rows, after)

    def update(self, owners: Ints, rows: Ints, after: Ints | int) -> Ints:
        """Adds the updating of rows. Returns a task per request, which ends once they are stored on their tiers."""
        return self._on_each_tier(self._update_on_tier, "rows updated", owners, rows, after)

    def _on_each_tier(
        self, add_work: Callable[[str, Ints, Ints, Ints], Ints], name: str, owners: Ints, rows: Ints, after: Ints | int
    ) -> Ints:
        """Calls `add_work` for each tier with the requests that have rows there, and joins each request's work."""
        requests_shape = rows.shape[:-1]
        owners = np.broadcast_to(owners, requests_shape)
        starts = np.broadcast_to(after, requests_shape)
        done = add_joins(self._graph, requests_shape, name, self._options, after=starts)
        for number, tier in enumerate(TIERS):
            rows_on_tier = rows[..., number]
            uses_tier = rows_on_tier > 0
            if uses_tier.any():
                work = add_work(tier, owners[uses_tier], rows_on_tier[uses_tier], starts[uses_tier])
                self._graph.wait(done[uses_tier], work)
        return done

    def _read_from_tier(self, tier: str, owners: Ints, rows: Ints, after: Ints) -> TaskIds:
        """Adds the tasks that bring rows from one tier to their owners, and returns the last for each request."""
        graph = self._graph
        workers = self._workers
        devices = workers.devices[owners]
        size = rows * self._row_size
        if tier == "ssd":  # The rows first come into the host's memory, and then go on as that tier's do.
            after = self._access_disks(owners, rows, after, writing=False)
        if tier == "gpu":
            return graph.compute(devices, size=size, after=after, name="look up", **self._options)
        if workers.on_gpus:
            return graph.transfer(workers.cpus[owners], devices, size, after=after, name="look up", **self._options)
        seconds = size / workers.memory_bandwidth[owners]
        return graph.compute(devices, seconds, after=after, name="look up", **self._options)

    def _update_on_tier(self, tier: str, owners: Ints, rows: Ints, after: Ints) -> TaskIds:
        """Adds the tasks that apply gradients to rows on one tier, and returns the last for each request.

        The GPU updates the rows in its own memory, and the host's CPU those of the other two tiers.
        """
        graph = self._graph
        workers = self._workers
        size = rows * self._row_size
        name = "update rows"
        if tier == "gpu":
            return workers.add_update(graph, owners, size, after, name, self._options)
        cpus = workers.cpus[owners]
        if workers.on_gpus:
            after = graph.transfer(workers.devices[owners], cpus, size, after=after, name=name, **self._options)
        updates = graph.update(cpus, size, after=after, name=name, **self._options)
        if tier == "ssd":
            return self._access_disks(owners, rows, updates, writing=True)
        return updates

    def _access_disks(self, owners: Ints, rows: Ints, after: Ints, writing: bool) -> TaskIds:
        """Adds a task per request that moves its rows, in whole blocks, between the host's disks and its memory."""
        graph = self._graph
        workers = self._workers
        size = rows * self._row_size_on_disk
        name = "write blocks" if writing else "read blocks"
        if workers.on_gpus:
            disks = disk_of(workers.devices[owners])
            memories = workers.cpus[owners]
            source, target = (memories, disks) if writing else (disks, memories)
            return graph.transfer(source, target, size, after=after, name=name, **self._options)
        # The disks of a host without GPUs are no device. Its one worker has them to itself, so a lane stands for them.
        seconds = size / np.minimum(workers.disk_bandwidth, workers.memory_bandwidth)[owners]
        lanes = self._disk_write_lanes if writing else self._disk_read_lanes
        return graph.delay(seconds, lane=lanes[owners], after=after, name=name, **self._options)
