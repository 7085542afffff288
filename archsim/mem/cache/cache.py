"""The memory-side cache as a config script sees it."""

from __future__ import annotations

from archsim.config.param import Param
from archsim.config.ports import RequestPort, ResponsePort
from archsim.config.proxy import Parent
from archsim.config.simobject import SimObject
from archsim.config.trace_point import TracePoint
from archsim.config.units import show_capacity
from archsim.core.component import Command
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory
from archsim.core.simulation import Simulation
from archsim.mem.base import require_power_of_two
from archsim.mem.cache.controller import CacheController
from archsim.mem.prefetch.base import Prefetcher
from archsim.mem.prefetch.predictor import Outcome
from archsim.mem.replacement import POLICIES
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.stats.invariants import Share, SumOf
from archsim.stats.kinds import Formula, Scalar, Total, TotalRatio, Utilization, Vector, ratio

CACHE_ACCESSES = Total("cacheAccesses", "Demands that caches took, a line at a time", "Count")
CACHE_MISSES = Total("cacheMisses", "Demands that missed a cache", "Count")
MISS_RATE = TotalRatio("cacheMissRate", "Cache misses / cache accesses", "Ratio", CACHE_MISSES, CACHE_ACCESSES)
_COMMANDS = ("read", "write", "atomic")
_HOST_BYTES_PER_LINE = 28


def _by_command(name: str, description: str, total: Total | None = None) -> Vector:
    return Vector(name, description, "Count", lambda _: _COMMANDS, total)


def _ratios(name: str, description: str, unit: str, part: str, whole: str) -> Formula:
    return Formula(
        name,
        description,
        unit,
        lambda w: {
            **dict(zip(_COMMANDS, map(ratio, w.counters[part].tolist(), w.counters[whole].tolist()), strict=True)),
            "total": ratio(w[part], w[whole]),
        },
    )


class MemSideCache(SimObject):
    """A set-associative, write-back, write-allocate cache in front of one channel. It does atomics itself."""

    size = Param.MemorySize("256KiB", "Capacity", minimum="8B")
    assoc = Param.Int(8, "Ways of a set", minimum=1, maximum=65_536)
    line_size = Param.MemorySize("64B", "Bytes of a line, a power of two", minimum="8B", maximum="64KiB")
    partitions = Param.Int(1, "Equal shares of the ways; thread t fills only share t mod this", minimum=1)
    clock = Param.Frequency(Parent.clock, "Clock in which its latencies are counted")
    tag_latency = Param.Cycles(2, "Cycles to tell a hit from a miss")
    data_latency = Param.Cycles(2, "Cycles to read or write a line, beside the tags; an atomic does both")
    write_latency = Param.Cycles(0, "Cycles that a write or an atomic adds to those")
    response_latency = Param.Cycles(2, "Cycles from a fill's arrival to the answer")
    lookup_interval = Param.Cycles(1, "Cycles from the start of one lookup to the next")
    mshrs = Param.Int(64, "Lines that can be on their way at once", minimum=1, maximum=65_536, timing=True)
    write_buffers = Param.Int(32, "Write-backs that can be unanswered at once", minimum=1, maximum=65_536, timing=True)
    fetch_on_full_write = Param.Bool(True, "Whether a write of a whole line fetches it, as other misses do")
    replacement_policy = Param.Object(ReplacementPolicy)(POLICIES["LRURP"](), "Chooses the line to evict")
    prefetcher = Param.Object(Prefetcher)(None, "Names lines to fetch ahead")

    cpu_side = ResponsePort("Takes requests")
    mem_side = RequestPort("To the memory, or to another cache")

    cold_state = ("requests", "intake", "transfers", "targets", "queues")

    statistics = (
        _by_command("demandAccesses", "Demands, a line at a time: hits + misses + late", CACHE_ACCESSES),
        _by_command("demandHits", "Demands that found their line"),
        _by_command("demandMisses", "Demands that did not, and for which no prefetch was on its way", CACHE_MISSES),
        _by_command("demandMshrHits", "Misses that joined an outstanding miss"),
        _by_command("demandLate", "Demands that were the first to join a prefetch on its way"),
        _ratios("demandMissRate", "Misses / accesses", "Ratio", "demandMisses", "demandAccesses"),
        _ratios(
            "demandAvgMissLatency",
            "Mean time from taking a miss to its answer",
            "Tick",
            "demandMissLatency",
            "missesServed",
        ),
        MISS_RATE,
        Scalar("fills", "Lines asked of the memory, for misses and prefetches", "Count"),
        Vector("writebacks", "Dirty lines written to the memory", "Count", lambda _: ("eviction", "flush")),
        Scalar("replacements", "Lines evicted to make room", "Count"),
        Scalar("flushes", "Flushes", "Count"),
        Scalar("dirtyLines", "Lines that are dirty now, and so not yet counted as written back", "Count"),
        Scalar("numRetries", "Times that a request was refused, for want of an MSHR, a write buffer or a way", "Count"),
        Utilization(
            "lookupUtilization",
            "Share of the time in which no other lookup could start",
            "Ratio",
            lambda w: ratio(w["lookupTicks"], w.ticks),
            "cache lookups",
        ),
        Utilization(
            "mshrUtilization",
            "Share of the MSHRs in use",
            "Ratio",
            lambda w: ratio(w["mshrTicks"], w["mshrTicksOnOffer"]),
            "MSHRs",
            fills_when_others_do=True,
        ),
    )

    invariants = (
        Share("lookupUtilization"),
        Share("mshrUtilization"),
        Share("demandMissRate"),
        SumOf(
            "demandAccesses::total",
            "hits, misses and late prefetches",
            lambda r: [r[f"demand{kind}::total"] for kind in ("Hits", "Misses", "Late")],
        ),
    )

    trace_points = (
        TracePoint(
            "Cache",
            "Each demand and what it found, and each eviction",
            lambda _, command, address, outcome, thread: (
                f"{Command(command).name} {address:#x}{f' of thread {thread}' * bool(thread)}: {Outcome(outcome).name}"
            ),
        ),
        TracePoint(
            "Cache",
            "Each demand and what it found, and each eviction",
            lambda _, address, dirty, *__: f"evicts {address:#x}{' and writes it back' * dirty}",
        ),
        TracePoint(
            "Prefetch",
            "Each line that leaves the prefetcher's queue for the cache",
            lambda _, address, issued, *__: f"prefetch of {address:#x} is {'issued' if issued else 'dropped'}",
        ),
    )

    def sets(self) -> int:
        return self.size // (self.assoc * self.line_size)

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
        access = max(self.tag_latency, self.data_latency)
        write = access + self.write_latency
        self._controller = CacheController(
            simulation.queue,
            sets=self.sets(),
            ways=self.assoc,
            line_bytes=self.line_size,
            partitions=self.partitions,
            mshrs=self.mshrs,
            write_buffers=self.write_buffers,
            fetch_on_full_write=self.fetch_on_full_write,
            lookup_interval=simulation.rate(self.lookup_interval / self.clock),
            tag_latency=simulation.ticks(self.tag_latency / self.clock),
            hit_latency=[simulation.ticks(n / self.clock) for n in (access, write, write + self.data_latency)],
            response_latency=simulation.ticks(self.response_latency / self.clock),
        )
        return self._controller

    def init(self) -> None:
        predictor = self.prefetcher._component if self.prefetcher else None
        self._controller.attach(self.replacement_policy._component, predictor)

    def lookahead(self) -> dict[str, object]:
        """Where in the host's memory a set's tags and ranking are. Fetching them early only saves host time."""
        ranking = self.replacement_policy._component
        assert ranking
        tables = [table.array for table in (self._controller.state["tags"], *ranking.state.values())]
        by_set = [table for table in tables if len(table) == len(tables[0])]
        return {
            "tables": [table.ctypes.data for table in (by_set[0], by_set[-1])],
            "strides": [table.itemsize * self.assoc for table in (by_set[0], by_set[-1])],
            "shift": self.line_size.bit_length() - 1,
            "mask": self.sets() - 1 if self.sets().bit_count() == 1 else 0,
        }

    def start_cold(self, added: bool) -> bool:
        self._controller.start_cold(added)
        return True
