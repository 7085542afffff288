"""The event queue. events.pxd is the interface for compiled models, and explains the timing wheel."""

from archsim.core.arrays import Rows

LAST_TICK: int  # The last tick at which an event can run.

class EventQueue:
    """Runs events in the order of their tick, their priority and their insertion."""

    def __init__(self, coarseness: int = 0) -> None:
        """Makes an empty queue. `coarseness` is about log2 of a tick in picoseconds, and affects only speed."""

    @property
    def now(self) -> int:
        """The current tick."""

    @property
    def executed(self) -> int:
        """The number of events run so far."""

    @property
    def empty(self) -> bool:
        """Whether no event is waiting."""

    def stop(self) -> None:
        """Makes `run` return after the current event."""

    def run(self, limit: int, most: int) -> bool:
        """Runs at most `most` events. Returns whether it stopped because none is left up to the tick `limit`."""

    def idle_until(self, tick: int) -> None:
        """Moves the clock on, after `run` has found no event up to `tick`."""

    def pending(self) -> Rows:
        """Returns a copy of the waiting events, in the order in which they will run."""

    def resume(self, tick: int, events: Rows) -> None:
        """Starts an empty queue at `tick`, with the events that `pending` returned then."""
