"""A table of microbenchmarks' results on real hardware, as CSV."""

from __future__ import annotations

import csv
import io
import math
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import InputError, excerpt, suggestion
from archsim.io.guard import TextFromFile, current_guard
from archsim.io.reading import read_text

MAX_BYTES, MAX_ROWS = 2**20, 2000
UNITS = {  # The statistic, and its value for 1.
    "MB/s": ("bandwidth", 1e6),
    "GB/s": ("bandwidth", 1e9),
    "M migrations/s": ("migrationRate", 1e6),
    "s": ("kernelTime", 1.0),
}
VARIANTS = {"stream": "spawn", "chase": "block", "spmv": "layout"}
_REQUIRED, _REMARKS = (
    ("workload", "unit", "hardware"),
    ("vendor_simulator", "note", "notes", "remarks", "comment", "source"),
)


class Measurement(NamedTuple):
    line: int
    workload: str
    flags: dict[str, str]
    unit: str
    value: float
    remarks: dict[str, str]


def read_measurements(path: str | Path) -> list[Measurement]:
    """Any column but the required ones and the remarks is a flag, which an empty cell leaves alone."""
    current_guard().note_input(path)
    text = read_text(Path(path), MAX_BYTES)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=_delimiter(text), skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(path, reader.line_num, f"this is not CSV: {error}") from None
    rows = [(line, row) for line, row in rows if any(row) and not row[0].startswith(("#", "sep="))]
    headers = (number for number, (_, row) in enumerate(rows) if set(_REQUIRED) <= set(map(str.lower, row)))
    rows = rows[next(headers, 0) :]  # A spreadsheet may have a title above its header.
    if not 1 < len(rows) <= MAX_ROWS + 1:
        raise InputError(path, None, f"it needs a header and from 1 to {MAX_ROWS:,} measurements")
    names = [name.lower().replace("-", "_").replace(" ", "_") for name in rows[0][1]]
    for name in {*_REQUIRED, *filter(None, names)}:
        if names.count(name) != 1:
            raise InputError(path, rows[0][0], f"the header must have one column '{name}'")
    return [_measurement(path, line, names, row) for line, row in rows[1:]]


def _delimiter(text: str) -> str:
    """Returns the one that Excel's `sep=` line names, or else the commonest in the header."""
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    if lines[0].startswith("sep=") and len(lines[0]) == 5:
        return lines[0][4]
    headers = (line for line in lines if not line.startswith("#") and all(name in line.lower() for name in _REQUIRED))
    return max(",;\t", key=next(headers, lines[0]).count)


def _measurement(path: str | Path, line: int, names: list[str], row: list[str]) -> Measurement:
    if any(cell and not name for name, cell in zip([*names, *[""] * len(row)], row, strict=False)):
        raise InputError(path, line, "a cell has no column; is there a comma in a number?")
    cells: dict[str, str] = {name: TextFromFile(cell) for name, cell in zip(names, row, strict=False) if cell}
    workload, unit, text = (cells.pop(name, "") for name in _REQUIRED)
    if unit not in UNITS:
        raise InputError(path, line, f"there is no unit {excerpt(unit)}{suggestion(unit, UNITS)}")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(path, line, f"hardware is {excerpt(text)}; expected a positive number, such as 8.6")
    if "variant" in cells and workload in VARIANTS:
        cells[VARIANTS[workload]] = cells.pop("variant")
    remarks = {name: cells.pop(name) for name in _REMARKS if name in cells}
    return Measurement(line, workload, cells, unit, value, remarks)
