"""The rows that a factorisation adds to the summary that archsim prints."""

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from archsim.workloads.factorization.training import FactorizationTraining

Row: TypeAlias = tuple[str, str]  # A label and its text.
Stats: TypeAlias = Mapping[str, float]  # The workload's statistics, by their names without its path.


def summarize(run: FactorizationTraining, values: Mapping[str, float]) -> list[Row]:
    """Returns the summary's rows for a run, given every statistic by its full name."""
    stats = {name.removeprefix(f"{run}."): value for name, value in values.items()}
    threads = f"{stats['threads']:,} thread" + ("" if stats["threads"] == 1 else "s")
    rows = [
        ("data", _describe_data(run, stats)),
        ("training", f"rank {run.rank}, updates by {run.update}, {threads}, {stats['epochs']} of {run.epochs} epochs"),
        ("RMSE", _describe_errors(run, stats)),
    ]
    if math.isfinite(stats["ratingsPerSecond"]):
        rows.append(("speed", f"{stats['ratingsPerSecond']:,.0f} ratings/s"))
    return [*rows, *_remarks(run, stats)]


def _describe_data(run: FactorizationTraining, stats: Stats) -> str:
    """Says where the training set comes from, and how large it is."""
    source = run.dataset
    if run.is_synthetic:
        source = f"synthetic, of rank {run.shape.planted_rank} with noise {run.shape.noise:g}"
    return f"{source}: {stats['ratings']:,} ratings, {stats['users']:,} users, {stats['items']:,} items"


def _describe_errors(run: FactorizationTraining, stats: Stats) -> str:
    """Gives the error on the training set and, if there is one, on the test set."""
    text = f"{stats['trainRmse']:.4g} on the training set"
    if run.test_set:
        text += f", {stats['testRmse']:.4g} on the test set, where the mean alone gives {stats['baselineTestRmse']:.4g}"
    return text


def _remarks(run: FactorizationTraining, stats: Stats) -> Iterator[Row]:
    """Yields rows on training that went wrong, on threads without work, and on test ratings that nothing predicts."""
    start = run.first_model()
    untrained = max(start.rmse(run.training_set), start.mean_only().rmse(run.training_set))
    if stats["epochs"] or not math.isfinite(stats["trainRmse"]):
        if not stats["trainRmse"] <= untrained:  # Written so that nan warns too.
            yield "warning", f"training diverged from an RMSE of {untrained:.4g}; lower the step or the threads"
        elif stats["testRmse"] > stats["baselineTestRmse"]:
            advice = "try more ratings or epochs, a lower rank or a larger regularizer"
            yield "warning", f"the factors predict the test set worse than the mean does; {advice}"
    if run.idle_threads:
        yield "warning", f"{run.idle_threads:,} of the threads had no rating to train on"
    if cold := stats["coldTestRatings"]:
        share = f"{cold:,} of {stats['testRatings']:,} test ratings"
        yield "note", f"{share} have a user or an item without training ratings, and are predicted as the mean"
