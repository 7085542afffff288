"""The steady state of a run, from the ticks at which its iterations ended."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.tasks import Measure


class SteadyState(NamedTuple):
    iteration: float = math.nan  # Ticks.
    communicating: float = math.nan  # The share of the time in which a transfer was in flight.
    computing: float = math.nan  # The mean number of GPUs at work.
    measured: int = 0  # Iterations.


def measure_steady_state(log: NDArray[Any], measure: Measure, counts: list[int], since: int = 0) -> SteadyState:
    """`counts` are the marks' firings in a whole run. Only the time in which all marks are warm and running counts.

    Iterations that began before the tick `since` are left out.
    """
    series = []
    log = log[np.isin(log["task"], measure.marks)]
    log = log[np.argsort(log["task"], kind="stable")]
    bounds = (np.searchsorted(log["task"], measure.marks, side).tolist() for side in ("left", "right"))
    for start, end, count in zip(*bounds, counts, strict=True):
        ends = np.append(np.zeros(1, log.dtype), log[start:end])
        series.append(ends[measure.warmup : count + 1 - measure.cooldown])
    if min(map(len, series)) < 2:
        return SteadyState()
    first = max(since, *(ends["end"][0] for ends in series))
    last = min(ends["end"][-1] for ends in series)
    series = [ends[(ends["end"] >= first) & (ends["end"] <= last)] for ends in series]
    if min(map(len, series)) < 2:
        return SteadyState()
    spans = [int(ends["end"][-1] - ends["end"][0]) for ends in series]
    measured = sum(len(ends) - 1 for ends in series) // measure.firings
    if not all(spans):
        return SteadyState(0, 0, 0, measured)
    rate = sum((len(ends) - 1) / span for ends, span in zip(series, spans, strict=True))
    shares = (float(series[0][name][-1] - series[0][name][0]) / spans[0] for name in ("communicating", "computing"))
    return SteadyState(measure.firings / rate, next(shares), next(shares), measured)
