"""Refuses a tick so coarse that rounding the tasks' times to it would change the result."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from archsim.config.units import show_time
from archsim.core.arrays import Floats
from archsim.core.errors import ConfigError

MOST_ERROR = 0.01  # Of the time of all computations, and of the time of all transfers.


def rounding_error(seconds: Floats, tick: Fraction) -> Floats:
    """Returns the seconds by which each time moves when it is rounded to the nearest tick."""
    error: Floats = np.abs(np.rint(seconds / float(tick)) * float(tick) - seconds)
    return error


def require_fine_tick(tick: Fraction, what: str, counts: Floats, seconds: Floats, errors: Floats) -> None:
    """Raises ConfigError if the errors are too large a share of the time.

    The arrays have an entry for each task: its number of firings, a firing's time, and that time's rounding.
    """
    total = float((counts * seconds).sum())
    error = float((counts * errors).sum())
    if error > MOST_ERROR * total:
        amount = f"up to {error / total:.0%}" if error < total else "more than their length"
        raise ConfigError(
            f"root.tick is {show_time(tick)}, which is too coarse: "
            f"rounding to it would change the times of the {what} by {amount}"
        )
