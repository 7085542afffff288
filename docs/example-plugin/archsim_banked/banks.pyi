from archsim.core.events import EventQueue
from archsim.plugin import Component

class Banks(Component):
    def __init__(self, queue: EventQueue, count: int, access_time: int) -> None: ...
