"""The base of the memories."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Protocol, runtime_checkable

from archsim.config.ports import ResponsePort
from archsim.config.simobject import SimObject
from archsim.config.units import show_capacity
from archsim.core.errors import ConfigError
from archsim.core.responder import Responder
from archsim.mem.address_range import AddrRange, RangeParam
from archsim.mem.hierarchy import Holding
from archsim.stats.energy import energy_of
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Formula, Scalar, Statistic, Total, Window, ratio

TRANSFERS = Total(
    "transfers",
    "Movements to or from memory; by the convention of published estimates, an atomic counts as three",
    "Count",
)
DRAM_BYTES = Total("dramBytes", "Bytes moved to or from memory", "Byte")
REQUEST_STATISTICS = (  # They show the RequestCounters of requests.pxd.
    Scalar("readReqs", "Read requests taken", "Count"),
    Scalar("writeReqs", "Write requests taken", "Count"),
    Scalar("atomicReqs", "Atomic requests taken", "Count"),
    Scalar("flushReqs", "Flush requests taken, which move nothing", "Count"),
    Scalar("transfers", TRANSFERS.description, "Count", TRANSFERS),
)
# A memory counts `bytesMoved` before they have moved, so its rate corrects for both edges of the window.
THROUGHPUT = Formula(
    "throughput",
    "Bytes moved per second",
    "(Byte/Second)",
    lambda w: ratio(w["bytesMoved"] + w["bytesCarriedOver"] - w["bytesAhead"], w.seconds),
)


@runtime_checkable
class WriteBuffer(Protocol):
    """A component that answers a request before the writes that it causes have been carried out."""

    @property
    def drain_listeners(self) -> list[Callable[[int], None]]:
        """The functions that are told the tick at which a drain ends, at that tick or before."""

    def drain_writes(self) -> bool:
        """Returns True if no write is left. Otherwise it starts a drain, and returns False."""


@runtime_checkable
class QueueingMemory(Protocol):
    """A memory's component that can say how far it is behind its requests."""

    def bytes_waiting(self) -> tuple[float, float]:
        """Returns the bytes of the reads and of the writes that it has taken and has not yet moved."""


def peak_in(reading: Reading, memory: MemoryObject) -> float:
    """Returns the highest rate that the memory can show in a window, each end of which rounds a transfer to a tick."""
    return memory.peak_bandwidth() * (1 + 2 / max(reading.window.ticks, 1))


THROUGHPUT_BELOW_PEAK = BelowPeak("throughput", "the memory's peak", lambda r: peak_in(r, r.window.owner))


class MemoryObject(Responder, SimObject):
    """The base of the memories, where requests end. A subclass defines `capacity`."""

    abstract = True

    range = RangeParam(None, "Addresses that it holds behind a crossbar; if not given, the crossbar interleaves")

    port = ResponsePort("Takes requests")

    statistics: ClassVar[Sequence[Statistic]] = (energy_of("memory", lambda w: w.owner.joules(w)),)

    def capacity(self) -> int:
        """Returns the bytes that the memory holds."""
        raise ConfigError(f"{self}: {type(self).__name__} must define capacity(self)")

    def peak_bandwidth(self) -> float:
        """Returns the bytes per second that its bus can move, which plans and checks use."""
        return float("inf")

    def bursts_off_the_bus(self, values: Mapping[str, float]) -> float | None:
        """Returns the bursts that it served without its bus, given a dump's statistics, or None if it cannot say."""
        return None

    def joules(self, window: Window) -> float:
        """Returns the energy that it used in a window of its statistics, or nan if it cannot say."""
        return math.nan

    def holdings(self) -> list[Holding]:
        """Returns the addresses that it serves."""
        return [holding_of(self, self.range, self.capacity())]

    def address_range(self) -> builtins.range | None:
        if not isinstance(self.range, AddrRange):
            return builtins.range(self.capacity())
        if self.range.ways > 1:
            raise ConfigError(f"{self}.range = {self.range} is interleaved, so a crossbar must be in front of it")
        return builtins.range(self.range.start, self.holdings()[0].addresses.end)


def holding_of(holder: SimObject, addresses: AddrRange | None, capacity: int) -> Holding:
    """Returns what a memory of some capacity holds: the range that the user has given, or else addresses from 0 on."""
    if addresses is None:
        return Holding(holder, AddrRange(capacity), placed=False)
    if addresses.size() > capacity:
        sizes = f"{show_capacity(addresses.size())}, which is more than its capacity of {show_capacity(capacity)}"
        raise ConfigError(f"{holder}.range = {addresses} has {sizes}")
    return Holding(holder, addresses, placed=True)


def require_power_of_two(member: SimObject, name: str) -> None:
    """Raises ConfigError unless the object's parameter of this name is a power of two."""
    if (value := getattr(member, name)).bit_count() != 1:
        raise ConfigError(f"{member}.{name} is {value}, and must be a power of two")
