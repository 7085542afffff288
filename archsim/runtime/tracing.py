"""Debug output and timelines. Both are fed by the trace points that compiled models declare."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import TextIO

from archsim.config.simobject import SimObject
from archsim.config.trace_point import TracePoint
from archsim.core.errors import UserError, suggestion
from archsim.core.simulation import Simulation
from archsim.runtime.python_model import PythonModel


def debug_flags(cls: type[SimObject]) -> dict[str, str]:
    """Returns the debug flags of a class, each with what it prints."""
    own = {cls.__name__: "What the model passes to debug()"} if issubclass(cls, PythonModel) else {}
    return {point.flag: point.description for point in cls.trace_points} | own


class Timeline:
    """Spans in the Trace Event format, which Perfetto opens. It keeps the first `limit` and no more."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.full_at: int | None = None
        self._events: list[dict[str, object]] = []
        self._spans = 0
        self._processes: dict[str, int] = {}
        self._tracks: dict[tuple[str, str], int] = {}

    def add(self, process: str, track: str, name: str, start: int, end: int, tick_us: float) -> None:
        """Adds a span from one tick to another, on a track of a process. A tick is `tick_us` microseconds."""
        if process not in self._processes:
            self._processes[process] = pid = self._next_id()
            self._events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}})
        ids = {"pid": self._processes[process]}
        if (process, track) not in self._tracks:
            self._tracks[process, track] = tid = self._next_id()
            self._events.append({"ph": "M", "name": "thread_name", **ids, "tid": tid, "args": {"name": track}})
        # Perfetto works in whole nanoseconds, and drops a span that rounding makes overlap the one before.
        first, last = (round(tick * tick_us * 1000) for tick in (start, end))
        span = {"tid": self._tracks[process, track], "ts": first / 1000, "dur": (last - first) / 1000}
        self._events.append({"ph": "X", "name": name, **ids, **span})
        self._spans += 1

    @property
    def full(self) -> bool:
        """Whether it has reached its limit of spans."""
        return self._spans >= self.limit

    def text(self) -> str:
        """Returns the timeline's file, which is JSON."""
        about = {"format": "archsim-timeline", "version": 1, "cutOffAtTick": self.full_at}
        document = {"displayTimeUnit": "ns", "otherData": about, "traceEvents": self._events}
        return json.dumps(document, separators=(",", ":"))

    def _next_id(self) -> int:
        """Returns a number that no process or track has yet."""
        return len(self._processes) + len(self._tracks) + 1


class Tracer:
    """Turns one simulation's trace points on and off. One that is off costs a predictable branch."""

    def __init__(self, simulation: Simulation, objects: Sequence[SimObject]) -> None:
        self._simulation = simulation
        self._objects = objects
        self._flags: set[str] = set()
        self._out: TextIO | None = None
        self._timeline: Timeline | None = None

    def debug(
        self, flags: Sequence[str], open_output: Callable[[], TextIO], start: int = 0, end: int | None = None
    ) -> None:
        """Prints the events of the ticks from `start` to `end`, both included."""
        known = {flag for member in self._objects for flag in debug_flags(type(member))}
        for flag in flags:
            if flag not in known and flag != "All":
                raise UserError(f"nothing here has the debug flag '{flag}'{suggestion(flag, [*known, 'All'])}")
        if end is not None and end < max(start, self._simulation.now):
            raise UserError(f"--debug-end is tick {end}, which is before the output would start")
        self._out = open_output()
        self._from(start, lambda: self._flags.update(known if "All" in flags else flags))
        if end is not None:
            self._simulation.at(end, partial(self._change, self._flags.clear))

    def record(self, timeline: Timeline, start: int = 0) -> None:
        """Adds spans to a timeline from the tick `start` on, until the timeline is full."""
        self._from(start, lambda: setattr(self, "_timeline", timeline))

    def _from(self, start: int, change: Callable[[], None]) -> None:
        """Makes a change before the events of the tick `start`."""
        if start <= self._simulation.now:
            self._change(change)
        else:
            self._simulation.at(start - 1, partial(self._change, change))

    def _change(self, change: Callable[[], None]) -> None:
        """Makes a change to the flags or the timeline, and turns on just the trace points that they then need."""
        change()
        for member in self._objects:
            if isinstance(member, PythonModel):
                member._debug = partial(self._print, member.path()) if type(member).__name__ in self._flags else None
            elif member._component:
                mask = sum(1 << number for number, point in enumerate(member.trace_points) if self._needs(point))
                member._component.set_tracer(
                    mask, partial(self._fire, member, member.name_in_traces()) if mask else None
                )

    def _needs(self, point: TracePoint) -> bool:
        return point.flag in self._flags or bool(self._timeline and point.span)

    def _fire(self, member: SimObject, path: str, number: int, *values: int) -> None:
        """Hears from a component that it has passed its trace point of this number."""
        point: TracePoint = member.trace_points[number]
        if point.flag in self._flags:
            self._print(path, point.message(member, *values))
        if self._timeline and point.span:
            spans = point.span(member, *values)
            for span in spans if isinstance(spans, list) else [spans]:
                if not self._timeline.full:
                    self._timeline.add(path, *span, float(self._simulation.tick * 10**6))
            if self._timeline.full:
                self._timeline.full_at = self._simulation.now
                self._change(lambda: setattr(self, "_timeline", None))

    def _print(self, path: str, message: str) -> None:
        print(f"{self._simulation.now:7}: {path}: {message}", file=self._out)
