"""Reads a sweep's folder: what was swept, and each point's results."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from archsim.core.errors import InputError, excerpt
from archsim.io.reading import is_file, read_text
from archsim.report.results import MAX_BYTES, Summary, read_document, read_rows, read_summary, reporting_damage
from archsim.stats.headline import LENGTHS, WHOLE_RUN_BANDWIDTH, Metric, metric_of
from archsim.stats.names import matching, outside_lists
from archsim.stats.reader import read_stats

Row: TypeAlias = dict[str, str]  # One point of results.csv, by column.

_FINDINGS = re.compile(
    r"(speedup|stopped|bottleneck|bottleneck parameter)( \(result\))?"
)  # Columns that are no statistics.
_IN_A_WHOLE_TABLE = ("simSeconds", "simTicks", "finalTick", "simFreq")  # Unless --columns has narrowed the table.
# A line of stats.txt: its name, its values, and "# description (unit)". The unit of a rate has brackets of its own.
_STATISTIC_LINE = re.compile(r"^(\S+) [^#\n]*# (.*?) \((\(\S+\)|\S+)\)$", re.MULTILINE)


class Meaning(NamedTuple):
    """What stats.txt says of a statistic."""

    description: str
    unit: str


class Sensitivity(NamedTuple):
    """What a sweep with --sensitivity changed."""

    factor: float  # By how much each parameter was improved.
    changes: dict[str, tuple[str, str]]  # The old and the new value, by the parameter's path.

    def change_of(self, parameter: str) -> str:
        """Returns a parameter's old and new value, as in "150MHz to 300MHz"."""
        return " to ".join(self.changes[parameter])


class Sweep(NamedTuple):
    """A sweep's plan and its results."""

    command: str
    axes: list[str]  # The varied quantities, without the seed.
    tied: list[str]  # The quantities that follow an axis.
    cases: dict[str, str]  # Each case's flags.
    baseline: dict[str, str]  # The values that turn a point into its baseline, by their axes.
    metric: Metric | None
    sensitivity: Sensitivity | None
    rows: list[Row]
    statistics: list[str]  # The columns that hold statistics.
    summaries: dict[str, Summary]  # By point, for the finished points whose folders are there.
    meanings: dict[str, Meaning]

    @property
    def done(self) -> list[Row]:
        """The rows of the points that finished."""
        return [row for row in self.rows if row["status"] == "ok"]


def value_in(row: Row, name: str) -> float:
    """Returns a point's value of a statistic, or nan if the point failed or has no finite value."""
    if row["status"] != "ok":
        return math.nan
    value = float(row.get(name) or "nan")
    return value if math.isfinite(value) else math.nan


def read_sweep(folder: Path, wanted: Sequence[str] = ()) -> Sweep:
    """Returns the sweep in a folder. If its plan names no baseline or metric, it gets a new sweep's defaults.

    It has the statistics that are `wanted` even if its table lacks them.
    """
    plan = read_document(folder / "sweep.json", "sweep")
    with reporting_damage(folder / "sweep.json"):
        command = shlex.join(plan["command"])
        axes = [str(name) for name in plan["vary"] if name != "seed"]
        tied = [str(name) for name in plan.get("tied", ())]
        cases = {str(name): shlex.join(flags) for name, flags in plan.get("cases", {}).items()}
        baseline = {str(name): str(value) for name, value in plan.get("baseline", {}).items()}
        metric = _read_metric(plan["metric"]) if plan.get("metric") else None
        sensitivity = None
        if "sensitivity" in plan:
            changes = {str(path): (str(old), str(new)) for path, (old, new) in plan["sensitivity"]["changes"].items()}
            sensitivity = Sensitivity(float(plan["sensitivity"]["factor"]), changes)

    statistics, rows = _read_table(folder / "results.csv", [*axes, *tied, "seed"])
    done = [row for row in rows if row["status"] == "ok"]
    folders = {row["point"]: folder / "points" / row["point"] for row in done}
    needed = [*wanted, metric.name] if metric else wanted
    if not all(matching(name, statistics) for name in (*_IN_A_WHOLE_TABLE, *needed)):
        statistics = _complete(statistics, done, folders, needed)
    if "baseline" not in plan and rows:
        baseline = {axis: rows[0][axis] for axis in axes}
    if "metric" not in plan:
        with reporting_damage(folder / "results.csv"):
            metric = _default_metric(command, statistics, done)
    summaries = {point: read_summary(path) for point, path in folders.items() if is_file(path / "summary.json")}
    for row in done:
        if row["point"] in summaries and summaries[row["point"]].stopped:
            row.update(dict.fromkeys(LENGTHS, ""))
    meanings = _meanings([folders[point] for point in summaries])
    return Sweep(command, axes, tied, cases, baseline, metric, sensitivity, rows, statistics, summaries, meanings)


def _default_metric(command: str, statistics: Sequence[str], done: Sequence[Row]) -> Metric | None:
    """Returns the statistic that ranks the points of a sweep whose plan names none."""
    if "--stats-period" in command:
        return Metric("finalTick", "lower")  # The other statistics are only those of the last period.
    # An empty cell is a statistic that the point lacks, except that a target may never have been reached.
    values = [
        {name: value_in(row, name) for name in statistics if row.get(name) or name.endswith(".timeToTarget")}
        for row in done
    ]
    return metric_of(values)


def _read_metric(entry: Mapping[str, object]) -> Metric:
    if entry["better"] not in ("lower", "higher"):
        raise ValueError
    return Metric(str(entry["name"]), "lower" if entry["better"] == "lower" else "higher")


def _read_table(path: Path, keys: Sequence[str]) -> tuple[list[str], list[Row]]:
    """Returns the names of the statistics in a results.csv, which follow the column `seed`, and its rows."""
    columns, rows = read_rows(path)
    for name in ("point", "status", *keys):
        if name not in columns:
            raise InputError(path, 1, f"there is no column {excerpt(name)}")
    return [name for name in columns[columns.index("seed") + 1 :] if not _FINDINGS.fullmatch(name)], rows


def _complete(
    statistics: Sequence[str], done: Sequence[Row], folders: Mapping[str, Path], needed: Sequence[str]
) -> list[str]:
    """Fills in the statistics that the table lacks from the points' own files, and returns all their names."""
    names = dict.fromkeys(statistics)
    for row in done:
        if is_file(path := folders[row["point"]] / "stats.json"):
            values = read_stats(path)[-1]
            usual = outside_lists(values)
            others = [name for each in needed if not matching(each, usual) for name in matching(each, values)]
            for name in (*usual, *others):
                if name not in row:
                    row[name] = str(values[name])
                    names[name] = None
    return list(names)


def _meanings(point_folders: Sequence[Path]) -> dict[str, Meaning]:
    """Returns each statistic's description and unit, from the stats.txt of the first and of the last point."""
    meanings = {
        "simSeconds": Meaning("Simulated time", "Second"),
        WHOLE_RUN_BANDWIDTH.name: Meaning("Bytes read and written per second, over all periods", "Byte/Second"),
    }
    for folder in dict.fromkeys([*point_folders[:1], *point_folders[-1:]]):
        if is_file(folder / "stats.txt"):
            for name, description, unit in _STATISTIC_LINE.findall(read_text(folder / "stats.txt", MAX_BYTES)):
                meanings[name] = Meaning(description, unit.strip("()"))
    return meanings


def show_value(value: float) -> str:
    """Returns a value as a table's cell: six digits, without an exponent for a large one, and empty for nan."""
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1e6 else f"{value:,.6g}"
