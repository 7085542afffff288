"""Rules that an object's statistics must satisfy whenever they are read. A SimObject lists them in `invariants`.

A broken invariant is a fault of the model, so it stops the run before the number is printed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from archsim.stats.kinds import Window
from archsim.stats.lines import Lines

TOLERANCE = 1e-9  # For the rounding of floating-point sums.


@dataclass(frozen=True)
class Reading:
    """One object's statistics in one dump."""

    window: Window
    lines: Mapping[str, Lines]  # By the statistic's name.
    values: Mapping[str, float]  # The whole dump, by full name.
    from_start: bool  # Whether the window began at tick 0, so that nothing was under way then.
    restored: bool  # Whether the run went on from a checkpoint, so that its earlier part may have had other timing.
    rounding: float  # The largest share by which rounding to the tick has changed a delay.

    def __getitem__(self, name: str) -> float:
        """Returns the value of one of the object's own lines, such as "bytesSent", or nan if it has none."""
        return self.values.get(f"{self.window.owner.path()}.{name}", math.nan)


@dataclass(frozen=True)
class Invariant:
    """A rule for the statistic of this name. Every rule holds for nan, which stands for no value."""

    name: str

    def faults(self, reading: Reading) -> Iterator[str]:
        """Yields a sentence for each way in which the reading breaks the rule."""
        raise NotImplementedError


@dataclass(frozen=True)
class Share(Invariant):
    """The rule that every line of a statistic is from 0 to 1."""

    def faults(self, reading: Reading) -> Iterator[str]:
        for line in reading.lines[self.name].outside(-TOLERANCE, 1 + TOLERANCE):
            yield f"{line.name} is {line.value:.6g}, but a share is from 0 to 1"


@dataclass(frozen=True)
class AtMost(Invariant):
    """The rule that no line of a statistic exceeds `limit`. `what` is the limit's name in a message."""

    what: str
    limit: Callable[[Reading], float]

    def faults(self, reading: Reading) -> Iterator[str]:
        lines = reading.lines[self.name]
        limit = self._limit(reading) if lines else math.inf
        for line in lines.outside(-math.inf, limit * (1 + TOLERANCE)):
            yield f"{line.name} is {line.value:.6g}, which is above {self.what}, {limit:.6g}"

    def _limit(self, reading: Reading) -> float:
        return self.limit(reading)


@dataclass(frozen=True)
class BelowPeak(AtMost):
    """The rule that a rate is at most its resource's peak, allowing for delays that were rounded to the tick.

    A restored run is exempt, since its peak may once have been higher.
    """

    def _limit(self, reading: Reading) -> float:
        if reading.restored or reading.rounding >= 1:
            return math.inf
        return self.limit(reading) / (1 - reading.rounding)


@dataclass(frozen=True)
class SumOf(Invariant):
    """The rule that the line of this name equals the sum of `parts`. `what` is the parts' name in a message."""

    what: str
    parts: Callable[[Reading], Sequence[float]]
    tolerance: float = TOLERANCE

    def faults(self, reading: Reading) -> Iterator[str]:
        whole = reading[self.name]
        if math.isnan(whole):
            return
        total = math.fsum(self.parts(reading))
        if abs(total - whole) > self.tolerance * whole:
            yield f"{reading.window.owner.path()}.{self.name} is {whole:.10g}, but {self.what} sum to {total:.10g}"


def sent_so_far(reading: Reading) -> float:
    """Returns the most bytes that a network can have delivered in a window, as a limit for AtMost.

    A window that began after tick 0 has no limit, since it also receives the bytes that were under way then.
    """
    return reading["bytesSent"] if reading.from_start else math.inf
