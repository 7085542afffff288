"""A type of parameter whose value is a bandwidth, or a share of another bandwidth."""

from __future__ import annotations

import re
from fractions import Fraction
from typing import NamedTuple

from archsim.config import units
from archsim.config.param import Declare, Param
from archsim.config.parameter import ValueType

_NUMBER = r"\d{1,9}(\.\d{1,9})?"
_SHARE = re.compile(rf"(?P<part>{_NUMBER}) ?(%|/ ?(?P<whole>{_NUMBER}))", re.ASCII)


class BandwidthShare(NamedTuple):
    """A share of another bandwidth, written as 77% or as 345/450."""

    value: Fraction
    text: str  # As the user wrote it.


def _parse(value: object) -> Fraction | BandwidthShare:
    """Reads a share if the value is written as one, and otherwise a bandwidth in bytes per second."""
    if isinstance(value, BandwidthShare):
        return value
    match = _SHARE.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match:
        rate: Fraction = Param.Bandwidth(None, "A rate").parse(value)
        return rate
    part = Fraction(match["part"])
    whole = Fraction(match["whole"] or 100)
    if not 0 < part <= whole:
        raise ValueError("a share must be above 0, and at most 100%")
    return BandwidthShare(part / whole, match[0])


def _show(value: Fraction | BandwidthShare) -> str:
    """Returns text that `_parse` reads back as the same value."""
    return value.text if isinstance(value, BandwidthShare) else units.show_bandwidth(value)


RateOrShare = Declare(ValueType("RATE|SHARE", _parse, _show, timing=True))
