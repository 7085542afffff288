"""A sweep's results.csv: which statistics it has, and how its cells are written."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from archsim.stats.headline import WHOLE_RUN_BANDWIDTH
from archsim.stats.names import matching, outside_lists

Statistics: TypeAlias = dict[str, float | None]  # None stands for nan and for infinity.
Row: TypeAlias = Mapping[str, str | float | None]  # Some cells of one point, by their columns.

SPEEDUP = "speedup"
BOTTLENECK = "bottleneck"
BOTTLENECK_PARAMETER = "bottleneck parameter"
UTILIZATION = "utilization"
STOPPED = "stopped"

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_STARTS_OF_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def read_tabulated(stats_json: Path, wanted: Iterable[str] = ()) -> Statistics:
    """Returns the statistics of a run's last dump that belong in the table.

    Those are the usual ones, and any others that a name in `wanted` means if it means none of the usual ones.
    """
    dumps = json.loads(stats_json.read_bytes())["dumps"]
    last_dump = dumps[-1] if dumps else {}
    statistics = {name: last_dump[name] for name in outside_lists(last_dump) if _is_usual(name)}
    for pattern in wanted:
        if not matching(pattern, statistics):
            statistics |= {name: last_dump[name] for name in matching(pattern, last_dump)}
    return statistics | _whole_run_bandwidth(dumps)


def _whole_run_bandwidth(dumps: Sequence[Mapping[str, float]]) -> Statistics:
    """Returns the traffic sources' bandwidth over all dumps, if there are several and they add up to the run."""
    if len(dumps) < 2 or not all("system.bandwidth" in dump for dump in dumps):
        return {}
    ticks = sum(dump["simTicks"] for dump in dumps)
    if not 0 < ticks == dumps[-1]["finalTick"]:
        return {}
    weighted = sum(dump["system.bandwidth"] * dump["simTicks"] for dump in dumps if dump["simTicks"])
    return {WHOLE_RUN_BANDWIDTH.name: weighted / ticks}


def read_findings(summary_json: Path) -> Row:
    """Returns the cells of a run's bottleneck, and of the peak utilisation of each kind of resource."""
    summary = json.loads(summary_json.read_bytes())
    bottleneck = summary.get("bottleneck") or {}
    peaks = {f"{UTILIZATION}::{load['resource']}": load["peak"] for load in summary["loads"]}
    stopped = {STOPPED: "before the workload's end"} if summary.get("stopped") else {}
    return {
        **stopped,
        BOTTLENECK: bottleneck.get("resource"),
        BOTTLENECK_PARAMETER: bottleneck.get("parameter"),
        **peaks,
    }


def joined(settings: Sequence[Row], findings: Sequence[Row], statistics: Sequence[Row]) -> list[Row]:
    """Returns the points' rows, from three parts of each. Every row has every column, with None for a gap.

    A column whose name a varied flag or path has taken gets "(result)" or "(statistic)" after that name.
    """
    rows = [dict(cells) for cells in settings]
    for part, mark in ((findings, "result"), (statistics, "statistic")):
        for name in dict.fromkeys(name for cells in part for name in cells):
            heading = f"{name} ({mark})" if name in settings[0] else name
            for row, cells in zip(rows, part, strict=True):
                row[heading] = cells.get(name)
    return list(rows)


def format_csv(rows: Sequence[Row]) -> str:
    """Returns the text of a table whose rows all have the same columns."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_escape_formula, rows[0]))
    for row in rows:
        writer.writerow(_escape_formula(cell) if isinstance(cell, str) else cell for cell in row.values())
    return text.getvalue()


def _is_usual(name: str) -> bool:
    """Returns whether a statistic has a column. The host's have none, nor have the elements of a part's vectors."""
    path, _, element = name.partition("::")
    of_root_or_system = path.count(".") < 2
    if of_root_or_system or path.startswith("system.workload."):
        return not name.startswith("host")
    return element in ("", "total", "mean")


def _escape_formula(cell: str) -> str:
    """Puts an apostrophe before a text that a spreadsheet would evaluate."""
    is_formula = cell.startswith(_STARTS_OF_A_FORMULA) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
