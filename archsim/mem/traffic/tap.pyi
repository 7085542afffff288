from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from archsim.core.component import Component
from archsim.core.events import EventQueue

class Tap(Component):
    def __init__(self, queue: EventQueue, write: Callable[[NDArray[np.void]], None]) -> None: ...
    def hand_over(self) -> None: ...
