from collections.abc import Iterator

from archsim.core.arrays import Rows
from archsim.core.events import EventQueue
from archsim.mem.routes import Routes
from archsim.mem.traffic.requester import Requester

class Feeder(Requester):
    """The timing of a TracePlayer, the `host`. `unit` is the trace's unit of time, and `most` limits the requests."""

    def __init__(
        self,
        queue: EventQueue,
        host: object,
        batches: Iterator[Rows],
        *,
        unit: dict[str, int],
        warmup: int,
        most: int,
        fetches: bool,
        outstanding: int,
        held: Routes | None,
    ) -> None: ...
    @property
    def warm(self) -> bool:
        """Whether the warm-up is over."""
