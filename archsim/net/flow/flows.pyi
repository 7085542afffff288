from numpy.typing import ArrayLike

from archsim.core.arrays import Floats
from archsim.core.component import Component
from archsim.core.events import EventQueue

class Sender(Component):
    """The base class of whoever starts flows, and is told when they have left and arrived."""

class Flows(Component):
    """The flows of a network, each on a lane, which is a fixed path with a weight."""

    def __init__(self, queue: EventQueue, links: int) -> None: ...
    def connect(
        self, sender: Sender, capacities: Floats, offsets: ArrayLike, hops: ArrayLike, weights: ArrayLike
    ) -> None:
        """Says who sends, and on which lanes. Lane n has the links hops[offsets[n]:offsets[n + 1]]."""

    def retime(self, capacities: Floats) -> None:
        """Gives restored links new capacities, in bytes per tick. Flows that are under way go on at the new rates."""
