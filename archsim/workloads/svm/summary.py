"""The rows that an SVM run adds to the summary that archsim prints."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from archsim.config.units import brief_seconds
from archsim.workloads.svm.traffic import TRAINING_PHASES
from archsim.workloads.svm.training import SvmTraining

Row: TypeAlias = tuple[str, str]  # A label and its text.
Stats: TypeAlias = Mapping[str, float]  # The workload's statistics, by their names without its path.
_MOSTLY = 0.5  # The share of the threads' time from which migration dominates.
_ROUNDING = 1e-12  # The share by which rounding may raise a sum of losses.


def summarize(svm: SvmTraining, values: Mapping[str, float]) -> list[Row]:
    """Returns the summary's rows for a run, given every statistic by its full name."""
    stats = {name.removeprefix(f"{svm}."): value for name, value in values.items()}
    return [
        ("data", _describe_data(svm, stats)),
        ("training", _describe_training(svm)),
        ("objective", f"{stats['objective']:,.6g}"),
        ("accuracy", _describe_accuracy(svm, stats)),
        *_target_rows(svm),
        *_tracking_rows(svm, stats),
        *_traffic_rows(svm, stats),
        *_token_rows(stats),
        *_warnings(svm, stats),
        *_advice(svm, stats),
        *(("note", note) for note in svm.layout_notes),
    ]


def _describe_data(svm: SvmTraining, stats: Stats) -> str:
    """Says where the training set comes from, and how large it is."""
    source = f"synthetic, in the '{svm.shape_name}' shape" if svm.shape_name else svm.dataset
    size = f"{len(svm.training_set):,} samples, {svm.training_set.features:,} features"
    return f"{source}: {size}, {stats['nonZerosPerSample']:.1f} non-zeros per sample"


def _describe_training(svm: SvmTraining) -> str:
    """Says how the run trained, as in "buckwild in 8 bits, logistic loss, 64 threads, 3 of 20 epochs"."""
    parts = [_describe_algorithm(svm)]
    if svm.loop == "study":
        parts.append("the study's loop")
    if svm.loss == "logistic":
        parts.append("logistic loss")
    if svm.sample_placement == "by-feature":
        parts.append("by feature")
    if svm.update == "store":
        parts.append("plain stores")
    parts.append(f"{svm.settings_used.threads:,} threads")
    parts.append(f"{len(svm.epoch_ends())} of {svm.epochs} epochs")
    return ", ".join(parts)


def _describe_algorithm(svm: SvmTraining) -> str:
    """Names the algorithm with its main setting, as in "minibatch of 256"."""
    settings = svm.settings_used
    if svm.algorithm == "hogwild++" and settings.clusters == 1:
        return "hogwild++ in 1 cluster, so no token"
    if svm.algorithm == "hogwild++":
        return f"hogwild++ in {settings.clusters} clusters, token {settings.token}"
    if svm.algorithm == "buckwild":
        return f"buckwild in {settings.bits} bits"
    if svm.algorithm == "minibatch":
        return f"minibatch of {settings.batch:,}"
    return svm.algorithm


def _describe_accuracy(svm: SvmTraining, stats: Stats) -> str:
    """Gives the accuracy on the training set and, if there is one, on the test set."""
    text = f"{stats['trainAccuracy']:.2%} on the training set"
    if svm.test_set:
        text += f", {stats['testAccuracy']:.2%} on the test set"
    return text


def _target_rows(svm: SvmTraining) -> Iterator[Row]:
    """Yields a row on whether and when the objective met its target, if the run has one."""
    if svm.target_objective is None:
        return
    before, reached = svm.around_target()
    if math.isnan(reached):
        outcome = "not reached"
    else:
        outcome = f"reached after {brief_seconds(reached)}; it had not been at {brief_seconds(before)}"
    yield "target", f"{svm.target_objective:,.6g}, {outcome}"


def _tracking_rows(svm: SvmTraining, stats: Stats) -> Iterator[Row]:
    """Yields a row on what the machine's own evaluations of the objective cost, if there were any."""
    evaluations = len(svm.tracked_evaluations())
    if not evaluations:
        return
    seconds = stats["trackingSeconds"]
    cost = f"{brief_seconds(seconds)}, {seconds / svm.elapsed_seconds:.1%} of the run"
    if not svm.window_start:  # After a reset, the transfers would cover less of the run than the seconds do.
        cost += f", and {stats['phaseTransfers::objective']:,} transfers"
    yield "tracking", f"{evaluations} evaluations on the machine took {cost}"


def _traffic_rows(svm: SvmTraining, stats: Stats) -> Iterator[Row]:
    """Yields a row on a sample's memory traffic, with the estimates of Kogge's study where they apply."""
    if not stats["samplesTrained"] or not svm.knows_transfers:
        return
    transfers = f"{stats['transfersPerSample::total']:,.1f} transfers"
    intensity = f"{stats['flopsPerByte']:.3f} flops per byte"
    if svm.loop == "study" or stats["tokens"]:
        transfers += f" (published estimate: {stats['studyTransfersPerSample']:,.1f})"
        intensity += f" (published estimate: {stats['studyFlopsPerByte']:.3f})"
    yield "per sample", f"{transfers}, {stats['atomicShare']:.0%} for atomics; {intensity}; traffic.txt has the table"


def _token_rows(stats: Stats) -> Iterator[Row]:
    """Yields rows on HogWild++'s tokens, if there were any: how many, what one moves, and the stalls they cause."""
    if not stats["tokens"]:
        return
    changed = f"F'' {stats['changedFeatures']:,.0f}, F''' {stats['neighbourChangedFeatures']:,.0f}"
    yield "tokens", f"{stats['tokens']:,}, after {stats['samplesPerToken']:,.1f} samples each: {changed}"
    words = f"{stats['tokenWords::memory']:,.0f} words, or {stats['tokenWords::total']:,.0f} with contexts and posts"
    yield "a token", f"visits {stats['visitedFeatures::total']:,.0f} features and moves {words}"
    waiting = f"{stats['stallFraction::token']:.1%} waiting for the token"
    yield "trainers' stall", f"{stats['stallFraction::exchange']:.1%} of the time in exchanges, {waiting}"


def _warnings(svm: SvmTraining, stats: Stats) -> Iterator[Row]:
    """Yields a warning if training has made the model worse than zeros, and one if some threads had no work."""
    samples = len(svm.training_set)
    loss_of_zeros = 1 if svm.loss == "hinge" else math.log(2)
    untrained = samples * loss_of_zeros
    if not stats["objective"] <= untrained * (1 + _ROUNDING):  # Written so that nan warns too.
        yield "warning", f"a model of zeros has the objective {untrained:,.0f}; lower the step or the threads"
    idle_threads = svm.settings_used.threads - samples
    if idle_threads > 0 and svm.algorithm != "hogwild++":  # A ring's trainers have no shards of their own.
        yield "warning", f"{idle_threads:,} threads had no sample to train on"


def _advice(svm: SvmTraining, stats: Stats) -> Iterator[Row]:
    """Yields the cure for a run whose trainers mostly migrate, if its algorithm has that cure."""
    in_training = sum(stats.get(f"phaseMigrations::{phase}", 0) for phase in TRAINING_PHASES)
    mostly_migrating = stats["threadTime::migrating"] > _MOSTLY * stats["threadLife"]
    mostly_in_training = in_training > _MOSTLY * stats["phaseMigrations::total"]  # And not in a ring's exchanges.
    if mostly_migrating and mostly_in_training and svm.could_be_placed_by_feature:
        yield "advice", "threads mostly migrate; --sample-placement by-feature keeps each non-zero by its weight"
