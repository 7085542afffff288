from collections.abc import Callable

from archsim.core.component import Component
from archsim.core.events import EventQueue

class Bursts(Component):
    """The timing of a Dma. It calls `on_done` with a job's ticket when the job's last burst has been answered."""

    on_done: Callable[[int], None]
    def __init__(self, queue: EventQueue, nodelets: int, burst_bytes: int, outstanding: int) -> None: ...
    def start(self, ticket: int, writes: bool, first: int, words: int) -> None:
        """Starts a job that reads or writes words of the striped array at address 0. `words` must be at least 1."""
