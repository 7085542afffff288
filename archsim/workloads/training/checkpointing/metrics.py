"""The figures that are reported for a campaign, each of which is a statistic with a confidence interval."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from archsim.workloads.training.checkpointing.campaign import Outcome
from archsim.workloads.training.checkpointing.sheet import DAY, HOUR


class Job(NamedTuple):
    """What the figures need to know beside a campaign's outcome."""

    work: float  # Seconds of training alone.
    gpus: int
    price: float  # Per GPU and hour.
    checkpoint_bytes: int
    checkpoints_kept: int  # In shared storage.


class Metric(NamedTuple):
    """One figure: its statistic's description and unit, and its value for one run of a campaign."""

    description: str
    unit: str
    value_of: Callable[[Job, Outcome], float]


METRICS: Mapping[str, Metric] = {
    "goodput": Metric(
        "Share of the campaign's time spent on training that was kept", "Ratio", lambda job, run: job.work / run.seconds
    ),
    "waste": Metric(
        "Share of the campaign's time spent on stalls and on lost work",
        "Ratio",
        lambda job, run: (run.stalled + run.lost) / run.seconds,
    ),
    "days": Metric("Length of the campaign in days", "Count", lambda job, run: run.seconds / DAY),
    "cost": Metric(
        "Cost of the campaign's GPU hours", "Count", lambda job, run: run.seconds / HOUR * job.gpus * job.price
    ),
    "lostWork": Metric("Time of the training that failures undid", "Second", lambda job, run: run.lost),
    "stalled": Metric("Time for which checkpoints stopped the training", "Second", lambda job, run: run.stalled),
    "restarting": Metric("Time from failures to the end of their restores", "Second", lambda job, run: run.restarting),
    "failures": Metric("Failures during the campaign", "Count", lambda job, run: run.failures),
    "storageWritten": Metric(
        "Bytes of the whole checkpoints that reached shared storage",
        "Byte",
        lambda job, run: run.shared_writes * job.checkpoint_bytes,
    ),
    "storageHeld": Metric(
        "Most bytes in shared storage at once, with the checkpoint being written",
        "Byte",
        lambda job, run: min(run.shared_writes, job.checkpoints_kept + 1) * job.checkpoint_bytes,
    ),
}
