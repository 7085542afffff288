"""What every object behind a memory port has."""

from archsim.config.ports import PortRef
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.stats.kinds import Total

TRANSFERS = Total("transfers", "Movements to or from memory; an atomic makes three", "Count")
DRAM_BYTES = Total("dramBytes", "Bytes moved to or from memory", "Byte")


class MemoryObject(SimObject):
    """A memory, or something that passes requests on to one."""

    abstract = True

    def capacity(self) -> int:
        """Bytes of memory that can be reached through it."""
        raise NotImplementedError


def capacities_behind(port: PortRef) -> list[int]:
    """For each wire of a request port, the bytes of memory at its far end."""
    capacities = []
    for connection in port.connections:
        peer = connection.port.owner
        if not isinstance(peer, MemoryObject):
            raise ConfigError(f"{port} leads to {peer}, a {type(peer).__name__}, which is not a memory")
        capacities.append(peer.capacity())
    return capacities
