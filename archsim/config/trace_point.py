"""The declaration behind a debug flag."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

Span: TypeAlias = tuple[str, str, int, int]  # A track, a name, a start and an end.


class TracePoint(NamedTuple):
    """One kind of line that a debug flag prints.

    Entry n of a SimObject's `trace_points` explains its component's calls of `trace(self, n, a, b, c, d)`.
    `message` and `span` both take the SimObject and those four numbers.
    """

    flag: str  # Its name in --debug-flags.
    description: str
    message: Callable[..., str]  # Returns the line's text.
    span: Callable[..., Span | list[Span]] | None = None  # Returns what a timeline is to show.
