"""A packet as Python sees it."""

from typing import NamedTuple


class Packet(NamedTuple):
    """The fields of component.pxd's Packet. `command` is a `Command`, and a response must return the `tag`."""

    address: int
    size: int = 8
    command: int = 0
    tag: int = 0
    data: int = 0
    hold: int = 0
    destination: int = 0

    @property
    def pc(self) -> int:
        """The instruction that made a request, or 0."""
        return self.hold

    @property
    def thread(self) -> int:
        """The thread that made a request, or 0."""
        return self.destination
