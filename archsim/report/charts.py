"""What a figure shows, as plain data. `drawing.save` draws it, and is all that needs matplotlib."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Look = Literal["points", "line", "dashed", "marks", "bars", "ring"]  # Points are marks on a line.


@dataclass(frozen=True)
class Series:
    """One curve of a Lines panel. A nan in `y` leaves a gap. If `x` is text, its values stand evenly spaced."""

    label: str | None  # Its name in the legend, or None to leave it out.
    x: Sequence[float] | Sequence[str]
    y: Sequence[float]
    look: Look = "points"
    colour: int | str | None = None  # A place in the palette, or a name. By default, its own place in the panel.
    ranges: Sequence[tuple[float, float]] = ()  # The low and the high end of an error bar, for each point.


@dataclass(frozen=True)
class Axis:
    """How one axis of a panel is labelled and scaled."""

    label: str = ""
    log: bool = False
    ticks: Sequence[float] | Mapping[float, str] = ()  # Positions, or each position's text. By default, automatic.
    limits: tuple[float | None, float | None] = (None, None)  # Its two ends. None fits the data.


@dataclass(frozen=True)
class Lines:
    """A panel of curves."""

    series: Sequence[Series]
    x: Axis
    y: Axis
    title: str = ""
    level: float | None = None  # A horizontal line to compare with.


@dataclass(frozen=True)
class Bars:
    """A panel of horizontal bars, with the first name at the top. Several parts are stacked, or stand side by side."""

    names: Sequence[str]
    parts: Mapping[str, Sequence[float]]  # For each part, a value per name.
    x: Axis
    title: str = ""
    stacked: bool = False
    number: str = "{:,.0f}"  # How a bar's value is written beside it.


@dataclass(frozen=True)
class KindBars(Bars):
    """Bars whose names are kinds of work or of message. Each has the colour that its kind has in a Gantt chart."""


@dataclass(frozen=True)
class Intervals:
    """A panel with a row per name, in which a mark shows a value and a line shows its confidence interval."""

    names: Sequence[str]
    values: Sequence[tuple[float, float, float]]  # Each is a value, and its interval's low and high end, or nans.
    x: Axis
    title: str = ""
    level: float | None = None  # A vertical line to compare with.


@dataclass(frozen=True)
class HeatMap:
    """A panel that shows a matrix of counts in colours."""

    cells: ArrayLike  # Counts, by row and column. A zero stays blank.
    rows: str  # The label of the vertical axis.
    columns: str  # The label of the horizontal axis.
    unit: str  # The label of the colour bar.
    title: str = ""


@dataclass(frozen=True)
class Gantt:
    """A panel with a row per track, in which each span of time is a bar in the colour of its kind."""

    tracks: Mapping[str, Sequence[tuple[str, float, float]]]  # Each span is a kind, a start and an end.
    x: Axis
    title: str = ""


@dataclass(frozen=True)
class Box:
    """One part of a machine in a Diagram: its name, some lines of text, and the parts inside it."""

    name: str
    lines: Sequence[str]
    inner: Sequence[Box] = ()
    repeated: bool = False  # Whether it stands for several parts, and is drawn as a stack.


@dataclass(frozen=True)
class Diagram:
    """A block diagram: columns of boxes, from left to right, and the wires between them."""

    columns: Sequence[Sequence[Box]]
    wires: Sequence[tuple[tuple[int, int], tuple[int, int]]]  # Each end is a column, and a place in it.


Panel = Lines | Bars | Intervals | HeatMap | Gantt


@dataclass(frozen=True)
class Chart:
    """A figure of one or more panels, in rows of `columns`, with one legend."""

    panels: Sequence[Panel]
    size: tuple[float, float] = (8, 3)  # Width and height, in inches.
    columns: int | None = None  # By default, all panels stand in one row.
    share_y: bool = False  # Whether all panels have the same vertical scale.
    legend_title: str = ""
