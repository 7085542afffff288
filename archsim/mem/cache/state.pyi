from collections.abc import Callable, Sequence

from archsim.core.component import Component
from archsim.core.events import EventQueue
from archsim.mem.routes import Routes

class CacheState(Component):
    """A MemSideCache's state. Latencies are in ticks, and `hit_latency` is for a read, a write and an atomic."""

    def __init__(
        self,
        queue: EventQueue,
        *,
        sets: int,
        ways: int,
        line_bytes: int,
        partitions: int,
        mshrs: int,
        targets_per_mshr: int,
        write_buffers: int,
        fetch_on_full_write: bool,
        classic_protocol: bool,
        commands_known: bool,
        held_behind: Routes | None,
        lookup_interval: dict[str, int],
        tag_latency: int,
        hit_latency: Sequence[int],
        response_latency: int,
    ) -> None: ...
    def attach(self, ranking: Component | None, predictor: Component | None) -> None:
        """Gives the cache the components of its replacement policy and, if it has one, of its prefetcher."""
    @property
    def drain_listeners(self) -> list[Callable[[int], None]]:
        """The functions that are told the tick at which a drain ends."""
    def drain_writes(self) -> bool:
        """Returns True if no write-back is unanswered. Otherwise it starts a drain, and returns False."""
    def start_cold(self, added: bool) -> None:
        """Ends a restore that has kept no line. `added` says that the checkpoint did not have this cache."""
