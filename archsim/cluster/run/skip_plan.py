"""Decides how far tasks that fire at a steady pace can be moved on, without simulating their firings.

A skip must end before a task's last firing, since the pace changes there. Tasks that run ahead of their collective
would thus cut it short. So a skip that can borrow time may *overrun* such tasks: they stop before their last firing,
and the others go on. In truth the others might speed up from then on, which counts towards the skip's error.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from archsim.cluster.run.allowance import Allowance
from archsim.cluster.run.engine import Engine, Flag, Phase
from archsim.cluster.run.isolation import is_isolated
from archsim.cluster.run.pace import Pace
from archsim.cluster.run.scout import last_undisturbed_tick
from archsim.cluster.run.tables import FIRST, NONE, EngineTables
from archsim.core.arrays import Bools, Ints, Rows

SHORTEST_SKIP = 8  # Steps.
LONGEST_PATTERN = 16  # Steps: those of eight ranks in a host, with two slices each.
MOST_ROUNDS = 64  # Of holding tasks back. If a delay spreads further than this, the pace is about to change.
# The waits may cost a collective's tasks this share of the error on average. The tasks that end it lose most.
HOLDING_BACK = 1 / 3
OVERRUNNING = 3 / 4  # An overrun may take this share of the time that a skip can borrow.
MOST_OVERRUN = 1 / 8  # The share of a collective's other tasks that may be overrun, besides those that run ahead.
_FLOAT_ERROR = 1e-6  # Firings.


class SkipPlan(NamedTuple):
    """A stretch of time, and the firings that would happen in it."""

    ticks: int
    latest: float  # The most ticks that the skip may take, if its links need longer.
    firings: Ints  # For each moving task.
    error: float  # An estimate of the ticks by which it may be wrong.


class StepwiseWaits:
    """The waits that stepwise tasks have, and those for such tasks. All tasks are numbers in the lowered graph."""

    def __init__(self, tables: EngineTables) -> None:
        wait_counts = np.diff(tables.tasks.array["first_wait"][FIRST:])
        waiters = np.repeat(np.arange(len(tables.rows)), wait_counts)
        awaited = tables.waits.array["on"][: len(waiters)].astype(np.int64) - FIRST
        is_stepwise = tables.rows["flags"] & np.uint32(Flag.STEPWISE) != 0
        self.positions = np.flatnonzero(is_stepwise[waiters] | is_stepwise[awaited])  # In the engine's table.
        self.rows = tables.waits.array[self.positions]
        self.waiters = waiters[self.positions]
        self.awaited = awaited[self.positions]


class SkipPlanner:
    """Plans a skip from now on, for the `moving` tasks, which are numbers in the lowered graph and have this `pace`."""

    def __init__(
        self, engine: Engine, tables: EngineTables, waits: StepwiseWaits, moving: Ints, pace: Pace, allowance: Allowance
    ) -> None:
        self._engine = engine
        self._tables = tables
        self._waits = waits
        self._moving = moving
        self._pace = pace
        self._allowance = allowance
        self._progress = engine.state["progress"].array[FIRST:]
        self._is_moving = np.zeros(len(tables.rows), bool)
        self._is_moving[moving] = True

    def plan(self, now: int, is_restless: Bools) -> SkipPlan | None:
        """Returns the longest skip that keeps within the allowance, or None if there is none.

        `is_restless` says which other stepwise tasks have fired while the pace was measured, or are being skipped.
        """
        step = self._pace.step
        steps = int(self._most_ticks() / step)
        if not self._is_promising(steps):
            return None
        leeway = 1 + self._allowance.tolerance
        limit = min(now + math.ceil(steps * step * leeway), self._tables.end_of_epoch - 1)
        if not is_isolated(self._engine, self._tables, self._moving, self._room, is_restless):
            if is_restless.any():
                return None
            limit = last_undisturbed_tick(self._engine, self._tables, self._is_moving, limit)
        undisturbed = limit - now
        steps = min(steps, int(undisturbed / leeway / step))
        while self._is_promising(steps := self._in_whole_patterns(steps)):
            ticks = steps * step
            of_overrun = self._error_of_overrun(ticks)
            if found := self._firings_within_waits(ticks, self._allowance.for_pace(ticks, of_overrun)):
                firings, error = found
                return SkipPlan(round(ticks), min(ticks * leeway, undisturbed), firings, error + of_overrun)
            overrun = steps - int(self._first_stop / step)
            steps -= max(overrun // 2, min(overrun, SHORTEST_SKIP)) if overrun > 0 else (steps + 1) // 2
        return None

    def _in_whole_patterns(self, steps: int) -> int:
        """Returns so many steps; or if the hops' latencies differ by more than a skip may err, a multiple of a pattern.

        For example, on a ring with eight ranks in each host, every eighth step of a task waits for a hop between hosts.
        A skip that ended elsewhere in that pattern could be wrong by such a hop. The windows looked steady, so they
        hold whole patterns.
        """
        rows = self._tables.rows[self._moving]
        latencies = rows["latency"][rows["lane"] != NONE]
        spread = float(np.ptp(latencies)) if len(latencies) else 0
        if spread <= self._allowance.for_pace(steps * self._pace.step):
            return steps
        return steps - steps % min(2 ** round(math.log2(self._pace.window)), LONGEST_PATTERN)

    def _is_promising(self, steps: int) -> bool:
        """Returns whether a skip of so many steps pays, and whether the pace is steady enough for it."""
        ticks = steps * self._pace.step
        return steps >= SHORTEST_SKIP and self._error_of_pace(ticks) <= self._allowance.for_pace(ticks)

    def _error_of_pace(self, ticks: float) -> float:
        """Returns the ticks by which a skip may be wrong because the pace is not quite steady."""
        return max(float(self._pace.waverings.max()) * ticks, self._pace.stray)

    # How far the tasks may go.

    @cached_property
    def _room(self) -> Ints:
        """How many firings each moving task may skip, before anything would happen that has not been seen."""
        rows = self._tables.rows[self._moving]
        parts = rows["parts"].astype(np.int64)
        last_part = (self._progress["started"][self._moving].astype(np.int64) - 1) % parts
        # The first `longer` parts have a byte more, which changes the pace if they are only a few bytes.
        shrinks = (last_part < rows["longer"]) & (rows["size"] * self._allowance.tolerance < 1)
        parts_alike = np.where(shrinks, rows["longer"], parts)
        room: Ints = parts_alike - last_part - 2  # The last of them is simulated.

        # A task that stands still must not come to the end of its wait.
        waits = self._waits
        standing = np.flatnonzero(self._is_moving[waits.awaited] & ~self._is_moving[waits.waiters])
        waiters = self._progress[waits.waiters[standing]]
        is_at_wait = (waiters["phase"] == Phase.WAITING) & (waiters["cursor"] == waits.positions[standing])
        awaited = waits.awaited[standing[is_at_wait]]
        lacking = waiters["need"][is_at_wait].astype(np.int64) - self._progress["ended"][awaited].astype(np.int64)
        np.minimum.at(room, np.searchsorted(self._moving, awaited), lacking - 1)
        return room

    @cached_property
    def _first_stop(self) -> float:
        """The ticks until the first task has used up its room."""
        return float((self._room * self._pace.periods).min())

    @cached_property
    def _last_stop(self) -> float:
        """The ticks until a task has used up its room, and may not be overrun."""
        pace = self._pace
        if not self._allowance.spare or self._first_stop <= 0:
            return self._first_stop
        stops = self._room * pace.periods
        last_stop = stops[~self._may_be_overrun()].min(initial=math.inf)
        for collective in set(pace.collectives.of_task[pace.runs_ahead].tolist()):
            others = stops[(pace.collectives.of_task == collective) & ~pace.runs_ahead]
            last_stop = min(last_stop, np.sort(others)[int(MOST_OVERRUN * (len(others) - 1))])
        return float(last_stop)

    def _may_be_overrun(self) -> Bools:
        """Returns which moving tasks may be overrun.

        Such a task is in a collective of which some tasks run ahead, has parts of one size, and holds up nothing but
        moving tasks and its collective's end.
        """
        collectives = self._pace.collectives.of_task
        is_uneven = np.bincount(collectives, self._pace.runs_ahead)[collectives] > 0
        rows = self._tables.rows[self._moving]
        may_shrink = (rows["longer"] > 0) & (rows["size"] * self._allowance.tolerance < 1)
        waits = self._waits
        is_own_end = waits.waiters == self._tables.graph.lowered.collective_of[waits.awaited]
        holds_up_others = np.isin(
            self._moving, waits.awaited[~self._is_moving[waits.waiters] & ~is_own_end], kind="table"
        )
        may_be_overrun: Bools = is_uneven & ~may_shrink & ~holds_up_others
        return may_be_overrun

    def _most_ticks(self) -> float:
        """Returns the length of the longest skip that the tasks have room for, with an overrun if that is allowed."""
        for_overrun = OVERRUNNING * self._allowance.tolerance * self._allowance.spare
        if self._error_of_overrun(self._last_stop) <= for_overrun:
            return self._last_stop
        return self._first_stop + for_overrun / self._headroom

    def _error_of_overrun(self, ticks: float) -> float:
        """Returns the most ticks that the other tasks could gain in a skip of this length, once the first has ended."""
        return (ticks - self._first_stop) * self._headroom if ticks > self._first_stop else 0

    @cached_property
    def _headroom(self) -> float:
        """The largest share by which a collective's step could shrink, before its flows that go on filled a link."""
        rows = self._tables.rows[self._moving]
        has_flow = (rows["lane"] != NONE) & (self._room * self._pace.periods >= self._last_stop)
        flow_of_hop, links = self._tables.network_lanes.hops_of(rows["lane"][has_flow].astype(np.int64) - FIRST)
        capacities = self._tables.link_capacities()
        ticks = (rows["size"] * rows["stretch"])[has_flow][flow_of_hop] / capacities[links]
        collectives = self._pace.collectives.of_task[has_flow][flow_of_hop]
        pairs, pair_of_hop = np.unique(collectives * len(capacities) + links, return_inverse=True)
        shortest_steps = np.zeros(len(self._pace.steps))
        np.maximum.at(shortest_steps, pairs // len(capacities), np.bincount(pair_of_hop, ticks))
        return max(0, float((1 - shortest_steps / self._pace.steps).max()))

    # The firings.

    def _firings_within_waits(self, ticks: float, most_error: float) -> tuple[Ints, float] | None:
        """Returns the tasks' firings in so many ticks, in which none overtakes one that it waits for, and their error.

        It returns None if the error is too large. That comes from the pace, from rounding to whole firings, and from
        the waits, which hold some tasks back.
        """
        at_their_pace = np.minimum(ticks / self._pace.periods, self._room)
        rounded = np.rint(at_their_pace)
        of_rounding = float(((abs(rounded - at_their_pace) - _FLOAT_ERROR) * self._pace.periods).max())
        error = max(self._error_of_pace(ticks), of_rounding)

        own = np.flatnonzero(self._is_moving[self._waits.waiters])
        waits = _OpenWaits(self._waits, own, self._progress, self._tables.rows, self._moving)
        firings = rounded.astype(np.int64)
        # A task that runs ahead loses nothing until it is held back behind its collective.
        in_step = np.minimum(rounded, np.ceil(ticks / self._pace.steps[self._pace.collectives.of_task]))
        for _ in range(MOST_ROUNDS):
            if error > most_error or not firings.all():
                break
            if not waits.hold_back(firings):
                return firings, error
            held_back = self._pace.collectives.mean(np.maximum(0, 1 - firings / in_step)).max()
            error = max(error, held_back * ticks / HOLDING_BACK)
        return None


class _OpenWaits:
    """The waits of the moving tasks, with how far both sides of each wait are now."""

    def __init__(self, waits: StepwiseWaits, own: Ints, progress: Rows, tasks: Rows, moving: Ints) -> None:
        waiters = waits.waiters[own]
        awaited = waits.awaited[own]
        self._rows = waits.rows[own]
        self._started = progress["started"][waiters].astype(np.int64)
        self._ended = progress["ended"][awaited].astype(np.int64)
        self._count = tasks["count"][awaited].astype(np.int64)
        # These two are positions among the moving tasks. An awaited task that stands still has the one after the last.
        positions = np.full(len(tasks), len(moving))
        positions[moving] = np.arange(len(moving))
        self._waiters = positions[waiters]
        self._awaited = positions[awaited]

    def hold_back(self, firings: Ints) -> bool:
        """Lowers the firings of the tasks that would overtake one that they wait for. Returns whether there were any.

        Firing j needs (scale * j + offset) // divisor * each firings, or else all, of the task that it waits for.
        """
        rows = self._rows
        ended = self._ended + np.append(firings, 0)[self._awaited]
        last_firing = ((ended // rows["each"] + 1) * rows["divisor"] - 1 - rows["offset"]) // rows["scale"]
        allowed = last_firing + 1 - self._started
        overtakes = (ended < self._count) & (firings[self._waiters] > allowed)
        np.minimum.at(firings, self._waiters[overtakes], allowed[overtakes])
        return bool(overtakes.any())
