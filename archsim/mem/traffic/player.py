"""The TracePlayer as a config script sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.config.system import System
from archsim.config.units import brief_seconds, show_capacity, show_frequency, show_time
from archsim.core.arrays import AnyArray
from archsim.core.errors import ConfigError, InputError, excerpt
from archsim.core.simulation import Simulation
from archsim.formats.memtrace.formats import FORMATS, NAMED
from archsim.formats.memtrace.record import Limit
from archsim.io.reading import is_file
from archsim.mem.base import require_power_of_two
from archsim.mem.hierarchy import behind, is_cache, knows_cache_commands, peers, responders_behind
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.mem.traffic.core import Core
from archsim.mem.traffic.core_statistics import CORE_STATISTICS
from archsim.mem.traffic.feeder import Feeder
from archsim.mem.traffic.patterns import PATTERNS, generate
from archsim.mem.traffic.source import TrafficSource
from archsim.runtime.instance import Instance

if TYPE_CHECKING:
    from archsim.formats.memtrace.reader import Records, TraceReader

GENERATED_REQUESTS = 200_000
# These four are for generated traffic.
_DEFAULT_PATTERN = "hot-set"
_DEFAULT_SPAN = 64 * 2**20
_DEFAULT_WRITE_SHARE = 0.25
_DEFAULT_SIZE = 64
# Ramulator's core has these two.
_DEFAULT_CORE_WIDTH = 4
_DEFAULT_CORE_CLOCK = Fraction(3_200_000_000)

_NO_LIMIT = 2**64 - 1
_OFTEN = 0.25  # A core that stalls for more than this share of its time is limited by latency.
_ON_TIME = 0.1  # A replay keeps up with its trace if it lags by less than this share of the measured time.


def _describe_requests(own: Mapping[str, float]) -> str:
    """Returns the summary's counts of requests, given the player's statistics by their own names."""
    parts = [f"{own['totalReads']:,} reads, {own['totalWrites']:,} writes"]
    if own["numFetches"]:
        parts.append(f"{own['numFetches']:,} fetches among the reads")
    if own["numSkipped"]:
        parts.append(f"{own['numSkipped']:,} records skipped")
    return "; ".join(parts)


def _counts_cycles(member: SimObject) -> bool:
    """Returns whether an object's clock matters: it is a cache, or a crossbar that takes time."""
    times = ("width", "header_latency", "request_latency", "response_latency")
    return is_cache(member) or any(getattr(member, name) for name in times if name in member._parameters)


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


class TracePlayer(TrafficSource):
    """Replays a memory trace, perhaps on a core that its loads can stall. Given no trace, it generates traffic."""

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
    core_window = Param.Int(
        None, "Instructions in flight in a core that runs the trace, and that its loads stall", minimum=1, maximum=2**20
    )
    core_width = Param.Int(None, "Instructions per cycle of that core; 4 if not given", minimum=1, maximum=1024)
    core_clock = Param.Frequency(None, "Clock of that core; 3.2GHz if not given", timing=False)
    instruction_energy = Param.Energy("300pJ", "Energy per instruction of that core (assumed)")
    pattern = Param.Choice(PATTERNS)(None, "Address pattern of generated traffic; hot-set if not given")
    span = Param.MemorySize(None, "Bytes that generated traffic covers; 64MiB if not given", minimum=1)
    write_share = Param.Float(None, "Share of writes in generated traffic; 0.25 if not given", minimum=0, maximum=1)

    statistics = CORE_STATISTICS

    _reader: TraceReader | None

    def validate(self) -> None:
        super().validate()
        if self.request_size:
            require_power_of_two(self, "request_size")
        if self.trace is not None and not is_file(self.trace):
            raise ConfigError(f"{self}.trace: there is no file {excerpt(self.trace, 200)}")
        if self.trace is None:
            self._refuse_if_given(["format", "trace_clock", "core_window"], "a trace, and none is named")
        else:
            self._refuse_if_given(["pattern", "span", "write_share"], "generated traffic, not to a trace")
        if not self.core_window:
            self._refuse_if_given(["core_width", "core_clock"], "a core, and core_window is not given")
        elif self.trace_clock or not self.timed:
            raise ConfigError(f"{self}: trace_clock and timed do not apply to a core, which has a core_clock")
        if self.trace_clock and not self.timed:
            raise ConfigError(f"{self}.trace_clock does not apply, since timed is off")
        if (self.span or _DEFAULT_SPAN) < (self.request_size or _DEFAULT_SIZE):
            raise ConfigError(f"{self}.span is less than one request")

    def create(self, simulation: Simulation) -> Feeder:
        self._reader = self._open_trace()
        self._batch_times = _BatchTimes()
        requests = self.requests or (None if self._reader else GENERATED_REQUESTS)
        self._request_limit = self.warmup + requests if requests else None
        model: Callable[..., Feeder] = Feeder
        if self._reader and self.core_window:
            marks = self._reader.format.name == "ramulator-cpu" and knows_cache_commands(peers(self.port)[0])
            model = partial(Core, window=self.core_window, marks_write_backs=marks)
        self._feeder = model(
            simulation.queue,
            self,
            self._batch_times.follow(self._reader) if self._reader else self._generate(),
            unit=simulation.rate(self._slot() if self.core_window else self._time_unit()),
            warmup=self.warmup,
            most=self._request_limit or _NO_LIMIT,
            fetches=self.fetches,
            outstanding=self.outstanding,
            held=self.addresses_to_check(),
        )
        return self._feeder

    def startup(self) -> None:
        if self.warmup and len(self.sources()) > 1:
            self.simulation.warn("a player's warm-up ends by resetting the statistics of the other requesters too")
        self.simulation.begin(self)
        self._feeder.start()

    def derived_structure(self) -> Mapping[str, str]:
        """Names the trace's format if a checkpoint without this entry counted other records in that format.

        A checkpoint holds its position in the trace as a count of records, so it needs the same reading of them.
        """
        name = self._reader.format.name if self._reader else None
        return {"reading of its trace": name} if name in ("din", "dramsim3", "champsim-cloudsuite") else {}

    def cycle(self) -> Fraction:
        """Returns the seconds per cycle of its core."""
        return 1 / (self.core_clock or _DEFAULT_CORE_CLOCK)

    def instructions_read(self) -> int:
        """Returns the trace's instructions so far, if it has any that make no access. Its core asks at the end."""
        assert self._reader
        return self._reader.instructions_read()

    def warmed_up(self) -> None:
        """Resets the statistics. The feeder calls this once the warm-up has completed."""
        assert isinstance(self.simulation, Instance)
        self.simulation.recorder.reset()  # Not as a script's reset, which a repeated run would make a second time.

    def ended(self, requests: int) -> None:
        """Ends the run. The feeder calls this once all of its requests have completed."""
        if requests <= self.warmup:
            cause = f"its {requests:,} requests leave none after a warm-up of {self.warmup:,}"
            raise InputError(self.trace, None, cause if self.warmup else "it has no request to replay")
        super().ended(requests)

    def too_late(self, request: int) -> NoReturn:
        """Raises InputError. The feeder calls this for a request whose time does not fit in a tick."""
        raise InputError(self.trace, None, f"the time of request {request:,} is beyond 2^64 ticks")

    def progress(self) -> float | None:
        by_count = self._feeder.sent / self._request_limit if self._request_limit else None
        by_bytes = self._reader.share_read if self._reader else None
        return max((share for share in (by_count, by_bytes) if share is not None), default=None)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        own = self.own_values(values)
        if len(self.sources()) > 1:
            rows = [self.brief_row(values, *([f"IPC {own['ipc']:.4g}"] if self.core_window else []))]
        else:
            rows = [
                ("trace", self._describe_source() + self._describe_warmup()),
                ("requests", _describe_requests(own)),
                *self._pace_rows(own),
                *self.rate_rows(values),
            ]
        rows += [("warning", warning) for warning in self._late_start(values)]
        rows += self.memory_rows(values)
        warnings = [*(self._reader.warnings if self._reader else ()), *self._idle_flags(), *self.above_peak(values)]
        return rows + [("warning", warning) for warning in warnings]

    def own_limit(self, values: Mapping[str, float]) -> str:
        if self.core_window:
            return self._cores_limit(values)
        in_flight = self.mean_in_flight(values)
        # A replay that keeps up with its trace can end no sooner, however often it fills its slots.
        keeps_up = self._lag(values) < _ON_TIME * values["simSeconds"]
        if self._time_unit() and (keeps_up or in_flight < self.outstanding / 2):
            remedy = f"{self}.timed=False (replay.py's --no-timed) ignores them"
            return f"the trace's own times, which kept {in_flight:.3g} requests in flight; {remedy}"
        remedy = f"{self}.outstanding (replay.py's --outstanding) allows more"
        return f"latency, with {self.outstanding:,} outstanding; {remedy}"

    def _cores_limit(self, values: Mapping[str, float]) -> str:
        stalled = 1 - values[f"{self}.ipc"] / self._width()
        cause = "latency" if stalled > _OFTEN else "the core's width"
        return f"{cause}: the core stalled for {max(stalled, 0):.1%} of its time"

    def _open_trace(self) -> TraceReader | None:
        if self.trace is None:
            return None
        from archsim.formats.memtrace.reader import TraceReader  # It imports the scanners of all the formats.

        cycle_time = 1 / self.trace_clock if self.trace_clock else None
        reader = TraceReader(self.trace, self.format, self.request_size, cycle_time, numbered=bool(self.core_window))
        if self.core_window and not reader.format.counts_instructions:
            counting = ", ".join(name for name, each in FORMATS.items() if each.counts_instructions)
            cause = f"a core needs a trace that counts instructions ({counting}), and this is {reader.format.name}"
            raise InputError(self.trace, None, cause)
        return reader

    def _width(self) -> int:
        """Returns the instructions per cycle that its core can reach."""
        return min(self.core_width or _DEFAULT_CORE_WIDTH, self.core_window or 1)

    def _slot(self) -> Fraction:
        return self.cycle() / self._width()

    def _pace_rows(self, own: Mapping[str, float]) -> list[tuple[str, str]]:
        outstanding = f"at most {self.outstanding:,} outstanding"
        if not self.core_window:
            return [("pace", outstanding + self._describe_timing(own["numDelayed"]))]
        core = f"{self._width()} wide at {show_frequency(1 / self.cycle())}, with a window of {self.core_window:,}"
        misses = f", and {own['mpki']:.4g} misses per thousand" if "mpki" in own else ""
        return [
            ("core", f"{core} and {outstanding}"),
            ("IPC", f"{own['ipc']:.4g}, over {own['insts']:,} instructions{misses}"),
        ]

    def _lag(self, values: Mapping[str, float]) -> float:
        """Returns the seconds by which the simulation is past the latest time among the records just sent."""
        position = int(self._feeder.state["progress"].array["position"][0])
        due = float(self._time_unit() * self._batch_times.latest_before(position))
        return values["finalTick"] / values["simFreq"] - due

    def _refuse_if_given(self, names: list[str], applies_to: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise ConfigError(f"{self}.{name} applies to {applies_to}")

    def _late_start(self, values: Mapping[str, float]) -> Iterator[str]:
        """Yields a warning if the wait for the trace's first request is more than a tenth of the measured time."""
        wait = float(self._time_unit() * self._reader.first_time) if self._reader else 0
        measured_from_start = values["simTicks"] == values["finalTick"]
        if measured_from_start and wait > values["simSeconds"] / 10:
            idle = f"the first request is due at {brief_seconds(wait)}, and rates include that wait"
            yield f"{idle}; --warmup 1 leaves it out"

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
            is_clocked = any(map(_counts_cycles, members))
            if reader and self.simulation.seed and not is_random:
                yield "--seed does nothing, because nothing in this replay is random"
            if isinstance(self._parent, System) and self._parent.clock != System().clock and not is_clocked:
                yield "--clock does nothing, because only a cache counts its cycles; a trace's clock is --trace-clock"
        for responder in responders:
            yield from responder.replay_warnings(source)

    def _time_unit(self) -> Fraction:
        """Returns the seconds per unit of the trace's times, or 0 if no request waits for its time."""
        if self.core_window or not (self.timed and self._reader and self._reader.unit):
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
