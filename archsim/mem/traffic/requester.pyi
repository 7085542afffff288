from collections.abc import Sequence

from archsim.core.component import Component

class Requester(Component):
    """Sends requests, with a limited number in flight, and counts them."""

    def watch(self, rivals: Sequence[Component | None]) -> None:
        """Has it count the written lines that it shares with these caches."""
    def start(self) -> None:
        """Schedules the first request."""
    def drained(self, tick: int) -> None:
        """Says that a write buffer that is being drained will be empty at this tick."""
    def bytes_in_flight(self) -> tuple[int, int]:
        """Returns the bytes of the reads and of the writes that have been sent and have not completed."""
    @property
    def sent(self) -> int:
        """The requests sent so far, whatever the resets of the statistics."""
