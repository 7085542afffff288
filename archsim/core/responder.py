"""The questions that a requester may ask of each object behind its memory port."""

from collections.abc import Iterable
from fractions import Fraction
from typing import TypedDict


class SetLocations(TypedDict):
    """Where the host's memory holds two of a cache's tables, so that a requester can have the host prefetch a set.

    The set of an address starts at `tables[k] + (address >> shift & mask) * strides[k]` in table k.
    """

    tables: list[int]
    strides: list[int]
    shift: int
    mask: int


class Responder:
    """A mixin for a SimObject that takes memory requests: a memory, a cache, or anything that passes requests on.

    Each method answers for this object alone, and archsim.mem.base combines the answers along a port. The defaults
    are safe for a model of which nothing is known, and they also stand for a SimObject without this mixin.
    """

    def address_range(self) -> range | None:
        """Returns the addresses that it holds, or None if it passes requests on to a memory."""
        return None

    def charges_transfers(self) -> bool:
        """Returns whether each transfer that it makes, or that is reported to it, reaches the requester's account."""
        return False

    def needs_request_origin(self) -> bool:
        """Returns whether it may read a request's pc or thread, which cost a requester host time to fill in."""
        return True

    def caches_lines(self) -> bool:
        """Returns whether it is a cache."""
        return False

    def knows_cache_commands(self) -> bool:
        """Returns whether it takes the commands of mem/commands.pxd, which say what a cache's request is for."""
        return False

    def only_observes(self) -> bool:
        """Returns whether every request and response passes through it unchanged, and in no time."""
        return False

    def request_bandwidth_limit(self) -> float:
        """Returns the bytes per second that the requests which it serves can never exceed, or infinity."""
        return float("inf")

    def dram_cycle_time(self) -> Fraction | None:
        """Returns the seconds per memory cycle if it is a DRAM, and otherwise None."""
        return None

    def locate_sets(self) -> SetLocations | None:
        """Returns where the host holds its sets, if it has any. Prefetching them only saves host time."""
        return None

    def replay_warnings(self, source: str) -> Iterable[str]:
        """Returns a warning for each of its settings that needs threads or values, which `source` does not have."""
        return ()
