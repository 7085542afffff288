"""Compares a sweep's designs. A design is the set of points that differ only in their seeds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from archsim.report.sweep_results import Row, Sweep, value_in
from archsim.stats.estimates import Estimate, estimate_mean
from archsim.stats.headline import Metric

NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan)


class Design(NamedTuple):
    """One combination of the varied values, with the point of each seed."""

    values: Mapping[str, str]  # By axis.
    seeds: Mapping[str, Row]

    @property
    def name(self) -> str:
        """The design's name in a sentence or a figure."""
        return name_of(self.values)

    def mean(self, statistic: str) -> float:
        """Returns a statistic's mean over the seeds. It is nan if a seed has no value, for the rest may be biased."""
        return fmean(value_in(row, statistic) for row in self.seeds.values())

    def is_deterministic(self, statistic: str) -> bool:
        """Returns whether all seeds gave the same value of a statistic."""
        return len({value_in(row, statistic) for row in self.seeds.values()}) == 1


def name_of(values: Mapping[str, str]) -> str:
    """Returns the text for some values of axes, such as "xeon, samples=100". A case stands by its name alone."""
    return ", ".join(value if axis == "case" else f"{axis}={value}" for axis, value in values.items())


def designs_of(sweep: Sweep) -> list[Design]:
    """Returns a sweep's designs, in the table's order."""
    seeds: dict[tuple[str, ...], dict[str, Row]] = {}
    for row in sweep.rows:
        seeds.setdefault(tuple(row[axis] for axis in sweep.axes), {})[row["seed"]] = row
    return [Design(dict(zip(sweep.axes, values, strict=True)), rows) for values, rows in seeds.items()]


def ranked(designs: Iterable[Design], metric: Metric) -> list[Design]:
    """Returns the designs that have a mean of the metric, the best first. Ties keep their order."""
    measured = [design for design in designs if not math.isnan(design.mean(metric.name))]
    return sorted(measured, key=lambda design: design.mean(metric.name), reverse=metric.better == "higher")


def paired_speedup(design: Design, baseline: Design, metric: Metric) -> Estimate:
    """Returns the mean of a design's speed-ups, each against the baseline's point with the same seed."""
    if design.seeds.keys() != baseline.seeds.keys():
        return NO_ESTIMATE
    speedups = [
        metric.speedup(value_in(row, metric.name), value_in(baseline.seeds[seed], metric.name))
        for seed, row in design.seeds.items()
    ]
    return NO_ESTIMATE if any(map(math.isnan, speedups)) else estimate_mean(speedups)


def speedups(sweep: Sweep, designs: Sequence[Design], metric: Metric) -> list[tuple[Design, Estimate]]:
    """Returns each design that is not its own baseline, with its speed-up: the highest first, and those of nan last."""
    by_values = {tuple(design.values.values()): design for design in designs}
    found = []
    for design in designs:
        baseline = by_values.get(tuple(sweep.baseline.get(axis, value) for axis, value in design.values.items()))
        if baseline is not design:
            found.append((design, paired_speedup(design, baseline, metric) if baseline else NO_ESTIMATE))
    return sorted(found, key=lambda pair: math.inf if math.isnan(pair[1].mean) else -pair[1].mean)


def all_equal(values: Sequence[float]) -> bool:
    """Returns whether some values differ by no more than the rounding of their sums."""
    return math.isclose(min(values), max(values), rel_tol=1e-12)
