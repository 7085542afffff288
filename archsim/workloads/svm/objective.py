"""Judges a model on the host, at no simulated cost. No BLAS: its sums differ from one processor to the next."""

import numpy as np
from numpy.typing import NDArray

from archsim.formats.samples import Samples

MU = 1.0
_ENTRIES_AT_ONCE = 2**20


def scores(samples: Samples, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """w . z for each sample. A feature beyond the model's width has no weight."""
    padded = np.append(weights, 0.0)
    result = np.zeros(len(samples))
    rows_at_once = max(1, _ENTRIES_AT_ONCE * len(samples) // max(1, samples.non_zeros))
    for first in range(0, len(samples), rows_at_once):
        start = samples.start[first : first + rows_at_once + 1]
        entries, count = slice(start[0], start[-1]), len(start) - 1
        with np.errstate(all="ignore"):
            products = padded.take(samples.index[entries], mode="clip") * samples.value[entries]
        result[first : first + count] = np.bincount(np.repeat(np.arange(count), np.diff(start)), products, count)
    return result


def objective(samples: Samples, weights: NDArray[np.float64], loss: str = "hinge") -> float:
    """mu/2 |w|^2 + the sum of the losses."""
    with np.errstate(all="ignore"):
        margins = samples.label * scores(samples, weights)
        losses = np.maximum(0.0, 1.0 - margins) if loss == "hinge" else np.logaddexp(0.0, -margins)
        return float(MU / 2 * np.sum(weights * weights) + np.sum(losses))


def accuracy(samples: Samples, weights: NDArray[np.float64]) -> float:
    """The share of samples predicted rightly, where a score above 0 predicts +1."""
    return float(np.mean((scores(samples, weights) > 0) == (samples.label > 0)))
