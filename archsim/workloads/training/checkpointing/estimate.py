"""Campaigns over many seeds, and the search for the best interval between checkpoints."""

from __future__ import annotations

import math
from collections.abc import Sequence

from archsim.workloads.training.checkpointing.campaign import Campaign, Outcome, TooLong, simulate

MAX_EVENTS = 5_000_000  # Checkpoints and failures of one campaign, which take the simulator some seconds.
# Each interval that is tried runs for about this many failures, or this many checkpoints if they come sooner. With 500
# failures, its waste is right to about 1.5%.
SEARCH_FAILURES = 3000
SEARCH_EVENTS = 200_000
INTERVAL_FACTORS = (0.5, 0.71, 1, 1.41, 2)  # The multiples of Young's interval that are tried.
FURTHER_INTERVALS = 3  # At most so many more are tried, while the best is the shortest or the longest.
FURTHER_FACTOR = 1.5


def simulate_seeds(campaign: Campaign, first_seed: int, seeds: int, event_budget: int = MAX_EVENTS) -> list[Outcome]:
    """Runs a campaign once for each of `seeds` seeds from `first_seed` on, and returns the outcomes.

    It runs fewer, but at least one, if their checkpoints or their failures would exceed `event_budget` in all. Raises
    TooLong if one run has more than MAX_EVENTS.
    """
    checkpoints = campaign.work / campaign.interval
    if checkpoints > MAX_EVENTS:
        raise TooLong
    first = simulate(campaign, first_seed, MAX_EVENTS)
    runs = min(seeds, int(event_budget / (checkpoints + 1)), event_budget // (first.failures + 1))
    return [first, *(simulate(campaign, first_seed + number, MAX_EVENTS) for number in range(1, runs))]


def at_mean_failure_rate(runs: Sequence[Outcome], mtbf: float) -> list[Outcome]:
    """Returns the runs with their failures' cost scaled to the number of failures that their time has on average.

    Runs with 100 failures in all may have met 10% too few or too many. The mean cost of a failure is far surer, and
    the rate of failures is known.
    """
    failures = sum(run.failures for run in runs)
    if not failures:
        return list(runs)
    scale = math.fsum(run.seconds for run in runs) / mtbf / failures
    return [
        run._replace(
            seconds=run.seconds + (scale - 1) * (run.lost + run.restarting),
            lost=scale * run.lost,
            restarting=scale * run.restarting,
        )
        for run in runs
    ]


def youngs_interval(campaign: Campaign) -> float:
    """Returns the interval between checkpoints that wastes least by Young's (1974) first-order formula."""
    return math.sqrt(2 * campaign.phases.stall * campaign.mtbf)


def goodput_by_interval(campaign: Campaign, iteration_time: float, seed: int) -> dict[float, float]:
    """Returns the long-run goodput of some intervals around Young's, by interval. It is empty if nothing fails.

    Young's formula here also counts the delay that the writes cause beside the training. Each interval is a whole
    number of iterations, and all meet the same failures. If the work never ends, the goodput is 0.
    """
    if campaign.mtbf == math.inf:
        return {}
    phases = campaign.phases
    # Checkpoints cannot come faster than they leave the hosts' memory.
    background_write = phases.drain if phases.local is None else phases.local
    delay = (
        phases.drain_delay if phases.local is None else phases.local_delay + phases.drain_delay / campaign.drain_every
    )
    centre = max(math.sqrt(2 * (phases.stall + delay) * campaign.mtbf), background_write)

    def whole_iterations(seconds: float) -> float:
        return max(1, round(seconds / iteration_time)) * iteration_time

    intervals = sorted({whole_iterations(factor * centre) for factor in INTERVAL_FACTORS})
    work = min(SEARCH_FAILURES * campaign.mtbf, SEARCH_EVENTS * intervals[0])
    is_cut_short = work < SEARCH_FAILURES * campaign.mtbf

    def goodput_of(interval: float) -> float:
        # This leaves room for the failures, and for the checkpoints that they repeat.
        max_events = round(2 * SEARCH_EVENTS * max(1, intervals[0] / interval))
        try:
            run = simulate(campaign._replace(interval=interval, work=work), seed, max_events)
        except TooLong:
            return 0
        if is_cut_short:
            (run,) = at_mean_failure_rate([run], campaign.mtbf)
        return work / run.seconds

    goodputs = {interval: goodput_of(interval) for interval in intervals}
    for _ in range(FURTHER_INTERVALS):
        best = max(goodputs, key=lambda interval: goodputs[interval])
        if not goodputs[best] or min(goodputs) < best < max(goodputs):
            break
        further = whole_iterations(best / FURTHER_FACTOR if best == min(goodputs) else best * FURTHER_FACTOR)
        if further in goodputs:
            break
        goodputs[further] = goodput_of(further)
    return dict(sorted(goodputs.items()))
