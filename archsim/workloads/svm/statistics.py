"""The statistics of an Svm."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from archsim.stats.invariants import Share
from archsim.stats.kinds import Formula, Scalar, Window, ratio
from archsim.workloads.svm.objective import accuracy
from archsim.workloads.svm.traffic import Traffic

_Value = float | dict[str, float] | None


def _fact(name: str, description: str, unit: str, of: Callable[[Any], _Value]) -> Formula:
    return Formula(name, description, unit, lambda window: of(window.owner))


def _traffic(name: str, description: str, unit: str, of: Callable[[Traffic], _Value]) -> Formula:
    return Formula(name, description, unit, lambda window: of(Traffic(window)))


def _ring(name: str, description: str, unit: str, of: Callable[[Traffic], _Value]) -> Formula:
    return _traffic(name, f"hogwild++: {description}", unit, lambda traffic: of(traffic) if traffic.ring else None)


def _numbered(rows: list[tuple[float, ...]], column: int) -> dict[str, float]:
    return {str(n): row[column] for n, row in enumerate(rows, 1)}


def _stalls(window: Window) -> _Value:
    clusters = window.owner._settings.clusters
    ticks = {"exchange": window["exchangeTicks"], "token": window["waitTicks"]}
    shares = {cause: ratio(count, clusters * window.ticks) for cause, count in ticks.items()}
    return shares | {"total": sum(shares.values())} if clusters > 1 else None


INVARIANTS = (Share("trainAccuracy"), Share("testAccuracy"), Share("atomicShare"), Share("stallFraction"))
STATISTICS = (
    _fact("samples", "Samples of the training set", "Count", lambda svm: len(svm._training)),
    _fact("features", "Weights of the model: the highest index + 1", "Count", lambda svm: svm._training.features),
    _fact("nonZeros", "Non-zeros of the whole training set", "Count", lambda svm: svm._training.non_zeros),
    _fact("threads", "Training threads", "Count", lambda svm: svm._settings.threads),
    _fact("step", "Step of the first epoch", "Ratio", lambda svm: svm._settings.step),
    _fact("epochs", "Epochs finished", "Count", lambda svm: len(svm._epochs)),
    _fact(
        "objective",
        "Regulariser plus the sum of the losses, of the model as it stands",
        "Ratio",
        lambda svm: svm.objective(),
    ),
    _fact(
        "trainAccuracy",
        "Share of the training samples predicted rightly",
        "Ratio",
        lambda svm: accuracy(svm._training, svm.weights()),
    ),
    _fact(
        "testAccuracy",
        "Share of the test samples predicted rightly; nan if there are none",
        "Ratio",
        lambda svm: accuracy(svm._test, svm.weights()) if svm._test else math.nan,
    ),
    _fact("epochObjective", "Objective at the end of each epoch", "Ratio", lambda svm: _numbered(svm._epochs, 0)),
    _fact(
        "epochSeconds",
        "Simulated time from tick 0 to the end of each epoch",
        "Second",
        lambda svm: _numbered(svm._epochs, 1),
    ),
    _fact(
        "timeToTarget",
        "With a target: simulated time at which the host first found it reached; nan if it has not",
        "Second",
        lambda svm: None if svm.target_objective is None else svm.around_target()[1],
    ),
    _fact(
        "timeBeforeTarget",
        "With a target: the time of the evaluation before that, or 0; it was reached between the two",
        "Second",
        lambda svm: None if svm.target_objective is None else svm.around_target()[0],
    ),
    _fact(
        "trackedObjective", "Each objective that the machine evaluated", "Ratio", lambda svm: _numbered(svm._tracked, 0)
    ),
    _fact(
        "trackingSeconds",
        "Simulated time that those evaluations took, since tick 0",
        "Second",
        lambda svm: sum(seconds for _, seconds in svm._tracked) if svm.track_objective else None,
    ),
    _traffic("samplesTrained", "Samples started", "Count", lambda t: t.samples),
    _traffic("nonZerosPerSample", "F', over the training set", "Ratio", lambda t: t.non_zeros),
    _traffic(
        "trafficOps", "Memory operations by phase, kind of array and kind", "Count", lambda t: t.cells("accountOps")
    ),
    _traffic("trafficTransfers", "The transfers that they caused", "Count", lambda t: t.cells("accountTransfers")),
    _traffic(
        "transfersPerSample",
        "Transfers of training alone, and of the whole run, over the samples",
        "Ratio",
        lambda t: {"training": t.per_sample("accountTransfers"), "total": t.per_sample("accountTransfers", None)},
    ),
    _traffic("flops", "Floating-point adds and multiplications, atomics included", "Count", lambda t: sum(t.flops())),
    _traffic("flopsPerByte", "Those over the bytes of the transfers", "Ratio", Traffic.flops_per_byte),
    _traffic("atomicShare", "Share of the transfers that serve atomics", "Ratio", Traffic.atomic_share),
    _traffic("studyTransfersPerSample", "The study's estimate, for its own loop", "Ratio", Traffic.estimated_transfers),
    _traffic("studyFlopsPerByte", "The study's estimate, for its own loop", "Ratio", Traffic.estimated_flops_per_byte),
    Scalar("tokens", "Exchanges of hogwild++'s token", "Count"),
    _ring("samplesPerToken", "n, the samples between a cluster's tokens", "Ratio", lambda t: t.period),
    _ring("changedFeatures", "F'', the features of those samples", "Ratio", lambda t: t.changed),
    _ring(
        "neighbourChangedFeatures",
        "F''', those of the next cluster's samples that are not among them",
        "Ratio",
        lambda t: t.neighbour_changed,
    ),
    _ring("visitedFeatures", "features that a token visits, from each side", "Ratio", Traffic.visited),
    _ring("transfersPerToken", "transfers of an exchange", "Ratio", lambda t: t.per_token("accountTransfers")),
    _ring(
        "tokenWords", "words that an exchange accesses, and sends as contexts and posted", "Ratio", Traffic.token_words
    ),
    Formula(
        "stallFraction",
        "hogwild++: share of the clusters' time in an exchange, and waiting for the token with no sample allowed",
        "Ratio",
        _stalls,
    ),
)
