from collections.abc import Sequence

from archsim.config.simobject import SimObject
from archsim.core.component import Component
from archsim.core.events import EventQueue
from archsim.program.process import Process

class Engine(Component):
    """The timing of a Multicore. `cores` are its Cores, `sockets` its last levels, and times are in ticks."""

    def __init__(
        self,
        queue: EventQueue,
        cores: Sequence[SimObject],
        sockets: Sequence[SimObject],
        *,
        channels: int,
        llc_latency: int,
        snoop_latency: int,
        merges: bool,
        threads_per_core: int,
        mshrs: int,
        window: int,
        instruction_time: dict[str, int],
        costs: Sequence[int],
        l1_latency: int,
        l2_latency: int,
        atomic_latency: int,
        time_slice: int,
        switch_time: int,
        steal_time: int,
    ) -> None: ...
    def attach(self, process: Process) -> None:
        """Gives the multicore the program whose threads it runs."""

    def attach_core_parts(
        self, core: int, l1_ranking: Component | None, l2_ranking: Component | None, predictor: Component | None
    ) -> None:
        """Gives a core the components of its caches' replacement policies and, if it has one, of its prefetcher."""

    def attach_socket_ranking(self, socket: int, ranking: Component | None) -> None:
        """Gives a socket's last level the component of its replacement policy."""

    def launch(self, thread_id: int, core: int) -> None:
        """Starts a main thread on a core, at the current tick."""
