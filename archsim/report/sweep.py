"""The page of a sweep: its answer, the speed-ups, a curve for each statistic, and the table of its points."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from archsim.core.errors import UserError, did_you_mean, excerpt
from archsim.report import sweep_checkpoints
from archsim.report.machine import machine_section
from archsim.report.page import Page, Section, Table, Verbatim, limited_table
from archsim.report.results import FASTEST_LAYOUT, reporting_damage
from archsim.report.sweep_curves import curves_section
from archsim.report.sweep_designs import designs_of
from archsim.report.sweep_lead import lead
from archsim.report.sweep_results import Row, Sweep, read_sweep, show_value, value_in
from archsim.report.sweep_speedups import speedup_section
from archsim.stats.names import short_name

# Without --stat, the page shows the sweep's metric and the first few of these, for a system or for a part of one.
USUAL_STATISTICS = (
    *("goodput", "campaignDays", "days", "timeToTarget", "iterationTime", "workload.throughput", "busBandwidth"),
    *("ipc", "bandwidth", "edgesPerSecond", "bitErrorRate", "simSeconds", "objective", "testRmse", "mfu"),
    *("avgReadLatency", "cacheMissRate", "rowHitRate", "migrations", "dramBytes"),
)
SHEET_STATISTICS = ("sheet::days", "sheet::cost", "sheet::impact")  # For a sweep that has none of the usual ones.
MAX_USUAL_STATISTICS = 5


def sweep_page(folder: Path, wanted: Sequence[str]) -> Page:
    """Returns the report on the sweep in a folder. `wanted` names the statistics to plot, or is empty for the usual."""
    sweep = read_sweep(folder, wanted)
    with reporting_damage(folder / "results.csv"):
        names = list(dict.fromkeys(_resolve(name, sweep.statistics) for name in wanted)) or _usual(sweep)
        designs = designs_of(sweep)
        answer = lead(sweep, designs)
        sections = list(speedup_section(sweep, designs))
        plotted = names if wanted or not sweep.sensitivity else []
        if sweep_checkpoints.is_of_campaigns(sweep):
            answer = " ".join([answer, *sweep_checkpoints.optima(sweep)])
            sections[:0] = sweep_checkpoints.campaign_sections(sweep)
            drawn = sweep_checkpoints.GOODPUT, sweep_checkpoints.TOTAL_COST
            plotted = [name for name in plotted if wanted or name not in drawn]
        sections += _failures(sweep)
        if sweep.done:
            sections += [curves_section(sweep, name, _stem(number, name)) for number, name in enumerate(plotted, 1)]
            sections.append(_points(sweep, names))
    sections.append(_command(sweep))
    if point := _point_to_draw(sweep):
        sections += machine_section(folder / "points" / point, sweep.summaries[point].workloads, f"At point {point}. ")
    return Page(f"{folder.resolve().name}: {_subject(sweep)}", answer, sections)


def _point_to_draw(sweep: Sweep) -> str | None:
    """Returns the point whose machine the page shows: the baseline if it has finished, and otherwise the first."""
    baselines = (row["point"] for row in sweep.done if sweep.baseline.items() <= row.items())
    return next((point for point in (*baselines, *sweep.summaries) if point in sweep.summaries), None)


def _subject(sweep: Sweep) -> str:
    if sweep.sensitivity:
        return "a sensitivity sweep"
    axes = ["cases" if axis == "case" else axis for axis in sweep.axes]
    return f"a sweep over {', '.join(axes) or 'seeds'}"


def _stem(number: int, statistic: str) -> str:
    """Returns the name of the files of a statistic's figure."""
    return f"{number}-{re.sub(r'[^A-Za-z0-9]+', '-', short_name(statistic))[:60]}"


def _command(sweep: Sweep) -> Section:
    """Returns the section with the command that all points share, and with the flags that each case adds."""
    parts: list[Verbatim | Table] = [Verbatim(sweep.command)]
    if sweep.cases and not sweep.sensitivity:
        parts.append(Table(["case", "flags"], list(sweep.cases.items())))
    return Section("Command", parts)


def _failures(sweep: Sweep) -> Iterator[Section]:
    """Yields the section with the points that did not finish, if there are any."""
    columns = [*sweep.axes, *sweep.tied, "seed", "status", "point"]
    if rows := [[row[column] for column in columns] for row in sweep.rows if row["status"] != "ok"]:
        yield Section("Failed points", limited_table(Table(columns, rows, keys=len(sweep.axes) + 1)))


def _points(sweep: Sweep, names: Sequence[str]) -> Section:
    """Returns the section with each finished point's statistics and its bottleneck."""
    bottlenecks = {point: summary.resource for point, summary in sweep.summaries.items() if summary.resource}
    note = f"{len(sweep.done):,} of {len(sweep.rows):,} points finished."
    if counts := [f"{name} in {count:,} of them" for name, count in Counter(bottlenecks.values()).most_common()]:
        note += f" Bottleneck: {'; '.join(counts)}."
    note += " results.csv names each point's folder."
    keys = [*sweep.axes, "seed"]
    findings = {"bottleneck": bottlenecks, "fastest layout": _fastest_layouts(sweep)}
    findings = {heading: by_point for heading, by_point in findings.items() if by_point}
    rows = []
    for row in sweep.done:
        settings = [row[column] for column in (*keys, *sweep.tied)]
        values = [show_value(value_in(row, name)) for name in names]
        rows.append([*settings, *values, *(by_point.get(row["point"], "") for by_point in findings.values())])
    columns = [*keys, *sweep.tied, *map(short_name, names), *findings]
    return Section("Points", [note, *limited_table(Table(columns, rows, keys=len(keys)))])


def _fastest_layouts(sweep: Sweep) -> dict[str, str]:
    """Returns the layout that won, for each point that ran with --rank."""
    rows = {point: dict(summary.rows) for point, summary in sweep.summaries.items()}
    return {point: of_point[FASTEST_LAYOUT] for point, of_point in rows.items() if FASTEST_LAYOUT in of_point}


def _resolve(name: str, known: Sequence[str]) -> str:
    """Returns the statistic that --stat means, given its full name or an ending that only one has."""
    found = [name] if name in known else [each for each in known if each.endswith(f".{name}")]
    if len(found) > 1:
        others = " or others" if len(found) > 3 else ""
        raise UserError(f"--stat {name} could be {', '.join(found[:3])}{others}; give one in full")
    if not found:
        hint = did_you_mean(name, [*known, *map(short_name, known)])
        raise UserError(f"results.csv has no statistic {excerpt(name)}{hint}")
    return found[0]


def _usual(sweep: Sweep) -> list[str]:
    """Returns the statistics to show without --stat: the metric, and then the usual ones."""
    names = _present(USUAL_STATISTICS, sweep.statistics, sweep.done)
    endings = {name.rpartition(".")[2]: name for name in names}
    if "iterationTime" in endings:  # A run's length is then a choice of the simulator's.
        names = [name for name in names if name != "simSeconds"]
    if "campaignDays" in endings:  # The days without failures would be taken for the campaign's.
        names = [name for name in names if name != endings.get("days")]
    if sweep.metric and sweep.metric.name in sweep.statistics:
        names = list(dict.fromkeys([sweep.metric.name, *names]))
    return names[:MAX_USUAL_STATISTICS] or _present(SHEET_STATISTICS, sweep.statistics, sweep.done)


def _present(endings: Sequence[str], known: Sequence[str], done: Sequence[Row]) -> list[str]:
    """Returns the statistic with each of some endings, if it is unambiguous and above 0 at some point."""
    names = []
    for ending in endings:
        candidates = [name for name in known if f".{name}".endswith(f".{ending}") and name.count(".") <= 2]
        least_depth = min((name.count(".") for name in candidates), default=0)
        topmost = [name for name in candidates if name.count(".") == least_depth]
        if len(topmost) == 1 and any(value_in(row, topmost[0]) > 0 for row in done):
            names += topmost
    return names
