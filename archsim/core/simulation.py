"""A Simulation owns one event queue and all that runs on it."""

import math
import operator
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import Any, Protocol

from archsim.core.errors import ConfigError, Deadlock, excerpt
from archsim.core.events import LAST_TICK, EventQueue
from archsim.core.random import stream_seed

FINEST_TICK = Fraction(1, 10**12)
EVENTS_BETWEEN_POLLS = 65_536  # Ctrl-C and the progress display get a turn every few milliseconds.


class ExitCause(Enum):
    """Why `simulate` returned. The values are gem5's words."""

    FINISHED = "exiting with last active thread context"
    LIMIT = "simulate() limit reached"
    INTERRUPT = "user interrupt received"


@dataclass(frozen=True)
class ExitEvent:
    """What `simulate` returns."""

    cause: ExitCause
    tick: int

    def getCause(self) -> str:
        return self.cause.value

    def getCode(self) -> int:
        return 130 if self.cause is ExitCause.INTERRUPT else 0


class Activity(Protocol):
    """Work that must finish. The run ends when the last activity does."""

    def waiting_for(self) -> list[str]:
        """Who waits for what, a line each, when no event is left."""
        ...


class Simulation:
    """Simulated time, and the loop that advances it."""

    def __init__(self, seed: int = 0, tick: Fraction = FINEST_TICK) -> None:
        self.seed = seed
        self.tick = tick  # Seconds.
        self.queue = EventQueue(coarseness=int(tick * 10**12).bit_length() - 1)
        self.max_tick: int | None = None  # No `simulate` goes beyond it.
        self.last_exit: ExitEvent | None = None
        self.on_poll: Callable[[], None] = lambda: None
        self.activities: list[Activity] = []
        self.started = self.finished = False
        self.retimed_at: int | None = None  # The tick of the last restore under other timing.
        self.warnings: list[str] = []
        self.worst_rounding = 0.0  # The largest share by which `ticks` has changed a delay.
        self._alarms: list[tuple[int, Callable[[], object]]] = []
        self._interrupted = False
        self._in_event = False
        self._unusable: str | None = None

    @property
    def now(self) -> int:
        return self.queue.now

    def ticks(self, seconds: Fraction) -> int:
        """A delay, to the nearest tick."""
        exact = seconds / self.tick
        if exact:
            self.worst_rounding = max(self.worst_rounding, float(abs(round(exact) / exact - 1)))
        return self._within_range(round(exact))

    def warn(self, text: str) -> None:
        """Tells the user now, and again in the summary, of something that makes the result other than it seems."""
        if text not in self.warnings:
            self.warnings.append(text)
            print(f"archsim: warning: {text}", file=sys.stderr)

    def rate(self, seconds_per_unit: Fraction) -> dict[str, int]:
        """The fields of timing.pxd's `Rate`."""
        whole, fraction = divmod(math.ceil(seconds_per_unit / self.tick * 2**64), 2**64)
        return {
            "whole": self._within_range(whole),
            "fraction": fraction,
            "most_units": LAST_TICK // (whole + 1),
        }

    def stream(self, name: str) -> int:
        """The first state of a random stream. Name it after the path of the object that draws from it."""
        return stream_seed(self.seed, name)

    def begin(self, activity: Activity) -> None:
        self.activities.append(activity)

    def end(self, activity: Activity) -> None:
        if activity not in self.activities:
            raise ConfigError(f"{activity} ends, but has not called simulation.begin(self)")
        self.activities.remove(activity)
        if not self.activities:
            self.finished = True
            self.queue.stop()

    def at(self, tick: int, action: Callable[[], object], last: bool = False) -> None:
        """Calls `action` after a tick's events and, if `last`, its other actions. It hides no deadlock."""
        self._alarms.insert(len(self._alarms) if last else 0, (max(tick, self.now), action))

    def invalidate(self, reason: str) -> None:
        """Makes every later `simulate` fail with this message."""
        self._unusable = reason

    def require_usable(self) -> None:
        if self._unusable:
            raise ConfigError(self._unusable)
        if self._in_event:
            raise ConfigError("a model cannot simulate or checkpoint from within an event; let the script do it")

    def simulate(self, ticks: int | None = None) -> ExitEvent:
        """Runs for `ticks` from now, events at the last one included, or until the workload ends."""
        self.require_usable()
        limit = LAST_TICK if ticks is None else min(self.now + tick_count(ticks), LAST_TICK)
        if self.max_tick is not None:
            limit = min(limit, self.max_tick)
        self.started, self._interrupted = True, False
        try:
            with self._deferred_interrupt():
                cause = self._run(limit)
        except BaseException:
            self.invalidate("this simulation failed half-way through an event and cannot go on")
            raise
        self.last_exit = ExitEvent(cause, self.now)
        return self.last_exit

    def _run(self, limit: int) -> ExitCause:
        while True:
            stop = min([limit, *(tick for tick, _ in self._alarms)])
            dry = False
            while not (dry or self.finished or self._interrupted):
                self._in_event = True
                dry = self.queue.run(stop, EVENTS_BETWEEN_POLLS)
                self._in_event = False
                self.on_poll()
            if self._interrupted:
                return ExitCause.INTERRUPT
            if self.finished:
                return ExitCause.FINISHED
            if self.queue.empty and self.activities:
                waits = [f"\n  {line}" for activity in self.activities for line in activity.waiting_for()]
                raise Deadlock(f"deadlock at tick {self.now}: no event is left, but work is{''.join(waits)}")
            if self.queue.empty and limit == LAST_TICK:
                return ExitCause.FINISHED
            self.queue.idle_until(stop)
            for alarm in [alarm for alarm in self._alarms if alarm[0] == stop]:
                self._alarms.remove(alarm)
                alarm[1]()
            if stop == limit:
                return ExitCause.LIMIT

    @contextmanager
    def _deferred_interrupt(self) -> Iterator[None]:
        """Lets Ctrl-C take effect between events, where the state is whole. A second one does not wait."""
        ours = threading.current_thread() is threading.main_thread()
        if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def note(*_: object) -> None:
            self._interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _within_range(self, ticks: int) -> int:
        if ticks > LAST_TICK:
            raise ConfigError("a delay does not fit in 64 bits of ticks; choose a coarser Root.tick")
        return ticks


def tick_count(ticks: Any) -> int:
    try:
        count = int(ticks) if isinstance(ticks, float) and ticks.is_integer() else operator.index(ticks)
    except TypeError:
        count = -1
    if count < 0:
        raise ConfigError(f"expected a whole number of ticks, 0 or more, not {excerpt(ticks)}")
    return count
