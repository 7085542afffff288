from collections.abc import Iterator

from archsim.core.arrays import Rows
from archsim.core.events import EventQueue
from archsim.mem.traffic.feeder import Feeder

class Core(Feeder):
    """The timing of a TracePlayer with a `core_window`. `unit` is an instruction's slot, and the rest as in Feeder."""

    def __init__(
        self,
        queue: EventQueue,
        host: object,
        batches: Iterator[Rows],
        *,
        window: int,
        marks_write_backs: bool,
        **settings: object,
    ) -> None: ...
