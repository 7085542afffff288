"""Reads a CSV table of microbenchmarks' results on real hardware.

    workload,threads,unit,hardware
    stream,64,MB/s,150

The columns `workload`, `unit` and `hardware` (the measured value) are required. Any other column is a remark, such as
`note`, or else a flag of the run.
"""

from __future__ import annotations

import csv
import io
import math
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import InputError, excerpt, suggestion
from archsim.io.guard import TextFromFile, current_guard
from archsim.io.reading import read_text


class Unit(NamedTuple):
    """What a unit of a measurement means in the simulator's terms."""

    statistic: str  # The workload's statistic that the measurement is compared with.
    scale: float  # That statistic's value for a measurement of 1.


MAX_BYTES = 2**20
MAX_ROWS = 2000
UNITS = {
    "MB/s": Unit("bandwidth", 1e6),
    "GB/s": Unit("bandwidth", 1e9),
    "M migrations/s": Unit("migrationRate", 1e6),
    "s": Unit("kernelTime", 1.0),
}
# The flag that the column `variant` stands for, by workload.
_FLAG_OF_VARIANT = {"stream": "spawn", "chase": "block", "spmv": "layout"}
_REQUIRED_COLUMNS = ("workload", "unit", "hardware")
_REMARK_COLUMNS = ("vendor_simulator", "note", "notes", "remarks", "comment", "source")
_DELIMITERS = ",;\t"
_EXCEL_DELIMITER_LINE = "sep="  # Excel may start a file with this and the delimiter.


class Measurement(NamedTuple):
    """One row of the table: a run on real hardware, and its result."""

    line: int
    workload: str
    flags: dict[str, str]  # By column. An empty cell is left out, so that its flag keeps its default.
    unit: str  # One of UNITS.
    value: float
    remarks: dict[str, str]  # By column.


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_measurements(path: str | Path) -> list[Measurement]:
    """Returns the measurements in a CSV file, in the file's order."""
    current_guard().note_input(path)
    rows = _without_title(_read_rows(path))
    if not 1 < len(rows) <= MAX_ROWS + 1:
        raise InputError(path, None, f"it needs a header and from 1 to {MAX_ROWS:,} measurements")
    header, *body = rows
    columns = [name.lower().replace("-", "_").replace(" ", "_") for name in header.cells]
    for name in (*_REQUIRED_COLUMNS, *columns):
        if name and columns.count(name) != 1:
            raise InputError(path, header.line, f"the header must have one column '{name}'")
    return [_parse_measurement(path, columns, row) for row in body]


def _read_rows(path: str | Path) -> list[_Row]:
    """Returns a file's rows with their cells stripped, leaving out blank rows, comments and Excel's `sep=` line."""
    text = read_text(Path(path), MAX_BYTES)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=_delimiter(text), skipinitialspace=True, strict=True)
    try:
        rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(path, reader.line_num, f"this is not CSV: {error}") from None
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith(("#", _EXCEL_DELIMITER_LINE))]


def _without_title(rows: list[_Row]) -> list[_Row]:
    """Drops the rows above the header, where a spreadsheet may have a title. Without a header, it drops none."""
    for position, row in enumerate(rows):
        if set(_REQUIRED_COLUMNS) <= {cell.lower() for cell in row.cells}:
            return rows[position:]
    return rows


def _delimiter(text: str) -> str:
    """Returns the delimiter that Excel's `sep=` line names, or else the commonest one in the header."""
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    if lines[0][:-1] == _EXCEL_DELIMITER_LINE:
        return lines[0][-1]
    uncommented = (line for line in lines if not line.startswith("#"))
    headers = (line for line in uncommented if all(name in line.lower() for name in _REQUIRED_COLUMNS))
    header = next(headers, lines[0])
    return max(_DELIMITERS, key=header.count)


def _parse_measurement(path: str | Path, columns: list[str], row: _Row) -> Measurement:
    """Returns the measurement in one row. What remains after the required cells and the remarks are its flags."""
    cells: dict[str, str] = {}
    for column, cell in zip_longest(columns, row.cells, fillvalue=""):
        if cell and not column:
            raise InputError(path, row.line, "a cell has no column; is there a comma in a number?")
        if cell:
            cells[column] = TextFromFile(cell)
    workload = cells.pop("workload", "")
    unit = cells.pop("unit", "")
    hardware = cells.pop("hardware", "")
    if unit not in UNITS:
        raise InputError(path, row.line, f"there is no unit {excerpt(unit)}{suggestion(unit, UNITS)}")
    try:
        value = float(hardware)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(path, row.line, f"hardware is {excerpt(hardware)}; expected a positive number, such as 8.6")
    if "variant" in cells and workload in _FLAG_OF_VARIANT:
        cells[_FLAG_OF_VARIANT[workload]] = cells.pop("variant")
    remarks = {column: cells.pop(column) for column in _REMARK_COLUMNS if column in cells}
    return Measurement(row.line, workload, cells, unit, value, remarks)
