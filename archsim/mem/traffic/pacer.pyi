from enum import IntEnum

from archsim.core.events import EventQueue
from archsim.mem.routes import Routes
from archsim.mem.traffic.requester import Requester

class Pattern(IntEnum):
    IDLE = 0
    LINEAR = 1
    RANDOM = 2
    TRACE = 3

class Pacer(Requester):
    """The timing of a TrafficGen, the `host`. `random` seeds its draws, and its requests carry `pc`."""

    def __init__(
        self,
        queue: EventQueue,
        host: object,
        *,
        random: int,
        pc: int,
        elastic: bool,
        outstanding: int,
        held: Routes | None,
    ) -> None: ...
    def begin(self) -> None:
        """Goes to the host's first phase, at the current tick."""
    def resume(self, phase: dict[str, object]) -> None:
        """Gives a restored generator its present phase again."""
    @property
    def phases(self) -> int:
        """The phases that it has begun."""
    @property
    def running(self) -> bool:
        """Whether it has a phase, or is about to begin the first."""
