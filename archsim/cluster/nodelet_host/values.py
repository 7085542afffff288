"""The gradients' values. Word i of a host's gradients is i plus a whole number, so that their sums are exact."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from archsim.cluster.nodelet_host.spaces import Region
from archsim.core.arrays import Floats
from archsim.core.errors import KernelFault


def gradient_offset(host: int, iteration: int) -> int:
    """Returns what a host adds to each word's position to make its gradients in an iteration.

    It is a hash from 1 to 2^30, so a sum that misses a host, or mixes two iterations, is very unlikely to be right.
    """
    mixed = (host + 1) * 0x9E3779B97F4A7C15 + iteration * 0xD1B54A32D192ED03
    return 1 + (mixed**2 % 2**64 >> 34)


class Values:
    """Changes and checks the hosts' memories at once, and at no simulated cost.

    It does what no kernel does: it moves a transfer's values, and stands in for hosts that have no nodelets.
    """

    def __init__(self, memories: Mapping[int, Floats], gpu_hosts: Sequence[int]) -> None:
        self._memories = memories
        self._gpu_hosts = gpu_hosts

    def move(self, source: int, source_words: range, target: int, target_words: range, adds: bool) -> None:
        """Copies some words of one host to another, or adds them to what is there."""
        count = min(len(source_words), len(target_words))
        incoming = self._view(source, source_words[:count])
        present = self._view(target, target_words[:count])
        present[:] = incoming + present if adds else incoming

    def clear(self, host: int, words: range) -> None:
        """Sets some words of a host to 0."""
        self._view(host, words)[:] = 0

    def make_gradients(self, region: Region, iteration: int, words: range) -> None:
        """Writes the host's gradients of this iteration into some words of a region."""
        self._view(region.host, words)[:] = _sum_of_gradients(region, iteration, words, [region.host])

    def check(self, region: Region, iteration: int, words: range, task_name: str) -> None:
        """Raises KernelFault unless these words hold the sum of the gradients of the GPUs that the region names."""
        found = self._view(region.host, words)
        hosts = self._gpu_hosts[region.first : region.first + region.count]
        wanted = _sum_of_gradients(region, iteration, words, hosts)
        if (wrong := np.flatnonzero(found != wanted)).size:
            word = words[wrong[0]] - region.origin(iteration)
            raise KernelFault(
                f"{task_name} finds {found[wrong[0]]:.0f} in word {word} in iteration {iteration}, "
                f"and the gradients sum to {wanted[wrong[0]]:.0f}"
            )

    def _view(self, host: int, words: range) -> Floats:
        return self._memories[host][words.start : words.stop]


def _sum_of_gradients(region: Region, iteration: int, words: range, hosts: Sequence[int]) -> Floats:
    """Returns the sum of these hosts' gradients in an iteration, for some words of a region."""
    positions = np.arange(words.start, words.stop, dtype=np.float64) - region.origin(iteration)
    return len(hosts) * positions + sum(gradient_offset(host, iteration) for host in hosts)
