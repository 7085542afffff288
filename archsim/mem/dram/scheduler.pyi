from collections.abc import Callable, Sequence

from archsim.core.component import Component
from archsim.core.events import EventQueue

class Scheduler(Component):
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
    def drain_listeners(self) -> list[Callable[[int], None]]: ...
    def drain_writes(self) -> bool: ...
    def bytes_waiting(self) -> tuple[float, float]: ...
