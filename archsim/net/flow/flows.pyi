from typing import Any

from numpy.typing import NDArray

from archsim.core.component import Component
from archsim.core.events import EventQueue

class Sender(Component): ...

class Flows(Component):
    def __init__(self, queue: EventQueue, links: int) -> None: ...
    def connect(
        self, sender: Sender, capacities: NDArray[Any], offsets: NDArray[Any], hops: NDArray[Any], weights: NDArray[Any]
    ) -> None: ...
    def retime(self, capacities: NDArray[Any]) -> None: ...
