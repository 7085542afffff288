"""Decides how far tasks that fire at a steady pace can be moved on, without simulating their firings."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from archsim.cluster.run.engine import Engine, Phase
from archsim.cluster.run.pace import Pace
from archsim.cluster.run.scout import last_undisturbed_tick
from archsim.cluster.run.tables import FIRST, EngineTables
from archsim.core.arrays import Floats, Ints
from archsim.core.events import LAST_TICK

SHORTEST_SKIP = 8  # Steps.
MOST_ROUNDS = 64  # Of holding tasks back. If a delay spreads further than this, the pace is about to change.
# The waits may cost a collective's tasks this share of the tolerance on average. The tasks that end it lose most.
HOLDING_BACK = 1 / 3
_FLOAT_ERROR = 1e-6  # Firings.


class SkipPlan(NamedTuple):
    """A stretch of time, and the firings that would happen in it."""

    ticks: int
    latest: float  # The most ticks that the skip may take, if its links need longer.
    firings: Ints  # For each moving task.


class SkipPlanner:
    """Plans a skip from now on, for the `moving` tasks, which are numbers in the lowered graph and have this `pace`."""

    def __init__(self, engine: Engine, tables: EngineTables, moving: Ints, pace: Pace, tolerance: float) -> None:
        self._engine = engine
        self._tables = tables
        self._rows = tables.rows
        self._moving = moving
        self._pace = pace
        self._tolerance = tolerance
        self._progress = engine.state["progress"].array[FIRST:]
        self._started = self._progress["started"].astype(np.int64)
        self._ended = self._progress["ended"].astype(np.int64)
        self._is_moving = np.zeros(len(self._rows), bool)
        self._is_moving[moving] = True

        self._all_waits = tables.waits.array
        wait_counts = np.diff(tables.tasks.array["first_wait"][FIRST:])
        waiters = np.repeat(np.arange(len(self._rows)), wait_counts)
        positions = np.flatnonzero(self._is_moving[waiters])
        self._waits = self._all_waits[positions]  # Those of the moving tasks,
        self._waiters = waiters[positions]  # and the task that has each.

    def plan(self, now: int) -> SkipPlan | None:
        """Returns the longest skip that keeps within the tolerance, or None if there is none."""
        pace = self._pace
        steps = int((self._room() * pace.periods).min() / pace.step)
        if not self._is_long_enough(steps):
            return None
        leeway = 1 + self._tolerance
        limit = min(now + math.ceil(steps * pace.step * leeway), LAST_TICK - 1)
        undisturbed = last_undisturbed_tick(self._engine, self._tables, self._is_moving, limit) - now
        steps = min(steps, int(undisturbed / leeway / pace.step))
        while self._is_long_enough(steps):
            ticks = steps * pace.step
            firings = self._firings_within_waits(ticks / pace.periods)
            if firings is not None:
                return SkipPlan(round(ticks), min(ticks * leeway, undisturbed), firings)
            steps //= 2
        return None

    def _is_long_enough(self, steps: int) -> bool:
        """Returns whether a skip of so many steps pays, and whether the tasks' straying is small beside it."""
        return steps >= SHORTEST_SKIP and self._pace.stray <= self._tolerance * steps * self._pace.step

    def _room(self) -> Ints:
        """Returns how many firings each moving task may skip, before anything would happen that has not been seen."""
        rows = self._rows[self._moving]
        parts = rows["parts"].astype(np.int64)
        last_part = (self._started[self._moving] - 1) % parts
        # The first `longer` parts have a byte more, which changes the pace if they are only a few bytes.
        shrinks = (last_part < rows["longer"]) & (rows["size"] * self._tolerance < 1)
        parts_alike = np.where(shrinks, rows["longer"], parts)
        room = np.zeros(len(self._rows), np.int64)
        room[self._moving] = parts_alike - last_part - 2  # The last of them is simulated.

        # A task that stands still must not come to the end of its wait.
        waiting = self._progress[(self._progress["phase"] == Phase.WAITING) & ~self._is_moving]
        awaited = self._all_waits["on"][waiting["cursor"]].astype(np.int64) - FIRST
        np.minimum.at(room, awaited, waiting["need"].astype(np.int64) - self._ended[awaited] - 1)
        return room[self._moving]

    def _firings_within_waits(self, at_their_pace: Floats) -> Ints | None:
        """Returns whole numbers of firings near these, in which no task overtakes one that it waits for.

        It returns None if they are not near enough: if rounding moves any task by more than the tolerance, or if the
        waits hold a collective's tasks back by too much.
        """
        rounded = np.rint(at_their_pace)
        if (abs(rounded - at_their_pace) > self._tolerance * at_their_pace + _FLOAT_ERROR).any():
            return None
        firings = np.zeros(len(self._rows), np.int64)
        firings[self._moving] = rounded
        for _ in range(MOST_ROUNDS):
            allowed = self._allowed_by_waits(firings)
            overtakes = firings[self._waiters] > allowed
            if not overtakes.any():
                return firings[self._moving] if firings[self._moving].all() else None
            np.minimum.at(firings, self._waiters[overtakes], allowed[overtakes])
            held_back = self._pace.collectives.mean(1 - firings[self._moving] / rounded)
            if held_back.max() > HOLDING_BACK * self._tolerance:
                break
        return None

    def _allowed_by_waits(self, firings: Ints) -> Ints:
        """Returns how many more firings each wait lets its task start, once all tasks have skipped `firings`.

        Firing j needs (scale * j + offset) // divisor * each firings, or else all, of the task that it waits for.
        """
        waits = self._waits
        awaited = waits["on"].astype(np.int64) - FIRST
        ended = self._ended[awaited] + firings[awaited]
        last_firing = ((ended // waits["each"] + 1) * waits["divisor"] - 1 - waits["offset"]) // waits["scale"]
        allowed = last_firing + 1 - self._started[self._waiters]
        return np.where(ended < self._rows["count"][awaited], allowed, firings[self._waiters])
