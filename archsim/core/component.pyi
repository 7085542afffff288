from collections.abc import Callable, Sequence
from enum import IntEnum

from archsim.core.arrays import AnyArray
from archsim.core.events import EventQueue
from archsim.core.table import Table

class Command(IntEnum):
    """What a request on a memory port asks for."""

    READ = ...
    WRITE = ...
    ATOMIC = ...
    FLUSH = ...

class Component:
    """A compiled model, with event handlers, state, counters and ports. component.pxd is its interface."""

    def __init__(self, queue: EventQueue) -> None: ...
    @property
    def queue(self) -> EventQueue:
        """The queue that holds its events."""
    @property
    def state(self) -> dict[str, Table]:
        """The tables that change during a run, by name, except the counters."""
    @property
    def counters(self) -> list[Table]:
        """The tables whose fields are the statistics of the same names."""
    @property
    def handlers(self) -> dict[str, int]:
        """Each event handler's number in the queue, by the handler's name."""
    def set_tracer(self, traced: int, tracer: Callable[..., None] | None) -> None:
        """Turns on the trace points whose bits are set in `traced`, and sends their numbers to `tracer`."""
    def bind(self, peers: Sequence[tuple[Component, int]]) -> None:
        """Connects the ports, given a (component, its port number) for each."""
    def read_counters(self) -> dict[str, AnyArray]:
        """Returns a copy of each counter by name, as of the current tick, with an entry per row of its table."""
    def reset_counters(self) -> None:
        """Zeroes the counters, so that a new window of statistics starts at the current tick."""
