"""Months of training under failures, event by event, from the times of its phases. Times are seconds."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from typing import NamedTuple


class Phases(NamedTuple):
    stall: float
    drain: float = 0  # To the shared storage, beside the training.
    restore: float = 0  # From there.
    local: float | None = None  # To the nodes' disks, beside the training, if they are used.
    local_restore: float = 0


class Campaign(NamedTuple):
    work: float  # Training alone.
    interval: float  # Of training, between checkpoints.
    phases: Phases
    mtbf: float
    restart: float = 0
    drain_every: int = 1
    nodes: int = 1
    copies: Mapping[int, int] = {}  # For each node that writes, the node with its second copy, or itself.
    wide_share: float = 0  # Of failures, that take all local copies.


class Outcome(NamedTuple):
    """`seconds` is the work and the next three."""

    seconds: float
    stalled: float
    lost: float
    restarting: float
    failures: int
    shared_writes: int


class TooLong(Exception):
    pass


def simulate(plan: Campaign, seed: int, most_events: int) -> Outcome:
    """A checkpoint is the work that it holds. It counts only once it is whole, and the one before stays until then."""
    draw, phases = random.Random(seed), plan.phases

    def next_failure(now: float) -> float:
        return now - plan.mtbf * math.log(1 - draw.random()) if plan.mtbf < math.inf else math.inf

    now = done = stalled = lost = restarting = shared = local = 0.0
    to_shared = to_local = (math.inf, 0.0)  # When the write under way ends, and what it holds.
    buffer_free = drain_free = 0.0
    failure, failures, written, shared_writes, lost_nodes = next_failure(0), 0, 0, 0, set[int]()
    for _ in range(most_events):
        trained = now + min(plan.interval, plan.work - done)
        is_last = plan.work - done <= plan.interval
        resumed = trained if is_last else max(trained, buffer_free) + phases.stall
        if to_shared[0] <= min(failure, resumed):
            shared, shared_writes, to_shared = to_shared[1], shared_writes + 1, (math.inf, 0)
        if to_local[0] <= min(failure, resumed):
            local, to_local = to_local[1], (math.inf, 0)
            lost_nodes.clear()
        if failure >= resumed:
            done, stalled, now, written = done + trained - now, stalled + resumed - trained, resumed, written + 1
            if is_last:
                return Outcome(now, stalled, lost, restarting, failures, shared_writes)
            if phases.local is None:
                to_shared = (buffer_free := now + phases.drain), done
            else:
                to_local = (buffer_free := now + phases.local), done
                if written >= plan.drain_every and drain_free <= now:
                    to_shared, written = ((drain_free := buffer_free + phases.drain), done), 0
            continue
        done, stalled = done + min(failure, trained) - now, stalled + max(failure - trained, 0)
        now, back = failure, math.inf
        while failure < back:  # One during a restart begins it again.
            failures += 1
            if failures > most_events:
                raise TooLong
            lost_nodes.add(int(draw.random() * plan.nodes))
            if draw.random() < plan.wide_share or any(plan.copies.get(node) in lost_nodes for node in lost_nodes):
                local = 0
            reading = phases.local_restore if local and local >= shared else phases.restore if shared else 0
            back, failure = failure + plan.restart + reading, next_failure(failure)
        kept = max(local, shared)
        lost, restarting, now, done = lost + done - kept, restarting + back - now, back, kept
        to_shared = to_local = (math.inf, 0)
        buffer_free = drain_free = 0
    raise TooLong
