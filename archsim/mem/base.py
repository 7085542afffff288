"""The base of the memories, and the questions that a requester asks about all that lies behind its port."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol, runtime_checkable

from archsim.config.ports import PortRef, ResponsePort
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.core.responder import Responder
from archsim.stats.invariants import BelowPeak, Reading
from archsim.stats.kinds import Formula, Scalar, Total, ratio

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

    port = ResponsePort("Takes requests")

    def capacity(self) -> int:
        """Returns the bytes that the memory holds."""
        raise ConfigError(f"{self}: {type(self).__name__} must define capacity(self)")

    def peak_bandwidth(self) -> float:
        """Returns the bytes per second that its bus can move, which plans and checks use."""
        return float("inf")

    def bursts_off_the_bus(self, values: Mapping[str, float]) -> float | None:
        """Returns the bursts that it served without its bus, given a dump's statistics, or None if it cannot say."""
        return None

    def address_range(self) -> range | None:
        return range(self.capacity())


def behind(port: PortRef, passed: tuple[SimObject, ...] = ()) -> Iterator[SimObject]:
    """Yields every object that the requests of a port can reach, each before the objects behind it.

    `passed` holds the objects on the way so far, so that a circle of wires ends the search.
    """
    for peer in _peers(port):
        if peer not in passed:
            yield peer
            for onward_port in _request_ports(peer):
                yield from behind(onward_port, (*passed, peer))


def responders_behind(port: PortRef) -> list[Responder]:
    """Returns the Responder that answers for each object behind a port."""
    return [as_responder(member) for member in behind(port)]


def as_responder(member: SimObject) -> Responder:
    """Returns the object itself or, if it lacks the mixin, a Responder that gives the default answers."""
    return member if isinstance(member, Responder) else Responder()


def charges_transfers(port: PortRef) -> bool:
    """Returns whether every transfer behind a port is charged to the account of the request that caused it."""
    return all(responder.charges_transfers() for responder in responders_behind(port))


def capacities_behind(port: PortRef, passed: tuple[SimObject, ...] = ()) -> list[int]:
    """Returns, for each wire of a request port, the bytes of the smallest memory to which the wire leads."""
    capacities = []
    for peer in _peers(port):
        addresses = as_responder(peer).address_range()
        onward_ports = _request_ports(peer)
        if addresses is not None:
            if addresses.start != 0:
                raise ConfigError(f"{port} sends addresses from 0 on, but those of {peer} start at {addresses.start}")
            capacities.append(addresses.stop)
        elif onward_ports and peer not in passed:
            further = [size for onward in onward_ports for size in capacities_behind(onward, (*passed, peer))]
            capacities.append(min(further))
        else:
            raise ConfigError(f"{port} leads to {peer}, a {type(peer).__name__}, and to no MemoryObject")
    return capacities


def require_power_of_two(member: SimObject, name: str) -> None:
    """Raises ConfigError unless the object's parameter of this name is a power of two."""
    if (value := getattr(member, name)).bit_count() != 1:
        raise ConfigError(f"{member}.{name} is {value}, and must be a power of two")


def _request_ports(member: SimObject) -> list[PortRef]:
    return [port for port in member.ports() if port.declaration.role == "request"]


def _peers(port: PortRef) -> list[SimObject]:
    return [connection.port.owner for connection in port.connections]
