from collections.abc import Iterable

from archsim.mem.address_range import AddrRange

class Routes:
    """A table from addresses to wires, made from a (range, wire, is_last) for each range that a memory holds."""

    def __init__(self, targets: Iterable[tuple[AddrRange, int, bool]]) -> None: ...
    def first_unheld(self, start: int, end: int) -> int | None:
        """Returns the first address from `start` up to `end` that nobody holds, or None if there is none."""
