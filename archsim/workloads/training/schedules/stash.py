"""Follows one worker's weight versions and activations through the passes and updates that it ran."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Step(IntEnum):
    FORWARD = 0
    BACKWARD = 1
    UPDATE = 2


class Usage(NamedTuple):
    versions: int  # The most that it held at once.
    memory: float
    staleness: int  # The most updates between a forward pass and its backward pass.
    mismatches: int  # Backward passes on another version than their forward pass's.
    backward_passes: int


def follow(steps: Iterable[Step], stashing: bool, weights: int, activations: float) -> Usage:
    """A version is kept while it is the newest or is stashed. The gradients take the room of one more."""
    newest = most = staleness = mismatches = passes = 0
    memory = 0.0
    in_flight: deque[int] = deque()
    kept = Counter([newest])
    for step in steps:
        if step == Step.UPDATE:
            kept -= Counter([newest])
            newest += 1
            kept[newest] += 1
        elif step == Step.FORWARD:
            in_flight.append(newest)
            kept[newest] += stashing
        else:
            version = in_flight.popleft()
            mismatches += version not in kept
            staleness, passes = max(staleness, newest - version), passes + 1
            kept -= Counter({version: int(stashing)})
        most, memory = max(most, len(kept)), max(memory, (len(kept) + 1) * weights + len(in_flight) * activations)
    return Usage(most, memory, staleness, mismatches, passes)


def combined(replicas: Iterable[Usage]) -> Usage:
    versions, memory, staleness, mismatches, passes = zip(*replicas, strict=True)
    return Usage(max(versions), max(memory), max(staleness), sum(mismatches), sum(passes))
