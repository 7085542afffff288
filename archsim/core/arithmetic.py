"""Division of whole numbers that rounds up."""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

if TYPE_CHECKING:
    from archsim.core.arrays import Ints


@overload
def ceil_div(dividend: int, divisor: int) -> int: ...
@overload
def ceil_div(dividend: Ints, divisor: int | Ints) -> Ints: ...
@overload
def ceil_div(dividend: int, divisor: Ints) -> Ints: ...
def ceil_div(dividend: int | Ints, divisor: int | Ints) -> int | Ints:
    """Returns the quotient, rounded up. Unlike `math.ceil(dividend / divisor)`, it is exact beyond 2**53."""
    return -(-dividend // divisor)
