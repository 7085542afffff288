"""The statistics that people look at first, and the one among them by which runs are compared."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

Values = Mapping[str, float | None]  # None stands for nan and for infinity, as in stats.json.


class Metric(NamedTuple):
    """A statistic that says how good a run is."""

    name: str
    better: Literal["lower", "higher"]

    def speedup(self, value: float | None, baseline: float | None) -> float:
        """Returns how many times better a value is than the baseline's, or nan unless both are finite and above 0."""
        if value is None or baseline is None or not (0 < value < math.inf and 0 < baseline < math.inf):
            return math.nan
        return baseline / value if self.better == "lower" else value / baseline


TIME_TO_TARGET = "system.workload.timeToTarget"
# The most telling first. A run's length comes last, since a cluster's run lasts for any number of iterations, and a
# generator's for a fixed time. A throughput precedes an iteration's time, since iterations may differ in their samples.
METRICS = (
    Metric("system.workload.campaignDays", "lower"),
    Metric("system.workload.days", "lower"),
    Metric("system.workload.sheet::days", "lower"),
    Metric(TIME_TO_TARGET, "lower"),
    Metric("system.workload.throughput", "higher"),
    Metric("system.workload.iterationTime", "lower"),
    Metric("system.workload.bandwidth", "higher"),
    Metric("system.bandwidth", "higher"),
    Metric("simSeconds", "lower"),
)
# These say how fast a run was only if it ran to its end.
LENGTHS = ("simSeconds", "simTicks", "finalTick")
# A sweep adds this to the statistics of traffic sources that were dumped period by period.
WHOLE_RUN_BANDWIDTH = Metric("wholeRunBandwidth", "higher")
HEADLINES = (
    *(metric.name for metric in METRICS),
    *(
        f"system.workload.{name}"
        for name in ("goodput", "totalCost", "mfu", "busBandwidth", "objective", "testAccuracy")
    ),
    *(f"system.{name}" for name in ("avgReadLatency", "cacheMissRate", "migrations", "dramBytes")),
    "simInsts",
)


def metric_of(rows: Sequence[Values]) -> Metric | None:
    """Returns the first of METRICS that all these runs have, and that has a value in at least one of them."""
    for metric in METRICS:
        if all(metric.name in row for row in rows) and any(0 < (row[metric.name] or 0) < math.inf for row in rows):
            return metric
    return None
