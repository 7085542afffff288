"""The clock and the counters of an object whose behaviour is written in Python."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from archsim.config.simobject import SimObject
from archsim.core.arrays import AnyArray
from archsim.core.errors import ConfigError, suggestion
from archsim.stats.kinds import Scalar, Vector


class Counting(SimObject):
    """An object that can read the time, and count those of its statistics that no compiled code counts.

    A subclass that counts lists `_statistic_counts` in its `state`.
    """

    abstract = True

    @property
    def now(self) -> int:
        """The current tick."""
        return self.simulation.now

    def ticks(self, seconds: Fraction) -> int:
        """Converts seconds, such as the value of a `Param.Latency`, to ticks."""
        return self.simulation.ticks(seconds)

    def count(self, name: str, amount: float = 1, row: int = 0) -> None:
        """Adds to a `Scalar` statistic, or to a row of a `Vector`."""
        if name not in self._statistic_counts:
            raise ConfigError(f"{self} has no Scalar or Vector '{name}'{suggestion(name, self._statistic_counts)}")
        self._statistic_counts[name][row] += amount

    def start_counts(self) -> None:
        """Sets the counts to zero. It is first called once the object's compiled component, if any, exists."""
        compiled = super().read_counters()
        self._statistic_counts: dict[str, list[float]] = {
            statistic.name: [0] * (len(statistic.labels(self)) if isinstance(statistic, Vector) else 1)
            for statistic in self.declared_statistics()
            if isinstance(statistic, (Scalar, Vector)) and statistic.name not in compiled
        }

    def read_counters(self) -> Mapping[str, AnyArray]:
        return {
            **super().read_counters(),
            **{name: np.array(rows, object) for name, rows in self._statistic_counts.items()},
        }

    def reset_counters(self) -> None:
        super().reset_counters()
        self.start_counts()
