"""What a generator does for a while, in the numbers that its compiled half needs."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from archsim.core.simulation import Simulation
from archsim.mem.traffic.pacer import Pattern

NO_LIMIT = 2**64 - 1


class Phase(NamedTuple):
    """One phase of a generator. It ends after `ticks` or, if that is 0, with its last request."""

    pattern: Pattern
    ticks: int = 0
    requests: int = NO_LIMIT
    first: int = 0  # Its lowest address. In a trace, this is added to each address.
    span: int = 0  # The bytes that it covers.
    size: int = 0  # Bytes per request.
    stride: int = 0  # Bytes from the start of one run to that of the next. A random request starts on such a start.
    run: int = 0  # The consecutive bytes that a linear phase covers before it takes a stride.
    read_share: float = 1
    period: Fraction = Fraction(0)  # The fewest seconds between two requests, or a trace's unit of time.
    spread: int = 0  # Each period is longer by up to this many ticks, at random.
    waits_first: bool = False  # Whether the first request, too, waits for a period.
    closed_loop: bool = False  # Whether a request is made only once a slot is free for it.

    def compiled(self, simulation: Simulation) -> dict[str, object]:
        """Returns the fields of pacer.pyx's Phase."""
        return self._asdict() | {"period": simulation.rate(self.period)}
