"""The program of a host of nodelets. It has no main thread: the cluster starts kernels as its tasks come due."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.nodelet_host.kernels import serve
from archsim.config.param import Param
from archsim.core.errors import ConfigError
from archsim.program import Launch, Memory, ProgramWorkload


class HostProgram(ProgramWorkload):
    """Runs the kernels of a NodeletHost's tasks."""

    serves_another = True

    grain = Param.Int(16, "Words that are worth a thread of their own", minimum=1, maximum=2**30, timing=True)
    max_threads = 2**24

    _words = 0
    _on_done: Callable[[int], None]

    def validate(self) -> None:
        if self.trace_out:
            raise ConfigError(f"{self}.trace_out does not apply: the cluster's workload saves the trace")

    def reserve(self, words: int, on_done: Callable[[int], None]) -> None:
        self._words, self._on_done = words, on_done

    def load(self, memory: Memory) -> Launch:
        self._data = memory.striped(np.broadcast_to(0.0, self._words))
        return Launch(serve, self._data, 0, 0, 0, 0, 0, 0)

    @property
    def values(self) -> NDArray[Any]:
        return self._data.values

    def run(self, ticket: int, what: int, first: int, words: int, other: int, slots: int) -> int:
        """Starts a thread on each nodelet that has any of the words. Returns how many will report the ticket."""
        count = len(self._places)
        for start in range(first, first + min(words, count)):
            own = -(-(first + words - start) // count)
            grain = max(self.grain, -(-own // slots))
            self._places[start % count].launch(self.process.start((0, what, start, own, other, grain, ticket), 0))
        return min(words, count)

    def startup(self) -> None:
        pass

    def main_ended(self, bits: int) -> None:
        self._on_done(bits)
