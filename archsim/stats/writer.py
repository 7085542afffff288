"""Writes stats.txt, in gem5's format, and stats.json."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from archsim.stats.lines import Line, Lines, Series

BEGIN = "---------- Begin Simulation Statistics ----------"
END = "---------- End Simulation Statistics   ----------"
JSON_VERSION = 1
NAME_WIDTH = 40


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


def stats_text(dumps: Iterable[Sequence[Line]]) -> str:
    """Returns the text of stats.txt, with a block per dump."""
    pieces = []
    for lines in dumps:
        pieces.append(f"\n{BEGIN}\n")
        for series in Lines.of(lines).series:
            pieces += _text_of(series)
        pieces.append(f"\n{END}\n")
    return "".join(pieces)


def stats_json(dumps: Iterable[Sequence[Line]]) -> str:
    """Returns the text of stats.json, which keeps every digit. JSON has no nan or inf, so those are null.

    It is laid out as `json.dumps(..., indent=1)` would, which takes ten times as long.
    """
    pieces = [f'{{\n "format": "archsim-stats",\n "version": {JSON_VERSION},\n "dumps": [']
    for lines in dumps:
        pieces.append("\n  {")
        for series in Lines.of(lines).series:
            pieces += _json_of(series)
        pieces[-1] = pieces[-1].removesuffix(",")
        pieces.append("\n  },")
    pieces[-1] = pieces[-1].removesuffix(",")
    pieces.append("\n ]\n}\n")
    return "".join(pieces)


def _text_of(series: Series) -> list[str]:
    """Returns the pieces of some lines of stats.txt, in gem5's columns: name, value, pdf, cdf and description."""
    pdf, cdf = ("" if share is None else f"{share:.2%}" for share in (series.pdf, series.cdf))
    ending = f" {pdf:>10} {cdf:>10} # {series.description} ({series.unit})\n"
    width = NAME_WIDTH - len(series.prefix)
    labels = list(map(str.ljust, series.labels, itertools.repeat(width)))
    return _pieces(series.prefix, labels, _shown(series.values, lambda value: f" {format_value(value):>12}{ending}"))


def _json_of(series: Series) -> list[str]:
    """Returns the pieces of some entries of stats.json, each with a comma after it."""
    labels = series.labels
    all_labels = "".join(labels)
    if _escaped(all_labels) != all_labels:
        labels = list(map(_escaped, labels))
    endings = _shown(series.values, lambda value: f'": {json.dumps(value if math.isfinite(value) else None)},')
    return _pieces(f'\n   "{_escaped(series.prefix)}', labels, endings)


def _escaped(text: str) -> str:
    """Returns text as it stands between the quotes of a string in JSON."""
    return json.dumps(text)[1:-1]


def _shown(values: Sequence[float], show: Callable[[float], str]) -> Iterator[str]:
    """Yields the text of each value. Most links have the same value as many others, so each is shown only once."""
    if len(set(map(type, values))) > 1:  # 1 and 1.0 are equal, but may be shown differently.
        return map(show, values)
    return map({value: show(value) for value in set(values)}.__getitem__, values)


def _pieces(prefix: str, labels: Sequence[str], endings: Iterable[str]) -> list[str]:
    """Returns the prefix, the first label, the first ending, the prefix, the second label, and so on."""
    pieces = [prefix] * (3 * len(labels))
    pieces[1::3] = labels
    pieces[2::3] = endings
    return pieces
