"""The addresses that a memory holds."""

from __future__ import annotations

import re
from dataclasses import dataclass

from archsim.config.param import Declare
from archsim.config.parameter import Value, ValueType
from archsim.config.units import parse_capacity, parse_int, show_capacity
from archsim.core.errors import ConfigError, excerpt

ADDRESSES = 2**64
MAX_WAYS = 4096
_TEXT = re.compile(r"(?:(.+?)\s*\.\.\s*)?(.+?)(?: way (\d+) of (\d+) by (\S+)(?: xor (\d+))?)?")


@dataclass(frozen=True, init=False, repr=False)
class AddrRange:
    """The addresses from `start` up to `end`, or one way's share of them if they are interleaved.

        AddrRange("4GiB")                                   # From 0 on.
        AddrRange("16GiB", size="64GiB")                    # The same as AddrRange("16GiB", "80GiB").
        AddrRange("48GiB", ways=3, way=1, interleave=256)   # Of every three stripes of 256 bytes, the second.

    With `xor_bit`, a stripe's way is also XORed with the address's bits from that one up. As text, these ranges are
    `4GiB`, `16GiB..80GiB` and `0B..48GiB way 1 of 3 by 256B`.
    """

    start: int
    end: int
    ways: int
    way: int
    interleave: int
    xor_bit: int  # 0 for none.

    def __init__(
        self,
        *bounds: int | str,
        size: int | str | None = None,
        ways: int = 1,
        way: int = 0,
        interleave: int | str = 64,
        xor_bit: int = 0,
    ) -> None:
        try:
            start, end = _start_and_end([parse_address(bound) for bound in bounds], size)
            fields = {"start": start, "end": end, "ways": parse_int(ways), "way": parse_int(way)}
            stripe = {"interleave": parse_address(interleave), "xor_bit": parse_int(xor_bit)}
            vars(self).update(fields, **(stripe if fields["ways"] != 1 else {"interleave": 1, "xor_bit": 0}))
            self._check()
        except ValueError as error:
            raise ConfigError(f"AddrRange({', '.join(map(excerpt, bounds))}): {error}") from None

    def size(self) -> int:
        """Returns the bytes that it holds, which are about 1/ways of those from start to end."""
        return (self.end - self.start) // self.ways

    def __repr__(self) -> str:
        text = f"{show_capacity(self.start) if self.start else '0B'}..{show_capacity(self.end)}"
        if self.ways > 1:
            text += f" way {self.way} of {self.ways} by {show_capacity(self.interleave)}"
        return f"{text} xor {self.xor_bit}" if self.xor_bit else text

    def _check(self) -> None:
        if not 0 <= self.start < self.end <= ADDRESSES:
            raise ValueError("a range ends after its start, and within 64 bits")
        if not 1 <= self.ways <= MAX_WAYS:
            raise ValueError(f"a range has from 1 to {MAX_WAYS:,} ways")
        if not 0 <= self.way < self.ways:
            raise ValueError(f"its way must be from 0 to {self.ways - 1}")
        if not 1 <= self.interleave * self.ways <= self.end - self.start:
            raise ValueError("a stripe has at least one byte, and every way needs one")
        if self.xor_bit and (self.interleave * self.ways).bit_count() != 1:
            raise ValueError("XOR needs powers of two for the ways and for the stripes")
        if self.xor_bit and not (self.interleave * self.ways).bit_length() - 1 <= self.xor_bit < 64:
            raise ValueError("the bits for XOR must lie above those that select the way, and within 64 bits")


def parse_address(value: object) -> int:
    """Returns an address or a size, written as a capacity such as 4GiB or in hexadecimal."""
    is_hexadecimal = isinstance(value, str) and value.strip().lower().startswith("0x")
    return parse_int(value) if is_hexadecimal else parse_capacity(value)


def parse_range(value: object) -> AddrRange:
    """Returns a range, given one, its text, or its size. Raises ValueError with the cause."""
    if isinstance(value, AddrRange):
        return value
    match = _TEXT.fullmatch(str(value).strip())
    if not match:
        raise ValueError("expected a range of addresses, such as 4GiB or 16GiB..80GiB")
    start, end, way, ways, interleave, xor_bit = match.groups()
    try:
        return AddrRange(
            start or 0,
            end,
            ways=int(ways or 1),
            way=int(way or 0),
            interleave=interleave or 1,
            xor_bit=int(xor_bit or 0),
        )
    except ConfigError as error:
        raise ValueError(str(error).rpartition("): ")[2]) from None


def _start_and_end(bounds: list[int], size: int | str | None) -> tuple[int, int]:
    if size is not None and len(bounds) <= 1:
        start = bounds[0] if bounds else 0
        return start, start + parse_address(size)
    if size is None and len(bounds) in (1, 2):
        return (0, bounds[0]) if len(bounds) == 1 else (bounds[0], bounds[1])
    raise ValueError("give a size, a start and an end, or a start and size=")


_RANGE: ValueType[Value] = ValueType("RANGE", parse_range, repr)
RangeParam: Declare[AddrRange] = Declare(_RANGE)
RangesParam: Declare[tuple[AddrRange, ...]] = Declare(_RANGE, vector=True)
