"""The values of the flags that every script takes, and of archsim's own --debug flags."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from archsim.config import units
from archsim.config.system import Root
from archsim.core.errors import UserError, excerpt

DEFAULT_TIMELINE_SPANS = 200_000


class Settings(NamedTuple):
    """The values of the common flags, which apply to each simulation that a script instantiates.

    Times stay text here, since their length in ticks depends on the simulation's `root.tick`.
    """

    seed: int | None = None
    param: Sequence[str] = ()  # Each -P PATH=VALUE.
    max_tick: str | None = None
    checkpoint_at: str | None = None
    checkpoint_dir: str | None = None
    restore: str | None = None
    stats_period: str | None = None
    timeline: str | None = None
    timeline_start: str | None = None
    timeline_spans: int | None = None

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> Settings:
        """Picks the common flags out of a parser's result."""
        return cls(**{name: value for name, value in vars(options).items() if name in cls._fields})

    def overridden_by(self, other: Settings) -> Settings:
        """Returns these settings with each flag that `other` gives in its place. The -P flags of both apply."""
        given = {name: value for name, value in other._asdict().items() if value is not None}
        given["param"] = [*self.param, *other.param]
        return self._replace(**given)


class Debugging(NamedTuple):
    """The values of --debug-flags, --debug-start, --debug-end and --debug-file."""

    flags: Sequence[str] = ()
    start: str | None = None
    end: str | None = None
    file: str | None = None  # Relative to the output folder.


def parse_tick(flag: str, text: str | None, root: Root) -> int | None:
    """Returns the tick that a flag's value stands for, which is a number of ticks or a time such as 5ms."""
    if text is None:
        return None
    with suppress(ValueError):
        has_unit = text[-1:].isalpha()
        ticks = units.parse_time(text) // root.tick if has_unit else units.parse_int(text)
        if ticks >= 0:
            return ticks
    raise UserError(f"{flag} takes a number of ticks from 0 up, or a time such as 5ms, not {excerpt(text)}")
