"""Skips the steps of collectives once they are seen to repeat.

A stretch of time is *calm* while only stepwise tasks use the network. The engine then calls `Skipper.look` now and
then. pace.py measures the tasks' pace from the last few looks, allowance.py says how wrong a skip may be, and
skip_plan.py how far the tasks can then go on at that pace. During the *skip*, the flows and the timers of those moving
tasks stand still, and the counters grow in proportion to time. At its end each moving task is so many firings further,
and goes on from where it stood.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from archsim.cluster.run.allowance import Lender
from archsim.cluster.run.engine import Engine, Flag
from archsim.cluster.run.pace import LOOK, LOOKS, measure_pace
from archsim.cluster.run.shortcuts import Shortcuts
from archsim.cluster.run.skip_plan import SkipPlanner, StepwiseWaits
from archsim.cluster.run.tables import FIRST, NONE, EngineTables
from archsim.core.arrays import AnyArray, Ints, Rows, Ticks
from archsim.core.simulation import Simulation

# These count firings. They keep the looks' cost small beside the firings' own, and leave small collectives exact.
FIRST_LOOK = 2**15
SHORTEST_WINDOW = 2**13

WINDOWS_PER_AGE = 4  # The windows grow, so that the looks cover about the last half of a calm stretch.

_STATUS = np.dtype(
    [
        ("looks", np.int64),  # In this calm stretch.
        ("age", np.int64),  # The firings from the start of that stretch, or of its last task, to its next look.
        ("start", np.uint64),  # The ticks of the last skip.
        ("end", np.uint64),
        ("credited", np.uint64),  # The counters have its share up to this tick.
    ]
)
_LINK_COUNTERS = ("linkBytes", "linkWork")
_TOTAL_COUNTERS = ("flows", "bytesSent", "bytesReceived", "tasksRun", "skippedFirings")


class Skipper:
    """Watches an engine's stepwise tasks, and skips their firings while they keep a steady pace."""

    def __init__(self, engine: Engine, tables: EngineTables, simulation: Simulation, shortcuts: Shortcuts) -> None:
        self._engine = engine
        self._tables = tables
        self._simulation = simulation
        self._lender = Lender(engine, tables, simulation, shortcuts.step_tolerance)
        self._run = engine.state["run"].array[0]
        self._progress = engine.state["progress"].array[FIRST:]
        self._tasks = np.flatnonzero(tables.rows["flags"] & np.uint32(Flag.STEPWISE))

        self._cost_of_a_look = len(self._tasks) // 2 + len(tables.rows) // 64  # In firings, and on the high side.

        self._statuses = np.zeros(1, _STATUS)
        self._status = self._statuses[0]
        self._looks = np.zeros((LOOKS, len(self._tasks)), LOOK)  # The newest is last.
        self._firings = np.zeros(len(self._tasks), np.int64)  # What each task does in the skip under way, if any.
        # What that skip adds to each counter.
        self._totals = {name: np.zeros(len(tables.layout.links.names), np.uint64) for name in _LINK_COUNTERS}
        self._totals |= {name: np.zeros(1, np.uint64) for name in _TOTAL_COUNTERS}

        engine.skipper = self
        engine.first_look = max(FIRST_LOOK, len(self._tasks)) if shortcuts.skip_steps else 0
        self._start_afresh()

    @property
    def state(self) -> dict[str, AnyArray]:
        """The arrays that a checkpoint saves."""
        totals = {f"skip {name}": total for name, total in self._totals.items()}
        own = {"skip status": self._statuses, "skip looks": self._looks, "skip firings": self._firings}
        return own | totals | {"skip debt": self._lender.debt}

    @cached_property
    def _waits(self) -> StepwiseWaits:
        return StepwiseWaits(self._tables)

    @cached_property
    def _stand_ins(self) -> Ints:
        return self._tables.lane_stand_ins()

    @cached_property
    def _parts(self) -> AnyArray:
        parts: AnyArray = self._tables.rows["parts"][self._tasks]
        return parts

    # What the engine calls.

    def look(self) -> None:
        """Notes how far the tasks are. Then it begins a skip if it can, or else says when to look again."""
        if not self._engine.first_look:  # A checkpoint held this look, and skipping has been turned off since.
            return
        if not self._run["calm"]:
            self._run["calm"] = True
            self._status["looks"] = 0
            self._status["age"] = self._engine.first_look
        self._status["looks"] += 1
        for column in LOOK.names or ():  # Moving whole rows measured five times slower.
            values = self._looks[column]
            values[:-1] = values[1:]
            values[-1] = self._progress[column][self._tasks]
        if self._status["looks"] < LOOKS or not self._try_to_skip():
            self._schedule_look()

    def end(self) -> None:
        """Ends the skip that is under way."""
        self.credit()
        start = int(self._status["start"])
        moving = np.flatnonzero(self._firings)
        self._engine.advance(self._tasks[moving], self._firings[moving], start)
        self._engine.network.trace_pause(np.flatnonzero(self._totals["linkBytes"]), start)
        self._firings[:] = 0
        self._start_afresh()

    # What the execution calls.

    def credit(self) -> None:
        """Brings the counters up to date with the skip that is under way, in proportion to its time so far."""
        status = self._status
        until = min(self._simulation.now, int(status["end"]))
        if until <= status["credited"]:
            return
        for name, counter in self._counters().items():
            total = self._totals[name]
            counter += self._share_by(until, total) - self._share_by(int(status["credited"]), total)
        status["credited"] = until

    def restored(self, is_retimed: bool) -> None:
        """Forgets the pace and ends a skip at once, if a restore has changed the timing or turned skipping off."""
        self._engine.claim_for_skip(self._tasks[self._firings > 0])
        saved_capacities = self._engine.network.state["links"].array["capacity"]
        has_new_links = (saved_capacities != self._tables.link_capacities()).any()
        if is_retimed or has_new_links or not self._engine.first_look:
            if self._simulation.now < self._status["end"]:
                self._cut_short()
            self._start_afresh()

    # Looking.

    def _start_afresh(self) -> None:
        """Has the next look be the first of a calm stretch."""
        self._run["calm"] = False
        self._run["until_look"] = self._engine.first_look

    def _schedule_look(self) -> None:
        """Has the next look come after a power of two of steps, so that a pattern of 2, 4 or 8 steps looks steady."""
        was_under_way, is_under_way = self._looks["started"][-2:] % self._parts != 0
        if (is_under_way & ~was_under_way).any():  # The pace can only begin to settle once all tasks have begun.
            self._status["age"] = self._engine.first_look
        firings_per_step = max(1, int(np.count_nonzero(is_under_way)))
        least = max(SHORTEST_WINDOW, self._cost_of_a_look, int(self._status["age"]) // WINDOWS_PER_AGE)
        steps = 2 ** max(1, round(math.log2(least / firings_per_step)))
        self._status["age"] += steps * firings_per_step
        # Firings that ended in this tick after the look was due count towards the next.
        self._run["until_look"] = max(1, self._run["until_look"] + steps * firings_per_step)

    # Skipping.

    def _try_to_skip(self) -> bool:
        """Begins a skip if all its premises hold, and returns whether they do."""
        now = self._simulation.now
        pace = measure_pace(self._looks, self._tables.graph.lowered.collective_of[self._tasks], now)
        if not pace:
            return False
        moving = self._tasks[pace.moving]
        allowance = self._lender.allowance()
        plan = SkipPlanner(self._engine, self._tables, self._waits, moving, pace, allowance).plan(now)
        if not plan:
            return False

        # Rounding may have given a full link a little more than it can carry in that time, and then it takes longer.
        totals = self._count(moving, plan.firings)
        busiest = (totals["linkWork"] / self._tables.link_capacities()).max(initial=0)
        ticks = max(plan.ticks, math.ceil(busiest))
        if ticks > plan.latest:
            return False

        self._lender.lend(allowance.borrowed(plan.ticks, plan.error))
        for name, total in totals.items():
            self._totals[name][:] = total
        self._firings[pace.moving] = plan.firings
        self._status["start"] = self._status["credited"] = self._status["end"] = now
        self._engine.claim_for_skip(moving)
        self._move_end(now + ticks)
        self._start_afresh()
        return True

    def _move_end(self, tick: int) -> None:
        """Has the skip end at this tick, and the moving tasks' flows and timers go on from then."""
        tasks, ticks = self._engine.timers()
        is_moving = np.isin(tasks, self._tasks[self._firings > 0])
        ticks[is_moving] = ticks[is_moving] - self._status["end"] + np.uint64(tick)
        self._engine.set_timers(tasks, ticks)
        self._engine.network.pause_until(tick)
        self._engine.schedule_skip_end(tick)
        self._status["end"] = tick

    def _cut_short(self) -> None:
        """Has the skip end now, with the firings that it has begun so far.

        The counters get the rest of those firings at once. That says nothing of how busy the links were, so it is left
        out of their utilisation.
        """
        now = self._simulation.now
        self.credit()
        moving = np.flatnonzero(self._firings)
        share = (now - int(self._status["start"])) / int(self._status["end"] - self._status["start"])
        firings = np.maximum(1, np.ceil(share * self._firings[moving])).astype(np.int64)
        totals = self._count(self._tasks[moving], firings)
        for name, counter in self._counters().items():
            if name != "linkWork":
                counter += totals[name] - self._share_by(now, self._totals[name])
        self._firings[moving] = firings
        self._move_end(now)

    # Counting.

    def _count(self, tasks: Ints, firings: Ints) -> dict[str, Ticks]:
        """Returns what so many further firings of these tasks would add to each counter."""
        rows = self._tables.rows[tasks]
        counts = firings.astype(np.uint64)
        # A firing whose timer runs has yet to take its size, and takes that of the last firing that is skipped.
        is_timed = np.isin(tasks, self._engine.timers()[0])
        first_part = (self._progress["started"][tasks] - is_timed) % rows["parts"]
        longer = np.minimum(rows["longer"] - np.minimum(first_part, rows["longer"]), counts)
        sizes = counts * rows["size"] + longer
        work = (counts - longer) * _work(rows, extra_bytes=0) + longer * _work(rows, extra_bytes=1)

        has_flow = rows["lane"] != NONE
        lanes = rows["lane"][has_flow].astype(np.int64) - FIRST
        bytes_sent = (sizes * rows["copies"])[has_flow].sum(keepdims=True)
        all_firings = (counts * rows["copies"]).sum(keepdims=True)
        return {
            **self._by_link(lanes, linkBytes=sizes[has_flow], linkWork=work[has_flow]),
            "flows": (counts * rows["copies"])[has_flow].sum(keepdims=True),
            "bytesSent": bytes_sent,
            "bytesReceived": bytes_sent,
            "tasksRun": all_firings,
            "skippedFirings": all_firings,
        }

    def _by_link(self, lanes: Ints, **amounts: Ticks) -> dict[str, Ticks]:
        """Returns for each link the sum of each amount over the lanes that cross it, or over their stand-ins."""
        stand_ins = self._stand_ins
        crossing = np.flatnonzero(np.isin(stand_ins, lanes))
        lane_of_hop, links = self._tables.network_lanes.hops_of(crossing)
        stand_in_of_hop = stand_ins[crossing][lane_of_hop]
        sums = {}
        for name, amount in amounts.items():
            by_lane = np.zeros(len(stand_ins), np.uint64)
            np.add.at(by_lane, lanes, amount)
            sums[name] = np.zeros(len(self._tables.layout.links.names), np.uint64)
            np.add.at(sums[name], links, by_lane[stand_in_of_hop])
        return sums

    def _counters(self) -> dict[str, Ticks]:
        """Returns a view of each counter that a skip adds to, by name."""
        tables = [table.array for table in (*self._engine.counters, *self._engine.network.counters)]
        return {name: table[name] for table in tables for name in table.dtype.names or () if name in self._totals}

    def _share_by(self, tick: int, total: Ticks) -> Ticks:
        """Returns the part of one of the skip's totals that falls before this tick."""
        start, end = int(self._status["start"]), int(self._status["end"])
        if tick == end:
            return total
        return np.minimum((total * ((tick - start) / (end - start))).astype(np.uint64), total)


def _work(rows: Rows, extra_bytes: int) -> Ticks:
    """Returns the bytes for which one firing of each task occupies its links, rounded as the engine does."""
    work: Ticks = ((rows["size"] + np.uint64(extra_bytes)) * rows["stretch"] + 0.5).astype(np.uint64)
    return work
