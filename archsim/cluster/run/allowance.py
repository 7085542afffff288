"""Says by how much a skip may be wrong.

A skip may be wrong by the tolerance's share of its own length. Time in which no transfer is in flight, or only those of
small reused collectives, has no such error. So skips may *borrow* that time, and be wrong by the tolerance's share of
it too. For example, after a second of computation, an allreduce of 100 ms can be skipped on a pace known only to 2%.

The errors of skips that follow one another add up, so those cannot borrow the same time. Skips that overlap are
isolated from each other, so a later task is off by the larger of their errors, and they can.

Results are measured from one start or end of a watched task to another. So only the time since the last of those can be
borrowed, and then every measured span is still within the tolerance.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.cluster.run.engine import Engine
from archsim.cluster.run.tables import FIRST, EngineTables
from archsim.core.simulation import Simulation

LOOSEST = 0.02  # However much a skip borrows, its pace must be known within this share, or within the tolerance.
LENT_AT_ONCE = 1 / 2  # Of the time that can be borrowed. The rest is kept for later skips.

# The most that any succession of ended skips has borrowed of the time since a tick.
_DEBT = np.dtype([("since", np.uint64), ("ticks", np.float64)])


class Allowance(NamedTuple):
    """The error that the next skip may have."""

    tolerance: float
    spare: float  # The ticks that it may borrow.

    @property
    def loosest(self) -> float:
        """The share within which the pace of a skip of any length must be known."""
        return max(LOOSEST, self.tolerance) if self.spare else self.tolerance

    def for_pace(self, ticks: float, other_error: float = 0) -> float:
        """Returns the ticks by which the pace may make a skip of this length wrong, besides another error."""
        return min(self.tolerance * (ticks + self.spare) - other_error, self.loosest * ticks)

    def borrowed(self, ticks: float, error: float) -> float:
        """Returns the ticks that a skip of this length must borrow, to be wrong by `error` ticks."""
        return min(error / self.tolerance - ticks, self.spare) if error > self.tolerance * ticks > 0 else 0


class Lender:
    """Keeps account of the time that an engine's skips can borrow."""

    def __init__(self, engine: Engine, tables: EngineTables, simulation: Simulation, tolerance: float) -> None:
        self._engine = engine
        self._simulation = simulation
        self._tolerance = tolerance
        # The engine also logs tasks for charts. Those do not count, so that a chart changes no result.
        self._watched = FIRST + np.flatnonzero(tables.graph.lowered.tasks["watched"])
        self.debt = np.zeros(1, _DEBT)

    def allowance(self) -> Allowance:
        """Returns the allowance of a skip that begins now."""
        since, exact_ticks = self._exact_time()
        if self.debt["since"][0] != since:
            self.debt[0] = (since, 0)
        return Allowance(self._tolerance, LENT_AT_ONCE * max(0, exact_ticks - float(self.debt["ticks"][0])))

    def debt_after(self, borrowed: float) -> float:
        """Returns the debt once a skip has ended that begins now, and borrows so much of the last allowance."""
        return float(self.debt["ticks"][0]) + borrowed

    def book(self, start: int, debt: float) -> None:
        """Notes that a skip has ended, with the tick of its start and what `debt_after` returned then."""
        if start >= self.debt["since"][0]:  # Otherwise it has borrowed time that can no longer be lent anyway.
            self.debt["ticks"] = max(debt, float(self.debt["ticks"][0]))

    def _exact_time(self) -> tuple[int, int]:
        """Returns the last tick from which a result may be measured, and the exact time since then.

        The engine logs its exact time only at a firing's end. If a start or a restore came later, the second value is
        on the low side.
        """
        state = self._engine.state
        log = state["log"].array
        ends = log[np.isin(log["task"], self._watched)]
        last_start = int(state["progress"].array["since"][self._watched].max(initial=0))
        last_end = int(ends["end"].max(initial=0))
        since = max(last_end, last_start, self._simulation.retimed_at or 0)
        exact_since_last_end = int(state["run"].array["exact"][0]) - int(ends["exact"].max(initial=0))
        return since, exact_since_last_end - (since - last_end)
