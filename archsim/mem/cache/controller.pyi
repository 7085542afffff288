from collections.abc import Callable, Sequence

from archsim.mem.cache.state import CacheState

class CacheController(CacheState):
    """The timing of a MemSideCache."""

    def watch(self, rivals: Sequence[CacheState], on_sharing: Callable[[], None]) -> None:
        """Has the cache count the written lines that it shares with these others, and report the first."""
