"""Campaigns over many seeds, and the interval that does best."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from archsim.workloads.training.checkpointing.campaign import Campaign, Outcome, TooLong, simulate

MOST_EVENTS = 5_000_000  # Of one campaign: some seconds of the host.
SEARCH_FAILURES = 3000  # Most for each interval that is tried. With 500, its waste is right to about 1.5%.
SEARCH_EVENTS = 200_000
FACTORS = (0.5, 0.71, 1, 1.41, 2)  # Of Young's interval.


class Estimate(NamedTuple):
    """A mean, and its 95% confidence interval."""

    mean: float
    low: float
    high: float


def estimate(values: list[float]) -> Estimate:
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return Estimate(mean, math.nan, math.nan)
    student = {2: 12.71, 3: 4.3, 4: 3.18}.get(count, 1.96 + 2.4 / (count - 1) + 3.4 / (count - 1) ** 2)
    reach = student * float(np.std(values, ddof=1)) / math.sqrt(count)
    return Estimate(mean, max(mean - reach, 0), mean + reach)


def repeat(plan: Campaign, stream: int, seeds: int, events: int = MOST_EVENTS) -> list[Outcome]:
    """Fewer than `seeds` if they would pass that many events in all. Raises TooLong."""
    if plan.work / plan.interval > MOST_EVENTS:
        raise TooLong
    count = max(1, min(seeds, int(events / (plan.work / plan.interval + 1))))
    first = simulate(plan, stream, MOST_EVENTS)
    count = min(count, max(1, events // (first.failures + 1)))
    return [first, *(simulate(plan, stream + n, MOST_EVENTS) for n in range(1, count))]


def youngs_interval(plan: Campaign) -> float:
    return math.sqrt(2 * plan.phases.stall * plan.mtbf)


def goodputs(plan: Campaign, iteration: float, stream: int) -> dict[float, float]:
    """In the long run, for some intervals around Young's, in whole iterations. All meet the same failures."""
    if plan.mtbf == math.inf:
        return {}
    background = plan.phases.drain if plan.phases.local is None else plan.phases.local
    centre = max(youngs_interval(plan), background)
    intervals = sorted({max(1, round(factor * centre / iteration)) * iteration for factor in FACTORS})
    work, found = min(SEARCH_FAILURES * plan.mtbf, SEARCH_EVENTS * intervals[0]), {}
    for interval in intervals:
        try:
            found[interval] = (
                work / simulate(plan._replace(interval=interval, work=work), stream, 2 * SEARCH_EVENTS).seconds
            )
        except TooLong:
            found[interval] = 0
    return found
