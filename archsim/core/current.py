"""The simulation that `archsim.simulate()`, `curTick()` and `stats.dump()` refer to."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from archsim.core.errors import ConfigError

if TYPE_CHECKING:
    from pathlib import Path

    from archsim.core.simulation import ExitEvent


class Current(Protocol):
    @property
    def now(self) -> int: ...
    def simulate(self, ticks: int | None = None) -> ExitEvent: ...
    def stats(self) -> dict[str, float]: ...
    def dump_stats(self) -> dict[str, float]: ...
    def reset_stats(self) -> None: ...
    def periodic_dump(self, ticks: int | None) -> None: ...
    def checkpoint(self, folder: str | Path) -> None: ...


_current: Current | None = None


def make_current(simulation: Current | None) -> None:
    global _current
    _current = simulation


def current() -> Current:
    if _current is None:
        raise ConfigError("there is no simulation yet: call archsim.instantiate() first")
    return _current


def current_tick() -> int:
    return 0 if _current is None else _current.now
