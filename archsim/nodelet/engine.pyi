from collections.abc import Sequence

from archsim.core.component import Component
from archsim.core.events import EventQueue
from archsim.core.responder import SetLocations
from archsim.program.process import Process

class Engine(Component):
    """The timing of a Nodelet. `needs_origin` says that its requests must carry their pc and thread."""

    lookahead: SetLocations
    def __init__(
        self,
        queue: EventQueue,
        *,
        place: int,
        cycle: dict[str, int],
        cores: int,
        threads_per_core: int,
        pipeline_depth: int,
        time_slice: int,
        context_interval: int,
        register_interval: int,
        max_posted: int,
        channels: int,
        interleave: int,
        needs_origin: bool,
        costs: Sequence[int],
        endpoints: int,
        merges: bool,
    ) -> None: ...
    def attach(self, process: Process) -> None:
        """Gives the nodelet the program whose threads it runs."""
    def launch(self, thread: int) -> None:
        """Starts a main thread on this nodelet, at the current tick."""
