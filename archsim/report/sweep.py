"""The page of a sweep: a curve for each statistic, the points that failed, and the table."""

from __future__ import annotations

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from archsim.core.errors import InputError, UserError, excerpt, suggestion
from archsim.io.reading import is_file, read_text
from archsim.report.machine import machine_section
from archsim.report.page import Page, Section, Table, Verbatim
from archsim.report.results import MAX_BYTES, Summary, read_document, read_rows, read_summary, reporting_damage
from archsim.report.sweep_curves import Meaning, Row, curves_section, short_name, value_in

# Without --stat, the page shows the first few of these that the sweep has, for a system or for a part of one.
USUAL_STATISTICS = (
    *("goodput", "days", "timeToTarget", "iterationTime", "workload.throughput", "busBandwidth", "ipc", "bandwidth"),
    *("bitErrorRate", "simSeconds", "objective", "avgReadLatency", "cacheMissRate", "rowHitRate", "migrations"),
    "dramBytes",
)
MAX_USUAL_STATISTICS = 5
MAX_TABLE_ROWS = 2000
# A line of stats.txt: its name, its values, and "# description (unit)". The unit of a rate has brackets of its own.
_STATISTIC_LINE = re.compile(r"^(\S+) [^#\n]*# (.*?) \((\(\S+\)|\S+)\)$", re.MULTILINE)


def sweep_page(folder: Path, wanted: Sequence[str]) -> Page:
    """Returns the report on the sweep in a folder. `wanted` names the statistics to plot, or is empty for the usual."""
    command, varied = _read_plan(folder / "sweep.json")
    keys = [*varied, "seed"]  # The columns that tell points apart.
    table = folder / "results.csv"
    statistics, rows = _read_results(table, keys)
    done = [row for row in rows if row["status"] == "ok"]
    failed = [row for row in rows if row["status"] != "ok"]
    with reporting_damage(table):
        names = list(dict.fromkeys(_resolve(name, statistics) for name in wanted)) or _usual(statistics, done)
        cells = {row["point"]: [_show(value_in(row, name)) for name in names] for row in done}
    folders = {row["point"]: folder / "points" / row["point"] for row in done}
    summaries = {point: read_summary(path) for point, path in folders.items() if is_file(path / "summary.json")}
    bottlenecks = _bottlenecks(summaries)
    meanings = _meanings([folders[point] for point in summaries])

    sections = [Section("Command", [Verbatim(command)])]
    if failed:
        columns = ["point", *keys, "status"]
        sections.append(Section("Failed points", _table(columns, [[row[key] for key in columns] for row in failed])))
    if done:
        for number, name in enumerate(names, 1):
            sections.append(curves_section(name, number, varied or ["seed"], rows, meanings.get(name)))
        if first := next(iter(summaries), None):
            sections += machine_section(folders[first], summaries[first].workloads, f"At point {first}. ")
        listed = [
            [row["point"], *(row[key] for key in keys), *cells[row["point"]], bottlenecks.get(row["point"], "")]
            for row in done
        ]
        sections.append(Section("Points", _table(["point", *keys, *map(short_name, names), "bottleneck"], listed)))
    title = f"{folder.resolve().name}: a sweep over {', '.join(varied) or 'seeds'}"
    return Page(title, _lead(len(done), len(rows), bottlenecks.values()), sections)


def _read_plan(path: Path) -> tuple[str, list[str]]:
    """Returns the command of a sweep.json, and the names of the quantities that it varied."""
    document = read_document(path, "sweep")
    with reporting_damage(path):
        return shlex.join(document["command"]), [str(name) for name in document["vary"]]


def _read_results(path: Path, keys: Sequence[str]) -> tuple[list[str], list[Row]]:
    """Returns the names of the statistics in a results.csv, which follow the column `seed`, and its rows."""
    columns, rows = read_rows(path)
    for name in ("point", "status", *keys):
        if name not in columns:
            raise InputError(path, 1, f"there is no column {excerpt(name)}")
    return columns[columns.index("seed") + 1 :], rows


def _bottlenecks(summaries: Mapping[str, Summary]) -> dict[str, str]:
    """Returns each point's bottleneck, without the figures that follow its name."""
    return {
        point: re.split("[,:]", summary.bottleneck)[0] for point, summary in summaries.items() if summary.bottleneck
    }


def _lead(done: int, total: int, bottlenecks: Iterable[str]) -> str:
    """Returns the page's first sentences: how many points finished, and what limited them."""
    lead = f"{done:,} of {total:,} points finished."
    if counts := [f"{name} in {count:,} of them" for name, count in Counter(bottlenecks).items()]:
        lead += f" Bottleneck: {'; '.join(counts)}."
    return lead


def _show(value: float) -> str:
    """Returns a value as a table's cell: six digits, without an exponent for a large one, and empty for nan."""
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1e6 else f"{value:,.6g}"


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str | Table]:
    """Returns a table, after a note if it has been cut short."""
    table = Table(columns, rows[:MAX_TABLE_ROWS])
    if len(rows) <= MAX_TABLE_ROWS:
        return [table]
    return [f"The first {MAX_TABLE_ROWS:,} of {len(rows):,}; results.csv has all.", table]


def _resolve(name: str, known: Sequence[str]) -> str:
    """Returns the statistic that --stat means, given its full name or an ending that only one has."""
    found = [name] if name in known else [each for each in known if each.endswith(f".{name}")]
    if len(found) > 1:
        others = " or others" if len(found) > 3 else ""
        raise UserError(f"--stat {name} could be {', '.join(found[:3])}{others}; give one in full")
    if not found:
        hint = suggestion(name, [*known, *map(short_name, known)])
        raise UserError(f"results.csv has no statistic {excerpt(name)}{hint if hint.endswith('?') else ''}")
    return found[0]


def _usual(known: Sequence[str], done: Sequence[Row]) -> list[str]:
    """Returns the statistics to show without --stat: each usual one that is unambiguous, and above 0 at some point."""
    names = []
    for ending in USUAL_STATISTICS:
        candidates = [name for name in known if f".{name}".endswith(f".{ending}") and name.count(".") <= 2]
        least_depth = min((name.count(".") for name in candidates), default=0)
        topmost = [name for name in candidates if name.count(".") == least_depth]
        if len(topmost) == 1 and any(value_in(row, topmost[0]) > 0 for row in done):
            names += topmost
    if any(name.endswith(".iterationTime") for name in names):  # A run's length is then a choice of the simulator's.
        names = [name for name in names if name != "simSeconds"]
    return names[:MAX_USUAL_STATISTICS]


def _meanings(point_folders: Sequence[Path]) -> dict[str, Meaning]:
    """Returns each statistic's description and unit, from the stats.txt of the first and of the last point."""
    meanings = {}
    for folder in dict.fromkeys([*point_folders[:1], *point_folders[-1:]]):
        if is_file(folder / "stats.txt"):
            for name, description, unit in _STATISTIC_LINE.findall(read_text(folder / "stats.txt", MAX_BYTES)):
                meanings[name] = Meaning(description, unit.strip("()"))
    return meanings
