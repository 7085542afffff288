"""Counts how often each key occurs, with posted updates, and returns the largest count."""

from typing import Any

import numpy as np

from archsim.program import Array, Memory, kernel, places, remote_add, spawn_at, sync


@kernel
def count(keys: Array[int], counts: Array[int], first: int, stride: int) -> None:
    for k in range(first, len(keys), stride):
        remote_add(counts, keys[k], 1)  # The update travels; the thread stays with its keys.


@kernel
def main(keys: Array[int], counts: Array[int], threads_per_nodelet: int = 16) -> int:
    threads = min(threads_per_nodelet * places(), len(keys))
    for first in range(threads):
        spawn_at(keys, first, count, keys, counts, first, threads)
    sync()
    largest = 0
    for key in range(len(counts)):
        largest = max(largest, counts[key])  # Each of these reads migrates the thread.
    return largest


def setup(memory: Memory, size: int = 100_000, bins: int = 256) -> dict[str, Any]:
    memory.require_room(size, "keys")
    memory.require_room(bins, "bins", minimum=1)
    return {
        "keys": memory.striped(np.arange(size) ** 2 % 1_000_003 % bins),
        "counts": memory.striped(np.zeros(bins, int)),
    }


def check(keys: Any, counts: Any, result: int) -> None:
    assert (counts == np.bincount(keys, minlength=len(counts))).all()
    assert result == counts.max()
