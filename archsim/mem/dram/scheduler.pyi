from collections.abc import Callable, Sequence

from archsim.core.component import Component
from archsim.core.events import EventQueue

class Scheduler(Component):
    """The timing of a MemCtrl. Times are in ticks, and `entries` has the sizes of the read and the write queue."""

    def __init__(
        self,
        queue: EventQueue,
        *,
        times: dict[str, int],
        burst_bytes: int,
        row_bytes: int,
        ranks: int,
        banks_per_rank: int,
        groups_per_rank: int,
        activation_limit: int,
        page_policy: int,
        max_accesses: int,
        entries: Sequence[int],
        high_writes: int,
        low_writes: int,
        min_writes: int,
        frontend: int,
        backend: int,
    ) -> None: ...
    @property
    def drain_listeners(self) -> list[Callable[[int], None]]:
        """The functions that are told the tick at which a drain ends."""
    def drain_writes(self) -> bool:
        """Returns True if every write has been written. Otherwise it starts a drain, and returns False."""
    def bytes_waiting(self) -> tuple[float, float]:
        """Returns the bytes of the reads and of the writes that it has taken and has not yet moved."""
