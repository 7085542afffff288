"""Plots one statistic of a sweep against the quantities that the sweep varied."""

from __future__ import annotations

import contextlib
import math
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from archsim.config import units
from archsim.report.charts import Axis, Chart, Lines, Look, Series
from archsim.report.page import Picture, Section

Row: TypeAlias = dict[str, str]  # One point of results.csv, by column.
# The values that the seeds gave, by the curve's label and the text of the position along x.
PanelValues: TypeAlias = dict[tuple[str, str], list[float]]

MAX_CURVES = 18  # Per panel.
MAX_PANELS = 12
MAX_PANELS_PER_ROW = 3
MAX_X_TICKS = 12
LOG_X_RATIO = 4  # From this ratio of the largest to the smallest, unevenly spaced values get a logarithmic x axis.
LOG_Y_RATIO = 50  # Above this ratio, the y axis is logarithmic.
_PARSERS = units.parse_float, units.parse_data_size, units.parse_time, units.parse_bandwidth, units.parse_frequency


class Meaning(NamedTuple):
    """What stats.txt says of a statistic."""

    description: str
    unit: str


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


def value_in(row: Row, name: str) -> float:
    """Returns a point's value of a statistic, or nan if it has no finite one."""
    value = float(row[name] or "nan")
    return value if math.isfinite(value) else math.nan


def short_name(name: str) -> str:
    """Returns a statistic's name without its leading `system.` and `workload.`."""
    return name.removeprefix("system.").removeprefix("workload.")


def curves_section(
    name: str, number: int, varied: Sequence[str], rows: Sequence[Row], meaning: Meaning | None
) -> Section:
    """Returns the section that plots the statistic `name`. `number` starts the names of its figure's files."""
    layout = _lay_out(varied, rows)
    by_panel = _group_values(name, layout, rows)
    points = [seeds for panel in by_panel.values() for seeds in panel.values()]
    plotted = [value for seeds in points if not _has_gap(seeds) for value in seeds]
    if not plotted:
        return Section(name, ["No point has a value of it for all of its seeds."])
    places, x_axis = _x_axis(layout.along_x, rows)
    y_axis = _y_axis(name, meaning, plotted)
    labels = _ordered(rows, layout.by_curve) if layout.by_curve else [""]
    with_ranges = max(map(len, points)) > 1
    panels = []
    for key in _in_order(by_panel, layout.by_panel, rows)[:MAX_PANELS]:
        series = []
        for label in labels[:MAX_CURVES]:
            spreads = [_spread(by_panel[key].get((label, text), [])) for text in places]
            series.append(_series(label if layout.by_curve else None, places, spreads, with_ranges))
        title = ", ".join(f"{quantity}={text}" for quantity, text in zip(layout.by_panel, key, strict=True))
        panels.append(Lines(series, x_axis, y_axis, title))
    caption = " ".join([f"{meaning.description if meaning else name}.", *_caveats(points, len(labels), len(by_panel))])
    stem = f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', short_name(name))[:60]}"
    return Section(name, [Picture(stem, _chart(panels, legend_title=layout.by_curve or ""), caption)])


def _ordered(rows: Sequence[Row], quantity: str) -> list[str]:
    """Returns a varied quantity's distinct values: by size if they are numbers, and otherwise as they come."""
    texts = [row[quantity] for row in rows]
    return list(positions(texts) or dict.fromkeys(texts))


def _lay_out(varied: Sequence[str], rows: Sequence[Row]) -> _Layout:
    """Puts the numeric quantity with the most values along x, the next on the curves, and the rest on panels."""

    def rank(quantity: str) -> tuple[bool, int]:
        count = len(_ordered(rows, quantity))
        makes_an_axis = bool(positions(row[quantity] for row in rows)) and count >= 2
        return not makes_an_axis, -count

    along_x, *others = sorted(varied, key=rank)
    return _Layout(along_x, others[0] if others else None, others[1:])


def _group_values(name: str, layout: _Layout, rows: Sequence[Row]) -> dict[tuple[str, ...], PanelValues]:
    """Returns a statistic's values for each panel, which is known by its texts of `layout.by_panel`."""
    by_panel: dict[tuple[str, ...], PanelValues] = {}
    for row in rows:
        panel = by_panel.setdefault(tuple(row[quantity] for quantity in layout.by_panel), {})
        label = row[layout.by_curve] if layout.by_curve else ""
        value = value_in(row, name) if row["status"] == "ok" else math.nan
        panel.setdefault((label, row[layout.along_x]), []).append(value)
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


def _y_axis(name: str, meaning: Meaning | None, values: Sequence[float]) -> Axis:
    """Returns a statistic's axis: logarithmic for a wide range, and otherwise from 0 unless a value is negative."""
    label = short_name(name)
    if meaning and meaning.unit not in ("Count", "Ratio"):
        label += f" ({meaning.unit.lower()})"
    log = min(values) > 0 and max(values) > LOG_Y_RATIO * min(values)
    bottom = 0 if not log and min(values) >= 0 else None
    return Axis(label, log, limits=(bottom, None))


def _has_gap(seeds: Sequence[float]) -> bool:
    return any(map(math.isnan, seeds))


def _spread(seeds: Sequence[float]) -> _Spread:
    """Sums up a point's seeds. If one has no value, all is nan: the mean of the rest would not compare with others."""
    if not seeds or _has_gap(seeds):
        return _Spread(math.nan, math.nan, math.nan)
    return _Spread(statistics.fmean(seeds), min(seeds), max(seeds))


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
