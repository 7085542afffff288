"""The simulation that `archsim.simulate()`, `curTick()` and `stats.dump()` refer to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from archsim.core.errors import ConfigError

if TYPE_CHECKING:
    from pathlib import Path

    from archsim.core.simulation import ExitEvent


class Current(Protocol):
    """What the public front needs of an instantiated simulation. `runtime` implements it."""

    @property
    def now(self) -> int:
        """The current tick."""

    def simulate(self, ticks: int | None = None) -> ExitEvent:
        """Runs for `ticks` from now, or to the end."""

    def stats(self) -> dict[str, float]:
        """Returns the statistics by name, without a dump."""

    def dump_stats(self) -> dict[str, float]:
        """Adds a block to stats.txt, and returns its values by name."""

    def reset_stats(self) -> None:
        """Zeroes the counters."""

    def periodic_dump(self, ticks: int | None) -> None:
        """Dumps and resets at every multiple of `ticks`. None stops that."""

    def checkpoint(self, folder: str | Path) -> None:
        """Saves the simulation's state in a folder."""


_current: Current | None = None


def make_current(simulation: Current | None) -> None:
    """Sets the current simulation. None means that there is none."""
    global _current
    _current = simulation


def current() -> Current:
    """Returns the current simulation, or raises ConfigError if there is none."""
    if _current is None:
        raise ConfigError("there is no simulation yet: call archsim.instantiate() first")
    return _current


def current_tick() -> int:
    """Returns the current simulation's tick, or 0 if there is none."""
    return 0 if _current is None else _current.now
