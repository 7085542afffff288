"""The TracePlayer as a config script sees it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any, NoReturn

from archsim.config.param import Param
from archsim.config.ports import RequestPort
from archsim.config.system import System, Workload
from archsim.config.trace_point import TracePoint
from archsim.config.units import brief_seconds, show_capacity, show_time
from archsim.core.component import Command
from archsim.core.errors import ConfigError, InputError, excerpt
from archsim.core.simulation import Simulation
from archsim.formats.memtrace.formats import NAMED
from archsim.formats.memtrace.reader import Records, TraceReader
from archsim.formats.memtrace.record import Limit
from archsim.io.reading import is_file
from archsim.mem.base import MemoryObject, QueueingMemory, WriteBuffer, behind, peak_in, require_power_of_two
from archsim.mem.cache.cache import MemSideCache
from archsim.mem.dram.controller import MemCtrl
from archsim.mem.prefetch import PREFETCHERS
from archsim.mem.replacement import POLICIES
from archsim.mem.simple_memory import SimpleMemory
from archsim.mem.traffic.feeder import Feeder
from archsim.mem.traffic.generator import PATTERNS, generate
from archsim.mem.traffic.monitor import CommMonitor
from archsim.runtime.instance import Instance
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Distribution, Formula, Scalar, ratio

GENERATED_REQUESTS = 200_000
_PATTERN, _SPAN, _WRITE_SHARE, _SIZE = "hot-set", 2**26, 0.25, 64  # Of generated traffic, if they are not given.


def _peak_without_a_cache(reading: Reading) -> float:
    """Bytes that a cache or the write queue serves never use the memory's bus, so they have no such limit."""
    memory = reading.window.owner._uncached_memory()
    if not isinstance(memory, (MemCtrl, SimpleMemory)):
        return math.inf
    served_early = any(reading.values.get(f"{memory}.{name}") for name in ("mergedWrBursts", "servicedByWrQ"))
    return math.inf if served_early else peak_in(reading, memory)


class TracePlayer(Workload):
    """Replays a memory trace or, given none, generated traffic."""

    parameter_only = False

    trace = Param.Path(None, "The trace, plain or in gzip, bzip2 or xz")
    format = Param.Choice(list(NAMED))(None, "Its format, if the content does not tell")
    outstanding = Param.Int(16, "Most requests in flight", minimum=1, maximum=2**20, timing=True)
    timed = Param.Bool(True, "Whether a request waits for its time, if the trace has one", timing=True)
    trace_clock = Param.Frequency(
        None, "Clock of a dramsim3 trace (the DRAM's if not given) or of a ramulator-cpu trace (3.2GHz)"
    )
    request_size = Param.MemorySize(
        None,
        "Bytes of a request where the trace has none: 64, or 8 for ChampSim's",
        minimum=1,
        maximum=Limit.MAX_SIZE.value,
    )
    fetches = Param.Bool(True, "Whether instruction fetches are replayed, as reads")
    warmup = Param.Int(0, "Requests that complete before the statistics start", minimum=0)
    requests = Param.Int(
        None, f"Most requests after the warm-up; without a trace, {GENERATED_REQUESTS:,} if not given", minimum=1
    )
    pattern = Param.Choice(PATTERNS)(None, "Without a trace: where requests go; hot-set if not given")
    span = Param.MemorySize(None, "Without a trace: the bytes that they cover; 64MiB if not given", minimum=1)
    write_share = Param.Float(None, "Without a trace: the share of writes; 0.25 if not given", minimum=0, maximum=1)

    port = RequestPort("To a cache or a memory")

    statistics = (
        Scalar("numPackets", "Requests sent", "Count"),
        Scalar("numFetches", "Those that are instruction fetches, which count as reads", "Count"),
        Scalar("numSkipped", "Records not sent: those that move no data, and fetches if they are off", "Count"),
        Scalar("numDelayed", "Requests sent later than the trace's time, where that is not 0", "Count"),
        Scalar("numRetries", "Times that a request was refused", "Count"),
        Scalar("totalReads", "Reads completed", "Count"),
        Scalar("totalWrites", "Writes completed", "Count"),
        Scalar("bytesRead", "Bytes of the reads completed", "Byte"),
        Scalar("bytesWritten", "Bytes of the writes completed", "Byte"),
        Formula(
            "avgReadLatency",
            "Mean time from first offering a read to its answer",
            "Tick",
            lambda w: ratio(w["totalReadLatency"], w["totalReads"]),
        ),
        Formula(
            "avgWriteLatency", "The same for writes", "Tick", lambda w: ratio(w["totalWriteLatency"], w["totalWrites"])
        ),
        Distribution("readLatency", "Time from first offering a read to its answer", "Tick"),
        Formula("readBW", "Bytes read a second", "(Byte/Second)", lambda w: ratio(w["bytesMovedByReads"], w.seconds)),
        Formula(
            "writeBW", "Bytes written a second", "(Byte/Second)", lambda w: ratio(w["bytesMovedByWrites"], w.seconds)
        ),
        Formula(
            "bandwidth",
            "Bytes read and written a second; with no cache, counted as the memory moves them",
            "(Byte/Second)",
            lambda w: ratio(w["bytesMovedByReads"] + w["bytesMovedByWrites"], w.seconds),
        ),
    )

    invariants = (BelowPeak("bandwidth", "the memory's peak", _peak_without_a_cache),)

    trace_points = (
        TracePoint(
            "Player",
            "Each request as it is sent",
            lambda _, command, address, size, due: f"{Command(command).name} {address:#x}, {size} bytes, due at {due}",
        ),
    )

    state = ("_lead_at_reset",)

    _reader: TraceReader | None

    def validate(self) -> None:
        if self.request_size:
            require_power_of_two(self, "request_size")
        if self.trace is not None and not is_file(self.trace):
            raise ConfigError(f"{self}.trace: there is no file {excerpt(self.trace, 200)}")
        for name in ("format", "trace_clock") if self.trace is None else ("pattern", "span", "write_share"):
            if getattr(self, name) is not None:
                needs = "a trace, and none is named" if self.trace is None else "generated traffic, not to a trace"
                raise ConfigError(f"{self}.{name} applies to {needs}")
        if self.trace_clock and not self.timed:
            raise ConfigError(f"{self}.trace_clock does not apply, since timed is off")
        if (self.span or _SPAN) < (self.request_size or _SIZE):
            raise ConfigError(f"{self}.span is less than one request")

    def create(self, simulation: Simulation) -> Feeder:
        self._lead_at_reset = (0.0, 0.0)
        self._reader = None
        if self.trace is not None:
            self._reader = TraceReader(
                self.trace, self.format, self.request_size, self.trace_clock and 1 / self.trace_clock
            )
        requests = self.requests or (None if self._reader else GENERATED_REQUESTS)
        self._most = self.warmup + requests if requests else None
        self._feeder = Feeder(
            simulation.queue,
            self,
            iter(self._reader) if self._reader else self._generated(),
            unit=simulation.rate(self._unit()),
            outstanding=self.outstanding,
            warmup=self.warmup,
            most=self._most or 2**64 - 1,
            fetches=self.fetches,
        )
        return self._feeder

    def init(self) -> None:
        for buffer in self._write_buffers():
            buffer.drain_listeners.append(self._feeder.drained)

    def startup(self) -> None:
        self.simulation.begin(self)
        self._feeder.start()

    def derived_structure(self) -> Mapping[str, str]:
        """A checkpoint holds a count of records. The first release found other records in these formats."""
        name = self._reader.format.name if self._reader else None
        return {"reading of its trace": name} if name in ("din", "dramsim3", "champsim-cloudsuite") else {}

    def read_counters(self) -> Mapping[str, Any]:
        """Adds the bytes from which the rates are computed. They differ from those completed only in mid-run."""
        counters = dict(super().read_counters())
        completed = counters["bytesRead"], counters["bytesWritten"]
        names = "bytesMovedByReads", "bytesMovedByWrites"
        for name, done, lead, lead_at_reset in zip(names, completed, self._lead(), self._lead_at_reset, strict=True):
            counters[name] = (done + (lead - lead_at_reset)).clip(min=0)  # Rounding may leave it just below 0.
        return counters

    def reset_counters(self) -> None:
        super().reset_counters()
        self._lead_at_reset = self._lead()

    def drain_writes(self) -> bool:
        """Returns whether every write has reached its end. If not, it starts the drain of the nearest buffer."""
        return all(buffer.drain_writes() for buffer in self._write_buffers())

    def warmed_up(self) -> None:
        assert isinstance(self.simulation, Instance)
        self.simulation.recorder.reset()  # Not as a script's reset, which a repeated run would make a second time.

    def ended(self, requests: int) -> None:
        if requests <= self.warmup:
            cause = f"its {requests:,} requests leave none after a warm-up of {self.warmup:,}"
            raise InputError(self.trace, None, cause if self.warmup else "it has no request to replay")
        self.simulation.end(self)

    def too_late(self, request: int) -> NoReturn:
        raise InputError(self.trace, None, f"the time of request {request:,} is beyond 2^64 ticks")

    def progress(self) -> float | None:
        by_count = self._feeder.sent / self._most if self._most else None
        by_bytes = self._reader.share_read if self._reader else None
        return max((share for share in (by_count, by_bytes) if share is not None), default=None)

    def waiting_for(self) -> list[str]:
        return [f"{self} waits for {self.port.connections[0]} to answer or to take a request"]

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        own = {name.removeprefix(f"{self}."): value for name, value in values.items()}
        notes = {"fetches among the reads": own["numFetches"], "records skipped": own["numSkipped"]}
        counts = f"{own['totalReads']:,} reads, {own['totalWrites']:,} writes"
        stage = "after" if self._feeder.warm else "but stopped within"
        rows = [
            ("trace", self._source() + f", {stage} a warm-up of {self.warmup:,} requests" * bool(self.warmup)),
            ("requests", counts + "".join(f"; {count:,} {what}" for what, count in notes.items() if count)),
            ("pace", f"at most {self.outstanding:,} outstanding{self._timing(own['numDelayed'])}"),
        ]
        if own["totalReads"] + own["totalWrites"] and values["simTicks"]:
            rows.append(("bandwidth", f"{own['bandwidth'] / 1e9:.4g} GB/s"))
        if own["totalReads"]:
            rows.append(("read latency", brief_seconds(own["avgReadLatency"] / values["simFreq"])))
        lead = float(self._unit() * self._reader.first_time) if self._reader else 0
        if values["simTicks"] == values["finalTick"] and lead > values["simSeconds"] / 10:
            idle = f"the first request is due at {brief_seconds(lead)}, and rates include that wait"
            rows.append(("warning", f"{idle}; --warmup 1 leaves it out"))
        for member in behind(self.port):
            if (rate := values.get(f"{member}.rowHitRate", -1)) >= 0:
                rows.append(("DRAM", f"{values[f'{member}.bytesMoved']:,} bytes moved, {rate:.1%} row hits"))
        warnings = [*(self._reader.warnings if self._reader else ()), *self._idle_flags(), *self._above_peak(values)]
        return rows + [("warning", warning) for warning in warnings]

    def own_limit(self, values: Mapping[str, float]) -> str:
        waited = sum(
            values[f"{self}.avg{k}Latency"] * n for k in ("Read", "Write") if (n := values[f"{self}.total{k}s"])
        )
        in_flight = ratio(waited, values["simTicks"])
        if self._unit() and in_flight < self.outstanding / 2:
            return f"the trace's own times, which kept {in_flight:.2g} requests in flight; --no-timed ignores them"
        return f"latency, with {self.outstanding:,} outstanding; --outstanding allows more"

    def _write_buffers(self) -> list[WriteBuffer]:
        components: list[object] = [member._component for member in behind(self.port)]
        return [component for component in components if isinstance(component, WriteBuffer)]

    def _uncached_memory(self) -> MemoryObject | None:
        """Returns the memory, if every request goes straight to it."""
        first = next((member for member in behind(self.port) if not isinstance(member, CommMonitor)), None)
        return first if isinstance(first, MemoryObject) else None

    def _lead(self) -> tuple[float, float]:
        """Returns, for reads and for writes, the bytes that the memory has moved less the bytes that have completed.

        A read moves before it completes, and a DRAM controller completes a write before it moves. Rates that
        counted completions would therefore exceed the memory's peak in a short window.
        """
        memory = self._uncached_memory()
        if memory is None or not isinstance(memory._component, QueueingMemory):
            return 0.0, 0.0
        reads_in_flight, writes_in_flight = self._feeder.bytes_in_flight()
        reads_waiting, writes_waiting = memory._component.bytes_waiting()
        return reads_in_flight - reads_waiting, writes_in_flight - writes_waiting

    def _above_peak(self, values: Mapping[str, float]) -> Iterator[str]:
        memory = self._uncached_memory()
        if isinstance(memory, MemCtrl) and values[f"{self}.bandwidth"] > memory.peak_bandwidth():
            absorbed = values[f"{memory}.mergedWrBursts"] + values[f"{memory}.servicedByWrQ"]
            if absorbed:
                cause = f"{absorbed:,} bursts hit in its write queue and never used the bus"
                yield f"the bandwidth is above the DRAM's {memory.peak_bandwidth() / 1e9:.3g} GB/s, because {cause}"

    def _idle_flags(self) -> Iterator[str]:
        """Names the settings that were accepted, and that do nothing, or less than they say, for this traffic."""
        reader = self._reader
        source = "the trace" if reader else "generated traffic"
        if not self.timed and not (reader and reader.unit):
            yield f"--no-timed does nothing, because {source} has no times"
        if not self.fetches and not (reader and reader.has_fetches):
            yield f"--no-fetches does nothing, because {source} has no instruction fetches"
        if self._most and self.simulation.finished and self._feeder.sent < self._most:
            yield f"--requests does nothing, because the trace ends after {self._feeder.sent - self.warmup:,}"
        members = [part for member in behind(self.port) for part in member.descendants()]
        caches = [member for member in members if isinstance(member, MemSideCache)]
        # A model of the user's own may use the seed or the clock in any way.
        if all(type(member).__module__.startswith("archsim.") for member in members):
            if reader and self.simulation.seed and not any(isinstance(m, POLICIES["RandomRP"]) for m in members):
                yield "--seed does nothing, because nothing in this replay is random"
            if isinstance(self._parent, System) and self._parent.clock != System().clock and not caches:
                yield "--clock does nothing, because only a cache counts its cycles; a trace's clock is --trace-clock"
        for cache in caches:
            if cache.partitions > 1:
                share = f"{cache.assoc // cache.partitions} of {cache.assoc} ways"
                yield f"{source} has no threads, so it fills only one partition of {cache}: {share}"
            if isinstance(cache.prefetcher, PREFETCHERS["IndirectPrefetcher"]):
                yield "a trace has no values, so the indirect prefetcher only followed strides"

    def _unit(self) -> Fraction:
        """Seconds in the trace's unit of time, and 0 if no request waits."""
        if not (self.timed and self._reader and self._reader.unit):
            return Fraction(0)
        cycles = (member.dram.tCK for member in behind(self.port) if isinstance(member, MemCtrl))
        inherits = self._reader.format.name == "dramsim3" and not self.trace_clock
        return next(cycles, self._reader.unit) if inherits else self._reader.unit

    def _generated(self) -> Iterator[Records]:
        share = _WRITE_SHARE if self.write_share is None else self.write_share
        seed = self.simulation.stream(self.path())
        return generate(self.pattern or _PATTERN, self.span or _SPAN, self.request_size or _SIZE, share, seed)

    def _source(self) -> str:
        if self._reader:
            return f"{self.trace} ({self._reader.format.name})"
        return f"none; generated {self.pattern or _PATTERN} traffic over {show_capacity(self.span or _SPAN)}"

    def _timing(self, delayed: float) -> str:
        if not self._unit():
            return ", with no times"
        cycle = f", at {show_time(self._unit())} a cycle" if self._reader and self._reader.format.counts_cycles else ""
        return f", and none before its time{cycle}; {delayed:,} were later"
