"""Follows one worker's weight versions and activations through the passes and updates that it ran."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple


class Step(IntEnum):
    """What a pipeline's worker does, as far as its weights and activations are concerned."""

    FORWARD = 0
    BACKWARD = 1
    UPDATE = 2


class Usage(NamedTuple):
    """The memory and the versions of the weights that a worker, or a stage, used during a run."""

    versions: int  # The most versions of the weights that a worker held at once.
    memory: float  # The most bytes that a worker held at once.
    staleness: int  # The most updates between a forward pass and its backward pass.
    mismatches: int  # Backward passes on another version than their forward pass's.
    backward_passes: int


def replay_steps(steps: Iterable[Step], stashing: bool, weight_bytes: int, activation_bytes: float) -> Usage:
    """Returns the memory and the versions of the weights that a worker needed for these steps.

    Each update makes a new version. The worker keeps the newest and, with `stashing`, each version that a forward
    pass has used, until the matching backward pass. A forward pass also holds `activation_bytes` until then.
    """
    newest = 0
    in_flight: deque[int] = deque()  # The version of each forward pass whose backward pass is still to come.
    references = Counter([newest])  # To each version that is kept. Subtracting a Counter drops those that reach 0.
    peak_versions = 0
    peak_memory = 0.0
    staleness = 0
    mismatches = 0
    backward_passes = 0
    for step in steps:
        if step == Step.UPDATE:
            references -= Counter([newest])
            newest += 1
            references[newest] += 1
        elif step == Step.FORWARD:
            in_flight.append(newest)
            if stashing:
                references[newest] += 1
        else:
            version = in_flight.popleft()
            backward_passes += 1
            staleness = max(staleness, newest - version)
            if version not in references:
                mismatches += 1
            if stashing:
                references -= Counter([version])
        peak_versions = max(peak_versions, len(references))
        copies = len(references) + 1  # The gradients take as much room as a version.
        peak_memory = max(peak_memory, copies * weight_bytes + len(in_flight) * activation_bytes)
    return Usage(peak_versions, peak_memory, staleness, mismatches, backward_passes)


def usage_of_stage(replicas: Sequence[Usage]) -> Usage:
    """Combines the usage of a stage's replicas: the highest of their peaks, and the sums of their counts."""
    return Usage(
        versions=max(replica.versions for replica in replicas),
        memory=max(replica.memory for replica in replicas),
        staleness=max(replica.staleness for replica in replicas),
        mismatches=sum(replica.mismatches for replica in replicas),
        backward_passes=sum(replica.backward_passes for replica in replicas),
    )
