"""Means over seeds, with their confidence intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_STUDENT_T = {1: 12.71, 2: 4.3, 3: 3.18}  # The 97.5% quantile, by degrees of freedom.


class Estimate(NamedTuple):
    """A mean, and its 95% confidence interval."""

    mean: float
    low: float
    high: float


def estimate_mean(values: Sequence[float]) -> Estimate:
    """Returns the mean of a sample of a quantity that is never negative, with its confidence interval.

    The interval is Student's. For a single value, its ends are nan.
    """
    mean = float(np.mean(values))
    count = len(values)
    if count < 2:
        return Estimate(mean, math.nan, math.nan)
    half_width = _student_t(count - 1) * float(np.std(values, ddof=1)) / math.sqrt(count)
    return Estimate(mean, max(mean - half_width, 0), mean + half_width)


def estimate_share(shares: Sequence[float], totals: Sequence[float]) -> Estimate:
    """Returns the share of all totals together, given each one's own, with its confidence interval.

    A plain mean of the shares would hide the few runs that lose much, if those are also the longest.
    """
    share = float(np.average(shares, weights=totals))
    linearised = share + (np.array(shares) - share) * totals / np.mean(totals)
    estimate = estimate_mean(linearised.tolist())
    return Estimate(share, estimate.low, min(estimate.high, 1))


def show_ratio(ratio: float) -> str:
    """Returns a ratio as figures and sentences give it: with three decimals, or with three digits if it is small."""
    return f"{ratio:,.3f}" if ratio >= 0.1 else f"{ratio:.3g}"


def show_speedup(speedup: Estimate) -> str:
    """Returns a speed-up's text, with its interval if it has one."""
    mean, low, high = map(show_ratio, speedup)
    return f"{mean} ({low} to {high})" if speedup.low < speedup.high else mean


def _student_t(degrees_of_freedom: int) -> float:
    """Returns the 97.5% quantile of Student's t: from a table, or else by a series around the normal's 1.96."""
    if degrees_of_freedom in _STUDENT_T:
        return _STUDENT_T[degrees_of_freedom]
    return 1.96 + 2.4 / degrees_of_freedom + 3.4 / degrees_of_freedom**2
