from collections.abc import Callable
from typing import NoReturn

from archsim.core.component import Component
from archsim.core.events import EventQueue
from archsim.mem.routes import Routes

class Switch(Component):
    """The timing of a MemXBar. Latencies are in ticks, and a `width` of 0 stands for no limit."""

    def __init__(
        self,
        queue: EventQueue,
        routes: Routes,
        refuse_address: Callable[[int, int], NoReturn],
        *,
        inlets: int,
        outlets: int,
        cycle: dict[str, int],
        width: int,
        header_cycles: int,
        request_latency: int,
        response_latency: int,
        commands_known: list[bool],
    ) -> None: ...
    def bytes_held(self) -> int:
        """Returns the bytes that it has taken and has not yet passed on."""
