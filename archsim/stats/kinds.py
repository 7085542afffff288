"""The kinds of statistic. A SimObject lists its own in `statistics`; each turns counters into lines."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Line(NamedTuple):
    """One line of stats.txt."""

    name: str
    value: float
    description: str
    unit: str
    pdf: float | None = None
    cdf: float | None = None


@dataclass(frozen=True)
class Window:
    """What one object has counted since the last reset."""

    owner: Any
    counters: Mapping[str, Any]  # Name -> numpy array, with an entry for each row of the counter's table.
    ticks: int
    seconds: float

    def __getitem__(self, name: str) -> float:
        """The counter, summed over its rows."""
        total: float = sum(self.counters[name].tolist())
        return total


def ratio(part: float, whole: float) -> float:
    """part / whole, and nan for a whole of 0."""
    return part / whole if whole else math.nan


@dataclass(frozen=True)
class Statistic:
    name: str
    description: str
    unit: str  # Count, Cycle, Tick, Second, Byte, Ratio, or a rate such as (Byte/Second).

    def lines(self, window: Window) -> Iterator[Line]:
        raise NotImplementedError

    def _line(self, value: float, part: str = "") -> Line:
        value = value.item() if hasattr(value, "item") else value  # A formula may return numpy's numbers.
        return Line(f"{self.name}::{part}" if part else self.name, value, self.description, self.unit)


@dataclass(frozen=True)
class Total(Statistic):
    """A sum over all objects below a System, or below the Root, to which Scalars and Vectors contribute."""

    at_root: bool = False


@dataclass(frozen=True)
class TotalRatio(Statistic):
    """One Total over another. It is a line of each System above an object that lists it."""

    part: Total
    whole: Total

    def lines(self, window: Window) -> Iterator[Line]:
        return iter(())


@dataclass(frozen=True)
class Scalar(Statistic):
    """The counter of the same name. A reset zeroes it, so windows add up."""

    total: Total | None = None

    def lines(self, window: Window) -> Iterator[Line]:
        yield self._line(window[self.name])


@dataclass(frozen=True)
class Vector(Statistic):
    """The counter of the same name, row by row, and its total. `labels` names the rows, given the owner."""

    labels: Callable[[Any], Sequence[str]]
    total: Total | None = None

    def lines(self, window: Window) -> Iterator[Line]:
        for label, value in zip(self.labels(window.owner), window.counters[self.name].tolist(), strict=True):
            yield self._line(value, label)
        yield self._line(window[self.name], "total")


@dataclass(frozen=True)
class Distribution(Statistic):
    """A `Histogram` counter (core/histogram.pxd), whose buckets are powers of two."""

    def lines(self, window: Window) -> Iterator[Line]:
        histogram = window.counters[self.name][0]
        counts = histogram["buckets"].tolist()
        samples = sum(counts)
        mean = ratio(float(histogram["total"]), samples)
        spread = float(histogram["squares"]) - samples * mean * mean
        yield self._line(samples, "samples")
        yield self._line(mean, "mean")
        yield self._line(math.sqrt(max(spread, 0) / (samples - 1)) if samples > 1 else math.nan, "stdev")
        seen = 0
        for bucket, count in enumerate(counts):
            if count:
                seen += count
                line = self._line(count, f"{2**bucket if bucket else 0}-{2 ** (bucket + 1) - 1}")
                yield line._replace(pdf=count / samples, cdf=seen / samples)
        smallest = 2**64 - 1 - int(histogram["inverted_smallest"])
        yield self._line(smallest if samples else math.nan, "min_value")
        yield self._line(int(histogram["largest"]) if samples else math.nan, "max_value")
        yield self._line(samples, "total")


@dataclass(frozen=True)
class Formula(Statistic):
    """A value computed at each dump: a number, a mapping from labels to numbers, or None for no line."""

    compute: Callable[[Window], float | Mapping[str, float] | None]

    def lines(self, window: Window) -> Iterator[Line]:
        value = self.compute(window)
        if isinstance(value, Mapping):
            yield from (self._line(entry, label) for label, entry in value.items())
        elif value is not None:
            yield self._line(value)


@dataclass(frozen=True)
class Utilization(Formula):
    """The share of the window for which a resource was busy. The summary finds the bottleneck among these."""

    resource: str
    # Thread slots also fill up with threads that queue for something else, which is then the true limit.
    fills_when_others_do: bool = False


INSTRUCTIONS = Total("simInsts", "Number of instructions simulated", "Count", at_root=True)
