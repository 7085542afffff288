"""Statistics: their kinds, stats.txt, and gem5's `stats.dump()` and `stats.reset()`."""

from archsim.core.current import current
from archsim.stats.reader import read_stats

__all__ = ["dump", "periodic_dump", "read_stats", "reset", "values"]


def dump() -> dict[str, float]:
    """Appends a block to the current simulation's stats.txt, and returns its values by name."""
    return current().dump_stats()


def periodic_dump(ticks: int | None) -> None:
    """Dumps and resets at every multiple of `ticks`, as gem5's periodic dump does. None stops that."""
    current().periodic_dump(ticks)


def reset() -> None:
    """Zeroes the current simulation's counters."""
    current().reset_stats()


def values() -> dict[str, float]:
    """Returns the current simulation's statistics by name, without adding a block to stats.txt."""
    return current().stats()
