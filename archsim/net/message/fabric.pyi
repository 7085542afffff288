from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from archsim.core.component import Component
from archsim.core.events import EventQueue

class Fabric(Component):
    """The timing of a MessageNetwork.

    Each link is (its rate per byte, its latency in ticks, the vertex at its end). `next_link[vertex, destination]` is
    the link that a message takes from a vertex towards an endpoint.
    """

    def __init__(
        self,
        queue: EventQueue,
        links: Sequence[tuple[dict[str, int], int, int]],
        next_link: NDArray[np.uint32],
    ) -> None: ...
