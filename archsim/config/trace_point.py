"""The declaration behind a debug flag."""

from collections.abc import Callable
from typing import NamedTuple


class TracePoint(NamedTuple):
    """Entry n of a SimObject's `trace_points` explains its component's `trace(self, n, a, b, c, d)`.

    Both functions take the SimObject and those four numbers.
    """

    flag: str
    description: str
    message: Callable[..., str]
    span: Callable[..., tuple[str, str, int, int]] | None = None  # For a timeline: track, name, start and end.
