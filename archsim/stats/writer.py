"""Writes stats.txt, in gem5's format, and stats.json."""

import io
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

from archsim.stats.joining import join_lines
from archsim.stats.lines import Line, Lines, Series

BEGIN = "---------- Begin Simulation Statistics ----------"
END = "---------- End Simulation Statistics   ----------"
JSON_VERSION = 1
NAME_WIDTH = 40
LINES_PER_WRITE = 4096  # So many stay in the host's cache, where the whole text of a large cluster takes 100 MB.
_NEED_NO_ESCAPE = bytes(code for code in range(ord(" "), ord("~") + 1) if chr(code) not in '"\\')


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
    """Returns the text of stats.txt."""
    file = io.BytesIO()
    write_stats_text(dumps, file)
    return file.getvalue().decode()


def write_stats_text(dumps: Iterable[Sequence[Line]], file: BinaryIO) -> None:
    """Writes stats.txt, with a block per dump."""
    for lines in dumps:
        file.write(f"\n{BEGIN}\n".encode())
        for series in _short_series(lines):
            file.write(_text_of(series))
        file.write(f"\n{END}\n".encode())


def write_stats_json(dumps: Iterable[Sequence[Line]], file: BinaryIO) -> None:
    """Writes stats.json, which keeps every digit. JSON has no nan or inf, so those are null.

    It is laid out as `json.dumps(..., indent=1)` would, which takes far longer.
    """
    file.write(f'{{\n "format": "archsim-stats",\n "version": {JSON_VERSION},\n "dumps": ['.encode())
    for number, lines in enumerate(dumps):
        file.write(b",\n  {" if number else b"\n  {")
        for position, series in enumerate(_short_series(lines)):
            entries = _json_of(series)
            file.write(entries if position else entries.removeprefix(b","))
        file.write(b"\n  }")
    file.write(b"\n ]\n}\n")


def _short_series(lines: Sequence[Line]) -> Iterator[Series]:
    """Yields the lines as series that are neither empty nor longer than LINES_PER_WRITE."""
    for series in Lines.of(lines).series:
        if len(series.labels) == 1:  # Most are, and a run may have thousands of dumps.
            yield series
            continue
        for start in range(0, len(series.labels), LINES_PER_WRITE):
            part = slice(start, start + LINES_PER_WRITE)
            yield replace(series, labels=series.labels[part], values=series.values[part])


def _text_of(series: Series) -> bytearray:
    """Returns some lines of stats.txt, in gem5's columns: name, value, pdf, cdf and description."""
    pdf, cdf = ("" if share is None else f"{share:.2%}" for share in (series.pdf, series.cdf))
    after_value = f" {pdf:>10} {cdf:>10} # {series.description} ({series.unit})\n"

    def ending_of(value: float) -> str:
        return f" {format_value(value):>12}{after_value}"

    return join_lines(series.prefix, series.labels, NAME_WIDTH - len(series.prefix), series.values, ending_of)


def _json_of(series: Series) -> bytearray:
    """Returns some entries of stats.json, each with a comma before it."""
    labels = series.labels
    if "".join(labels).encode(errors="surrogatepass").translate(None, delete=_NEED_NO_ESCAPE):
        labels = list(map(_escaped, labels))

    def ending_of(value: float) -> str:
        return f'": {json.dumps(value if math.isfinite(value) else None)}'

    return join_lines(f',\n   "{_escaped(series.prefix)}', labels, 0, series.values, ending_of)


def _escaped(text: str) -> str:
    """Returns text as it stands between the quotes of a string in JSON."""
    return json.dumps(text)[1:-1]
