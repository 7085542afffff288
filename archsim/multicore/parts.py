"""A multicore's caches and cores, as a config script sees them."""

from __future__ import annotations

from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.config.units import show_capacity
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory
from archsim.mem.cache.energy import ACCESS_ENERGY
from archsim.mem.prefetch.base import Prefetcher
from archsim.mem.replacement import POLICIES
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.program.workload import Place

HOST_BYTES_PER_LINE = 48


class CoherentCache(SimObject):
    """The tags of one of a Multicore's caches. A line is 64 bytes."""

    parameter_only = True
    line_size = 64

    size = Param.MemorySize("256KiB", "Capacity of the cache", minimum="64B")
    assoc = Param.Int(8, "Ways per set", minimum=1, maximum=255)
    replacement_policy = Param.Object(ReplacementPolicy)(POLICIES["LRURP"](), "Policy that chooses the line to evict")
    prefetcher = Param.Object(Prefetcher)(None, "Prefetcher, of an l2 only; it sees the misses of the l1")
    access_energy = Param.Energy(None, ACCESS_ENERGY)

    def sets(self) -> int:
        """Returns the number of sets."""
        return self.size // (self.assoc * self.line_size)

    def validate(self) -> None:
        if self.size % (self.assoc * self.line_size):
            fitting = self.assoc * self.line_size * 2 ** self.sets().bit_length()  # The next power of two of sets.
            raise ConfigError(
                f"{self}.size is {show_capacity(self.size)}, which is no multiple of {self.assoc} lines; "
                f"change its assoc, or take a size such as {show_capacity(fitting)}"
            )
        if self.prefetcher and self._name != "l2":
            raise ConfigError(f"{self}.prefetcher: only an l2 has one")
        if self.prefetcher and self.prefetcher.reads_values:
            raise ConfigError(f"{self}.prefetcher cannot be indirect: it sees addresses, not values")
        require_memory(self.size // self.line_size * HOST_BYTES_PER_LINE, f"{self}.size = {show_capacity(self.size)}")


class Core(Place):
    """A core of a Multicore, with its private caches. Arrays at its place are in its socket's memory."""

    parameter_only = True
    migrates = False
    float_atomics = False

    socket = Param.Int(0, "Number of the core's socket", minimum=0, maximum=31)
    l1 = Param.Object(CoherentCache)(CoherentCache(size="32KiB"), "The core's first-level cache")
    l2 = Param.Object(CoherentCache)(
        CoherentCache(prefetcher="stream"), "The core's second-level cache, which includes the first"
    )

    @property
    def _multicore(self) -> SimObject:
        assert self._parent, "a Core is only ever a parameter of a Multicore"
        return self._parent

    def number(self) -> int:
        return int(self._multicore.cores.index(self))

    def capacity(self) -> int:
        return int(self._multicore.socket_capacity())

    def counts_in(self) -> SimObject:
        return self._multicore

    def slots(self) -> int:
        return int(self._multicore.threads_per_core)

    def charges_transfers(self) -> bool:
        return bool(self._multicore.charges_transfers())

    def has_cache(self) -> bool:
        return True

    def shared_cache_bytes(self) -> int:
        return int(self._multicore.last_levels[self.socket].size)

    def launch(self, thread: int) -> None:
        self._multicore.engine.launch(thread, self.number())
