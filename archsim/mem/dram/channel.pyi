from collections.abc import Callable, Sequence

from archsim.core.component import Component
from archsim.core.events import EventQueue

COMMAND_WINDOWS: int  # The windows of the command bus that it keeps track of at once.

class DramChannel(Component):
    """The timing of a MemCtrl. Times are in ticks, and `entries` has the sizes of the read and the write queue."""

    def __init__(
        self,
        queue: EventQueue,
        *,
        times: dict[str, int],
        bus_ticks: int,
        burst_bytes: int,
        ranks: int,
        banks_per_rank: int,
        groups_per_rank: int,
        activation_limit: int,
        activate_cycles: int,
        max_accesses: int,
        command_window: int,
        staggers_refresh: bool,
        entries: Sequence[int],
        high_writes: int,
        low_writes: int,
        min_writes: int,
        min_reads: int,
        frontend: int,
        backend: int,
    ) -> None: ...
    def attach(self, decoder: Component | None, closer: Component | None, picker: Component | None) -> None:
        """Gives the controller the components of its address mapping, its page policy and its scheduler."""
    def start(self) -> None:
        """Begins a run from tick 0."""
    def restored(self) -> None:
        """Works out what a checkpoint of an earlier release lacks."""
    @property
    def drain_listeners(self) -> list[Callable[[int], None]]:
        """The functions that are told the tick at which a drain ends."""
    def drain_writes(self) -> bool:
        """Returns True if every write has been written. Otherwise it starts a drain, and returns False."""
    def bytes_waiting(self) -> tuple[float, float]:
        """Returns the bytes of the reads and of the writes that it has taken and has not yet moved."""
