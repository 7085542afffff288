"""Draws charts and diagrams with matplotlib, the same whatever the user's settings for it are."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any, Literal, TypeAlias

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from archsim.report.charts import (
    Axis,
    Bars,
    Box,
    Chart,
    Diagram,
    Gantt,
    HeatMap,
    Intervals,
    KindBars,
    Lines,
    Series,
)
from archsim.stats.estimates import show_ratio

Options: TypeAlias = dict[str, Any]  # Keyword arguments or settings of matplotlib.

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Told apart with any colour vision.
# The kinds of work and of message that have one colour of their own in every figure.
COLOUR_OF_BARS = {
    "forward": COLOURS[0],
    "backward": COLOURS[1],
    "weights": COLOURS[4],
    "optimiser": "#777777",
    "update": "#777777",  # A pipeline's name for the optimiser's step.
    "pipeline": "#000000",
    "data": COLOURS[2],
    "tensor": "#6a3d9a",
    "context": COLOURS[3],
    "expert": COLOURS[5],
}
# For any other kind in a Gantt chart.
SPARE_COLOURS = ("#8c6d31", "#bcbd22", "#9fb4c7", "#7f0000", "#f0e442", "#b2df8a")
NEUTRAL_COLOUR = "#b0b0b0"  # For a bar of no such kind.
MARKERS = "os^Dv*"
STYLE: Options = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
}
LINE_STYLES = ("-", "--", ":")  # A series takes the next when the colours have run out.
BAR_HEIGHT = 0.7  # The share of a row that its bars fill.

# A diagram's measures, in inches.
LINE_HEIGHT = 0.165
PAD = 0.08
BOX_WIDTH = 2.5
COLUMN_GAP = 0.45
MAX_COLUMNS = 3  # Of a diagram, side by side. More would make its text too small for a page.
LINE = LINE_HEIGHT  # This and GAP are aliases, for scripts that import them.
GAP = COLUMN_GAP


def save(chart: Chart | Diagram, *paths: Path, dpi: int = 200) -> None:
    """Draws a chart or a diagram into each path, whose suffix, .pdf or .png, gives the format.

    The files hold no date, so the same chart always gives the same bytes.
    """
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _diagram(chart) if isinstance(chart, Diagram) else _chart(chart)
        for path in paths:
            figure.savefig(path, dpi=dpi, metadata={"CreationDate" if path.suffix == ".pdf" else "Software": None})
            figure.set_layout_engine("none")  # Laying out is half of the time, and once is enough.


def _plain(text: str, max_length: int = 90) -> str:
    """Returns text that matplotlib draws literally, with its middle cut out if it is too long."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    if len(text) > max_length:
        half = max_length // 2
        text = f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[1 - half :]}"
    if text.startswith("_"):  # A legend would hide it.
        text = f" {text}"
    return text.replace("$", r"\$")  # What stands between dollar signs would be a formula.


def _chart(chart: Chart) -> Figure:
    """Returns the figure of a chart."""
    figure = Figure(figsize=chart.size, layout="constrained")
    columns = min(chart.columns or len(chart.panels), len(chart.panels))
    legend: dict[str, Artist] = {}
    drawn = []
    for number, panel in enumerate(chart.panels, 1):
        first = figure.axes[0] if chart.share_y and figure.axes else None
        axes = figure.add_subplot(math.ceil(len(chart.panels) / columns), columns, number, sharey=first)
        axes.set_title(_plain(panel.title))
        if isinstance(panel, Lines):
            _draw_lines(axes, panel)
        elif isinstance(panel, Bars):
            _draw_bars(axes, panel)
        elif isinstance(panel, Intervals):
            _draw_intervals(axes, panel)
        elif isinstance(panel, HeatMap):
            _draw_heat_map(axes, panel)
        else:
            _draw_gantt(axes, panel)
        drawn.append(axes)
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            legend.setdefault(label, handle)
    for number, (axes, panel) in enumerate(zip(drawn, chart.panels, strict=True)):
        if isinstance(panel, Lines):  # Only now, since a limit on a shared axis stops it from growing with later data.
            _set_axis(axes, "y", panel.y)
        if chart.share_y and number % columns:
            axes.set_ylabel("")
            axes.tick_params(labelleft=False)
    if legend:
        entry_inches = 0.6 + 0.07 * max(map(len, legend))
        across = max(1, int(chart.size[0] / entry_inches))
        title = _plain(chart.legend_title) or None
        figure.legend(legend.values(), legend, loc="outside upper center", ncols=across, frameon=False, title=title)
    return figure


def _format_number(value: float, _position: object = None, thousands: bool = False) -> str:
    """Returns a tick's text, such as 1,500 or 2.5M. With `thousands`, 1,500 becomes 1.5k."""
    suffixes = {"T": 1e12, "G": 1e9, "M": 1e6}
    if thousands:
        suffixes["k"] = 1e3
    for suffix, size in suffixes.items():
        if size <= abs(value) < 1e4 * size:
            return f"{value / size:.7g}{suffix}"
    return f"{value:,.7g}"


def _set_axis(axes: Axes, which: Literal["x", "y"], axis: Axis) -> None:
    """Gives one axis of a panel its label, scale, ticks and limits."""
    own = axes.xaxis if which == "x" else axes.yaxis
    own.set_label_text(_plain(axis.label))
    if axis.log:
        axes.set(**{f"{which}scale": "log"})
        low, high = own.get_view_interval()
        ticks_in_a_decade = (1, 2, 5) if high < 300 * low else (1,)
        own.set_major_locator(LogLocator(subs=ticks_in_a_decade, numticks=5 if which == "x" else 9))
        own.set_minor_formatter(NullFormatter())
    if own.units is None:  # Text has labels of its own.
        own.set_major_formatter(FuncFormatter(partial(_format_number, thousands=axis.log and which == "x")))
    if axis.ticks:
        names = axis.ticks if isinstance(axis.ticks, Mapping) else {tick: _format_number(tick) for tick in axis.ticks}
        crowded = which == "x" and len(names) * max(map(len, names.values())) > 60
        slant: Options = {"rotation": 30, "ha": "right"} if crowded else {}
        own.set_ticks(list(names), [_plain(name, 28) for name in names.values()], **slant)
        own.set_ticks([], minor=True)
    if axis.limits != (None, None):
        axes.set(**{f"{which}lim": axis.limits})


def _draw_lines(axes: Axes, panel: Lines) -> None:
    if panel.level is not None:
        axes.axhline(panel.level, color="grey", linewidth=0.8, linestyle="--")
    for place, series in enumerate(panel.series):
        _draw_series(axes, series, place)
    if panel.y.limits[0] == 0:
        axes.update_datalim([(0, 0)], updatex=False)  # So that the margin at the top is a share of the whole.
        axes.autoscale_view()
    _set_axis(axes, "x", panel.x)


def _draw_series(axes: Axes, series: Series, place: int) -> None:
    """Draws one series. `place` is its position in the panel, which picks its colour and marker by default."""
    place = series.colour if isinstance(series.colour, int) else place
    lap, shade = divmod(place, len(COLOURS))
    colour = series.colour if isinstance(series.colour, str) else COLOURS[shade]
    x = np.array([_plain(each) if isinstance(each, str) else each for each in series.x])
    label = None if series.label is None else _plain(series.label, 48)
    if series.look == "bars":
        axes.bar(x, series.y, 0.5, color=colour, alpha=0.6, label=label)
        return
    if series.look == "ring":
        axes.plot(x, series.y, "o", color="black", fillstyle="none", markersize=11, label=label)
        return
    marker = {
        "marker": "o" if isinstance(series.colour, str) else MARKERS[(shade + lap) % len(MARKERS)],
        "markersize": 4,
    }
    looks: dict[str, Options] = {
        "points": {**marker, "linestyle": LINE_STYLES[lap % len(LINE_STYLES)]},
        "marks": {**marker, "linestyle": "", "fillstyle": "none", "markersize": 8, "markeredgewidth": 1.5},
        "dashed": {"linestyle": "--"},
        "line": {},
    }
    axes.plot(x, series.y, color=colour, label=label, **looks[series.look])
    if series.ranges:
        low, high = np.array(series.ranges).T
        errors = np.maximum([series.y - low, high - series.y], 0)
        axes.errorbar(x, series.y, errors, fmt="none", color=colour, capsize=3, linewidth=1)


def _draw_bars(axes: Axes, panel: Bars) -> None:
    places = np.arange(len(panel.names))
    left = np.zeros(len(panel.names))  # Where each row's next bar starts.
    height = BAR_HEIGHT if panel.stacked else BAR_HEIGHT / len(panel.parts)
    for number, (name, values) in enumerate(panel.parts.items()):
        shift = 0 if panel.stacked else (number + 0.5) * height - BAR_HEIGHT / 2
        label = _plain(name) if len(panel.parts) > 1 else None
        bars = axes.barh(places + shift, values, height, left, label=label, color=COLOURS[number % len(COLOURS)])
        if isinstance(panel, KindBars):
            for bar, kind in zip(bars, panel.names, strict=True):
                bar.set_facecolor(COLOUR_OF_BARS.get(kind, NEUTRAL_COLOUR))
        if panel.stacked:
            left = left + values
        else:
            axes.bar_label(bars, [panel.number.format(value) for value in values], padding=3, fontsize=8)
    axes.set_yticks(places, [_plain(name, 44) for name in panel.names])
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.margins(x=0.15)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    _set_axis(axes, "x", panel.x)


def _draw_intervals(axes: Axes, panel: Intervals) -> None:
    if panel.level is not None:
        axes.axvline(panel.level, color="grey", linewidth=0.8, linestyle="--")
    for row, (value, low, high) in enumerate(panel.values):
        axes.plot([low, high], [row, row], "|-", color=COLOURS[0], linewidth=1)
        axes.plot(value, row, "o", color=COLOURS[0], markersize=4)
        right_end = value if math.isnan(high) else high
        axes.annotate(show_ratio(value), (right_end, row), (6, 0), textcoords="offset points", va="center", size=8)
    axes.set_yticks(range(len(panel.names)), [_plain(name, 60) for name in panel.names])
    axes.set_ylim(len(panel.names) - 0.4, -0.6)
    axes.grid(axis="y", color="#eeeeee")
    axes.margins(x=0.12)
    _set_axis(axes, "x", panel.x)


def _draw_heat_map(axes: Axes, panel: HeatMap) -> None:
    image = axes.imshow(np.ma.masked_equal(panel.cells, 0), cmap="viridis", vmin=0, interpolation="nearest")
    axes.figure.colorbar(image, label=_plain(panel.unit), format=FuncFormatter(_format_number))
    axes.set(xlabel=_plain(panel.columns), ylabel=_plain(panel.rows))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))


def _draw_gantt(axes: Axes, panel: Gantt) -> None:
    present = {kind for spans in panel.tracks.values() for kind, _, _ in spans}
    kinds = [kind for kind in COLOUR_OF_BARS if kind in present] + sorted(present - COLOUR_OF_BARS.keys())
    spare_colours = cycle(SPARE_COLOURS)
    colours = {kind: COLOUR_OF_BARS.get(kind) or next(spare_colours) for kind in kinds}
    for row, spans in enumerate(panel.tracks.values()):
        for kind in kinds:
            if bars := [(start, end - start) for own, start, end in spans if own == kind]:
                # Snapping to pixels would drop some narrow bars and widen others, in a pattern that is not there.
                look: Options = {"facecolor": colours[kind], "linewidth": 0, "snap": False}
                axes.broken_barh(bars, (row - 0.4, 0.8), label=_plain(kind), **look)
        axes.vlines(_seams(spans), row - 0.4, row + 0.4, color="white", linewidth=0.5)
    axes.set_yticks(range(len(panel.tracks)), [_plain(name) for name in panel.tracks])
    axes.set_ylim(len(panel.tracks) - 0.4, -0.6)
    _set_axis(axes, "x", panel.x)


def _seams(spans: Sequence[tuple[str, float, float]]) -> list[float]:
    """Returns the times at which two bars of one kind touch, if both are wide enough for a line between them."""
    if not spans:
        return []
    _, first_start, _ = spans[0]
    _, _, last_end = spans[-1]
    narrowest = (last_end - first_start) / 200
    wide = [(kind, start, end) for kind, start, end in spans if end - start > narrowest]
    return [end for (kind, _, end), (next_kind, start, _) in pairwise(wide) if kind == next_kind and end == start]


def _box_height(box: Box) -> float:
    return LINE_HEIGHT * (1 + len(box.lines)) + 2 * PAD + sum(_box_height(inner) + 1.5 * PAD for inner in box.inner)


def _diagram(diagram: Diagram) -> Figure:
    """Returns the figure of a diagram. Its coordinates are inches from the top left."""
    heights = [sum(_box_height(box) + 3 * PAD for box in column) for column in diagram.columns]
    band_heights = [max(heights[first : first + MAX_COLUMNS]) for first in range(0, len(heights), MAX_COLUMNS)]
    width = min(len(heights), MAX_COLUMNS) * (BOX_WIDTH + COLUMN_GAP) - COLUMN_GAP + 4 * PAD
    height = sum(band_heights) + PAD
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    middles = {}  # The centre of each box, by its column and its place in that.
    for number, column in enumerate(diagram.columns):
        band, position = divmod(number, MAX_COLUMNS)
        if band % 2:  # Every second band runs from right to left, so that a chain's wires stay short.
            position = MAX_COLUMNS - 1 - position
        left = 2 * PAD + position * (BOX_WIDTH + COLUMN_GAP)
        top = sum(band_heights[:band]) + (band_heights[band] - heights[number]) / 2 + 1.5 * PAD
        for place, box in enumerate(column):
            _draw_box(axes, box, left, top, BOX_WIDTH, 0)
            middles[number, place] = left + BOX_WIDTH / 2, top + _box_height(box) / 2
            top += _box_height(box) + 3 * PAD
    for ends in diagram.wires:
        (x0, y0), (x1, y1) = sorted(middles[end] for end in ends)
        if x0 == x1:  # Around the side, so as not to seem to join the boxes between.
            edge = x0 + BOX_WIDTH / 2
            x = [edge, edge + 1.5 * PAD, edge + 1.5 * PAD, edge]
            y = [y0, y0, y1, y1]
        else:
            x = [x0 + BOX_WIDTH / 2, x1 - BOX_WIDTH / 2]
            y = [y0, y1]
        axes.plot(x, y, color="#333333", linewidth=1.4, zorder=0)
    return figure


def _draw_box(axes: Axes, box: Box, left: float, top: float, width: float, depth: int) -> None:
    """Draws a box and those inside it. `depth` counts the boxes around it, by which its colour alternates."""
    look: Options = {"facecolor": ("#e3eff7", "white")[depth % 2], "edgecolor": COLOURS[0], "linewidth": 0.7}
    for shift in (0.05, 0.025, 0) if box.repeated else (0,):
        axes.add_patch(Rectangle((left + shift, top + shift), width, _box_height(box), **look))
    for number, line in enumerate((box.name, *box.lines)):
        weight = "normal" if number else "bold"
        axes.text(
            left + PAD, top + PAD + (number + 0.5) * LINE_HEIGHT, _plain(line), va="center", size=7.5, weight=weight
        )
    top += 1.5 * PAD + LINE_HEIGHT * (1 + len(box.lines))
    for inner in box.inner:
        _draw_box(axes, inner, left + PAD, top, width - 2.5 * PAD, depth + 1)
        top += _box_height(inner) + 1.5 * PAD
