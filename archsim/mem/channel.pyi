from archsim.core.component import Component
from archsim.core.events import EventQueue

class Channel(Component):
    """The timing of a SimpleMemory. `intervals` and `latencies` have the ticks for each Command."""

    def __init__(
        self, queue: EventQueue, byte_time: dict[str, int], intervals: list[int], latencies: list[int]
    ) -> None: ...
    def bytes_waiting(self) -> tuple[float, float]:
        """Returns the bytes of the reads and of the writes that it has taken and has not yet moved."""
