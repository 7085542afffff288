"""The gradients' values. Word i of a host's is i plus a number of the host and the iteration, so sums are exact."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.buffers import Use
from archsim.cluster.nodelet_host.spaces import Region
from archsim.core.errors import KernelFault


def salt(host: int, iteration: int) -> int:
    return 1 + ((host + 1) * 0x9E3779B97F4A7C15 + iteration * 0xD1B54A32D192ED03) ** 2 % 2**64 // 2**34


class Values:
    """Does at once, and at no cost, what no kernel does: for hosts without nodelets, and where a time is given."""

    def __init__(self, memories: Mapping[int, NDArray[Any]], gpu_hosts: Sequence[int]) -> None:
        self._memories, self._gpu_hosts = memories, gpu_hosts

    def of(self, host: int, span: range) -> NDArray[Any]:
        return self._memories[host][span.start : span.stop]

    def move(self, source: int, given: range, target: int, taken: range, adds: bool) -> None:
        words = min(len(given), len(taken))
        before, after = self.of(source, given[:words]), self.of(target, taken[:words])
        after[:] = before + after if adds else before

    def set(self, region: Region, iteration: int, span: range) -> None:
        made = region.how == Use.MAKES
        self.of(region.host, span)[:] = self._gradients(region, iteration, span, [region.host]) if made else 0

    def check(self, region: Region, iteration: int, span: range, task: str) -> None:
        found = self.of(region.host, span)
        wanted = self._gradients(region, iteration, span, self._gpu_hosts[region.first : region.first + region.count])
        if (wrong := np.flatnonzero(found != wanted)).size:
            word = span[wrong[0]] - region.origin(iteration)
            raise KernelFault(
                f"{task} finds {found[wrong[0]]:.0f} in word {word} in iteration {iteration}, "
                f"and the gradients sum to {wanted[wrong[0]]:.0f}"
            )

    @staticmethod
    def _gradients(region: Region, iteration: int, span: range, hosts: Sequence[int]) -> NDArray[Any]:
        words: NDArray[Any] = np.arange(span.start, span.stop, dtype=float) - region.origin(iteration)
        return np.asarray(len(hosts) * words + sum(salt(host, iteration) for host in hosts))
