from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from archsim.core.component import Component
from archsim.core.events import EventQueue

class Feeder(Component):
    def __init__(
        self,
        queue: EventQueue,
        host: object,
        batches: Iterator[NDArray[np.void]],
        *,
        unit: dict[str, int],
        outstanding: int,
        warmup: int,
        most: int,
        fetches: bool,
    ) -> None: ...
    def start(self) -> None: ...
    def drained(self, tick: int) -> None: ...
    def bytes_in_flight(self) -> tuple[int, int]: ...
    @property
    def sent(self) -> int: ...
    @property
    def warm(self) -> bool: ...
