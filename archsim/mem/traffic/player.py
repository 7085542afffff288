"""The TracePlayer as a config script sees it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from archsim.config.param import Param
from archsim.config.ports import RequestPort
from archsim.config.system import System, Workload
from archsim.config.trace_point import TracePoint
from archsim.config.units import brief_seconds, show_capacity, show_time
from archsim.core.arrays import AnyArray
from archsim.core.component import Command
from archsim.core.errors import ConfigError, InputError, excerpt
from archsim.core.simulation import Simulation
from archsim.formats.memtrace.formats import NAMED
from archsim.formats.memtrace.record import Limit
from archsim.io.reading import is_file
from archsim.mem.base import (
    MemoryObject,
    QueueingMemory,
    WriteBuffer,
    behind,
    peak_in,
    require_power_of_two,
    responders_behind,
)
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.mem.traffic.feeder import Feeder
from archsim.mem.traffic.generator import PATTERNS, generate
from archsim.runtime.instance import Instance
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Distribution, Formula, Scalar, ratio

if TYPE_CHECKING:
    from archsim.formats.memtrace.reader import Records, TraceReader

GENERATED_REQUESTS = 200_000
# These four are for generated traffic.
_DEFAULT_PATTERN = "hot-set"
_DEFAULT_SPAN = 64 * 2**20
_DEFAULT_WRITE_SHARE = 0.25
_DEFAULT_SIZE = 64

_NO_LIMIT = 2**64 - 1
_BYTES_PER_GB = 1e9
_ON_TIME = 0.1  # A replay keeps up with its trace if it lags by less than this share of the measured time.


def _peak_without_a_cache(reading: Reading) -> float:
    """Returns the memory's peak bandwidth if every byte of the player's crossed its bus, and otherwise infinity."""
    memory = reading.window.owner._uncached_memory()
    if memory is None or memory.bursts_off_the_bus(reading.values) != 0:
        return math.inf
    return peak_in(reading, memory)


def _describe_requests(own: Mapping[str, float]) -> str:
    """Returns the summary's counts of requests, given the player's statistics by their own names."""
    parts = [f"{own['totalReads']:,} reads, {own['totalWrites']:,} writes"]
    if own["numFetches"]:
        parts.append(f"{own['numFetches']:,} fetches among the reads")
    if own["numSkipped"]:
        parts.append(f"{own['numSkipped']:,} records skipped")
    return "; ".join(parts)


class _BatchTimes:
    """The times of the batch of records that the feeder is sending.

    A checkpoint need not hold them, because a restore reads the trace again up to the same batch.
    """

    def __init__(self) -> None:
        self._start = 0  # The number of records in the earlier batches.
        self._times: AnyArray = np.zeros(0, np.uint64)

    def follow(self, reader: TraceReader) -> Iterator[Records]:
        """Yields the trace's batches, and keeps the times of the one that was yielded last."""
        for batch in reader:
            self._start += len(self._times)
            self._times = batch["time"]
            yield batch

    def latest_before(self, position: int) -> int:
        """Returns the latest time in the batch before the trace's record number `position`, in the trace's unit.

        If that record is the batch's first, its own time stands in for those before it.
        """
        count = max(position - self._start, 1)
        return int(self._times[:count].max(initial=0))


class TracePlayer(Workload):
    """Replays a memory trace or, given none, generated traffic."""

    parameter_only = False

    trace = Param.Path(None, "The trace, plain or in gzip, bzip2 or xz")
    format = Param.Choice(list(NAMED))(None, "Format of the trace, if the content does not tell")
    outstanding = Param.Int(16, "Most requests in flight", minimum=1, maximum=2**20, timing=True)
    timed = Param.Bool(True, "Whether a request waits for its time, if the trace has one", timing=True)
    trace_clock = Param.Frequency(
        None, "Clock of a trace that counts cycles; if not given, the DRAM's for dramsim3, and 3.2GHz for ramulator-cpu"
    )
    request_size = Param.MemorySize(
        None,
        "Bytes of a request, for a trace without sizes; if not given, 64, or 8 for ChampSim's traces",
        minimum=1,
        maximum=Limit.MAX_SIZE.value,
    )
    fetches = Param.Bool(True, "Whether instruction fetches are replayed, as reads")
    warmup = Param.Int(0, "Requests that complete before the statistics start", minimum=0)
    requests = Param.Int(
        None, f"Most requests after the warm-up; without a trace, {GENERATED_REQUESTS:,} if not given", minimum=1
    )
    pattern = Param.Choice(PATTERNS)(None, "Address pattern of generated traffic; hot-set if not given")
    span = Param.MemorySize(None, "Bytes that generated traffic covers; 64MiB if not given", minimum=1)
    write_share = Param.Float(None, "Share of writes in generated traffic; 0.25 if not given", minimum=0, maximum=1)

    port = RequestPort("To a cache or a memory")

    statistics = (
        Scalar("numPackets", "Requests sent", "Count"),
        Scalar("numFetches", "Requests sent that are instruction fetches, which count as reads", "Count"),
        Scalar("numSkipped", "Records not sent: those that move no data, and fetches if they are off", "Count"),
        Scalar("numDelayed", "Requests held back past their time in the trace, not counting those due at 0", "Count"),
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
            "avgWriteLatency",
            "Mean time from first offering a write to its answer",
            "Tick",
            lambda w: ratio(w["totalWriteLatency"], w["totalWrites"]),
        ),
        Distribution("readLatency", "Time from first offering a read to its answer", "Tick"),
        Formula("readBW", "Bytes read per second", "(Byte/Second)", lambda w: ratio(w["bytesMovedByReads"], w.seconds)),
        Formula(
            "writeBW", "Bytes written per second", "(Byte/Second)", lambda w: ratio(w["bytesMovedByWrites"], w.seconds)
        ),
        Formula(
            "bandwidth",
            "Bytes read and written per second; with no cache, counted as the memory moves them",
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
        if self.trace is None:
            self._refuse_if_given(["format", "trace_clock"], "a trace, and none is named")
        else:
            self._refuse_if_given(["pattern", "span", "write_share"], "generated traffic, not to a trace")
        if self.trace_clock and not self.timed:
            raise ConfigError(f"{self}.trace_clock does not apply, since timed is off")
        if (self.span or _DEFAULT_SPAN) < (self.request_size or _DEFAULT_SIZE):
            raise ConfigError(f"{self}.span is less than one request")

    def create(self, simulation: Simulation) -> Feeder:
        self._lead_at_reset = (0.0, 0.0)
        self._reader = None
        self._batch_times = _BatchTimes()
        if self.trace is not None:
            from archsim.formats.memtrace.reader import TraceReader  # It imports the scanners of all the formats.

            cycle_time = 1 / self.trace_clock if self.trace_clock else None
            self._reader = TraceReader(self.trace, self.format, self.request_size, cycle_time)
        requests = self.requests or (None if self._reader else GENERATED_REQUESTS)
        self._request_limit = self.warmup + requests if requests else None
        self._feeder = Feeder(
            simulation.queue,
            self,
            self._batch_times.follow(self._reader) if self._reader else self._generate(),
            unit=simulation.rate(self._time_unit()),
            outstanding=self.outstanding,
            warmup=self.warmup,
            most=self._request_limit or _NO_LIMIT,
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
        """Names the trace's format if a checkpoint without this entry counted other records in that format.

        A checkpoint holds its position in the trace as a count of records, so it needs the same reading of them.
        """
        name = self._reader.format.name if self._reader else None
        return {"reading of its trace": name} if name in ("din", "dramsim3", "champsim-cloudsuite") else {}

    def read_counters(self) -> Mapping[str, AnyArray]:
        """Adds the bytes from which the rates are computed. They differ from those completed only in mid-run."""
        counters = dict(super().read_counters())
        completed = counters["bytesRead"], counters["bytesWritten"]
        names = "bytesMovedByReads", "bytesMovedByWrites"
        for name, done, lead, lead_at_reset in zip(names, completed, self._lead(), self._lead_at_reset, strict=True):
            counters[name] = np.add(done, lead - lead_at_reset).clip(min=0)  # Rounding may leave it just below 0.
        return counters

    def reset_counters(self) -> None:
        super().reset_counters()
        self._lead_at_reset = self._lead()

    def drain_writes(self) -> bool:
        """Returns whether every write has reached its end. If not, it starts the drain of the nearest buffer."""
        return all(buffer.drain_writes() for buffer in self._write_buffers())

    def warmed_up(self) -> None:
        """Resets the statistics. The feeder calls this once the warm-up has completed."""
        assert isinstance(self.simulation, Instance)
        self.simulation.recorder.reset()  # Not as a script's reset, which a repeated run would make a second time.

    def ended(self, requests: int) -> None:
        """Ends the run. The feeder calls this once all of its requests have completed."""
        if requests <= self.warmup:
            cause = f"its {requests:,} requests leave none after a warm-up of {self.warmup:,}"
            raise InputError(self.trace, None, cause if self.warmup else "it has no request to replay")
        self.simulation.end(self)

    def too_late(self, request: int) -> NoReturn:
        """Raises InputError. The feeder calls this for a request whose time does not fit in a tick."""
        raise InputError(self.trace, None, f"the time of request {request:,} is beyond 2^64 ticks")

    def progress(self) -> float | None:
        by_count = self._feeder.sent / self._request_limit if self._request_limit else None
        by_bytes = self._reader.share_read if self._reader else None
        return max((share for share in (by_count, by_bytes) if share is not None), default=None)

    def waiting_for(self) -> list[str]:
        return [f"{self} waits for {self.port.connections[0]} to answer or to take a request"]

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        own = {name.removeprefix(f"{self}."): value for name, value in values.items()}
        rows = [
            ("trace", self._describe_source() + self._describe_warmup()),
            ("requests", _describe_requests(own)),
            ("pace", f"at most {self.outstanding:,} outstanding{self._describe_timing(own['numDelayed'])}"),
        ]
        if own["totalReads"] + own["totalWrites"] and values["simTicks"]:
            rows.append(("bandwidth", f"{own['bandwidth'] / _BYTES_PER_GB:.4g} GB/s"))
        if own["totalReads"]:
            rows.append(("read latency", brief_seconds(own["avgReadLatency"] / values["simFreq"])))
        rows += [("warning", warning) for warning in self._late_start(values)]
        for member in behind(self.port):
            row_hit_rate = values.get(f"{member}.rowHitRate", math.nan)
            if row_hit_rate >= 0:  # It is nan for an object that is no DRAM, or that has moved nothing.
                rows.append(("DRAM", f"{values[f'{member}.bytesMoved']:,} bytes moved, {row_hit_rate:.1%} row hits"))
        warnings = [*(self._reader.warnings if self._reader else ()), *self._idle_flags(), *self._above_peak(values)]
        return rows + [("warning", warning) for warning in warnings]

    def own_limit(self, values: Mapping[str, float]) -> str:
        waited = 0.0
        for kind in ("Read", "Write"):
            if completed := values[f"{self}.total{kind}s"]:
                waited += values[f"{self}.avg{kind}Latency"] * completed
        in_flight = ratio(waited, values["simTicks"])  # The mean, by Little's law.
        # A replay that keeps up with its trace can end no sooner, however often it fills its slots.
        keeps_up = self._lag(values) < _ON_TIME * values["simSeconds"]
        if self._time_unit() and (keeps_up or in_flight < self.outstanding / 2):
            remedy = f"{self}.timed=False (replay.py's --no-timed) ignores them"
            return f"the trace's own times, which kept {in_flight:.3g} requests in flight; {remedy}"
        remedy = f"{self}.outstanding (replay.py's --outstanding) allows more"
        return f"latency, with {self.outstanding:,} outstanding; {remedy}"

    def _lag(self, values: Mapping[str, float]) -> float:
        """Returns the seconds by which the simulation is past the latest time among the records just sent."""
        position = int(self._feeder.state["progress"].array["position"][0])
        due = float(self._time_unit() * self._batch_times.latest_before(position))
        return values["finalTick"] / values["simFreq"] - due

    def _refuse_if_given(self, names: list[str], applies_to: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise ConfigError(f"{self}.{name} applies to {applies_to}")

    def _write_buffers(self) -> list[WriteBuffer]:
        """Returns the components behind the port that answer writes early, the nearest first."""
        components: list[object] = [member._component for member in behind(self.port)]
        return [component for component in components if isinstance(component, WriteBuffer)]

    def _uncached_memory(self) -> MemoryObject | None:
        """Returns the memory, if every request goes straight to it."""
        first = next((each for each in responders_behind(self.port) if not each.only_observes()), None)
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

    def _late_start(self, values: Mapping[str, float]) -> Iterator[str]:
        """Yields a warning if the wait for the trace's first request is more than a tenth of the measured time."""
        wait = float(self._time_unit() * self._reader.first_time) if self._reader else 0
        measured_from_start = values["simTicks"] == values["finalTick"]
        if measured_from_start and wait > values["simSeconds"] / 10:
            idle = f"the first request is due at {brief_seconds(wait)}, and rates include that wait"
            yield f"{idle}; --warmup 1 leaves it out"

    def _above_peak(self, values: Mapping[str, float]) -> Iterator[str]:
        """Yields an explanation if a DRAM's write queue has raised the bandwidth above the DRAM's peak."""
        memory = self._uncached_memory()
        if memory is None:
            return
        absorbed = memory.bursts_off_the_bus(values)
        if absorbed and values[f"{self}.bandwidth"] > memory.peak_bandwidth():
            peak = f"{memory.peak_bandwidth() / _BYTES_PER_GB:.3g} GB/s"
            cause = f"{absorbed:,} bursts hit in its write queue and never used the bus"
            yield f"the bandwidth is above the DRAM's {peak}, because {cause}"

    def _idle_flags(self) -> Iterator[str]:
        """Names the settings that were accepted, and that do nothing, or less than they say, for this traffic."""
        reader = self._reader
        source = "the trace" if reader else "generated traffic"
        if not self.timed and not (reader and reader.unit):
            yield f"--no-timed does nothing, because {source} has no times"
        if not self.fetches and not (reader and reader.has_fetches):
            yield f"--no-fetches does nothing, because {source} has no instruction fetches"
        if self._request_limit and self.simulation.finished and self._feeder.sent < self._request_limit:
            yield f"--requests does nothing, because the trace ends after {self._feeder.sent - self.warmup:,}"
        members = [part for member in behind(self.port) for part in member.descendants()]
        responders = responders_behind(self.port)
        # A model of the user's own may use the seed or the clock in any way.
        if all(type(member).__module__.startswith("archsim.") for member in members):
            is_random = any(isinstance(member, ReplacementPolicy) and member.uses_seed for member in members)
            has_cache = any(responder.caches_lines() for responder in responders)
            if reader and self.simulation.seed and not is_random:
                yield "--seed does nothing, because nothing in this replay is random"
            if isinstance(self._parent, System) and self._parent.clock != System().clock and not has_cache:
                yield "--clock does nothing, because only a cache counts its cycles; a trace's clock is --trace-clock"
        for responder in responders:
            yield from responder.replay_warnings(source)

    def _time_unit(self) -> Fraction:
        """Returns the seconds per unit of the trace's times, or 0 if no request waits for its time."""
        if not (self.timed and self._reader and self._reader.unit):
            return Fraction(0)
        if self._reader.format.name == "dramsim3" and not self.trace_clock:  # It counts the DRAM's cycles.
            for responder in responders_behind(self.port):
                if cycle_time := responder.dram_cycle_time():
                    return cycle_time
        return self._reader.unit

    def _generate(self) -> Iterator[Records]:
        """Returns the batches of generated traffic."""
        return generate(
            pattern=self.pattern or _DEFAULT_PATTERN,
            span=self.span or _DEFAULT_SPAN,
            size=self.request_size or _DEFAULT_SIZE,
            write_share=_DEFAULT_WRITE_SHARE if self.write_share is None else self.write_share,
            seed=self.simulation.stream(self.path()),
        )

    def _describe_source(self) -> str:
        if self._reader:
            return f"{self.trace} ({self._reader.format.name})"
        span = show_capacity(self.span or _DEFAULT_SPAN)
        return f"none; generated {self.pattern or _DEFAULT_PATTERN} traffic over {span}"

    def _describe_warmup(self) -> str:
        if not self.warmup:
            return ""
        stage = "after" if self._feeder.warm else "but stopped within"
        return f", {stage} a warm-up of {self.warmup:,} requests"

    def _describe_timing(self, delayed: float) -> str:
        """Returns the clause of the summary that says how the trace's times were kept."""
        if not self._time_unit():
            return ", with no times"
        counts_cycles = self._reader and self._reader.format.counts_cycles
        cycle = f", at {show_time(self._time_unit())} per cycle" if counts_cycles else ""
        return f", and none before its time{cycle}; {delayed:,} requests were held back"
