"""The statistics of the `factorization` workload."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from archsim.stats.kinds import Formula, ratio
from archsim.workloads.factorization.training import FactorizationTraining

_Value: TypeAlias = float | dict[str, float]  # One line, or a line for each label.


def _from_run(name: str, description: str, unit: str, compute: Callable[[FactorizationTraining], _Value]) -> Formula:
    """Declares a statistic of the run as it stands, which a reset does not change."""
    return Formula(name, description, unit, lambda window: compute(window.owner))


def _by_epoch(name: str, description: str, unit: str, field: str) -> Formula:
    """Declares a statistic with one field of EpochEnd for each epoch, labelled "1", "2", and so on."""

    def compute(run: FactorizationTraining) -> dict[str, float]:
        return {str(number): getattr(epoch, field) for number, epoch in enumerate(run.epoch_ends(), 1)}

    return _from_run(name, description, unit, compute)


def _ratings_per_second(run: FactorizationTraining) -> float:
    epochs = run.epoch_ends()
    return ratio(len(epochs) * len(run.training_set), epochs[-1].seconds if epochs else 0)


def _cold_test_ratings(run: FactorizationTraining) -> int:
    training = run.training_set
    test = run.test_set
    if test is None:
        return 0
    return int(np.count_nonzero(~(np.isin(test.user, training.user) & np.isin(test.item, training.item))))


STATISTICS = (
    _from_run("ratings", "Ratings of the training set", "Count", lambda run: len(run.training_set)),
    _from_run("users", "Users, each with a row of factors", "Count", lambda run: len(run.training_set.user_ids)),
    _from_run("items", "Items, each with a row of factors", "Count", lambda run: len(run.training_set.item_ids)),
    _from_run("testRatings", "Ratings of the test set", "Count", lambda run: len(run.test_set or ())),
    _from_run(
        "coldTestRatings",
        "Test ratings whose user or item has no training rating, and which are predicted as meanRating",
        "Count",
        _cold_test_ratings,
    ),
    _from_run("meanRating", "Mean of the training ratings", "Ratio", lambda run: run.first_model().mean),
    _from_run("threads", "Training threads", "Count", lambda run: run.settings_used.threads),
    _from_run("step", "Step size of the first epoch", "Ratio", lambda run: run.settings_used.step),
    _from_run("regularizer", "Weight of the L2 penalty", "Ratio", lambda run: run.settings_used.regularizer),
    _from_run("epochs", "Epochs finished", "Count", lambda run: len(run.epoch_ends())),
    _from_run(
        "trainRmse",
        "Root of the mean squared error over the training set, of the factors as they stand",
        "Ratio",
        lambda run: run.model().rmse(run.training_set),
    ),
    _from_run(
        "testRmse",
        "Root of the mean squared error over the test set; nan if there is none",
        "Ratio",
        lambda run: run.model().rmse(run.test_set),
    ),
    _from_run(
        "baselineTestRmse",
        "The testRmse of predicting meanRating for every rating",
        "Ratio",
        lambda run: run.first_model().mean_only().rmse(run.test_set),
    ),
    _by_epoch("epochTrainRmse", "The trainRmse at the end of each epoch", "Ratio", "train_rmse"),
    _by_epoch("epochTestRmse", "The testRmse at the end of each epoch", "Ratio", "test_rmse"),
    _by_epoch("epochSeconds", "Simulated time from tick 0 to the end of each epoch", "Second", "seconds"),
    _from_run(
        "ratingsPerSecond",
        "Ratings trained on per simulated second, over the finished epochs; nan until one has finished",
        "(Count/Second)",
        _ratings_per_second,
    ),
)
