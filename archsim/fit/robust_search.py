"""A search for a cluster's site, whose measurements have outliers and curves that no setting explains.

An error that is larger than most counts by its size, and not by its square. Each parameter is expected within some
factor of its start. That expectation weighs more the less the measurements agree with the model, so exact measurements
are met exactly. Values far from those expected, such as those of slower links, are taken if they explain most of the
error.

A rate has no slope while another rate is the bottleneck, so a local search alone would leave it where it is. This one
also starts from lower rates.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np

from archsim.core.arrays import Floats
from archsim.fit.bench import MachineSettings
from archsim.fit.search import MAX_LOG_FACTOR, Loss, RatiosOf, Search

USUAL_SPREAD = 3  # The factor within which a parameter is expected, unless more is known of it.
NOISE = 0.001, 0.03  # The least and the most, between which it is the median error.
ROWS_PER_OBSERVATION = 10  # The sizes of one curve err together, so they count as one observation.
TOLERANCE = 0.001
MAX_STEPS = 40
MAX_PASSES = 6
REWEIGH_BELOW = 0.8  # A further pass follows if the error has fallen to this share.
LOOSE = 0.1  # A last pass gives the expectations this share of their weight,
EXPLAINED_BELOW = 0.33  # and its result counts if the error falls to this share.
FELT_ABOVE = 0.01  # A rate is a bottleneck once it changes some row by this share.
LOWER_RATES = np.log([0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1])
_ENDINGS_OF_RATES = ("bandwidth", "efficiency")


class RobustSearch(Search):
    """A search that needs many evaluations, and so is for estimates."""

    def solve_robustly(self, ratios_of: RatiosOf, spreads: Mapping[str, float]) -> MachineSettings:
        """Returns the best settings found. `spreads` has, by key, the factor within which a parameter is expected."""
        log_spreads = np.log([spreads.get(free.key, USUAL_SPREAD) for free in self._free])

        def errors_at(position: Floats) -> Floats:
            errors: Floats = np.abs(np.log(ratios_of(self.settings(position))[0]))
            return errors

        weighed_for = math.inf
        for _ in range(MAX_PASSES):
            errors = errors_at(self._position)
            if errors.mean() >= REWEIGH_BELOW * weighed_for:
                break
            weighed_for = errors.mean()
            noise = float(np.clip(np.median(errors), *NOISE))
            loss = Loss(math.sqrt(noise * weighed_for * ROWS_PER_OBSERVATION) / log_spreads, TOLERANCE, noise)
            self._position = self._best_end(ratios_of, loss)
        unexpected = self._best_end(ratios_of, loss._replace(anchor_weights=LOOSE * loss.anchor_weights))
        if errors_at(unexpected).mean() < EXPLAINED_BELOW * errors_at(self._position).mean():
            self._position = unexpected
        return self.settings()

    def _best_end(self, ratios_of: RatiosOf, loss: Loss) -> Floats:
        """Returns the best end of local searches: from here, and from the best lower value of each rate."""

        def cost(position: Floats) -> float:
            return loss.at(position, ratios_of(self.settings(position))[0])

        def descend(start: Floats) -> Floats:
            return self._minimize(ratios_of, start, MAX_STEPS, loss, on_step=lambda errors: None)

        nearest = descend(self._position)
        nearest_ratios = ratios_of(self.settings(nearest))[0]
        ends = [nearest]
        for lower in self._with_lower_rates(nearest):
            # A start at which the rate is still no bottleneck would have no slope either.
            by_start = zip(lower, ratios_of(*map(self.settings, lower)), strict=True)
            starts = [start for start, ratios in by_start if np.abs(ratios / nearest_ratios - 1).max() > FELT_ABOVE]
            if starts:
                ends.append(descend(min(starts, key=cost)))
        return min(ends, key=cost)

    def _with_lower_rates(self, position: Floats) -> Iterator[Floats]:
        """Yields, for each parameter that is a rate, rows of positions at which only that parameter is lower."""
        for free, direction in zip(self._free, np.eye(len(self._free)), strict=True):
            if free.key.endswith(_ENDINGS_OF_RATES):
                yield np.maximum(position + np.outer(LOWER_RATES, direction), -MAX_LOG_FACTOR)
