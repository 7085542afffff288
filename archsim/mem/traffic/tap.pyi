from collections.abc import Callable

from archsim.core.arrays import Rows
from archsim.core.component import Component
from archsim.core.events import EventQueue

class Tap(Component):
    """Passes requests on at once, and hands their records to `write` in batches."""

    def __init__(self, queue: EventQueue, write: Callable[[Rows], None] | None, measures_latencies: bool) -> None: ...
    def hand_over(self) -> None:
        """Passes the records that it has kept so far to `write`."""
