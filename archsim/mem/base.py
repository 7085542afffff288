"""What every object behind a memory port has."""

from archsim.config.ports import PortRef, ResponsePort
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.stats.kinds import Total

TRANSFERS = Total("transfers", "Movements to or from memory; an atomic makes three", "Count")
DRAM_BYTES = Total("dramBytes", "Bytes moved to or from memory", "Byte")


class MemoryObject(SimObject):
    """Where requests end."""

    abstract = True

    port = ResponsePort("Takes requests")

    def capacity(self) -> int:
        """Bytes of memory."""
        raise ConfigError(f"{self}: {type(self).__name__} must define capacity(self)")


def capacities_behind(port: PortRef, passed: tuple[SimObject, ...] = ()) -> list[int]:
    """For each wire of a request port, the bytes of memory that it leads to, through whatever passes it on."""
    capacities = []
    for peer in (connection.port.owner for connection in port.connections):
        onward = [own for own in peer.ports() if own.declaration.role == "request"]
        if isinstance(peer, MemoryObject):
            capacities.append(peer.capacity())
        elif onward and peer not in passed:
            capacities.append(min(size for own in onward for size in capacities_behind(own, (*passed, peer))))
        else:
            raise ConfigError(f"{port} leads to {peer}, a {type(peer).__name__}, and to no MemoryObject")
    return capacities
