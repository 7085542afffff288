"""A multicore's caches and cores, as a config script sees them."""

from __future__ import annotations

from typing import Any

from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.config.units import show_capacity
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory
from archsim.mem.prefetch.base import Prefetcher
from archsim.mem.replacement import POLICIES
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.program.workload import Place

HOST_BYTES_A_LINE = 48


class CoherentCache(SimObject):
    """The tags of one of a Multicore's caches. A line is 64 bytes."""

    parameter_only = True
    line_size = 64

    size = Param.MemorySize("256KiB", "Capacity", minimum="64B")
    assoc = Param.Int(8, "Ways of a set", minimum=1, maximum=255)
    replacement_policy = Param.Object(ReplacementPolicy)(POLICIES["LRURP"](), "Chooses the line to evict")
    prefetcher = Param.Object(Prefetcher)(None, "Of a second level only. It sees what misses the first")

    def sets(self) -> int:
        return self.size // (self.assoc * self.line_size)

    def validate(self) -> None:
        if self.size % (self.assoc * self.line_size):
            fitting = self.assoc * self.line_size << self.sets().bit_length()
            raise ConfigError(
                f"{self}.size is {show_capacity(self.size)}, which is no multiple of {self.assoc} lines; "
                f"change its assoc, or take a size such as {show_capacity(fitting)}"
            )
        if self.prefetcher and self._name != "l2":
            raise ConfigError(f"{self}.prefetcher: only an l2 has one")
        if type(self.prefetcher).__name__ == "IndirectPrefetcher":
            raise ConfigError(f"{self}.prefetcher cannot be indirect: it sees addresses, not values")
        require_memory(self.size // self.line_size * HOST_BYTES_A_LINE, f"{self}.size = {show_capacity(self.size)}")


class Core(Place):
    """A core of a Multicore, with its private caches. Arrays at its place are in its socket's memory."""

    parameter_only = True
    migrates = False
    float_atomics = False

    socket = Param.Int(0, "Its socket's number", minimum=0, maximum=31)
    l1 = Param.Object(CoherentCache)(CoherentCache(size="32KiB"), "Its first level")
    l2 = Param.Object(CoherentCache)(
        CoherentCache(prefetcher="stream"), "Its second level, which holds all of the first"
    )

    @property
    def _cpu(self) -> Any:
        return self._parent

    def number(self) -> int:
        return int(self._cpu.cores.index(self))

    def capacity(self) -> int:
        return int(self._cpu.socket_capacity())

    def counts_in(self) -> SimObject:
        multicore: SimObject = self._cpu
        return multicore

    def slots(self) -> int:
        return int(self._cpu.threads_per_core)

    def charges_transfers(self) -> bool:
        return bool(self._cpu.charges_transfers())

    def has_cache(self) -> bool:
        return True

    def shared_cache_bytes(self) -> int:
        return int(self._cpu.last_levels[self.socket].size)

    def launch(self, thread: int) -> None:
        self._cpu.engine.launch(thread, self.number())
