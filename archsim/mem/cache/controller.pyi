from collections.abc import Callable, Sequence

from archsim.core.component import Component
from archsim.core.events import EventQueue

class CacheController(Component):
    def __init__(
        self,
        queue: EventQueue,
        *,
        sets: int,
        ways: int,
        line_bytes: int,
        partitions: int,
        mshrs: int,
        write_buffers: int,
        fetch_on_full_write: bool,
        lookup_interval: dict[str, int],
        tag_latency: int,
        hit_latency: Sequence[int],
        response_latency: int,
    ) -> None: ...
    def attach(self, ranking: Component | None, predictor: Component | None) -> None: ...
    @property
    def drain_listeners(self) -> list[Callable[[int], None]]: ...
    def drain_writes(self) -> bool: ...
    def start_cold(self, added: bool) -> None: ...
