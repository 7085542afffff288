from archsim.core.component import Component
from archsim.core.events import EventQueue

class Channel(Component):
    def __init__(
        self, queue: EventQueue, byte_time: dict[str, int], intervals: list[int], latencies: list[int]
    ) -> None: ...
    def bytes_waiting(self) -> tuple[float, float]: ...
