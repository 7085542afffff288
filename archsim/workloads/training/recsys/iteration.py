"""An iteration's tasks, in the synchronous form and in the asynchronous one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from archsim.cluster import TaskGraph
from archsim.cluster.collectives.plan import shares
from archsim.cluster.graph.tasks import TaskRole
from archsim.workloads.training.recsys.lookups import Lookups
from archsim.workloads.training.recsys.shards import Shards
from archsim.workloads.training.recsys.workers import Workers

KEY_SIZE = 8
SLICES = 32  # Of an asynchronous pass. Between them, its device serves the other workers.
MOST_LEAD = 10**4  # How many times more iterations a worker that waits for no other may run.


@dataclass(frozen=True)
class Iteration:
    workers: Workers
    lookups: Lookups
    batch: int
    row_size: int
    block_size: int
    dense_size: int
    forward_flops: float
    concurrent: bool

    def synchronous(self, measured: int, algorithm: str) -> TaskGraph:
        """Both kinds of gradient leave once the last backward pass ends, so only the first iteration is unlike."""
        graph, workers = TaskGraph(1 + measured), self.workers
        shards, owners = Shards(graph, workers, self.row_size, self.block_size), np.arange(workers.count)
        group, rows = workers.devices, self.lookups.asked.sum(axis=2)

        keys = graph.collective("alltoall", group, rows * KEY_SIZE, name="keys")
        read = shards.read(owners, self.lookups.served, keys)
        vectors = graph.collective("alltoall", group, rows.T * self.row_size, after=read, name="vectors")
        forward, backward = self._passes(graph, vectors)
        gradients = graph.collective("alltoall", group, rows * self.row_size, after=backward, name="gradients")
        graph.wait(keys, shards.update(owners, self.lookups.served, gradients), lag=1)

        dense = graph.collective("allreduce", group, self.dense_size, algorithm=algorithm, after=backward)
        graph.wait(forward, workers.update(graph, owners, self.dense_size, after=dense, name="update layers"), lag=1)
        if not self.concurrent:
            graph.wait(dense, gradients)
            graph.wait(keys, dense, lag=1)
        end = graph.delay(after=backward, name="end of the iteration")
        graph.measure(end, warmup=1, samples=workers.count * self.batch)
        return graph

    def asynchronous(self, measured: int, warmup: int) -> TaskGraph:
        """Tasks are by worker and owner. A worker waits for its own requests alone."""
        graph, workers, count = TaskGraph(), self.workers, self.workers.count
        free: dict[str, Any] = {"repeat": (warmup + measured) * MOST_LEAD, "role": TaskRole.OPTIONAL}
        shards, owners = Shards(graph, workers, self.row_size, self.block_size, **free), np.arange(count)
        asked, rows = self.lookups.asked, self.lookups.asked.sum(axis=2)

        def move(name: str, size: Any, after: Any, outward: bool) -> Any:
            ends = np.array(np.broadcast_to(after, (count, count)))  # What needs no transfer is there at once.
            size = np.broadcast_to(size, ends.shape)
            sent = (size > 0) & ~np.eye(count, dtype=bool)
            worker, owner = (workers.devices[each] for each in np.nonzero(sent))
            source, target = (worker, owner) if outward else (owner, worker)
            ends[sent] = graph.transfer(source, target, size[sent], after=ends[sent], name=name, **free)
            return ends

        def join(name: str, tasks: Any) -> Any:
            joined = graph.delay(np.zeros(count), name=name, **free)
            graph.wait(joined[:, None], tasks)
            return joined

        start = graph.delay(np.zeros(count), name="start of the iteration", **free)
        keys = move("scatter keys", rows * KEY_SIZE, start[:, None], outward=True)
        vectors = move("gather vectors", rows * self.row_size, shards.read(owners, asked, keys), outward=False)
        forward, backward = self._passes(graph, join("vectors gathered", vectors), parts=SLICES, **free)
        gradients = move("scatter gradients", rows * self.row_size, backward[:, None], outward=True)
        graph.wait(start[:, None], shards.update(owners, asked, gradients), lag=1)

        ready, slices = (
            backward if self.concurrent else join("gradients sent", gradients),
            shares(self.dense_size, count),
        )
        pushed = move("push", slices, ready[:, None], outward=True)
        updated = workers.update(graph, np.tile(owners, (count, 1)), slices, after=pushed, name="update layers", **free)
        pulled = join("weights pulled", move("pull", slices, updated, outward=False))
        graph.wait(forward if self.concurrent else start, pulled, lag=1)

        marks = graph.delay(np.zeros(count), after=backward, name="end of the iteration", **free)
        graph.wait_by(graph.delay(name="end of the run"), marks, 0, warmup + measured, 1, 1)
        graph.measure(marks, warmup=warmup, firings=count, samples=count * self.batch)
        return graph

    def _passes(self, graph: TaskGraph, after: Any, **options: Any) -> tuple[Any, Any]:
        """An owner serves the requests that are waiting before it goes on with its own passes."""
        devices, seconds = self.workers.devices, self.forward_flops / self.workers.flop_rate
        forward = graph.compute(devices, seconds, after=after, name="forward", priority=1, **options)
        return forward, graph.compute(devices, 2 * seconds, after=forward, name="backward", priority=1, **options)
