"""The figures that are reported for a campaign, each of which is a statistic with a confidence interval."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from archsim.workloads.training.checkpointing.campaign import Outcome
from archsim.workloads.training.checkpointing.sheet import DAY, HOUR

MONTH = 30 * DAY
GB = 1e9
TB = 1e12


class Budget(NamedTuple):
    """What the figures need to know beside a campaign's outcome."""

    work: float  # Seconds of training alone.
    gpus: int
    price: float  # Per GPU and hour.
    checkpoint_bytes: int
    checkpoints_kept: int  # In shared storage.
    storage_price: float  # Per TB and month.
    storage_bandwidth: float  # Bytes per second.
    storage_bandwidth_price: float  # Per GB/s and month.


class Metric(NamedTuple):
    """One figure: its statistic's description and unit, and its value for one run of a campaign."""

    description: str
    unit: str
    value_of: Callable[[Budget, Outcome], float]


def _gpu_cost(job: Budget, run: Outcome) -> float:
    return run.seconds / HOUR * job.gpus * job.price


def _bytes_held(job: Budget, run: Outcome) -> float:
    return min(run.shared_writes, job.checkpoints_kept + 1) * job.checkpoint_bytes


def _storage_cost(job: Budget, run: Outcome) -> float:
    """Returns the price of the most bytes held, and of the bandwidth, for as long as the campaign lasts."""
    per_month = (
        _bytes_held(job, run) / TB * job.storage_price + job.storage_bandwidth / GB * job.storage_bandwidth_price
    )
    return per_month * run.seconds / MONTH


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
    "cost": Metric("Cost of the campaign's GPU hours", "Count", _gpu_cost),
    "lostWork": Metric("Time of the training that failures undid", "Second", lambda job, run: run.lost),
    "stalled": Metric("Time for which checkpoints stopped the training", "Second", lambda job, run: run.stalled),
    "slowed": Metric("Time that the training lost to the writes beside it", "Second", lambda job, run: run.slowed),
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
        _bytes_held,
    ),
    "storageCost": Metric(
        "Cost of the shared storage's bytes and bandwidth during the campaign", "Count", _storage_cost
    ),
    "totalCost": Metric(
        "Cost of the campaign's GPU hours and of its shared storage",
        "Count",
        lambda job, run: _gpu_cost(job, run) + _storage_cost(job, run),
    ),
}
