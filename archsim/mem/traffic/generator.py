"""The traffic generator as a config script sees it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import ClassVar, TypeVar

from archsim.config.param import Param, VectorParam
from archsim.config.parameter import Parameter
from archsim.config.proxy import Proxy
from archsim.config.simobject import SimObject
from archsim.config.system import Workload
from archsim.config.units import show_capacity
from archsim.core.errors import ConfigError
from archsim.core.simulation import Simulation
from archsim.formats.memtrace.record import Limit
from archsim.mem.address_range import AddrRange, RangeParam
from archsim.mem.hierarchy import limits_behind, routes_to
from archsim.mem.traffic.pacer import Pacer, Pattern
from archsim.mem.traffic.phase import NO_LIMIT, Phase
from archsim.mem.traffic.source import TrafficSource, rate_of
from archsim.stats.kinds import Scalar, Statistic, Total, TotalRatio, adding, ratio

T = TypeVar("T")

MOST_OUTSTANDING = 2**20
_DEFAULT_DURATION = Fraction(1, 1000)
_PC_BYTES = 4
_NOTICEABLE = 0.01  # A generator that loses more than this share of the time has missed its rate.
_MOSTLY = 0.7  # From this share on, a limit on the requests in flight is called the bottleneck.
_BANDWIDTH = Total("bandwidth", "Bytes per second that the generators read and wrote", "(Byte/Second)")
_READS = Total("generatedReads", "Reads that the generators completed", "Count")
_READ_TICKS = Total("generatedReadTicks", "The latencies of those reads, summed", "Tick")


class PhasedSource(TrafficSource):
    """The base of the generators, which go through a sequence of phases. A subclass defines `enter_phase`."""

    abstract = True
    ends_with_its_phases: ClassVar[bool] = True  # Whether the run may end when it has no further phase.

    outstanding = Param.Int(64, "Most requests in flight", minimum=1, maximum=MOST_OUTSTANDING, timing=True)
    elastic = Param.Bool(False, "Whether a period counts from when a request was sent, and not when due", timing=True)

    statistics: ClassVar[Sequence[Statistic]] = (
        Scalar("retryTicks", "Time for which requests were held back, by the port or for a slot", "Tick"),
        Scalar("lostTicks", "Time by which it fell behind its rate, since it does not catch up", "Tick"),
        adding(_BANDWIDTH, rate_of("bytesMovedByReads", "bytesMovedByWrites")),
        adding(_READS, lambda w: w["totalReads"]),
        adding(_READ_TICKS, lambda w: w["totalReadLatency"]),
        TotalRatio("avgReadLatency", "Mean latency of the generators' reads", "Tick", _READ_TICKS, _READS),
    )

    def create(self, simulation: Simulation) -> Pacer:
        self._pacer = Pacer(
            simulation.queue,
            self,
            random=simulation.stream(self.path()),
            pc=_PC_BYTES * (self.sources().index(self) + 1),  # So a shared prefetcher can tell the generators apart.
            elastic=self.elastic,
            outstanding=self.outstanding,
            held=self.addresses_to_check(),
        )
        return self._pacer

    def enter_phase(self, number: int) -> dict[str, object] | None:
        """Returns a phase as `Phase.compiled` does, or None after the last. The Pacer asks as the phase begins."""
        raise NotImplementedError

    def require_held(self, phase: Phase) -> None:
        """Raises ConfigError if a phase covers an address that nobody holds."""
        held = routes_to(limits_behind(self.port))
        if held and phase.pattern in (Pattern.LINEAR, Pattern.RANDOM):
            unheld = held.first_unheld(phase.first, phase.first + phase.span)
            if unheld is not None:
                self.refuse_address(unheld)

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        warnings = [("warning", warning) for warning in self.above_peak(values)]
        if len(self.sources()) > 1:
            return [self.brief_row(values), *self.memory_rows(values), *warnings]
        own = self.own_values(values)
        requests = f"{own['totalReads']:,} reads, {own['totalWrites']:,} writes; {own['numDelayed']:,} were held back"
        return [("requests", requests), *self.rate_rows(values), *self.memory_rows(values), *warnings]

    def own_limit(self, values: Mapping[str, float]) -> str | None:
        *_, root = self.ancestors()
        workloads = [member for member in root.descendants() if isinstance(member, Workload)]
        sources = [workload for workload in workloads if isinstance(workload, PhasedSource)]
        if sources != workloads:  # The others know better what limits them.
            return None
        fullest = max(sources, key=lambda source: source.mean_in_flight(values) / source.outstanding)
        if fullest.mean_in_flight(values) >= _MOSTLY * fullest.outstanding:
            return f"latency or the order of service: {fullest} kept {fullest.outstanding:,} requests outstanding"
        held = max(sources, key=lambda source: source.share_lost(values))
        if held.share_lost(values) > _NOTICEABLE or values[f"{held}.retryTicks"] >= _MOSTLY * values["simTicks"]:
            return f"latency or the order of service: full queues held {held} back"
        return "the generators' own rates"

    def share_lost(self, values: Mapping[str, float]) -> float:
        """Returns the share of the window by which it fell behind its rate."""
        return min(ratio(values[f"{self}.lostTicks"], values["simTicks"]), 1)


def _from_generator(name: str) -> Parameter[T]:
    """Declares a parameter of a phase that is the generator's, unless the phase has a value of its own."""
    return replace(_Traffic._parameters[name], default=Proxy(name))


class _Traffic(SimObject):
    """The parameters that a generator has, and that each of its phases may set anew."""

    abstract = True

    rate = Param.Bandwidth(None, "Bytes that it asks for per second; if not given, as many as `outstanding` allows")
    duration = Param.Latency(
        None, "Time for which it asks; 1ms if neither this nor `requests` is given", minimum="1ps", timing=False
    )
    requests = Param.Int(None, "Most requests", minimum=1)
    pattern = Param.Choice(["random", "linear", "idle"])("random", "Order of the addresses; `idle` sends nothing")
    range = RangeParam("256MiB", "Addresses that it covers, such as 1GiB or 16GiB..17GiB")
    stride = Param.MemorySize(None, "Bytes between the addresses that it uses; request_size if not given", minimum=1)
    request_size = Param.MemorySize("64B", "Bytes per request", minimum=1, maximum=Limit.MAX_SIZE.value)
    read_share = Param.Float(1, "Share of the requests that read; the others write", minimum=0, maximum=1)
    jitter = Param.Float(
        0, "Share by which the time between two requests varies, at random", minimum=0, maximum=1, timing=True
    )


class TrafficPhase(SimObject):
    """A stretch of a TrafficGen's run. Whatever it does not set is as in the generator."""

    parameter_only = True

    rate: Parameter[Fraction | None] = _from_generator("rate")
    duration: Parameter[Fraction | None] = _from_generator("duration")
    requests: Parameter[int | None] = _from_generator("requests")
    pattern: Parameter[str] = _from_generator("pattern")
    range: Parameter[AddrRange] = _from_generator("range")
    stride: Parameter[int | None] = _from_generator("stride")
    request_size: Parameter[int] = _from_generator("request_size")
    read_share: Parameter[float] = _from_generator("read_share")
    jitter: Parameter[float] = _from_generator("jitter")

    def __setattr__(self, name: str, value: object) -> None:
        """Lets None stand for no value. A phase that has an end of its own takes neither of the generator's."""
        if value is None and name in ("rate", "duration", "requests", "stride"):
            self._values[name] = None
            return
        super().__setattr__(name, value)
        other_end = {"duration": "requests", "requests": "duration"}.get(name)
        if other_end and isinstance(self._values[other_end], Proxy):
            self._values[other_end] = None


class TrafficGen(_Traffic, PhasedSource):
    """Makes requests at a rate, over a range of addresses, in one phase or in a sequence of them."""

    phases = VectorParam.Object(TrafficPhase)([], "What it does, one phase after another; if none, its own settings")

    def validate(self) -> None:
        super().validate()
        for settings in self._settings():
            if settings.range.ways > 1:
                raise ConfigError(f"{settings}.range cannot be interleaved; give a stride instead")
            if settings.range.size() < settings.request_size:
                raise ConfigError(
                    f"{settings}.range is less than one request of {show_capacity(settings.request_size)}"
                )
            if settings.jitter and not settings.rate:
                raise ConfigError(f"{settings}.jitter does not apply without a rate")
            if settings.pattern == "idle" and settings.requests and not settings.duration:
                raise ConfigError(f"{settings} is idle, so it needs a duration")

    def init(self) -> None:
        super().init()
        self._phases = [self._phase_of(settings) for settings in self._settings()]
        for phase in self._phases:
            self.require_held(phase)

    def startup(self) -> None:
        self.simulation.begin(self)
        self._pacer.begin()

    def restored(self) -> None:
        super().restored()
        if self._pacer.phases:
            self._pacer.resume(self._phases[self._pacer.phases - 1].compiled(self.simulation))

    def enter_phase(self, number: int) -> dict[str, object] | None:
        return self._phases[number].compiled(self.simulation) if number < len(self._phases) else None

    def progress(self) -> float | None:
        if all(phase.ticks for phase in self._phases):
            return min(self.simulation.now / sum(phase.ticks for phase in self._phases), 1)
        if all(phase.requests != NO_LIMIT for phase in self._phases):
            return self._pacer.sent / sum(phase.requests for phase in self._phases)
        return None

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        rows = super().summary(values)
        if (lost := self.share_lost(values)) > _NOTICEABLE:
            rows.append(("warning", f"{self} was held back, and fell behind its rate by {lost:.1%} of the time"))
        return rows

    def _settings(self) -> list[_Traffic | TrafficPhase]:
        return list(self.phases) or [self]

    def _phase_of(self, settings: _Traffic | TrafficPhase) -> Phase:
        duration = settings.duration or (None if settings.requests else _DEFAULT_DURATION)
        period = settings.request_size / settings.rate if settings.rate else Fraction(0)
        shortest = period * (1 - Fraction(settings.jitter))
        return Phase(
            pattern=Pattern[settings.pattern.upper()],
            ticks=max(self.simulation.ticks(duration), 1) if duration else 0,
            requests=settings.requests or NO_LIMIT,
            first=settings.range.start,
            span=min(settings.range.size(), NO_LIMIT),
            size=settings.request_size,
            stride=settings.stride or settings.request_size,
            run=settings.request_size,
            read_share=settings.read_share,
            period=shortest,
            spread=round(2 * (period - shortest) / self.simulation.tick),
            closed_loop=not settings.rate and settings.pattern != "idle",
        )
