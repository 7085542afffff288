"""The questions that an object asks about all that lies behind its memory port, or in front of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, runtime_checkable

from archsim.config.ports import PortRef
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.core.responder import Responder
from archsim.mem.address_range import AddrRange
from archsim.mem.routes import Routes

_MOST_NAMED = 4


class Holding(NamedTuple):
    """Some addresses, as a requester sees them, and who holds them."""

    holder: SimObject  # A memory, or a crossbar that acts as one.
    addresses: AddrRange
    placed: bool  # Whether the user gave the range. If not, it runs from 0 to the holder's capacity.
    routed: bool = False  # Whether a crossbar on the way takes them as they are, and refuses all others.
    bounded: bool = True  # False if the holder also takes every higher address.


@runtime_checkable
class Holder(Protocol):
    """A memory or a crossbar, which can say which addresses it serves."""

    def holdings(self) -> list[Holding]:
        """Returns the addresses that it serves."""


def behind(port: PortRef) -> Iterator[SimObject]:
    """Yields every object that the requests of a port can reach, once, and each before the objects behind it."""
    return reachable([port], "request")


def in_front(member: SimObject, stops: Callable[[SimObject], bool] = lambda _: False) -> Iterator[SimObject]:
    """Yields every object whose requests can reach this one, once. It looks no further than an object that `stops`."""
    return reachable(ports_of(member, "response"), "response", stops)


def reachable(
    ports: Iterable[PortRef], role: str, stops: Callable[[SimObject], bool] = lambda _: False
) -> Iterator[SimObject]:
    """Yields once each object on the wires of these ports, and on from its own ports of this role unless it `stops`."""
    seen: set[SimObject] = set()

    def follow(port: PortRef) -> Iterator[SimObject]:
        for peer in peers(port):
            if peer not in seen:
                seen.add(peer)
                yield peer
                for onward in [] if stops(peer) else ports_of(peer, role):
                    yield from follow(onward)

    return (member for port in ports for member in follow(port))


def ports_of(member: SimObject, role: str) -> list[PortRef]:
    """Returns an object's ports of one role, which is "request" or "response"."""
    return [port for port in member.ports() if port.declaration.role == role]


def peers(port: PortRef) -> list[SimObject]:
    """Returns the object at the far end of each of a port's wires."""
    return [connection.port.owner for connection in port.connections]


def responders_behind(port: PortRef) -> list[Responder]:
    """Returns the Responder that answers for each object behind a port."""
    return [as_responder(member) for member in behind(port)]


def as_responder(member: SimObject) -> Responder:
    """Returns the object itself or, if it lacks the mixin, a Responder that gives the default answers."""
    return member if isinstance(member, Responder) else Responder()


def is_cache(member: SimObject) -> bool:
    """Returns whether an object on a memory wire is a cache."""
    return as_responder(member).caches_lines()


def knows_cache_commands(member: SimObject) -> bool:
    """Returns whether an object takes a cache's commands. A monitor takes them if the object behind it does."""
    responders = map(as_responder, (member, *reachable(ports_of(member, "request"), "request")))
    for responder in responders:
        if not (responder.knows_cache_commands() and responder.only_observes()):
            return responder.knows_cache_commands()
    return False


def is_origin(member: SimObject) -> bool:
    """Returns whether an object makes requests of its own, and takes none."""
    return not ports_of(member, "response")


def charges_transfers(port: PortRef) -> bool:
    """Returns whether every transfer behind a port is charged to the account of the request that caused it."""
    return all(responder.charges_transfers() for responder in responders_behind(port))


def capacities_behind(port: PortRef, passed: tuple[SimObject, ...] = ()) -> list[int]:
    """Returns, for each wire of a request port, the bytes from address 0 on that the wire leads to.

    Where a model that is no crossbar leads to several memories, the smallest counts.
    """
    capacities = []
    for peer in peers(port):
        addresses = as_responder(peer).address_range()
        onward_ports = ports_of(peer, "request")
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


def holdings_of(member: SimObject, passed: tuple[SimObject, ...] = ()) -> list[Holding]:
    """Returns the addresses that an object on a memory wire serves, itself or through the objects behind it."""
    if isinstance(member, Holder):
        holder: Holder = member
        return holder.holdings()
    if addresses := as_responder(member).address_range():
        return [Holding(member, AddrRange(addresses.start, addresses.stop), placed=addresses.start != 0)]
    onward = [peer for port in ports_of(member, "request") for peer in peers(port) if peer not in passed]
    return [holding for peer in onward for holding in holdings_of(peer, (*passed, member))]


def limits_behind(port: PortRef) -> list[Holding]:
    """Returns the only addresses that a port may send, or nothing if any address will do.

    A memory that has no `range`, and no crossbar in front of it, takes any address.
    """
    holdings = [holding for peer in peers(port) for holding in holdings_of(peer)]
    if any(isinstance(member, Holder) for member in in_front(port.owner)):  # That crossbar has done the placing.
        holdings = [
            holding if holding.routed else holding._replace(addresses=AddrRange(holding.addresses.size()))
            for holding in holdings
        ]
    is_limited = all(holding.bounded and (holding.placed or holding.routed) for holding in holdings)
    return holdings if is_limited else []


def routes_to(holdings: list[Holding]) -> Routes | None:
    """Returns a table that only tells whether one of the holdings has an address, or None if there is no holding."""
    return Routes((holding.addresses, 0, False) for holding in holdings) if holdings else None


def describe_holdings(holdings: list[Holding]) -> str:
    """Returns who holds which addresses, for a message."""
    named = [f"{holding.holder} holds {holding.addresses}" for holding in holdings[:_MOST_NAMED]]
    more = len(holdings) - len(named)
    return ", ".join(named) + (f", and {more} more hold others" if more else "")
