from archsim.core.arrays import AnyArray, Bools, Floats, Ints
from archsim.core.component import Component
from archsim.core.events import EventQueue

class Sender(Component):
    """The base class of whoever starts flows, and is told when they have left and arrived."""

class Flows(Component):
    """The flows of a network, each on a lane, which is a fixed path with a weight."""

    def __init__(self, queue: EventQueue, links: int) -> None: ...
    def connect(self, sender: Sender, capacities: Floats, offsets: Ints, hops: AnyArray, weights: Floats) -> None:
        """Says who sends, and on which lanes. Lane n has the links hops[offsets[n]:offsets[n + 1]]."""

    def stand_in(self, stand_ins: Ints) -> None:
        """Says for each lane which lane's flows count as its own. Such lanes have equally many links."""

    def allow_shortcuts(self, fold: bool, tolerance: float) -> None:
        """Says whether flows are folded, and for what share of their age a solve may be put off."""

    def use_only(self, is_used: Bools) -> None:
        """Says which lanes ever carry a flow."""

    def begin(self) -> None:
        """Prepares for the first flow of a run from tick 0."""

    def resume(self, capacities: Floats) -> None:
        """Goes on from a checkpoint, with these capacities in bytes per tick. Flows go on at the new rates."""

    def pause_until(self, tick: int) -> None:
        """Holds all flows still from now until `tick`. During a pause, this moves its end."""

    def trace_pause(self, links: Ints, since: int) -> None:
        """Traces these links as having carried flows that were not simulated, during a pause that ends now."""
