"""Writes stats.txt, in gem5's format, and stats.json."""

import json
import math
from collections.abc import Iterable, Sequence

from archsim.stats.kinds import Line

BEGIN = "---------- Begin Simulation Statistics ----------"
END = "---------- End Simulation Statistics   ----------"
JSON_VERSION = 1


def format_value(value: float) -> str:
    """Whole numbers without decimals; others with six, or as many as six significant digits need."""
    if isinstance(value, int) or not math.isfinite(value):
        return str(value)
    if not 1e-18 < abs(value) < 1e18 and value:
        return f"{value:.6e}"
    if value == int(value):
        return str(int(value))
    return f"{value:.{max(6, 5 - math.floor(math.log10(abs(value))))}f}"


def format_line(line: Line) -> str:
    pdf, cdf = ("" if share is None else f"{share:.2%}" for share in (line.pdf, line.cdf))
    value = format_value(line.value)
    return f"{line.name:<40} {value:>12} {pdf:>10} {cdf:>10} # {line.description} ({line.unit})\n"


def stats_text(dumps: Iterable[Sequence[Line]]) -> str:
    return "".join(f"\n{BEGIN}\n{''.join(map(format_line, lines))}\n{END}\n" for lines in dumps)


def stats_json(dumps: Iterable[Sequence[Line]]) -> str:
    """Every digit of every value. JSON has no nan or inf, so those are null."""
    values = [{n: v if math.isfinite(v) else None for n, v, *_ in lines} for lines in dumps]
    document = {"format": "archsim-stats", "version": JSON_VERSION, "dumps": values}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"
