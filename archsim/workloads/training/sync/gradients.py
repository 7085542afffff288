"""How replicas keep their weights alike: by allreduce, or through servers.

The gradients travel in *pieces*, each of which the backward pass completes at one time; see pieces.py.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsim.cluster import Layout, TaskGraph, Use
from archsim.cluster.graph.buffers import PRIVATE
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.workloads.training.passes import Block, Passes
from archsim.workloads.training.sync.exchange import ServerExchange
from archsim.workloads.training.sync.pieces import Piece, split_into_buckets, split_into_rounds
from archsim.workloads.training.sync.servers import Servers, choose_servers
from archsim.workloads.training.tasks import TaskOptions

SYNCS = ("ring", "ps", "ps-colocated", "byteps")
UPDATE_FLOPS_PER_WORD = 2  # Plain SGD multiplies a gradient by the step, and adds it to the weight.


class SyncSettings(NamedTuple):
    """How replicas exchange their gradients. Each field is the workload's parameter of the same name."""

    sync: str
    algorithm: str
    bucket_size: int
    partition_size: int
    partitions: int
    overlap: bool
    priority: bool
    consistency: str = "sync"
    replicate: bool = False


class Synced(NamedTuple):
    """The tasks that end a synchronisation. Pieces of gradients are in the order of the backward pass."""

    blocks: list[int]  # For each piece, the first block of the forward pass that needs the piece's new weights.
    updated: Ints  # Tasks, by piece and replica, that end when the replica has the piece's new weights.
    applied: int | None  # With servers, a task that ends when they have applied all replicas' gradients.
    servers: Servers | None


def synchronise(
    graph: TaskGraph,
    layout: Layout,
    settings: SyncSettings,
    gpus: Ints,
    blocks: Sequence[Block],
    passes: Passes,
    cpu_nodes: Sequence[int],
    options: TaskOptions,
) -> Synced:
    """Adds the tasks that sum the gradients of the replicas on `gpus`, and then update each replica's weights.

    A lone replica only updates, unless its weights are on parameter servers.

    The gradients come from the backward tasks of `passes`. `cpu_nodes` are the CPU machines that may be servers.
    """
    model_bytes = sum(block.parameters for block in blocks)
    # A single replica has nothing to sum, but under ps its weights are still on other machines.
    needs_exchange = model_bytes > 0 and (len(gpus) > 1 or settings.sync == "ps")
    servers = None
    if needs_exchange and settings.sync != "ring":
        servers = choose_servers(layout, settings.sync, gpus, cpu_nodes)
        largest_share = int(servers.shares.max() * model_bytes)
        # A round takes one partition to each server, so there must be enough that none exceeds `partition_size`.
        rounds = max(settings.partitions, ceil_div(largest_share, settings.partition_size))
        pieces = split_into_rounds(blocks, rounds)
    else:
        pieces = split_into_buckets(blocks, settings.bucket_size)

    gradients = _Gradients(graph, settings, gpus, passes, pieces, options)
    applied = None
    summed: Sequence[Ints | int]
    if servers:
        summed, applied = gradients.sum_on_servers(layout, servers)
    elif needs_exchange:
        summed = gradients.sum_by_allreduce()
    else:
        summed = gradients.ready

    if servers and servers.run_optimiser:  # The replicas then receive new weights, and their update takes no time.
        seconds_per_byte = 0.0
    else:
        seconds_per_byte = sum(block.update for block in blocks) / max(model_bytes, 1)
    updated = gradients.add_updates(summed, seconds_per_byte)
    if settings.consistency == "sync" and (servers or len(gpus) > 1):
        gradients.check_sums(updated)
    if seconds_per_byte and any(block.flops for block in blocks):
        gradients.declare_optimiser_work(updated)
    return Synced([piece.block for piece in pieces], updated, applied, servers)


class _Gradients:
    """The replicas' gradients, piece by piece, with a method that adds the tasks of each step on their way."""

    def __init__(
        self,
        graph: TaskGraph,
        settings: SyncSettings,
        gpus: Ints,
        passes: Passes,
        pieces: Sequence[Piece],
        options: TaskOptions,
    ) -> None:
        self._graph = graph
        self._settings = settings
        self._gpus = gpus
        self._passes = passes
        self._pieces = pieces
        self._options = options
        # For each piece, each replica's task after which the piece may leave. Block 0 ends the backward pass.
        self.ready: list[Ints] = [passes.backward[piece.block if settings.overlap else 0] for piece in pieces]
        # The lowest goes first: the piece nearest the front of the model, or else the one that was made first.
        self._priorities = [piece.block if settings.priority else number for number, piece in enumerate(pieces)]
        # Where the pieces lie in a host of nodelets. These are columns, which pair up with the tasks of all replicas.
        self._buffer: int = graph.buffers()
        self._starts = np.array([[piece.first_word] for piece in pieces])
        self._words = np.array([[piece.words] for piece in pieces])
        makers = passes.backward[[piece.block for piece in pieces]]
        graph.use(makers, Use.MAKES, self._buffer, self._starts, self._words)

    def sum_on_servers(self, layout: Layout, servers: Servers) -> tuple[list[Ints], int]:
        """Pushes each piece to the servers, and pulls the answer back.

        Returns, for each piece, the tasks that end when each replica has the answer; and one task that ends when the
        servers have applied all gradients.
        """
        exchange = ServerExchange(
            self._graph,
            layout,
            self._gpus,
            servers,
            synchronous=self._settings.consistency == "sync",
            replicate=self._settings.replicate,
            gradient_buffer=self._buffer,
            options=self._options,
        )
        answered = [
            exchange.add_piece(piece, ready, priority)
            for piece, ready, priority in zip(self._pieces, self.ready, self._priorities, strict=True)
        ]
        applied = self._graph.delay(after=exchange.applied, name="all gradients applied", **self._options)
        return answered, applied

    def sum_by_allreduce(self) -> list[int]:
        """Adds an allreduce for each piece, of which one runs at a time, and returns them."""
        graph = self._graph
        lane = graph.lanes()
        algorithm = self._settings.algorithm
        allreduces = []
        for piece, ready, priority in zip(self._pieces, self.ready, self._priorities, strict=True):
            options: TaskOptions = {**self._options, "priority": priority}
            allreduces.append(
                graph.collective(
                    "allreduce", self._gpus, piece.size, algorithm=algorithm, after=ready, lane=lane, **options
                )
            )
        graph.use(np.array(allreduces)[:, None], Use.HOLDS, self._buffer, self._starts, self._words)
        return allreduces

    def add_updates(self, summed: Sequence[Ints | int], seconds_per_byte: float) -> Ints:
        """Adds the optimiser's step for each piece on each GPU, after the piece's tasks in `summed`.

        Returns the new tasks, by piece and replica.
        """
        # The backward pass still reads the weights, so the optimiser waits for its end.
        backward_end = self._passes.backward[0]
        updates = []
        for piece, sum_arrived in zip(self._pieces, summed, strict=True):
            # The passes, whose priority is 0, go first. Then come the blocks that the forward pass needs soonest.
            options: TaskOptions = {**self._options, "priority": piece.block + 1}
            seconds = piece.size * seconds_per_byte
            updates.append(
                self._graph.compute(self._gpus, seconds, after=[sum_arrived, backward_end], name="update", **options)
            )
        return np.array(updates)

    def check_sums(self, updates: Ints) -> None:
        """Has a host of nodelets verify that each update reads the exact sum of all replicas' gradients.

        Nothing is checked if some replica makes no gradient.
        """
        gpus = self._gpus
        # A replica without a microbatch makes no gradient. It has another replica's task as its backward pass.
        all_make_gradients = len(set(self._passes.backward[0].tolist())) == len(gpus)
        if all_make_gradients:
            self._graph.use(
                updates, Use.CHECKS, self._buffer, self._starts, self._words, blocks=1, first=gpus[0], count=len(gpus)
            )

    def declare_optimiser_work(self, updates: Ints) -> None:
        """Tells the graph the words that the updates read and write, and their flops, for a host of nodelets."""
        graph = self._graph
        graph.use(updates, Use.READS, self._buffer, self._starts, self._words)
        graph.use(updates, Use.READS, self._passes.weights, self._starts, self._words)
        graph.use(updates, Use.WRITES, self._passes.weights, self._starts, self._words)
        graph.use(updates, Use.SPENDS, PRIVATE, 0, UPDATE_FLOPS_PER_WORD * self._words)
