"""The factors as the simulator sees them: how they start, what they predict, and how far off that is."""

import math
from typing import NamedTuple

import numpy as np

from archsim.core.arrays import Floats, Ints
from archsim.core.random import stream_seed
from archsim.formats.ratings.matrix import UNKNOWN, Ratings
from archsim.workloads.svm.sampler import gaussians

_INITIAL_LENGTH = 0.3  # Of a row, for ratings whose standard deviation is 1.


class Model(NamedTuple):
    """It predicts that user u gives item i the rating mean + users[u] . items[i]."""

    mean: float
    users: Floats
    items: Floats

    def predict(self, user: Ints, item: Ints) -> Floats:
        """Returns the rating for each pair. For a user or an item that is UNKNOWN, that is the mean."""
        product = np.zeros(len(user))
        for user_column, item_column in zip(self.users.T, self.items.T, strict=True):
            product += user_column[user] * item_column[item]
        return self.mean + np.where((user == UNKNOWN) | (item == UNKNOWN), 0.0, product)

    def mean_only(self) -> "Model":
        """Returns the model of rank 0, which predicts the mean for every rating."""
        return Model(self.mean, self.users[:, :0], self.items[:, :0])

    def rmse(self, ratings: Ratings | None) -> float:
        """Returns the root of the mean squared error over some ratings, or nan if there are none."""
        if ratings is None:
            return math.nan
        with np.errstate(all="ignore"):  # The factors of a run that has diverged overflow.
            return math.sqrt(np.mean(np.square(ratings.value - self.predict(ratings.user, ratings.item))))


def spread(ratings: Ratings) -> float:
    """Returns the ratings' standard deviation, to which the defaults are scaled, or 1 if all ratings are equal."""
    deviation = float(np.std(ratings.value))
    return deviation if deviation and np.ptp(ratings.value) else 1.0  # Rounding gives equal ratings a deviation.


def initial_model(training: Ratings, rank: int, seed: int) -> Model:
    """Returns small random factors. A user or an item without a rating gets zeros, and so predicts the mean."""
    deviation = _INITIAL_LENGTH * math.sqrt(spread(training) / rank)

    def factors(name: str, rated: Ints, rows: int) -> Floats:
        values = deviation * gaussians(stream_seed(seed, name), rows * rank).reshape(rows, rank)
        values[np.bincount(rated, minlength=rows) == 0] = 0.0
        return values

    users = factors("users", training.user, len(training.user_ids))
    items = factors("items", training.item, len(training.item_ids))
    return Model(float(np.mean(training.value)), users, items)
