"""What a trace player and a generator share: their port, their statistics and their rows of the summary."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import ClassVar, NoReturn

import numpy as np

from archsim.config.ports import RequestPort
from archsim.config.system import Workload
from archsim.config.trace_point import TracePoint
from archsim.config.units import brief_seconds
from archsim.core.arrays import AnyArray
from archsim.core.component import Command
from archsim.core.errors import ConfigError
from archsim.mem.base import MemoryObject, QueueingMemory, WriteBuffer, peak_in
from archsim.mem.cache.cache import MemSideCache
from archsim.mem.cache.levels import SHARING_WARNING, rivals_of
from archsim.mem.hierarchy import (
    behind,
    describe_holdings,
    holdings_of,
    is_cache,
    limits_behind,
    peers,
    responders_behind,
    routes_to,
)
from archsim.mem.routes import Routes
from archsim.mem.traffic.requester import Requester
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Distribution, Formula, Scalar, Statistic, Window, ratio

BYTES_PER_GB = 1e9
_MOST_MEMORIES_LISTED = 8  # In the summary. More are summed.


def rate_of(*counters: str) -> Callable[[Window], float]:
    """Returns a function that gives the counters' sum per second, over the part of a window before the source ended."""

    def compute(window: Window) -> float:
        at_work = window.seconds * ratio(window.ticks - window["idleTicks"], window.ticks)
        return ratio(sum(window[name] for name in counters), at_work)

    return compute


def _peak_without_a_cache(reading: Reading) -> float:
    """Returns the memory's peak bandwidth if every byte of the source's crossed its bus, and otherwise infinity."""
    memory = reading.window.owner.uncached_memory()
    if memory is None or memory.bursts_off_the_bus(reading.values) != 0:
        return math.inf
    return peak_in(reading, memory)


class TrafficSource(Workload):
    """The base of what sends a memory system requests without running a program."""

    abstract = True
    parameter_only = False

    port = RequestPort("To a cache, a crossbar or a memory")

    statistics: ClassVar[Sequence[Statistic]] = (
        Scalar("numPackets", "Requests sent", "Count"),
        Scalar("numFetches", "Requests sent that are instruction fetches, which count as reads", "Count"),
        Scalar("numSkipped", "Records not sent: those that move no data, and fetches if they are off", "Count"),
        Scalar("numDelayed", "Requests held back past their time, not counting those due at 0", "Count"),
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
        Formula(
            "sharedWrittenLines",
            "Requests for a line that another requester's cache held, one of the two having written it",
            "Count",
            lambda w: w["sharedWrittenLines"] if w.owner._rivals else None,
        ),
        Distribution("readLatency", "Time from first offering a read to its answer", "Tick"),
        Formula("readBW", "Bytes read per second", "(Byte/Second)", rate_of("bytesMovedByReads")),
        Formula("writeBW", "Bytes written per second", "(Byte/Second)", rate_of("bytesMovedByWrites")),
        Formula(
            "bandwidth",
            "Bytes read and written per second; with no cache, counted as the memory moves them",
            "(Byte/Second)",
            rate_of("bytesMovedByReads", "bytesMovedByWrites"),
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

    @property
    def requester(self) -> Requester:
        """The compiled model."""
        assert isinstance(self._component, Requester)
        return self._component

    def validate(self) -> None:
        for holding in holdings_of(peers(self.port)[0]):
            if holding.addresses.ways > 1 and not holding.routed:
                raise ConfigError(f"{holding.holder}.range is interleaved, so a crossbar must be in front of it")

    def init(self) -> None:
        self._lead_at_reset = (0.0, 0.0)
        self._rivals = [cache for cache in rivals_of(self) if isinstance(cache, MemSideCache)]
        self.requester.watch([cache._component for cache in self._rivals])
        for buffers in self._write_buffers():
            for buffer in buffers:
                buffer.drain_listeners.append(self.requester.drained)

    def restored(self) -> None:
        if self.read_counters()["sharedWrittenLines"].any():
            self.warn_of_sharing()

    def warn_of_sharing(self) -> None:
        """Says that its requests pass by a cache that holds their lines."""
        self.simulation.warn(SHARING_WARNING)

    def addresses_to_check(self) -> Routes | None:
        """Returns the addresses that it may send, if a memory has a range and no crossbar checks it."""
        return routes_to([holding for holding in limits_behind(self.port) if not holding.routed])

    def refuse_address(self, address: int) -> NoReturn:
        """Raises the error for a request to an address that nobody holds."""
        holders = describe_holdings(limits_behind(self.port))
        raise ConfigError(f"{self} asks for the address {address:#x}, which nobody holds: {holders}")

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
        """Returns whether every write has reached its end. If not, it starts to drain the caches, or else the memories.

        Beside other work, nothing is drained: that would change how the memories serve that work, or would charge
        everyone's writes to the source that ends last.
        """
        if not self.is_alone():
            return True
        # Each list is built whole, so that the channels drain at the same time.
        return all(all([buffer.drain_writes() for buffer in buffers]) for buffers in self._write_buffers())  # noqa: C419

    def ended(self, requests: int) -> None:
        """Ends its work. The compiled model calls this once all of its requests have completed."""
        self.simulation.end(self)

    def waiting_for(self) -> list[str]:
        return [f"{self} waits for {self.port.connections[0]} to answer or to take a request"]

    def uncached_memory(self) -> MemoryObject | None:
        """Returns the memory, if every request goes straight to it."""
        first = next((each for each in responders_behind(self.port) if not each.only_observes()), None)
        return first if isinstance(first, MemoryObject) else None

    def own_values(self, values: Mapping[str, float]) -> dict[str, float]:
        """Returns its statistics by their own names, given all statistics by their full names."""
        prefix = f"{self}."
        return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}

    def mean_in_flight(self, values: Mapping[str, float]) -> float:
        """Returns the mean number of its requests that were waiting or in flight, by Little's law."""
        waited = 0.0
        for kind in ("Read", "Write"):
            if completed := values[f"{self}.total{kind}s"]:
                waited += values[f"{self}.avg{kind}Latency"] * completed
        return ratio(waited, values["simTicks"])

    def rate_rows(self, values: Mapping[str, float]) -> Iterator[tuple[str, str]]:
        """Yields the summary's rows for its bandwidth and its latency."""
        own = self.own_values(values)
        if own["totalReads"] + own["totalWrites"] and values["simTicks"]:
            yield "bandwidth", f"{own['bandwidth'] / BYTES_PER_GB:.4g} GB/s"
        if own["totalReads"]:
            yield "read latency", brief_seconds(own["avgReadLatency"] / values["simFreq"])

    def brief_row(self, values: Mapping[str, float], *first: str) -> tuple[str, str]:
        """Returns its one row of a summary that has several sources. `first` is what stands before its rates."""
        own = self.own_values(values)
        rates = [f"{text} per read" if label == "read latency" else text for label, text in self.rate_rows(values)]
        parts = [*first, f"{own['totalReads'] + own['totalWrites']:,} requests", *rates]
        return self.path().removeprefix("system."), ", ".join(parts)

    def is_alone(self) -> bool:
        """Returns whether it is the only workload of its simulation."""
        *_, root = self.ancestors()
        return not any(isinstance(member, Workload) and member is not self for member in root.descendants())

    def sources(self) -> list[TrafficSource]:
        """Returns all the sources of its simulation."""
        *_, root = self.ancestors()
        return [member for member in root.descendants() if isinstance(member, TrafficSource)]

    def memory_rows(self, values: Mapping[str, float]) -> Iterator[tuple[str, str]]:
        """Yields the summary's rows for the memories of all the sources. Only the last source shows them."""
        sources = self.sources()
        if self is not sources[-1]:
            return
        members = dict.fromkeys(member for source in sources for member in behind(source.port))
        memories = [member for member in members if f"{member}.bytesMoved" in values]
        if len(memories) > _MOST_MEMORIES_LISTED:
            moved = [values[f"{memory}.bytesMoved"] for memory in memories]
            yield (
                "memories",
                f"{sum(moved):,} bytes moved; from {min(moved):,} to {max(moved):,} by each of {len(moved)}",
            )
            return
        for memory in memories:
            text = f"{values[f'{memory}.bytesMoved']:,} bytes moved"
            row_hit_rate = values.get(f"{memory}.rowHitRate", math.nan)
            if row_hit_rate >= 0:  # It is nan for a memory that is no DRAM, or that has moved nothing.
                text += f", {row_hit_rate:.1%} row hits"
            if len(memories) > 1:
                yield memory.path().removeprefix("system."), text
            elif row_hit_rate >= 0:
                yield "DRAM", text

    def above_peak(self, values: Mapping[str, float]) -> Iterator[str]:
        """Yields an explanation if a DRAM's write queue has raised the bandwidth above the DRAM's peak."""
        memory = self.uncached_memory()
        if memory is None:
            return
        absorbed = memory.bursts_off_the_bus(values)
        if absorbed and values[f"{self}.bandwidth"] > memory.peak_bandwidth():
            peak = f"{memory.peak_bandwidth() / BYTES_PER_GB:.3g} GB/s"
            cause = f"{absorbed:,} bursts hit in its write queue and never used the bus"
            yield f"the bandwidth is above the DRAM's {peak}, because {cause}"

    def _write_buffers(self) -> tuple[list[WriteBuffer], list[WriteBuffer]]:
        """Returns the components behind the port that answer writes early: those of the caches, and the others."""
        caches: list[WriteBuffer] = []
        others: list[WriteBuffer] = []
        for member in behind(self.port):
            component: object = member._component
            if isinstance(component, WriteBuffer):
                (caches if is_cache(member) else others).append(component)
        return caches, others

    def _lead(self) -> tuple[float, float]:
        """Returns, for reads and for writes, the bytes that the memory has moved less the bytes that have completed.

        A read moves before it completes, and a DRAM controller completes a write before it moves. Rates that
        counted completions would therefore exceed the memory's peak in a short window.
        """
        memory = self.uncached_memory()
        if memory is None or not isinstance(memory._component, QueueingMemory):
            return 0.0, 0.0
        reads_in_flight, writes_in_flight = self.requester.bytes_in_flight()
        reads_waiting, writes_waiting = memory._component.bytes_waiting()
        return reads_in_flight - reads_waiting, writes_in_flight - writes_waiting
