"""The part of a run's results from which a section of its page is made."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Scope(NamedTuple):
    """The statistics and the files of one workload, or of the whole run."""

    values: Mapping[str, float]  # All of the run's statistics, by full name.
    path: str  # The workload's dotted name.
    folder: Path  # Where its files are.

    @property
    def system(self) -> str:
        """The dotted name of the system that the workload runs on."""
        return self.path.rpartition(".")[0]

    @property
    def is_whole_run(self) -> bool:
        """Whether the statistics count from the run's start, and not from a reset."""
        return self.values["simTicks"] == self.values["finalTick"]

    def vector(self, name: str) -> dict[str, float]:
        """Returns the values of the workload's lines `name::label` by label, leaving out their total."""
        prefix = f"{self.path}.{name}::"
        parts = {line.removeprefix(prefix): value for line, value in self.values.items() if line.startswith(prefix)}
        return {label: value for label, value in parts.items() if label != "total"}

    def matching(self, pattern: str) -> list[tuple[re.Match[str], float]]:
        """Returns the match and the value of each statistic whose full name fits a regular expression, nans aside."""
        matches = ((re.fullmatch(pattern, name), value) for name, value in self.values.items())
        return [(match, value) for match, value in matches if match and not math.isnan(value)]

    def total(self, pattern: str) -> float:
        """Returns the sum of the statistics whose full names fit a regular expression."""
        return sum(value for _, value in self.matching(pattern))

    def scalar(self, name: str) -> float:
        """Returns one of the workload's statistics, or nan if the workload has none of that name."""
        return self.values.get(f"{self.path}.{name}", math.nan)

    def has(self, *names: str) -> bool:
        """Returns whether each of these statistics of the workload has a finite value."""
        return all(math.isfinite(self.scalar(name)) for name in names)
