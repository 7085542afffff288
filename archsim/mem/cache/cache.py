"""The memory-side cache as a config script sees it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from archsim.config.param import Param
from archsim.config.ports import RequestPort, ResponsePort
from archsim.config.proxy import Parent
from archsim.config.simobject import SimObject
from archsim.config.trace_point import TracePoint
from archsim.config.units import show_capacity
from archsim.core.component import Command
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory
from archsim.core.responder import Responder, SetLocations
from archsim.core.simulation import Simulation
from archsim.mem.base import require_power_of_two
from archsim.mem.cache.controller import CacheController
from archsim.mem.cache.energy import ACCESS_ENERGY
from archsim.mem.cache.levels import SHARING_WARNING, is_last_level, level_of, rivals_of
from archsim.mem.cache.statistics import INVARIANTS, STATISTICS, totals_of
from archsim.mem.hierarchy import knows_cache_commands, limits_behind, peers, routes_to
from archsim.mem.prefetch.base import Prefetcher
from archsim.mem.prefetch.predictor import Outcome
from archsim.mem.replacement import POLICIES
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.stats.kinds import Statistic

_HOST_BYTES_PER_LINE = 28
_NO_LIMIT = 2**32 - 1


def _describe_demand(_: MemSideCache, command: int, address: int, outcome: int, thread: int) -> str:
    origin = f" of thread {thread}" if thread else ""
    return f"{Command(command).name} {address:#x}{origin}: {Outcome(outcome).name}"


def _describe_eviction(_: MemSideCache, address: int, dirty: int, *__: int) -> str:
    return f"evicts {address:#x} and writes it back" if dirty else f"evicts {address:#x}"


class MemSideCache(Responder, SimObject):
    """A set-associative, write-back, write-allocate cache. It does atomics itself, and snoops no other cache."""

    size = Param.MemorySize("256KiB", "Capacity of the cache", minimum="8B")
    assoc = Param.Int(8, "Ways per set", minimum=1, maximum=65_536)
    line_size = Param.MemorySize("64B", "Bytes per line, a power of two", minimum="8B", maximum="64KiB")
    partitions = Param.Int(1, "Equal shares of the ways; thread t fills only share t mod partitions", minimum=1)
    clock = Param.Frequency(Parent.clock, "Clock in which the cache's latencies are counted")
    tag_latency = Param.Cycles(2, "Cycles to tell a hit from a miss")
    data_latency = Param.Cycles(2, "Cycles to read or write a line, during the tag lookup; an atomic reads and writes")
    write_latency = Param.Cycles(0, "Cycles that a write or an atomic adds to a hit's latency")
    response_latency = Param.Cycles(2, "Cycles from a fill's arrival to the answer")
    lookup_interval = Param.Cycles(1, "Cycles from the start of one lookup to the next")
    mshrs = Param.Int(
        64, "Most fills that can be outstanding at once", minimum=1, maximum=65_536, timing=True, better="higher"
    )
    targets_per_mshr = Param.Int(
        None,
        "Most demands that wait for one fill; no limit if not given",
        minimum=1,
        maximum=65_536,
        timing=True,
        better="higher",
    )
    write_buffers = Param.Int(
        32, "Most write-backs that can be unanswered at once", minimum=1, maximum=65_536, timing=True, better="higher"
    )
    fetch_on_full_write = Param.Bool(True, "Whether a write of a whole line fetches it, as other misses do")
    classic_protocol = Param.Bool(False, "Whether it sends evictions and claims lines as gem5's classic cache does")
    replacement_policy = Param.Object(ReplacementPolicy)(POLICIES["LRURP"](), "Policy that chooses the line to evict")
    prefetcher = Param.Object(Prefetcher)(None, "Prefetcher that names lines to fetch ahead")
    access_energy = Param.Energy(None, ACCESS_ENERGY)

    cpu_side = ResponsePort("Takes requests")
    mem_side = RequestPort("To a memory, a crossbar or another cache")

    cold_state = ("requests", "intake", "transfers", "targets", "queues")

    statistics = STATISTICS
    invariants = INVARIANTS

    trace_points = (
        TracePoint("Cache", "Each demand and what it found, and each eviction", _describe_demand),
        TracePoint("Cache", "Each demand and what it found, and each eviction", _describe_eviction),
        TracePoint(
            "Prefetch",
            "Each line that leaves the prefetcher's queue for the cache",
            lambda _, address, issued, *__: f"prefetch of {address:#x} is {'issued' if issued else 'dropped'}",
        ),
    )

    def sets(self) -> int:
        """Returns the number of sets."""
        return self.size // (self.assoc * self.line_size)

    def read_cycles(self) -> int:
        """Returns the cycles of a read that hits."""
        return max(self.tag_latency, self.data_latency)

    def rivals(self) -> list[MemSideCache]:
        """Returns the caches of other requesters that can hold the same lines as this one, once it is instantiated."""
        return self._rivals

    def declared_statistics(self) -> Sequence[Statistic]:
        return [*super().declared_statistics(), *(self._totals if self._simulation else ())]

    def validate(self) -> None:
        require_power_of_two(self, "line_size")
        if self.size % (self.assoc * self.line_size):
            raise ConfigError(
                f"{self}.size is {show_capacity(self.size)}, which is not a whole number of sets: "
                f"a set is assoc x line_size = {self.assoc} x {show_capacity(self.line_size)}"
            )
        if self.assoc % self.partitions:
            raise ConfigError(f"{self}.partitions is {self.partitions}, which does not divide assoc = {self.assoc}")
        for name in ("replacement_policy", "prefetcher"):
            if (part := getattr(self, name)) is not None and part.cache is not self:
                raise ConfigError(f"{self}.{name} is already {part}; each cache needs one of its own")
        require_memory(self.size // self.line_size * _HOST_BYTES_PER_LINE, f"{self}.size = {show_capacity(self.size)}")

    def create(self, simulation: Simulation) -> CacheController:
        self._rivals = [cache for cache in rivals_of(self) if isinstance(cache, MemSideCache)]
        self._totals = totals_of(level_of(self), is_last=is_last_level(self), prefetches=self.prefetcher is not None)
        read_cycles = self.read_cycles()
        write_cycles = read_cycles + self.write_latency
        atomic_cycles = write_cycles + self.data_latency
        self._controller = CacheController(
            simulation.queue,
            sets=self.sets(),
            ways=self.assoc,
            line_bytes=self.line_size,
            partitions=self.partitions,
            mshrs=self.mshrs,
            targets_per_mshr=self.targets_per_mshr or _NO_LIMIT,
            write_buffers=self.write_buffers,
            fetch_on_full_write=self.fetch_on_full_write,
            classic_protocol=self.classic_protocol,
            commands_known=knows_cache_commands(peers(self.mem_side)[0]),
            held_behind=routes_to(limits_behind(self.mem_side)) if self.prefetcher else None,
            lookup_interval=simulation.rate(self.lookup_interval / self.clock),
            tag_latency=simulation.ticks(self.tag_latency / self.clock),
            hit_latency=[
                simulation.ticks(cycles / self.clock) for cycles in (read_cycles, write_cycles, atomic_cycles)
            ],
            response_latency=simulation.ticks(self.response_latency / self.clock),
        )
        return self._controller

    def init(self) -> None:
        predictor = self.prefetcher._component if self.prefetcher else None
        self._controller.attach(self.replacement_policy._component, predictor)
        self._controller.watch([rival._controller for rival in self._rivals], self._warn_of_sharing)

    def restored(self) -> None:
        if self._rivals and self.read_counters()["sharedWrittenLines"].any():
            self._warn_of_sharing()

    def charges_transfers(self) -> bool:
        return True

    def needs_request_origin(self) -> bool:
        return self.partitions > 1 or self.prefetcher is not None

    def caches_lines(self) -> bool:
        return True

    def knows_cache_commands(self) -> bool:
        return True

    def lookahead(self) -> SetLocations:
        """Does as `locate_sets`, under the name of the first release."""
        return self.locate_sets()

    def locate_sets(self) -> SetLocations:
        """Returns where the host holds the tags, and the policy's last table that has an entry per line."""
        ranking = self.replacement_policy._component
        assert ranking
        tags = self._controller.state["tags"].array
        per_line = [table.array for table in ranking.state.values() if table.rows == len(tags)]
        ranks = per_line[-1] if per_line else tags
        return SetLocations(
            tables=[tags.ctypes.data, ranks.ctypes.data],
            strides=[tags.itemsize * self.assoc, ranks.itemsize * self.assoc],
            shift=self.line_size.bit_length() - 1,
            mask=self.sets() - 1 if self.sets().bit_count() == 1 else 0,  # A mask of 0 turns the prefetching off.
        )

    def replay_warnings(self, source: str) -> Iterator[str]:
        if self.partitions > 1:
            share = f"{self.assoc // self.partitions} of {self.assoc} ways"
            yield f"{source} has no threads, so it fills only one partition of {self}: {share}"
        if self.prefetcher and self.prefetcher.reads_values:
            yield "a trace has no values, so the indirect prefetcher only followed strides"

    def start_cold(self, added: bool) -> bool:
        self._controller.start_cold(added)
        return True

    def _warn_of_sharing(self) -> None:
        self.simulation.warn(SHARING_WARNING)
