from archsim.core.component import Component
from archsim.core.events import EventQueue
from archsim.core.packet import Packet

class ScriptedComponent(Component):
    """A component that hands its events and packets to a Python object, the script."""

    upstream: int  # The port to which it passes on peeks and charges, or -1.
    def __init__(self, queue: EventQueue, script: object) -> None: ...
    def schedule(self, tick: int, argument: int = 0, priority: int = 0) -> None:
        """Schedules a call of the script's `_on_event(argument)`. Within a tick, a lower priority runs first."""
    def request(self, port: int, packet: Packet) -> bool:
        """Offers a request to the port's peer, and returns whether the peer took it."""
    def respond(self, port: int, packet: Packet, done: int) -> None:
        """Answers a request that came through the port. The request completes at the tick `done`."""
    def retry(self, port: int) -> None:
        """Tells the port's peer, after a refusal, that it may send again."""
