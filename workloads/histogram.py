"""Counts how often each key occurs, with posted updates, and returns the largest count."""

import numpy as np
from numpy.typing import NDArray

from archsim.program import Array, Memory, SimArray, kernel, places, remote_add, spawn_at, sync


@kernel
def main(keys: Array[int], counts: Array[int], threads_per_nodelet: int = 16) -> int:
    """Counts the keys in parallel, and returns the largest count.

    The keys are striped over the nodelets, and the number of threads is a multiple of the number of nodelets. So a
    thread that starts at its first key finds all its other keys on the same nodelet.
    """
    threads = min(threads_per_nodelet * places(), len(keys))
    for first in range(threads):
        spawn_at(keys, first, count, keys, counts, first, threads)
    sync()

    # This thread alone looks for the largest count.
    largest = 0
    for key in range(len(counts)):
        largest = max(largest, counts[key])  # Each of these reads migrates the thread.
    return largest


@kernel
def count(keys: Array[int], counts: Array[int], first: int, stride: int) -> None:
    """Counts keys[first], keys[first + stride], and so on."""
    for k in range(first, len(keys), stride):
        remote_add(counts, keys[k], 1)  # The update travels; the thread stays with its keys.


def setup(memory: Memory, size: int = 100_000, bins: int = 256) -> dict[str, SimArray]:
    """Allocates `size` scrambled keys below `bins`, and a count for each bin, by the names of main's arguments."""
    memory.require_room(size, "keys")
    memory.require_room(bins, "bins", minimum=1)
    scrambled = np.arange(size) ** 2 % 1_000_003  # Squares modulo a prime.
    return {
        "keys": memory.striped(scrambled % bins),
        "counts": memory.striped(np.zeros(bins, int)),
    }


def check(keys: NDArray[np.int64], counts: NDArray[np.int64], result: int) -> None:
    """Compares the counts and main's result with numpy's, on the host, after the run."""
    assert (counts == np.bincount(keys, minlength=len(counts))).all()
    assert result == counts.max()
