"""The program of a host of nodelets. It has no main thread: the cluster starts kernels as its tasks come due."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from archsim.cluster.nodelet_host.kernels import serve
from archsim.config.param import Param
from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Floats
from archsim.core.errors import ConfigError
from archsim.program import Launch, Memory, ProgramWorkload

_DATA_ARRAY = 0  # The number by which a thread's register names the program's only array.


class KernelCall(NamedTuple):
    """Some work for a host's threads. kernels.py explains the actions and their operands."""

    action: int
    words: range
    operand: int = 0


class HostProgram(ProgramWorkload):
    """Runs the kernels of a NodeletHost's tasks."""

    serves_another = True

    grain = Param.Int(16, "Fewest words that get a thread of their own", minimum=1, maximum=2**30, timing=True)
    max_threads = 2**24

    _words = 0
    _on_done: Callable[[int], None]

    def reserve(self, words: int, on_done: Callable[[int], None]) -> None:
        """Sets the size of the host's memory, before `create`, and who hears the ticket of each thread that ends."""
        self._words = words
        self._on_done = on_done

    @property
    def values(self) -> Floats:
        """The host's memory, which holds all of its buffers."""
        return self._data.values

    def start_kernel(self, call: KernelCall, ticket: int, thread_slots: int) -> int:
        """Starts a thread on each nodelet that has any of the words. Returns how many will report the ticket.

        Each thread spawns others, up to about as many as the nodelet's `thread_slots`.
        """
        nodelets = len(self._places)
        first_words = call.words[:nodelets]  # The words are striped, so these are all on different nodelets.
        for first in first_words:
            count = len(range(first, call.words.stop, nodelets))
            grain = max(self.grain, ceil_div(count, thread_slots))
            thread = self.process.start((_DATA_ARRAY, call.action, first, count, call.operand, grain, ticket), 0)
            self._places[first % nodelets].launch(thread)
        return len(first_words)

    def run(self, ticket: int, what: int, first: int, words: int, other: int, slots: int) -> int:
        """Does as `start_kernel`, with the arguments of the first release."""
        return self.start_kernel(KernelCall(what, range(first, first + words), other), ticket, slots)

    def validate(self) -> None:
        if self.trace_out:
            raise ConfigError(f"{self}.trace_out does not apply: the cluster's workload saves the trace")

    def load(self, memory: Memory) -> Launch:
        """Allocates the memory. The Launch only names the kernel to compile; `start_kernel` gives the arguments."""
        self._data = memory.striped(np.broadcast_to(0.0, self._words))
        return Launch(serve, self._data, action=0, first=0, count=0, operand=0, grain=0, ticket=0)

    def startup(self) -> None:
        """Starts no thread, and does not keep the run from ending."""

    def main_ended(self, bits: int) -> None:
        self._on_done(bits)
