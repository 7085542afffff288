"""A request on a memory port, as a model in Python sees it."""

from __future__ import annotations

from typing import NamedTuple

# The other names by which a script may set three of the fields.
_FIELD_OF_ALIAS = {"data": "account", "hold": "pc", "destination": "thread"}


class _Fields(NamedTuple):
    """The fields of a Packet, in the order in which a script may give them."""

    address: int
    size: int
    command: int
    tag: int
    account: int
    pc: int
    thread: int


class Packet(_Fields):
    """A request on a memory port, or its response: an immutable tuple with the fields of a RequestPacket.

    `size` is in bytes, and `command` is a `Command`. The sender chooses `tag`, which the response must return, and
    `account`, to which the request's costs are charged. `pc` and `thread` say who made the request. The last three
    are 0 if unknown, and can also be given and read as `data`, `hold` and `destination`.
    """

    __slots__ = ()

    def __new__(
        cls,
        address: int,
        size: int = 8,
        command: int = 0,
        tag: int = 0,
        account: int = 0,
        pc: int = 0,
        thread: int = 0,
        **aliased: int,
    ) -> Packet:
        packet = tuple.__new__(cls, (address, size, command, tag, account, pc, thread))
        return packet._replace(**aliased) if aliased else packet

    @property
    def data(self) -> int:
        """Another name for `account`."""
        return self.account

    @property
    def hold(self) -> int:
        """Another name for `pc`."""
        return self.pc

    @property
    def destination(self) -> int:
        """Another name for `thread`."""
        return self.thread

    def _replace(self, **changes: int) -> Packet:
        """Returns a copy with some fields changed, each given by its name or its alias."""
        return super()._replace(**{_FIELD_OF_ALIAS.get(name, name): value for name, value in changes.items()})
