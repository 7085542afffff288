"""A sweep's results.csv: which statistics it has, and how its cells are written."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

Statistics: TypeAlias = dict[str, float | None]  # None stands for nan and for infinity.

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NUMBERED_OBJECT = re.compile(r"\d\.")  # As in system.nodelet3.memOps.
_STARTS_OF_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


class PointRow(NamedTuple):
    """One point's line of the table."""

    cells: list[str]  # Its name, status, varied values and seed.
    statistics: Statistics


def read_tabulated(stats_json: Path) -> Statistics:
    """Returns the statistics of a run's last dump that belong in the table."""
    dumps = json.loads(stats_json.read_bytes())["dumps"]
    last_dump = dumps[-1] if dumps else {}
    return {name: value for name, value in last_dump.items() if _is_tabulated(name)}


def format_csv(headings: Sequence[str], rows: Sequence[PointRow]) -> str:
    """Returns the table. `headings` name the rows' cells, and a column follows for each statistic of any row."""
    names = list(dict.fromkeys(name for row in rows for name in row.statistics))
    statistic_headings = [f"{name} (statistic)" if name in headings else name for name in names]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_escape_formula, [*headings, *statistic_headings]))
    for row in rows:
        writer.writerow([*map(_escape_formula, row.cells), *map(row.statistics.get, names)])
    return text.getvalue()


def _is_tabulated(name: str) -> bool:
    """Returns whether a statistic has a column. The host's have none, nor have those that grow with the machine."""
    path, _, element = name.partition("::")
    of_root_or_system = path.count(".") < 2
    if of_root_or_system or path.startswith("system.workload."):
        return not name.startswith("host")
    return element in ("", "total", "mean") and not _NUMBERED_OBJECT.search(path)


def _escape_formula(cell: str) -> str:
    """Puts an apostrophe before a text that a spreadsheet would evaluate."""
    is_formula = cell.startswith(_STARTS_OF_A_FORMULA) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
