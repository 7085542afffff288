"""What every object behind a memory port has."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol, runtime_checkable

from archsim.config.ports import PortRef, ResponsePort
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Formula, Scalar, Total, ratio

TRANSFERS = Total("transfers", "Movements to or from memory; an atomic makes three", "Count")
DRAM_BYTES = Total("dramBytes", "Bytes moved to or from memory", "Byte")
REQUEST_STATISTICS = (  # Of requests.pxd's counters.
    Scalar("readReqs", "Reads", "Count"),
    Scalar("writeReqs", "Writes", "Count"),
    Scalar("atomicReqs", "Atomics", "Count"),
    Scalar("flushReqs", "Flushes, which move nothing", "Count"),
    Scalar("transfers", TRANSFERS.description, "Count", TRANSFERS),
)
# A memory counts `bytesMoved` before they have moved, so its rate corrects for both edges of the window.
THROUGHPUT = Formula(
    "throughput",
    "Bytes moved a second",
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
    """The highest rate that the memory can show in this window, whose two ends each cut a transfer at a whole tick."""
    return memory.peak_bandwidth() * (1 + 2 / max(reading.window.ticks, 1))


THROUGHPUT_BELOW_PEAK = BelowPeak("throughput", "the memory's peak", lambda r: peak_in(r, r.window.owner))


class MemoryObject(SimObject):
    """Where requests end."""

    abstract = True

    port = ResponsePort("Takes requests")

    def capacity(self) -> int:
        """Bytes of memory."""
        raise ConfigError(f"{self}: {type(self).__name__} must define capacity(self)")

    def peak_bandwidth(self) -> float:
        """Bytes a second, for planning."""
        return float("inf")


def behind(port: PortRef, passed: tuple[SimObject, ...] = ()) -> Iterator[SimObject]:
    """Every object that the requests of a port can reach."""
    for peer in (connection.port.owner for connection in port.connections):
        if peer not in passed:
            yield peer
            for own in _request_ports(peer):
                yield from behind(own, (*passed, peer))


def capacities_behind(port: PortRef, passed: tuple[SimObject, ...] = ()) -> list[int]:
    """For each wire of a request port, the bytes of memory that it leads to, through whatever passes it on."""
    capacities = []
    for peer in (connection.port.owner for connection in port.connections):
        onward = _request_ports(peer)
        if isinstance(peer, MemoryObject):
            capacities.append(peer.capacity())
        elif onward and peer not in passed:
            capacities.append(min(size for own in onward for size in capacities_behind(own, (*passed, peer))))
        else:
            raise ConfigError(f"{port} leads to {peer}, a {type(peer).__name__}, and to no MemoryObject")
    return capacities


def require_power_of_two(member: SimObject, name: str) -> None:
    if (value := getattr(member, name)).bit_count() != 1:
        raise ConfigError(f"{member}.{name} is {value}, and must be a power of two")


def _request_ports(member: SimObject) -> list[PortRef]:
    return [port for port in member.ports() if port.declaration.role == "request"]
