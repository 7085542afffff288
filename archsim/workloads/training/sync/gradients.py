"""How replicas keep their weights alike: by allreduce, or through servers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from archsim.cluster import Layout, TaskGraph, Use
from archsim.workloads.training.passes import Block, Passes
from archsim.workloads.training.sync.servers import Exchange, Piece, Servers, choose_servers

SYNCS = ("ring", "ps", "ps-colocated", "byteps")


class Sync(NamedTuple):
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
    """By piece, in the order of the backward pass. Each task fires once an iteration."""

    blocks: list[int]  # The first block that needs the piece.
    updated: Any  # Tasks, by piece and replica, that end when it has the new weights.
    applied: Any  # A task that ends when the servers have applied all replicas' gradients, if there are servers.
    servers: Servers | None


def synchronise(
    graph: TaskGraph,
    layout: Layout,
    how: Sync,
    gpus: Any,
    blocks: Sequence[Block],
    passes: Passes,
    cpu_nodes: Sequence[int],
    **options: Any,
) -> Synced:
    """The backward passes make the gradients. `options` go to every task."""
    gradients, buffer = passes.backward, graph.buffers()
    total, seconds = sum(block.parameters for block in blocks), sum(block.update for block in blocks)
    alone = len(gpus) == 1 and how.sync != "ps"
    servers = applied = None
    if how.sync == "ring" or alone or not total:
        pieces = _buckets(blocks, how.bucket_size)
    else:
        servers = choose_servers(layout, how.sync, gpus, cpu_nodes)
        pieces = _rounds(blocks, max(how.partitions, -(-int(servers.shares.max() * total) // how.partition_size)))
    ready = [gradients[piece.block if how.overlap else 0] for piece in pieces]
    priorities = [piece.block if how.priority else number for number, piece in enumerate(pieces)]
    starts, words = np.array([piece.span for piece in pieces]).T[..., None]
    graph.use(gradients[[piece.block for piece in pieces]], Use.MAKES, buffer, starts, words)
    if servers:
        exchange = Exchange(graph, layout, gpus, servers, how.consistency == "sync", how.replicate, buffer, options)
        arrived = [exchange.add(*each) for each in zip(pieces, ready, priorities, strict=True)]
        applied = graph.delay(after=exchange.applied, name="all gradients applied", **options)
    elif alone or not total:
        arrived = ready
    else:
        lane = graph.lanes()
        arrived = [
            graph.collective(
                "allreduce", gpus, p.size, algorithm=how.algorithm, after=r, lane=lane, priority=n, **options
            )
            for p, r, n in zip(pieces, ready, priorities, strict=True)
        ]
        graph.use(np.array(arrived)[:, None], Use.HOLDS, buffer, starts, words)
    share = 0 if servers and servers.update else seconds / max(total, 1)
    # The backward pass still reads the weights, so the optimiser waits for its end.
    updated = [
        graph.compute(
            gpus, piece.size * share, after=[each, gradients[0]], name="update", priority=piece.block + 1, **options
        )
        for piece, each in zip(pieces, arrived, strict=True)
    ]
    all_train = len(set(gradients[0].tolist())) == len(gpus)  # A replica without a microbatch makes no gradient.
    if how.consistency == "sync" and all_train and (servers or len(gpus) > 1):
        graph.use(np.array(updated), Use.CHECKS, buffer, starts, words, blocks=1, first=gpus[0], count=len(gpus))
    if share and any(block.flops for block in blocks):
        for use, each in ((Use.READS, buffer), (Use.READS, passes.weights), (Use.WRITES, passes.weights)):
            graph.use(np.array(updated), use, each, starts, words)
        graph.use(np.array(updated), Use.SPENDS, 0, 0, 2 * words)
    return Synced([piece.block for piece in pieces], np.array(updated), applied, servers)


def _buckets(blocks: Sequence[Block], bucket_size: int) -> list[Piece]:
    pieces, size, before = [], 0, 0
    for number in reversed(range(len(blocks))):
        size += blocks[number].parameters
        if size >= bucket_size or number == 0:
            pieces.append(Piece(number, size, 1, before))
            size, before = 0, before + size
    return pieces


def _rounds(blocks: Sequence[Block], rounds: int) -> list[Piece]:
    """Cuts the gradients, as they are made, into equal rounds. A piece has those that one block completes."""
    total = sum(block.parameters for block in blocks)
    pieces, made, done = [], 0, 0
    for number in reversed(range(len(blocks))):
        made += blocks[number].parameters
        if (complete := made * rounds // total) > done:
            before = total * done // rounds
            pieces.append(Piece(number, total * complete // rounds - before, complete - done, before))
            done = complete
    return pieces
