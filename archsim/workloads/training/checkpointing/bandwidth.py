"""The search for the least bandwidth of the shared storage at which a campaign reaches a goodput."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from archsim.workloads.training.checkpointing.campaign import Campaign, Outcome, TooLong, simulate
from archsim.workloads.training.checkpointing.estimate import at_mean_failure_rate

LOSSES = ("stalled", "slowed", "lost", "restarting")  # Fields of Outcome.
UNLIMITED = 1e15  # Bytes per second. No cluster's links carry as much.
TRIAL_EVENTS = 100_000  # Each bandwidth is tried on as many of the seeds as have about this many checkpoints in all.
GOODPUT_TOLERANCE = 1e-5
BANDWIDTH_TOLERANCE = 0.002
MAX_REFINEMENTS = 16
STEP = 4  # The factor by which the bandwidth falls until the goodput is missed.
HOPELESS = 20  # A campaign is given up after this many times the events that it would have at the wanted goodput.


class Need(NamedTuple):
    """The answer of a search."""

    bandwidth: float  # Bytes per second. It is infinite if none reaches the goodput, and 0 if any does.
    best_goodput: float  # With unlimited storage.
    losses: dict[str, float]  # The shares of the time that are still lost then, by LOSSES; none if it is hopeless.
    least_write_time: float  # The seconds of the write to that storage, which the hosts and the front end limit.


def needed_bandwidth(
    campaign: Campaign,
    runs: Sequence[Outcome],
    first_seed: int,
    campaign_at: Callable[[float], Campaign],
    size: int,
    goodput: float,
) -> Need:
    """Returns the bandwidth for a goodput. `campaign_at` gives the campaign for a storage that is written so fast.

    `runs` are those of the present `campaign`, from `first_seed` on. Every bandwidth meets their failures. If it is
    tried on only some of them, its losses are corrected by as much as the present campaign's differ on those.
    """
    on_all_seeds = mean_losses(runs)
    on_some_seeds = _try(campaign, goodput, first_seed, len(runs)) or on_all_seeds

    def losses_of(tried: Campaign) -> dict[str, float]:
        found = _try(tried, goodput, first_seed, len(runs))
        return {cause: max(0, found[cause] + on_all_seeds[cause] - on_some_seeds[cause]) for cause in found}

    def shortfall(write_time: float) -> float:
        """Returns the excess of time per second of training, if the storage takes so long for a checkpoint."""
        reached = _goodput_after(losses_of(campaign_at(size / write_time)))
        return 1 / reached - 1 / goodput if reached else math.inf

    unlimited = campaign_at(UNLIMITED)
    losses = losses_of(unlimited)
    best = _goodput_after(losses)
    need = Need(math.inf, best, losses, unlimited.phases.drain or unlimited.phases.stall)
    if best < goodput:
        return need

    enough = _Point(size / UNLIMITED, 1 / best - 1 / goodput)
    write_time = unlimited.interval * (1 / goodput - 1)  # By the planning sheet, which knows only the stalls.
    while (tried := _Point(write_time, shortfall(write_time))).shortfall <= 0:
        if write_time > unlimited.work / goodput:  # No write ends within the campaign.
            return need._replace(bandwidth=0)
        enough = tried
        write_time *= STEP
    return need._replace(bandwidth=size / _refine(shortfall, enough, tried))


class _Point(NamedTuple):
    write_time: float
    shortfall: float


def _refine(shortfall: Callable[[float], float], enough: _Point, too_slow: _Point) -> float:
    """Returns the longest write time that has no shortfall, between one that has none and one that has.

    The shortfall is almost linear in the write time, so this is regula falsi, in its Illinois variant.
    """
    was_enough = None
    for _ in range(MAX_REFINEMENTS):
        width = too_slow.write_time - enough.write_time
        if width <= BANDWIDTH_TOLERANCE * too_slow.write_time:
            break
        share = (-GOODPUT_TOLERANCE - enough.shortfall) / (too_slow.shortfall - enough.shortfall)
        write_time = enough.write_time + width * (share if 0 < share < 1 else 0.5)
        tried = _Point(write_time, shortfall(write_time))
        if -2 * GOODPUT_TOLERANCE <= tried.shortfall <= 0:
            return write_time
        is_enough = tried.shortfall < 0
        weight = 0.5 if is_enough == was_enough else 1  # An end that stays twice counts half, so that it moves too.
        if is_enough:
            enough = tried
            too_slow = too_slow._replace(shortfall=weight * too_slow.shortfall)
        else:
            too_slow = tried
            enough = enough._replace(shortfall=weight * enough.shortfall)
        was_enough = is_enough
    return enough.write_time


def _try(campaign: Campaign, wanted: float, first_seed: int, seeds: int) -> dict[str, float]:
    """Returns a campaign's mean losses, or nothing if its goodput is far below the `wanted` one."""
    events_per_second = 1 / campaign.interval + 1 / (campaign.mtbf * wanted)
    work = min(campaign.work, TRIAL_EVENTS / events_per_second)
    events = math.ceil(work * events_per_second)
    numbers = range(max(1, min(seeds, TRIAL_EVENTS // events)))
    shortened = campaign._replace(work=work)
    try:
        runs = [simulate(shortened, first_seed + each, HOPELESS * (events + 10)) for each in numbers]
    except TooLong:
        return {}
    is_cut_short = work < campaign.work or len(runs) < seeds
    return mean_losses(at_mean_failure_rate(runs, campaign.mtbf) if is_cut_short else runs)


def mean_losses(runs: Sequence[Outcome]) -> dict[str, float]:
    """Returns the share of all the runs' time that each of LOSSES took."""
    seconds = math.fsum(run.seconds for run in runs)
    return {cause: math.fsum(getattr(run, cause) for run in runs) / seconds for cause in LOSSES}


def _goodput_after(losses: Mapping[str, float]) -> float:
    return max(0, 1 - math.fsum(losses.values())) if losses else 0
