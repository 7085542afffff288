"""Synthetic data in the shape of well-known sets. Only the shape is theirs."""

import math
from typing import NamedTuple

import numpy as np

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Floats, Ints
from archsim.core.random import stream_seed
from archsim.formats.samples import Samples
from archsim.workloads.svm.sampler import draw_samples, gaussians

LABEL_NOISE = 0.1  # The deviation of the noise on a planted score, whose own deviation is 1.
TRAINING_SAMPLES_PER_TEST_SAMPLE = 4
MAX_TEST_SAMPLES = 2000
_BISECTIONS = 40


class Shape(NamedTuple):
    """The dimensions of a training set."""

    samples: int
    features: int
    non_zeros: int  # Per sample.


SHAPES = {
    "small": Shape(4_000, 2_000, 24),
    "news20": Shape(16_000, 1_355_191, 455),
    "covtype": Shape(464_810, 54, 12),
    "webspam": Shape(280_000, 254, 85),
    "rcv1": Shape(677_399, 47_236, 73),
    "epsilon": Shape(400_000, 2_000, 2_000),
}


def synthesize(shape: Shape, zipf: float, seed: int, row_skew: float = 0) -> tuple[Samples, Samples]:
    """Returns a training set and a smaller test set, labelled by one planted separator.

    Feature i has the popularity 1 / (i + 1)^zipf, and a row draws its features without replacement. Values are
    Gaussian, scaled so that each row has length 1. `row_skew` is as in `row_lengths`.
    """
    separator = gaussians(stream_seed(seed, "separator"), shape.features)

    def draw(name: str, count: int) -> Samples:
        start = np.append(0, np.cumsum(row_lengths(shape, count, row_skew, stream_seed(seed, f"{name} lengths"))))
        label, index, value = draw_samples(stream_seed(seed, name), start, zipf, separator, LABEL_NOISE)
        return Samples(label, start, index, value, shape.features)

    test_samples = min(MAX_TEST_SAMPLES, ceil_div(shape.samples, TRAINING_SAMPLES_PER_TEST_SAMPLE))
    return draw("training", shape.samples), draw("test", test_samples)


def row_lengths(shape: Shape, count: int, skew: float, seed: int) -> Ints:
    """Returns the non-zeros of `count` rows. They are log-normal, and `skew` is the deviation of their logarithms.

    No row has fewer than 1 or more than all features. The rows are scaled so that their mean is still the shape's, but
    for the rounding of each to a whole number.
    """
    weights = np.exp(skew * gaussians(seed, count))
    lengths = weights / weights.mean() * shape.non_zeros
    if lengths.min() < 1 or lengths.max() > shape.features:
        lengths *= _scale_for_mean(lengths, shape)
    rounded: Ints = np.rint(np.clip(lengths, 1, shape.features)).astype(np.int64)
    return rounded


def _scale_for_mean(lengths: Floats, shape: Shape) -> float:
    """Returns the factor after which the lengths, held from 1 to the number of features, have the shape's mean."""
    low = 1 / lengths.max()  # With this factor, every row has the least length,
    high = shape.features / lengths.min()  # and with this one the greatest.
    for _ in range(_BISECTIONS):
        middle = math.sqrt(low * high)
        if np.clip(middle * lengths, 1, shape.features).mean() < shape.non_zeros:
            low = middle
        else:
            high = middle
    return float(high)
