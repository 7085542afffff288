"""Judges a model in plain numpy, at no simulated cost. No BLAS: its sums differ from one processor to the next."""

import numpy as np

from archsim.core.arrays import Floats
from archsim.formats.samples import Samples

MU = 1.0  # The regulariser's weight.
_NON_ZEROS_AT_ONCE = 2**13  # So few keep the temporary arrays in the host's cache.


def scores(samples: Samples, weights: Floats) -> Floats:
    """Returns each sample's score, w . z. A feature beyond the model's width has no weight."""
    padded = np.append(weights, 0.0)  # Indices that are too large are clipped to this 0.
    result = np.zeros(len(samples))
    rows_at_once = max(1, _NON_ZEROS_AT_ONCE * len(samples) // max(1, samples.non_zeros))
    for first in range(0, len(samples), rows_at_once):
        bounds = samples.start[first : first + rows_at_once + 1]
        rows = len(bounds) - 1
        entries = slice(bounds[0], bounds[-1])
        with np.errstate(all="ignore"):  # Training may have diverged.
            products = padded.take(samples.index[entries], mode="clip") * samples.value[entries]
        row_of_entry = np.repeat(np.arange(rows), np.diff(bounds))
        result[first : first + rows] = np.bincount(row_of_entry, weights=products, minlength=rows)
    return result


def objective(samples: Samples, weights: Floats, loss: str = "hinge") -> float:
    """Returns what training minimises: mu / 2 * |w|^2, plus the "hinge" or "logistic" loss of every sample."""
    with np.errstate(all="ignore"):
        margins = samples.label * scores(samples, weights)
        losses = np.maximum(0.0, 1.0 - margins) if loss == "hinge" else np.logaddexp(0.0, -margins)
        return float(MU / 2 * np.sum(weights * weights) + np.sum(losses))


def accuracy(samples: Samples, weights: Floats) -> float:
    """Returns the share of the samples that are predicted rightly, where a score above 0 predicts +1."""
    return float(np.mean((scores(samples, weights) > 0) == (samples.label > 0)))


def overlap(samples: Samples) -> float:
    """Returns how far samples point the same way: a lower bound on the largest eigenvalue of the mean of z z^T.

    It is the larger of that matrix's values along the mean sample and along the most used feature. If n samples are
    trained on at once, each can move the others' scores by about n * step * overlap.
    """
    with np.errstate(all="ignore"):
        mean = np.bincount(samples.index, samples.value) / len(samples)
        mean_squares = np.bincount(samples.index, np.square(samples.value)) / len(samples)
        return max(float(np.sum(mean * mean)), float(mean_squares.max()), np.finfo(float).tiny.item())
