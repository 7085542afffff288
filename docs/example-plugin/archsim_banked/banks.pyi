from archsim.core.events import EventQueue
from archsim.plugin import Component

class Banks(Component):
    """The timing of a BankedMemory with `count` banks. `access_time` is in ticks."""

    def __init__(self, queue: EventQueue, count: int, access_time: int) -> None: ...
