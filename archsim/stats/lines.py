"""The lines of a dump of statistics.

A large cluster has hundreds of thousands of lines, nearly all of them parts of a few statistics. So lines are held
column by column, and become `Line` objects only for whoever asks for them one by one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, overload


class Line(NamedTuple):
    """One line of stats.txt."""

    name: str
    value: float
    description: str
    unit: str
    pdf: float | None = None  # For a histogram's bucket: its share of the samples.
    cdf: float | None = None  # For a histogram's bucket: the share of the samples in it and in the lower buckets.


@dataclass(frozen=True)
class Series:
    """Consecutive lines that differ only in their values, and in the labels that follow `prefix` in their names."""

    prefix: str
    labels: Sequence[str]
    values: Sequence[float]
    description: str
    unit: str
    pdf: float | None = None
    cdf: float | None = None

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.values):
            raise ValueError(f"{self.prefix} has {len(self.labels)} labels for {len(self.values)} values")

    @cached_property
    def names(self) -> list[str]:
        """The lines' full names."""
        prefix = self.prefix
        return [prefix + label for label in self.labels]

    def line(self, position: int) -> Line:
        """Returns one of the lines."""
        name = self.prefix + self.labels[position]
        return Line(name, self.values[position], self.description, self.unit, self.pdf, self.cdf)


class Lines(Sequence[Line]):
    """A sequence of lines, held as `series`."""

    def __init__(self, series: Iterable[Series] = ()) -> None:
        self.series = list(series)

    @classmethod
    def of(cls, lines: Iterable[Line]) -> Lines:
        """Returns any lines as Lines."""
        if isinstance(lines, Lines):
            return lines
        return cls(Series(name, [""], [value], *rest) for name, value, *rest in lines)  # type: ignore[arg-type]

    def extend(self, lines: Iterable[Line]) -> None:
        """Appends some lines."""
        self.series += Lines.of(lines).series

    def under(self, path: str) -> Lines:
        """Returns the lines with an object's path before their names."""
        return Lines(replace(series, prefix=f"{path}.{series.prefix}") for series in self.series)

    def values(self) -> list[float]:
        """Returns each line's value."""
        values: list[float] = []
        for series in self.series:
            values += series.values
        return values

    def by_name(self) -> Mapping[str, float]:
        """Returns the values by their lines' names."""
        return _ByName(self.series)

    def outside(self, least: float, greatest: float) -> list[Line]:
        """Returns the lines whose values are out of a range. A nan is in every range."""
        return [
            series.line(position)
            for series in self.series
            if not least <= min(series.values, default=least) <= max(series.values, default=least) <= greatest
            for position, value in enumerate(series.values)
            if value > greatest or value < least
        ]

    def __len__(self) -> int:
        return sum(len(series.values) for series in self.series)

    def __iter__(self) -> Iterator[Line]:
        return (series.line(position) for series in self.series for position in range(len(series.values)))

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> list[Line]: ...
    def __getitem__(self, index: int | slice) -> Line | list[Line]:
        if isinstance(index, slice):
            return list(self)[index]
        position = range(len(self))[index]
        for series in self.series:
            if position < len(series.values):
                break
            position -= len(series.values)
        return series.line(position)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


class _ByName(Mapping[str, float]):
    """The values of some series by name. A statistic's parts are indexed only once one of them is asked for."""

    def __init__(self, series: Iterable[Series]) -> None:
        self._series_of_statistic: dict[str, list[Series]] = {}
        self._values_of_statistic: dict[str, dict[str, float]] = {}
        for each in series:
            self._series_of_statistic.setdefault(_statistic_of(each.prefix), []).append(each)

    def __getitem__(self, name: str) -> float:
        return self._values_of(_statistic_of(name))[name]

    def __iter__(self) -> Iterator[str]:
        return (name for statistic in self._series_of_statistic for name in self._values_of(statistic))

    def __len__(self) -> int:
        return sum(len(self._values_of(statistic)) for statistic in self._series_of_statistic)

    def parts_of(self, statistic: str) -> Lines:
        """Returns the lines `statistic::label`."""
        series = self._series_of_statistic.get(statistic, ())
        return Lines(each for each in series if each.prefix != statistic)

    def _values_of(self, statistic: str) -> dict[str, float]:
        if statistic not in self._values_of_statistic:
            values = self._values_of_statistic[statistic] = {}
            for series in self._series_of_statistic.get(statistic, ()):
                values.update(zip(series.names, series.values, strict=True))
        return self._values_of_statistic[statistic]


def parts_of(values: Mapping[str, float], statistic: str) -> tuple[list[str], list[float]]:
    """Returns the labels and the values of the lines `statistic::label`, among the values of a dump."""
    prefix = f"{statistic}::"
    if not isinstance(values, _ByName):
        names = [name for name in values if name.startswith(prefix)]
        return [name.removeprefix(prefix) for name in names], [values[name] for name in names]
    lines = values.parts_of(statistic)
    labels: list[str] = []
    for series in lines.series:
        labels += series.labels if series.prefix == prefix else (name.removeprefix(prefix) for name in series.names)
    return labels, lines.values()


def _statistic_of(name: str) -> str:
    """Returns a line's name without its label."""
    return name.partition("::")[0]
