"""The tasks by which an owner reads rows from its tiers, and updates them there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from archsim.cluster import TaskGraph, disk_of
from archsim.core.arrays import Ints
from archsim.workloads.training.recsys.workers import TIERS, Workers


class Shards:
    """A request is an owner, its rows on each tier, and a task to wait for. The tiers work side by side."""

    def __init__(self, graph: TaskGraph, workers: Workers, row_size: int, block_size: int, **options: Any) -> None:
        self._graph, self._workers, self._options = graph, workers, options
        self._row_size, self._stored_size = row_size, -(-row_size // block_size) * block_size
        self._disk_lanes = graph.lanes((2, workers.count))

    def read(self, owners: Ints, rows: Ints, after: Any) -> Any:
        """Returns a task for each request, which ends once the rows are in the owner's own memory."""
        return self._on_each_tier(self._read, "rows read", owners, rows, after)

    def update(self, owners: Ints, rows: Ints, after: Any) -> Any:
        return self._on_each_tier(self._update, "rows updated", owners, rows, after)

    def _on_each_tier(
        self, add: Callable[[str, Ints, Ints, Ints], Any], name: str, owners: Ints, rows: Ints, after: Any
    ) -> Any:
        owners, after = (np.broadcast_to(each, rows.shape[:-1]) for each in (owners, after))
        done = self._graph.delay(np.zeros(owners.shape), after=after, name=name, **self._options)
        for tier, counts in zip(TIERS, np.moveaxis(rows, -1, 0), strict=True):
            if (used := counts > 0).any():
                self._graph.wait(done[used], add(tier, owners[used], counts[used], after[used]))
        return done

    def _read(self, tier: str, owners: Ints, rows: Ints, after: Ints) -> Any:
        graph, workers, size = self._graph, self._workers, rows * self._row_size
        if tier == "ssd":
            after = self._use_disks(owners, rows, after, writes=False)
        options = {"after": after, "name": "look up", **self._options}
        if tier == "gpu":
            return graph.compute(workers.devices[owners], size=size, **options)
        if workers.on_gpus:
            return graph.transfer(workers.cpus[owners], workers.devices[owners], size, **options)
        return graph.compute(workers.devices[owners], size / workers.memory_bandwidth[owners], **options)

    def _update(self, tier: str, owners: Ints, rows: Ints, after: Ints) -> Any:
        graph, workers, size = self._graph, self._workers, rows * self._row_size
        options = {"name": "update rows", **self._options}
        if tier == "gpu":
            return workers.update(graph, owners, size, after=after, **options)
        if workers.on_gpus:
            after = graph.transfer(workers.devices[owners], workers.cpus[owners], size, after=after, **options)
        updated = graph.update(workers.cpus[owners], size, after=after, **options)
        return self._use_disks(owners, rows, updated, writes=True) if tier == "ssd" else updated

    def _use_disks(self, owners: Ints, rows: Ints, after: Ints, writes: bool) -> Any:
        workers, size = self._workers, rows * self._stored_size
        options = {"after": after, "name": "write blocks" if writes else "read blocks", **self._options}
        if workers.on_gpus:
            ends = disk_of(workers.devices[owners]), workers.cpus[owners]
            source, target = reversed(ends) if writes else ends
            return self._graph.transfer(source, target, size, **options)
        # The disks of a host without GPUs are no device. Its one worker has them to itself, so a queue stands for them.
        rate = np.minimum(workers.disk_bandwidth, workers.memory_bandwidth)[owners]
        return self._graph.delay(size / rate, lane=self._disk_lanes[int(writes), owners], **options)
