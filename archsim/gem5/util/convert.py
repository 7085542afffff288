"""gem5's `m5.util.convert`. Each function reads a quantity such as "10ns" as gem5 does."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import TypeVar

from archsim.config import units
from archsim.core.errors import ConfigError, excerpt

T = TypeVar("T")


def parse_memory_bandwidth(value: object) -> Fraction:
    """Returns bytes per second, or raises ValueError. In gem5, GB/s is a power of 1,024, as GiB/s is."""
    return units.parse_bandwidth(
        value if isinstance(value, Fraction) else re.sub(r"([kKMGT])B/s", r"\1iB/s", str(value))
    )


def _read(parse: Callable[[object], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise ConfigError(f"{excerpt(text)}: {error}") from None


def toLatency(text: str) -> float:
    """Returns a time in seconds."""
    return float(_read(units.parse_time, text))


def toFrequency(text: str) -> float:
    """Returns a frequency in hertz."""
    return float(_read(units.parse_frequency, text))


def anyToLatency(text: str) -> float:
    """Returns a time, or a frequency's period, in seconds."""
    return 1 / toFrequency(text) if text.endswith("Hz") else toLatency(text)


def toMemorySize(text: str) -> int:
    """Returns a size in bytes."""
    return _read(units.parse_capacity, text)


def toMemoryBandwidth(text: str) -> float:
    """Returns a bandwidth in bytes per second."""
    return float(_read(parse_memory_bandwidth, text))


anyToFrequency = toFrequency
