from collections.abc import Iterator

from archsim.core.arrays import Rows
from archsim.core.component import Component
from archsim.core.events import EventQueue

class Feeder(Component):
    """The timing of a TracePlayer, the `host`. `unit` is the trace's unit of time, and `most` limits the requests."""

    def __init__(
        self,
        queue: EventQueue,
        host: object,
        batches: Iterator[Rows],
        *,
        unit: dict[str, int],
        outstanding: int,
        warmup: int,
        most: int,
        fetches: bool,
    ) -> None: ...
    def start(self) -> None:
        """Schedules the first request."""
    def drained(self, tick: int) -> None:
        """Says that the write buffer that is being drained will be empty at this tick."""
    def bytes_in_flight(self) -> tuple[int, int]:
        """Returns the bytes of the reads and of the writes that have been sent and have not completed."""
    @property
    def sent(self) -> int:
        """The requests sent so far, those of the warm-up included."""
    @property
    def warm(self) -> bool:
        """Whether the warm-up is over."""
