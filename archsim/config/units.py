"""Reads and writes quantities as people spell them, such as 10ns or 1.6GB/s.

Each `parse_` function is exact, and raises ValueError with the cause. Each `show_` function writes text that reads
back as the same value. Each `brief_` function rounds, for a person to read.
"""

import math
import numbers
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import TypeGuard

# Such as -1_000.5e3. The lengths are bounded, so that no text takes long to parse.
_NUMBER = r"[+-]?(?:\d{1,40}(?:_\d{1,40}){0,12}\.?\d{0,40}|\.\d{1,40})(?:[eE][+-]?\d{1,3})?"
_QUANTITY = re.compile(rf"({_NUMBER})\s*([^\d\s.,].*)?")

_SECONDS = {
    "ps": Fraction(1, 10**12),
    "ns": Fraction(1, 10**9),
    "us": Fraction(1, 10**6),
    "ms": Fraction(1, 10**3),
    "s": Fraction(1),
}
_TIME_UNITS = _SECONDS | {
    "\N{MICRO SIGN}s": _SECONDS["us"],
    "\N{GREEK SMALL LETTER MU}s": _SECONDS["us"],
    "sec": Fraction(1),
    "min": Fraction(60),
    "h": Fraction(3600),
    "d": Fraction(86400),
}
_HERTZ = {"Hz": 1, "kHz": 10**3, "MHz": 10**6, "GHz": 10**9, "THz": 10**12}
_JOULES = {
    "pJ": Fraction(1, 10**12),
    "nJ": Fraction(1, 10**9),
    "uJ": Fraction(1, 10**6),
    "mJ": Fraction(1, 10**3),
    "J": Fraction(1),
}
_AMPERES = {"uA": Fraction(1, 10**6), "mA": Fraction(1, 10**3), "A": Fraction(1)}
_VOLTS = {"mV": Fraction(1, 10**3), "V": Fraction(1)}
_PREFIXES = ("", "k", "m", "g", "t", "p")
_BINARY = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}
_DECIMAL = {"B": 1, "kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_BITS_PER_BYTE = 8
_PLAIN_INT_BITS = 64  # A longer int goes through the parser, which bounds its length.
_MAX_DECIMAL_PLACES = 30
_ROUNDS_UP = 1.00005  # In four digits, 999.96 would read 1000, so it takes the next unit.
_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def _number_and_unit(value: object, example: str) -> tuple[Fraction, str]:
    """Splits a quantity into its number and its unit, which may be empty. `example` is for the message."""
    match = None if isinstance(value, bool) else _QUANTITY.fullmatch(str(value).strip())
    if not match:
        comma = " (write numbers with a decimal point and no comma)" if re.search(r"\d,\d", str(value)) else ""
        raise ValueError(f"expected {example}{comma}")
    return Fraction(match[1].replace("_", "")), match[2] or ""


def _is_plain_int(value: object) -> TypeGuard[int]:
    """Returns whether a value needs no parsing, as that of a parameter that is being cloned does not."""
    return type(value) is int and value.bit_length() <= _PLAIN_INT_BITS


def parse_int(value: object) -> int:
    """Returns a whole number, written as 1000, 1_000, 1e3 or 0x3e8."""
    if _is_plain_int(value):
        return value
    if isinstance(value, str) and re.fullmatch(r"0[xX][0-9a-fA-F]{1,32}", value.strip()):
        return int(value, 16)
    number, unit = _number_and_unit(value, "a whole number")
    if unit or number.denominator != 1:
        raise ValueError("expected a whole number")
    return int(number)


def parse_float(value: object) -> float:
    """Returns a finite number that has no unit."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    number, unit = _number_and_unit(value, "a finite number")
    if unit or abs(number) > 1e308:
        raise ValueError("expected a finite number")
    return float(number)


def parse_bool(value: object) -> bool:
    """Returns the truth of true, yes, on or 1, or of their opposites, in either case."""
    try:
        return _TRUTH[str(value).strip().lower()]
    except KeyError:
        raise ValueError("expected true or false") from None


def parse_time(value: object) -> Fraction:
    """Returns a time in seconds. A Fraction is taken to be in seconds already."""
    if isinstance(value, Fraction):
        return value
    number, unit = _number_and_unit(value, "a time, such as 10ns")
    if unit.lower() in _TIME_UNITS:
        return number * _TIME_UNITS[unit.lower()]
    if number == 0 and not unit:
        return number
    raise ValueError("a time needs one of the units ps, ns, us, ms, s, min, h and d")


def parse_frequency(value: object) -> Fraction:
    """Returns a frequency in hertz, given a frequency or a period. A Fraction is taken to be in hertz already."""
    if isinstance(value, Fraction):
        return value
    number, unit = _number_and_unit(value, "a frequency, such as 150MHz")
    for name, hertz in _HERTZ.items():
        if unit.lower() == name.lower():
            return number * hertz
    if unit.lower() in _TIME_UNITS and number:
        return 1 / (number * _TIME_UNITS[unit.lower()])
    raise ValueError("a frequency needs one of the units Hz, kHz, MHz and GHz")


def _parse_in_units(value: object, units: Mapping[str, Fraction], what: str, example: str) -> Fraction:
    """Returns a quantity that has one of these units. A Fraction is taken to be in the SI unit already."""
    if isinstance(value, Fraction):
        return value
    number, unit = _number_and_unit(value, f"{what}, such as {example}")
    if unit in units:
        return number * units[unit]
    if number == 0 and not unit:
        return number
    raise ValueError(f"{what} needs one of the units {', '.join(units)}")


def parse_energy(value: object) -> Fraction:
    """Returns an energy in joules."""
    return _parse_in_units(value, _JOULES, "an energy", "20pJ")


def parse_current(value: object) -> Fraction:
    """Returns a current in amperes."""
    return _parse_in_units(value, _AMPERES, "a current", "48mA")


def parse_voltage(value: object) -> Fraction:
    """Returns a voltage in volts."""
    return _parse_in_units(value, _VOLTS, "a voltage", "1.2V")


def _bytes_in(unit: str, base: int) -> Fraction:
    """Returns the bytes in a unit such as kB, MiB, Gb or Gbit. A prefix without an i is a power of `base`."""
    match = re.fullmatch(r"(?:([kmgtp])(i?))?(b|bits?|bytes?)?", unit, re.IGNORECASE)
    if not match:
        raise ValueError(f"'{unit}' is not a unit of bytes or bits")
    prefix = match[1] or ""
    binary = match[2]
    word = match[3] or "B"
    if word == "b" and prefix in ("m", "g", "t", "p"):
        upper = prefix.upper() + binary
        raise ValueError(f"'{unit}' could be bytes or bits; write {upper}B or {upper}b")
    scale = Fraction((1024 if binary else base) ** _PREFIXES.index(prefix.lower()))
    in_bits = word == "b" or word.lower().startswith("bit")
    return scale / _BITS_PER_BYTE if in_bits else scale


def _parse_bytes(value: object, base: int) -> int:
    if _is_plain_int(value) and value >= 0:
        return value
    number, unit = _number_and_unit(value, "a size, such as 64KiB")
    if re.search(r"(b|[bB]its?)$", unit):
        raise ValueError("a size is in bytes, with a capital B; a small b means bits")
    size = number * _bytes_in(unit, base)
    if size.denominator != 1:
        raise ValueError("a size is a whole number of bytes")
    return int(size)


def parse_capacity(value: object) -> int:
    """Returns the bytes of a cache or a memory. Both kB and KiB are 1,024 bytes, as in gem5."""
    return _parse_bytes(value, 1024)


def parse_data_size(value: object) -> int:
    """Returns the bytes of some data. A kB is 1,000 bytes, and a KiB 1,024."""
    return _parse_bytes(value, 1000)


def parse_bandwidth(value: object) -> Fraction:
    """Returns a bandwidth in bytes per second. GB/s is decimal, GiB/s is binary, and a small b means bits."""
    if isinstance(value, Fraction):
        return value
    number, unit = _number_and_unit(value, "a bandwidth, such as 1.6GB/s or 100Gb/s")
    match = re.fullmatch(r"(.*(?:[bB]|bits?|[bB]ytes?))\s*(?:/\s*s|/sec|ps)", unit)
    if not match:
        raise ValueError("a bandwidth needs a unit, such as GB/s for bytes or Gb/s for bits")
    return number * _bytes_in(match[1], 1000)


def _exact_decimal(number: Fraction) -> str | None:
    """Returns all the digits of a number, or None if they do not end within _MAX_DECIMAL_PLACES."""
    scale = 10**_MAX_DECIMAL_PLACES
    scaled = abs(number) * scale
    if scaled.denominator != 1:
        return None
    whole, decimals = divmod(int(scaled), scale)
    sign = "-" if number < 0 else ""
    return f"{sign}{whole}.{decimals:0{_MAX_DECIMAL_PLACES}}".rstrip("0").rstrip(".")


def _largest_unit(number: float | Fraction, units: Mapping[str, int | Fraction], default: str) -> str:
    """Returns the name of the largest unit that does not exceed the number. `units` lists the smallest first."""
    fitting = [name for name, size in units.items() if size <= number]
    return fitting[-1] if fitting else default


def _in_largest_unit(number: Fraction, units: Mapping[str, int | Fraction]) -> str:
    name = _largest_unit(abs(number), units, default=next(iter(units)))
    count = number / units[name]
    return f"{_exact_decimal(count) or float(count)}{name}"


def show_time(seconds: Fraction) -> str:
    """Returns a time as text, such as 1.5us."""
    return _in_largest_unit(seconds, _SECONDS)


def show_frequency(hertz: Fraction) -> str:
    """Returns a frequency as text, such as 150MHz, or its period if its own digits do not end."""
    return _in_largest_unit(hertz, _HERTZ) if _exact_decimal(hertz) else show_time(1 / hertz)


def show_capacity(size: int) -> str:
    """Returns a size as a whole number of the largest binary unit that divides it, such as 1536KiB."""
    return _in_largest_unit(Fraction(size), {name: unit for name, unit in _BINARY.items() if size % unit == 0})


def show_data_size(size: int) -> str:
    """Returns a size as text in a decimal unit, such as 1.5MB."""
    return _in_largest_unit(Fraction(size), _DECIMAL)


def show_bandwidth(rate: Fraction) -> str:
    """Returns a bandwidth as text in a decimal unit, such as 1.6GB/s."""
    return f"{_in_largest_unit(rate, _DECIMAL)}/s"


def show_energy(joules: Fraction) -> str:
    """Returns an energy as text, such as 20pJ."""
    return _in_largest_unit(joules, _JOULES)


def show_current(amperes: Fraction) -> str:
    """Returns a current as text, such as 48mA."""
    return _in_largest_unit(amperes, _AMPERES) if amperes else "0mA"


def show_voltage(volts: Fraction) -> str:
    """Returns a voltage as text, such as 1.2V."""
    return _in_largest_unit(volts, _VOLTS) if volts else "0V"


def brief_joules(joules: float) -> str:
    """Returns an energy in four significant digits, such as "2.689 mJ"."""
    name = _largest_unit(joules * _ROUNDS_UP, _JOULES, default="pJ")
    return f"{float(joules / _JOULES[name]):.4g} {name}"


def brief_bytes(size: float) -> str:
    """Returns a size in four significant digits, such as "1.074 GB"."""
    if size >= 1000 * _DECIMAL["TB"]:
        return f"{size / _DECIMAL['TB']:,.0f} TB"
    name = _largest_unit(size * _ROUNDS_UP, _DECIMAL, default="B")
    return f"{size / _DECIMAL[name]:.4g} {name}"


def brief_seconds(seconds: float) -> str:
    """Returns a time in four significant digits, such as "12.35 ms"."""
    if seconds >= 1000:
        return f"{seconds:,.0f} s"
    name = _largest_unit(seconds * _ROUNDS_UP, _SECONDS, default="s")
    return f"{float(seconds / _SECONDS[name]):.4g} {name}"
