from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from archsim.core.component import Component
from archsim.core.events import EventQueue

class Fabric(Component):
    def __init__(
        self,
        queue: EventQueue,
        links: Sequence[tuple[dict[str, int], int, int]],
        next_link: NDArray[np.uint32],
    ) -> None: ...
