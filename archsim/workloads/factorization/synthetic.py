"""Synthetic ratings: a planted matrix of low rank plus noise, of which popular users and items reveal the most."""

import math
from typing import NamedTuple

import numpy as np

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Floats, Ints
from archsim.core.errors import ConfigError
from archsim.core.random import fractions, permutation, stream_seed
from archsim.formats.ratings.matrix import Ratings
from archsim.workloads.factorization.model import Model
from archsim.workloads.svm.sampler import gaussians

MEAN_RATING = 3.0
TRAINING_RATINGS_PER_TEST_RATING = 10
_MAX_ROUNDS = 30  # Of drawing pairs, each of which draws as many as are wanted in all.


class Shape(NamedTuple):
    """What synthetic ratings are like."""

    users: int
    items: int
    ratings: int  # Of the training set.
    planted_rank: int
    noise: float  # The standard deviation of the noise. That of the planted matrix is about 1.
    zipf: float  # User or item n has the popularity 1 / (n + 1)^zipf.


def synthesize(shape: Shape, seed: int) -> tuple[Ratings, Ratings]:
    """Returns a training set and a smaller test set. No pair of a user and an item occurs twice in them."""
    count = shape.ratings + ceil_div(shape.ratings, TRAINING_RATINGS_PER_TEST_RATING)
    user, item = np.divmod(_distinct_cells(shape, count, seed), shape.items)
    value = _planted_model(shape, seed).predict(user, item) + shape.noise * gaussians(stream_seed(seed, "noise"), count)
    user_ids = [str(number) for number in range(shape.users)]
    item_ids = [str(number) for number in range(shape.items)]

    def part(chosen: Ints) -> Ratings:
        return Ratings(user[chosen], item[chosen], value[chosen], user_ids, item_ids)

    # Cells that are drawn later are less popular, so the test set is a random share and not the last one.
    order = permutation(stream_seed(seed, "split"), count)
    return part(order[: shape.ratings]), part(order[shape.ratings :])


def _planted_model(shape: Shape, seed: int) -> Model:
    """Returns Gaussian factors whose products have a standard deviation of about 1."""
    deviation = 1 / math.sqrt(math.sqrt(shape.planted_rank))

    def factors(name: str, rows: int) -> Floats:
        return deviation * gaussians(stream_seed(seed, name), rows * shape.planted_rank).reshape(rows, -1)

    return Model(MEAN_RATING, factors("users", shape.users), factors("items", shape.items))


def _distinct_cells(shape: Shape, count: int, seed: int) -> Ints:
    """Draws cells of the matrix by popularity and without replacement, as user * items + item."""
    cells = np.zeros(0, np.int64)
    rounds = _MAX_ROUNDS if count <= shape.users * shape.items else 0
    for attempt in range(rounds):
        user = _draw(stream_seed(seed, f"user {attempt}"), count, shape.users, shape.zipf)
        item = _draw(stream_seed(seed, f"item {attempt}"), count, shape.items, shape.zipf)
        cells = np.append(cells, user * shape.items + item)
        _, first_seen = np.unique(cells, return_index=True)
        cells = cells[np.sort(first_seen)]
        if len(cells) >= count:
            return cells[:count]
    raise ConfigError(
        f"{shape.ratings:,} synthetic ratings and their test set need {count:,} different pairs, which is too many for "
        f"{shape.users:,} users and {shape.items:,} items; give fewer ratings, more users or items, or a lower zipf"
    )


def _draw(stream: int, count: int, population: int, zipf: float) -> Ints:
    """Draws `count` numbers below `population`, each in proportion to its popularity."""
    cumulative = np.cumsum(1 / np.arange(1.0, population + 1) ** zipf)
    return np.asarray(np.searchsorted(cumulative, fractions(stream, count) * cumulative[-1]), np.int64)
