"""Tells from a few looks at the tasks of some collectives what pace those keep, and how steadily.

A task's *period* is the time from one of its firings to the next, and a collective's *step* is the period of its median
task. In a ring all periods soon become equal. In a tree they waver, since flows meet on the links in ever new orders,
and tasks near the leaves run ahead of the others.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.core.arrays import Bools, Floats, Ints, Rows

LOOKS = 4  # They bound three windows of time.
# These are columns of the engine's progress.
LOOK = np.dtype([("started", np.uint64), ("ended", np.uint64), ("since", np.uint64), ("stalls", np.uint32)])


class Collectives:
    """Says which collective each of some tasks is part of, and summarises the tasks' values by collective."""

    def __init__(self, collective_of_task: Ints) -> None:
        _, self.of_task, self._sizes = np.unique(collective_of_task, return_inverse=True, return_counts=True)

    def mean(self, values: Floats, weights: Floats | None = None) -> Floats:
        """Returns each collective's mean, which may be weighted."""
        if weights is None:
            return np.bincount(self.of_task, values) / self._sizes
        return np.bincount(self.of_task, values * weights) / np.bincount(self.of_task, weights)

    def median(self, values: Floats) -> Floats:
        """Returns each collective's middle value, or the higher of the two in the middle."""
        middles = np.cumsum(self._sizes) - (self._sizes + 1) // 2
        medians: Floats = values[np.lexsort((values, self.of_task))[middles]]
        return medians


class Pace(NamedTuple):
    """How some tasks have been firing. All times are ticks."""

    moving: Ints  # The positions of the tasks that it is about.
    collectives: Collectives  # Of the moving tasks.
    periods: Floats  # For each moving task.
    runs_ahead: Bools  # For each moving task, whether it has been faster than its collective in every window.
    steps: Floats  # For each collective.
    # For each collective, the share by which its steps differ between windows, or its tasks stray from their periods.
    waverings: Floats
    stray: float  # The most by which a task has fallen behind its period, unless it runs ahead of its collective.
    window: int  # The firings of the median task between the last two looks.

    @property
    def step(self) -> float:
        """The period of the slowest task. A skip lasts a whole number of these, so that task is not rounded down."""
        return float(self.periods.max())


def measure_steady_pace(
    looks: Rows, collective_of_task: Ints, is_barred: Bools, now: int, loosest: float
) -> Pace | None:
    """Returns the pace of the firing tasks of all steady collectives, or None if no collective is steady.

    `looks` has a row for each look, of which the last is now, and a column for each task. A collective is steady if
    none of its tasks is barred, those that fire do so in every window, and it wavers by at most `loosest`.
    """
    fires = looks["started"][1:] > looks["started"][:-1]  # In each window.
    has_fired = fires.any(axis=0)
    is_unsteady = np.zeros(collective_of_task.max() + 1, bool)
    is_unsteady[collective_of_task[is_barred | (has_fired & ~fires.all(axis=0))]] = True
    while len(moving := np.flatnonzero(has_fired & ~is_unsteady[collective_of_task])):
        pace = _measure_pace(looks, collective_of_task, moving, now)
        wavers = pace.waverings[pace.collectives.of_task] > loosest
        if not wavers.any():
            return pace
        is_unsteady[collective_of_task[moving[wavers]]] = True
    return None


def _measure_pace(looks: Rows, collective_of_task: Ints, moving: Ints, now: int) -> Pace:
    """Returns the pace of the tasks at the positions `moving`, which have fired in every window."""
    started = looks["started"][:, moving]
    since = looks["since"][:, moving]
    firings = (started - started[0]).astype(float)  # These two count from the first look.
    ticks = (since - since[0]).astype(float)
    collectives = Collectives(collective_of_task[moving])
    periods = ticks[-1] / firings[-1]
    periods_by_window = np.diff(ticks, axis=0) / np.diff(firings, axis=0)

    # A task whose period wavers about the median keeps in step. The mean of such tasks is a better measure of its
    # period than its own.
    median = collectives.median(periods)[collectives.of_task]
    runs_ahead = periods_by_window.max(axis=0) < median
    in_step = ~runs_ahead & (periods_by_window.min(axis=0) <= median)
    weights = in_step * firings[-1]
    steps = collectives.mean(periods, weights)
    # A task that has had to wait is slow only because others are, and its waits will hold it back as far as needed. So
    # only the last window counts against a slower task, and only if the task never waited in it.
    has_waited = looks["stalls"][-1, moving] != looks["stalls"][-2, moving]
    own_step = steps[collectives.of_task]
    if_slower = np.where(has_waited, own_step, np.minimum(periods, periods_by_window[-1]))
    periods = np.select([runs_ahead, in_step], [periods, own_step], if_slower)

    steps_by_window = [collectives.mean(in_window, weights) for in_window in periods_by_window]
    lags = ticks - firings * periods  # At each look.
    between_windows = np.ptp(steps_by_window, axis=0) / steps
    about_periods = collectives.mean(np.ptp(lags, axis=0) / ticks[-1])
    waverings = np.maximum(between_windows, about_periods)

    # A task has also fallen behind if its next firing is overdue, or if ever more of its firings are in flight.
    fallen_behind = (lags - np.minimum.accumulate(lags))[:, ~runs_ahead]
    overdue = (np.uint64(now) - since[-1]) - periods
    in_flight = (started - looks["ended"][:, moving]).astype(float)
    piled_up = (np.ptp(in_flight, axis=0) - 1) * periods
    stray = max(fallen_behind.max(), overdue.max(), piled_up.max())
    window = int(np.sort(firings[-1] - firings[-2])[len(moving) // 2])
    return Pace(moving, collectives, periods, runs_ahead, steps, waverings, float(stray), window)
