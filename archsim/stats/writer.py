"""Writes stats.txt, in gem5's format, and stats.json."""

import json
import math
from collections.abc import Iterable, Sequence

from archsim.stats.kinds import Line

BEGIN = "---------- Begin Simulation Statistics ----------"
END = "---------- End Simulation Statistics   ----------"
JSON_VERSION = 1


def format_value(value: float) -> str:
    """Returns a value as stats.txt has it: with no decimals if it is whole, and else with at least six.

    A small value gets as many as six significant digits need, and an extreme one gets an exponent.
    """
    if isinstance(value, int) or not math.isfinite(value):
        return str(value)
    if value != 0 and not 1e-18 < abs(value) < 1e18:
        return f"{value:.6e}"
    if value == int(value):
        return str(int(value))
    exponent = math.floor(math.log10(abs(value)))
    decimals = max(6, 5 - exponent)
    return f"{value:.{decimals}f}"


def format_line(line: Line) -> str:
    """Returns one line of stats.txt, in gem5's columns: name, value, pdf, cdf, and description with unit."""
    pdf, cdf = ("" if share is None else f"{share:.2%}" for share in (line.pdf, line.cdf))
    value = format_value(line.value)
    return f"{line.name:<40} {value:>12} {pdf:>10} {cdf:>10} # {line.description} ({line.unit})\n"


def stats_text(dumps: Iterable[Sequence[Line]]) -> str:
    """Returns the text of stats.txt, with a block per dump."""
    return "".join(f"\n{BEGIN}\n{''.join(map(format_line, lines))}\n{END}\n" for lines in dumps)


def stats_json(dumps: Iterable[Sequence[Line]]) -> str:
    """Returns the text of stats.json, which keeps every digit. JSON has no nan or inf, so those are null."""
    values = [{line.name: line.value if math.isfinite(line.value) else None for line in lines} for lines in dumps]
    document = {"format": "archsim-stats", "version": JSON_VERSION, "dumps": values}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"
