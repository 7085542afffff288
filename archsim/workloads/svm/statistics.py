"""The statistics of the `svm` workload, and their invariants."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import TypeAlias

from archsim.stats.invariants import Share
from archsim.stats.kinds import Formula, Scalar, Window, ratio
from archsim.workloads.svm import study
from archsim.workloads.svm.objective import accuracy
from archsim.workloads.svm.traffic import Traffic, with_total
from archsim.workloads.svm.training import SvmTraining

_Value: TypeAlias = float | dict[str, float] | None  # One line, a line for each label, or no line.


def _from_run(name: str, description: str, unit: str, compute: Callable[[SvmTraining], _Value]) -> Formula:
    """Declares a statistic of the run as it stands, which a reset does not change."""
    return Formula(name, description, unit, lambda window: compute(window.owner))


def _from_traffic(name: str, description: str, unit: str, compute: Callable[[Traffic], _Value]) -> Formula:
    """Declares a statistic of the traffic since the last reset."""
    return Formula(name, description, unit, lambda window: compute(Traffic(window)))


def _from_ring(name: str, description: str, unit: str, compute: Callable[[Traffic], _Value]) -> Formula:
    """Declares a statistic of the traffic since the last reset, which only a ring of several clusters has."""
    return _from_traffic(
        name, f"hogwild++: {description}", unit, lambda traffic: compute(traffic) if traffic.has_ring else None
    )


def _numbered(values: Iterable[float]) -> dict[str, float]:
    """Labels the lines of a statistic "1", "2", and so on."""
    return {str(number): value for number, value in enumerate(values, 1)}


def _test_accuracy(svm: SvmTraining) -> float:
    return accuracy(svm.test_set, svm.weights()) if svm.test_set else math.nan


def _time_to_target(svm: SvmTraining) -> float | None:
    """Returns the time of the first evaluation that met the target, or None if the run has no target."""
    _, reached = svm.around_target()
    return None if svm.target_objective is None else reached


def _time_before_target(svm: SvmTraining) -> float | None:
    """Returns the time of the last evaluation that missed the target, or None if the run has no target."""
    before, _ = svm.around_target()
    return None if svm.target_objective is None else before


def _tracking_seconds(svm: SvmTraining) -> float | None:
    """Returns the simulated time of all the machine's own evaluations, or None if it makes none."""
    if not svm.track_objective:
        return None
    return sum(evaluation.duration for evaluation in svm.tracked_evaluations())


def _stall_fractions(window: Window) -> dict[str, float] | None:
    """Returns the share of the clusters' time in which no trainer ran, by cause, or None if there is no ring."""
    svm: SvmTraining = window.owner
    clusters = svm.settings_used.clusters
    if clusters == 1:
        return None
    cluster_ticks = clusters * window.ticks
    return with_total(
        {
            "exchange": ratio(window["exchangeTicks"], cluster_ticks),
            "token": ratio(window["waitTicks"], cluster_ticks),
        }
    )


INVARIANTS = (Share("trainAccuracy"), Share("testAccuracy"), Share("atomicShare"), Share("stallFraction"))

STATISTICS = (
    # The run and what it has learnt.
    _from_run("samples", "Samples of the training set", "Count", lambda svm: len(svm.training_set)),
    _from_run(
        "features",
        "Weights of the model: the highest feature index + 1",
        "Count",
        lambda svm: svm.training_set.features,
    ),
    _from_run("nonZeros", "Non-zeros of the whole training set", "Count", lambda svm: svm.training_set.non_zeros),
    _from_run("threads", "Training threads", "Count", lambda svm: svm.settings_used.threads),
    _from_run("step", "Step size of the first epoch", "Ratio", lambda svm: svm.settings_used.step),
    _from_run("epochs", "Epochs finished", "Count", lambda svm: len(svm.epoch_ends())),
    _from_run(
        "objective",
        "Objective of the model as it stands: the regulariser plus the sum of the losses",
        "Ratio",
        lambda svm: svm.objective(),
    ),
    _from_run(
        "trainAccuracy",
        "Share of the training samples predicted rightly",
        "Ratio",
        lambda svm: accuracy(svm.training_set, svm.weights()),
    ),
    _from_run(
        "testAccuracy", "Share of the test samples predicted rightly; nan if there are none", "Ratio", _test_accuracy
    ),
    _from_run(
        "epochObjective",
        "Objective at the end of each epoch",
        "Ratio",
        lambda svm: _numbered(epoch.objective for epoch in svm.epoch_ends()),
    ),
    _from_run(
        "epochSeconds",
        "Simulated time from tick 0 to the end of each epoch",
        "Second",
        lambda svm: _numbered(epoch.seconds for epoch in svm.epoch_ends()),
    ),
    _from_run(
        "timeToTarget",
        "Simulated time at which the simulator first found the objective at or below its target; nan if it has not",
        "Second",
        _time_to_target,
    ),
    _from_run(
        "timeBeforeTarget",
        "Simulated time at which the simulator last found the objective above its target, or 0",
        "Second",
        _time_before_target,
    ),
    _from_run(
        "trackedObjective",
        "Objective that the simulated machine found in each of its own evaluations",
        "Ratio",
        lambda svm: _numbered(evaluation.objective for evaluation in svm.tracked_evaluations()),
    ),
    _from_run(
        "trackingSeconds",
        "Simulated time that the machine's own evaluations of the objective took, since tick 0",
        "Second",
        _tracking_seconds,
    ),
    # Its traffic.
    _from_traffic("samplesTrained", "Samples on which training has started", "Count", lambda traffic: traffic.samples),
    _from_traffic(
        "nonZerosPerSample",
        "Mean non-zeros per sample of the training set, F'",
        "Ratio",
        lambda traffic: traffic.non_zeros_per_sample,
    ),
    _from_traffic(
        "trafficOps",
        "Memory operations by phase, role of the array and kind of operation",
        "Count",
        lambda traffic: traffic.cells("accountOps"),
    ),
    _from_traffic(
        "trafficTransfers",
        "Memory transfers by phase, role of the array and kind of the operation that caused them",
        "Count",
        lambda traffic: traffic.cells("accountTransfers"),
    ),
    _from_traffic(
        "transfersPerSample",
        "Memory transfers per sample, of training alone and of the whole run",
        "Ratio",
        Traffic.transfers_per_sample,
    ),
    _from_traffic(
        "flops",
        "Floating-point adds and multiplications, atomics included",
        "Count",
        lambda traffic: sum(traffic.flops()),
    ),
    _from_traffic(
        "flopsPerByte", "Floating-point operations per byte of memory transfers", "Ratio", Traffic.flops_per_byte
    ),
    _from_traffic("atomicShare", "Share of the memory transfers that serve atomics", "Ratio", Traffic.atomic_share),
    _from_traffic(
        "studyTransfersPerSample",
        "Memory transfers per sample that Kogge's study estimates for its own loop",
        "Ratio",
        study.estimated_transfers_per_sample,
    ),
    _from_traffic(
        "studyFlopsPerByte",
        "Floating-point operations per byte that Kogge's study estimates for its own loop",
        "Ratio",
        study.estimated_flops_per_byte,
    ),
    # HogWild++'s ring.
    Scalar("tokens", "Exchanges of hogwild++'s token", "Count"),
    _from_ring(
        "samplesPerToken",
        "mean samples that a cluster trains on between its tokens, n",
        "Ratio",
        lambda traffic: traffic.samples_per_token,
    ),
    _from_ring(
        "changedFeatures",
        "mean distinct features of a cluster's samples between its tokens, F''",
        "Ratio",
        lambda traffic: traffic.changed_per_token,
    ),
    _from_ring(
        "neighbourChangedFeatures",
        "mean features per token that the next cluster's samples changed and the holder's did not, F'''",
        "Ratio",
        lambda traffic: traffic.neighbour_changed_per_token,
    ),
    _from_ring(
        "visitedFeatures",
        "mean features that an exchange visits, on the holder's side and on the next cluster's",
        "Ratio",
        Traffic.visited_per_token,
    ),
    _from_ring(
        "transfersPerToken",
        "mean memory transfers per exchange",
        "Ratio",
        lambda traffic: traffic.per_token("accountTransfers"),
    ),
    _from_ring(
        "tokenWords",
        "mean words that an exchange accesses in memory, sends as thread contexts, and sends as posted updates",
        "Ratio",
        Traffic.words_per_token,
    ),
    Formula(
        "stallFraction",
        "hogwild++: share of the clusters' time in an exchange, and waiting for the token with no sample allowed",
        "Ratio",
        _stall_fractions,
    ),
)
