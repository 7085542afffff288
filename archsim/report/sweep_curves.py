"""Plots one statistic of a sweep against the quantities that the sweep varied."""

from __future__ import annotations

import contextlib
import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from archsim.config import units
from archsim.report.charts import Axis, Chart, Lines, Look, Series
from archsim.report.page import Picture, Section
from archsim.report.panels import needs_log, time_unit
from archsim.report.sweep_designs import all_equal, name_of
from archsim.report.sweep_results import Meaning, Row, Sweep, show_value, value_in
from archsim.stats.names import short_name

_Place: TypeAlias = tuple[tuple[str, ...], str, str]  # The texts of a point's panel, its curve and its place along x.
# The values that the seeds gave, by the curve's label and the text of the position along x.
PanelValues: TypeAlias = dict[tuple[str, str], list[float]]

MAX_CURVES = 18  # Per panel.
MAX_PANELS = 12
MAX_PANELS_PER_ROW = 3
MAX_X_TICKS = 12
FLAT_SHARE = 0.005  # Values that differ by less than this share get a sentence, and no plot.
NARROW_SHARE = 0.1  # Values that differ by less than this share get an axis that spans only them.
LOG_X_RATIO = 4  # From this ratio of the largest to the smallest, unevenly spaced values get a logarithmic x axis.
_PARSERS = units.parse_float, units.parse_data_size, units.parse_time, units.parse_bandwidth, units.parse_frequency


class Optimum(NamedTuple):
    """The point at which a statistic is best."""

    values: Mapping[str, str]  # By axis.
    better: str  # "lower" or "higher".


class _Layout(NamedTuple):
    """What each varied quantity stands for in a figure."""

    along_x: str
    by_curve: str | None  # Each of its values gets a curve.
    by_panel: list[str]  # Each combination of their values gets a panel.


class _Spread(NamedTuple):
    """The values of one point's seeds, in brief."""

    mean: float
    least: float
    most: float


def positions(texts: Iterable[str]) -> dict[str, float] | None:
    """Returns the number that each text stands for, smallest first, or None unless all are one kind of quantity.

    ["1MB", "4kB"] gives {"4kB": 4e3, "1MB": 1e6}, and ["ring", "tree"] gives None.
    """
    distinct = list(dict.fromkeys(texts))
    for parse in _PARSERS:
        with contextlib.suppress(ValueError, OverflowError):
            numbers = {text: float(parse(text)) for text in distinct}
            return {text: numbers[text] for text in sorted(numbers, key=numbers.__getitem__)}
    return None


def curves_section(sweep: Sweep, name: str, stem: str, optimum: Optimum | None = None) -> Section:
    """Returns the section that plots the statistic `name`, in files named `stem`, or says that it is constant.

    With an `optimum`, that point gets a ring, and the y axis spans only the values.
    """
    rows, meaning = _in_handy_unit(sweep.rows, name, sweep.meanings.get(name))
    layout = _lay_out(sweep.axes or ["seed"], rows)
    by_panel = _group_values(name, layout, rows)
    points = [seeds for panel in by_panel.values() for seeds in panel.values()]
    whole = [seeds for seeds in points if not _has_gap(seeds)]
    if not whole:
        return Section(name, ["No point has a value of it for all of its seeds."])
    means = [statistics.fmean(seeds) for seeds in whole]
    looks_flat = optimum is None and math.isclose(min(means), max(means), rel_tol=FLAT_SHARE)
    if all_equal(means) or looks_flat:
        return Section(name, [_constant(means, meaning, whole, len(points))])
    places, x_axis = _x_axis(layout.along_x, rows)
    from_zero = optimum is None and min(means) < (1 - NARROW_SHARE) * max(means)
    y_axis = _y_axis(name, meaning, [value for seeds in whole for value in seeds], from_zero)
    by_panel = {key: panel for key, panel in by_panel.items() if not all(map(_has_gap, panel.values()))}
    labels = _ordered(rows, layout.by_curve) if layout.by_curve else [""]
    has_seeds = max(map(len, points)) > 1
    intervals = {} if has_seeds else _own_intervals(name, layout, rows)
    panels = []
    for key in _in_order(by_panel, layout.by_panel, rows)[:MAX_PANELS]:
        series = []
        for label in labels[:MAX_CURVES]:
            spreads = [
                _spread(by_panel[key].get((label, text), []), intervals.get((key, label, text))) for text in places
            ]
            series.append(_series(label if layout.by_curve else None, places, spreads, has_seeds or bool(intervals)))
        if optimum and key == tuple(optimum.values[quantity] for quantity in layout.by_panel):
            text = optimum.values[layout.along_x]
            height = statistics.fmean(by_panel[key][optimum.values[layout.by_curve] if layout.by_curve else "", text])
            series.append(
                Series("lowest" if optimum.better == "lower" else "highest", [places[text]], [height], "ring")
            )
        panels.append(Lines(series, x_axis, y_axis, name_of(dict(zip(layout.by_panel, key, strict=True)))))
    sentences = [f"{meaning.description if meaning else name}.", *_caveats(points, len(labels), len(by_panel))]
    if intervals:
        sentences.append("Bars are the 95% intervals over each point's campaigns.")
    if not (from_zero or y_axis.log):
        sentences.append("The vertical axis spans only the values.")
    return Section(name, [Picture(stem, _chart(panels, legend_title=layout.by_curve or ""), " ".join(sentences))])


def _in_handy_unit(rows: Sequence[Row], name: str, meaning: Meaning | None) -> tuple[Sequence[Row], Meaning | None]:
    """Returns the rows with a time, and its interval, in the unit that suits the longest, and its new meaning."""
    if meaning and meaning.unit == "Tick" and all("simFreq" in row for row in rows if row["status"] == "ok"):
        rows = [row | {name: str(value_in(row, name) / value_in(row, "simFreq"))} for row in rows]
        meaning = meaning._replace(unit="Second")
    times = [time for row in rows if not math.isnan(time := value_in(row, name))]
    if not (meaning and meaning.unit == "Second" and any(times)):
        return rows, meaning
    size, unit = time_unit(max(times))
    columns = name, f"{name}Interval::low", f"{name}Interval::high"
    scaled = [row | {column: str(value_in(row, column) / size) for column in columns} for row in rows]
    return scaled, meaning._replace(unit=unit)


def _constant(
    means: Sequence[float], meaning: Meaning | None, whole: Sequence[Sequence[float]], point_count: int
) -> str:
    """Returns the sentence that stands for a flat plot. `whole` has the points that lack no seed's value."""
    subject = "It" if all(map(all_equal, whole)) else "Its mean over the seeds"
    least = show_value(min(means))
    most = show_value(max(means))
    number = least if least == most else f"between {least} and {most}"
    where = "every point"
    if len(whole) < point_count:
        where += f" that has a value for all of its seeds, which is {len(whole):,} of {point_count:,}"
    return f"{subject} is {number}{_unit_of(meaning)} at {where}."


def _unit_of(meaning: Meaning | None) -> str:
    """Returns a statistic's unit in brackets after a space, or nothing for a count or a ratio."""
    return f" ({meaning.unit.lower()})" if meaning and meaning.unit not in ("Count", "Ratio") else ""


def _own_intervals(name: str, layout: _Layout, rows: Sequence[Row]) -> dict[_Place, tuple[float, float]]:
    """Returns the confidence intervals that the points give for a statistic, as a campaign does for its goodput."""
    intervals = {}
    for row in rows:
        low = value_in(row, f"{name}Interval::low")
        high = value_in(row, f"{name}Interval::high")
        if not _has_gap([low, high]):
            intervals[_place_of(row, layout)] = low, high
    return intervals


def _place_of(row: Row, layout: _Layout) -> _Place:
    panel = tuple(row[quantity] for quantity in layout.by_panel)
    return panel, row[layout.by_curve] if layout.by_curve else "", row[layout.along_x]


def _ordered(rows: Sequence[Row], quantity: str) -> list[str]:
    """Returns a varied quantity's distinct values: by size if they are numbers, and otherwise as they come."""
    texts = [row[quantity] for row in rows]
    return list(positions(texts) or dict.fromkeys(texts))


def _lay_out(varied: Sequence[str], rows: Sequence[Row]) -> _Layout:
    """Puts the numeric quantity with most values along x, the cases or the next on curves, and the rest on panels."""

    def rank(quantity: str) -> tuple[bool, int]:
        count = len(_ordered(rows, quantity))
        makes_an_axis = bool(positions(row[quantity] for row in rows)) and count >= 2
        return not makes_an_axis, -count

    along_x, *others = sorted(varied, key=rank)
    others.sort(key=lambda quantity: quantity != "case")  # Curves in one panel show where the cases cross.
    return _Layout(along_x, others[0] if others else None, others[1:])


def _group_values(name: str, layout: _Layout, rows: Sequence[Row]) -> dict[tuple[str, ...], PanelValues]:
    """Returns a statistic's values for each panel, which is known by its texts of `layout.by_panel`."""
    by_panel: dict[tuple[str, ...], PanelValues] = {}
    for row in rows:
        panel, label, text = _place_of(row, layout)
        by_panel.setdefault(panel, {}).setdefault((label, text), []).append(value_in(row, name))
    return by_panel


def _in_order(keys: Iterable[tuple[str, ...]], quantities: Sequence[str], rows: Sequence[Row]) -> list[tuple[str, ...]]:
    """Sorts combinations of some quantities' values, by each quantity's own order."""
    orders = [_ordered(rows, quantity) for quantity in quantities]
    return sorted(keys, key=lambda key: [order.index(text) for order, text in zip(orders, key, strict=True)])


def _x_axis(quantity: str, rows: Sequence[Row]) -> tuple[dict[str, float], Axis]:
    """Returns the position of each of a quantity's values, and the axis. Names stand at 0, 1, 2 and so on."""
    numbers = positions(row[quantity] for row in rows)
    if not numbers:
        places = {text: float(place) for place, text in enumerate(_ordered(rows, quantity))}
        names = {place: text for text, place in places.items()}
        return places, Axis(quantity, ticks=names, limits=(-0.5, len(places) - 0.5))
    low = min(numbers.values())
    high = max(numbers.values())
    steps = {round(after - before, 12) for before, after in pairwise(numbers.values())}
    log = low > 0 and high >= LOG_X_RATIO * low and len(steps) > 1
    stride = math.ceil(len(numbers) / MAX_X_TICKS)
    ticks = {place: text for text, place in list(numbers.items())[::stride]}
    return numbers, Axis(quantity, log, ticks)


def _y_axis(name: str, meaning: Meaning | None, values: Sequence[float], from_zero: bool) -> Axis:
    """Returns a statistic's axis: logarithmic for a wide range, and otherwise from 0 if that is wanted and possible."""
    log = needs_log(values)
    bottom = 0 if from_zero and not log and min(values) >= 0 else None
    return Axis(short_name(name) + _unit_of(meaning), log, limits=(bottom, None))


def _has_gap(seeds: Sequence[float]) -> bool:
    return any(map(math.isnan, seeds))


def _spread(seeds: Sequence[float], interval: tuple[float, float] | None) -> _Spread:
    """Sums up a point's seeds. If one has no value, all is nan: the mean of the rest would not compare with others."""
    if not seeds or _has_gap(seeds):
        return _Spread(math.nan, math.nan, math.nan)
    least, most = interval or (min(seeds), max(seeds))
    return _Spread(statistics.fmean(seeds), least, most)


def _series(label: str | None, places: dict[str, float], spreads: Sequence[_Spread], with_ranges: bool) -> Series:
    """Returns one curve through the means, with error bars if `with_ranges`."""
    look: Look = "points" if positions(places) else "marks"  # A line between names would suggest values between them.
    ranges = [(spread.least, spread.most) for spread in spreads] if with_ranges else []
    means = tuple(spread.mean for spread in spreads)
    return Series(label, list(places.values()), means, look, ranges=ranges)


def _chart(panels: Sequence[Lines], legend_title: str) -> Chart:
    """Returns a grid of panels, with room for the legend's rows above it."""
    columns = min(len(panels), MAX_PANELS_PER_ROW)
    panel_rows = math.ceil(len(panels) / columns)
    legend_rows = len(panels[0].series) // 3
    width = 6.5 if columns == 1 else 8.3
    height = 0.7 + 2.5 * panel_rows + 0.2 * legend_rows
    return Chart(panels, (width, height), columns, share_y=True, legend_title=legend_title)


def _caveats(points: Sequence[Sequence[float]], curves: int, panels: int) -> Iterator[str]:
    """Yields the sentences of a caption that say what was averaged or left out. Each point has its seeds' values."""
    fewest = min(map(len, points))
    most = max(map(len, points))
    if most > 1:
        seeds = f"{fewest} to {most}" if fewest < most else str(most)
        yield f"Means of {seeds} seeds; bars run from the least to the most."
    if gaps := sum(map(_has_gap, points)):
        yield f"Left out, since a seed failed or has no value: {gaps:,} of {len(points):,}."
    if curves > MAX_CURVES:
        yield f"Only the first {MAX_CURVES} of {curves:,} curves are drawn."
    if panels > MAX_PANELS:
        yield f"Only the first {MAX_PANELS} of {panels:,} panels are drawn."
