"""The page of one run. Each topic looks for its statistics or its file, and is left out if there are none."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsim.config.units import brief_seconds
from archsim.io.reading import is_file, read_text
from archsim.report.charts import Axis, Bars, Chart, Gantt, HeatMap, Lines, Panel, Series
from archsim.report.machine import find, machine_section
from archsim.report.page import Page, Picture, Section, Table, Verbatim
from archsim.report.results import MAX_BYTES, Summary, read_document, read_rows, read_summary, understanding
from archsim.stats.reader import read_stats

MOST_BARS = 12
MOST_MAPS = 4
BUSY = Axis("% busy", ticks=(0, 25, 50, 75, 100), limits=(0, 112))


class Scope(NamedTuple):
    """A workload, or the whole run."""

    values: Mapping[str, float]
    path: str
    folder: Path  # Of its files.

    def vector(self, name: str) -> dict[str, float]:
        prefix = f"{self.path}.{name}::"
        parts = {n.removeprefix(prefix): v for n, v in self.values.items() if n.startswith(prefix)}
        return {index: value for index, value in parts.items() if index != "total"}

    def matching(self, pattern: str) -> list[tuple[re.Match[str], float]]:
        matches = ((re.fullmatch(pattern, name), value) for name, value in self.values.items())
        return [(match, value) for match, value in matches if match and not math.isnan(value)]

    def total(self, pattern: str) -> float:
        return sum(value for _, value in self.matching(pattern))


def run_page(folder: Path) -> Page:
    dumps, summary = read_stats(folder / "stats.json"), read_summary(folder)
    values, run = dumps[-1], Scope(dumps[-1], "", folder)
    sections = [*machine_section(folder, summary.workloads), *_utilisation(summary)]
    with understanding(folder / "config.json"):
        config = read_document(folder / "config.json", "config")
        kinds = dict.fromkeys(str(find(config, path)["type"]) for path in summary.workloads)
    with understanding(folder / "stats.json"):
        for number, path in enumerate(summary.workloads, 1):
            several = len(summary.workloads) > 1
            own = Scope(values, path, folder / path if several else folder)
            for topic in (_convergence, _gantt, _goodput, _threads, _traffic):
                sections += (_of_one(section, path, number) if several else section for section in topic(own))
        sections += [*_migrations(run), *_coherence(run), *_memory(run), *_links(run)]
        windowed = values["simTicks"] != values["finalTick"]
        window = f"Counts and utilisations are those of the last {brief_seconds(values['simSeconds'])}, since a reset"
    notes = [f"{window}; stats.txt has {len(dumps):,} dump{'s' * (len(dumps) > 1)}."] * windowed
    rows = [row for row in summary.rows if row[0] != "bottleneck"]
    lead = f"Bottleneck: {summary.bottleneck}." if summary.bottleneck else "No part of this run reports a utilisation."
    title = f"{folder.resolve().name}: a run" + f" of {', '.join(kinds)}" * bool(kinds)
    return Page(title, lead, [Section("Summary", [*notes, Table((), rows)]), *sections])


def _of_one(section: Section, path: str, number: int) -> Section:
    parts = [p._replace(name=f"{p.name}-{number}") if isinstance(p, Picture) else p for p in section.parts]
    return Section(f"{section.title}: {path}", parts)


def _bars(values: Mapping[str, float], axis: Axis, title: str = "", number: str = "{:,.0f}") -> Bars:
    return Bars(list(values), {"": list(values.values())}, axis, title, number=number)


def _largest(values: Mapping[str, float], title: str) -> tuple[dict[str, float], str]:
    """With a title that says so, if some are left out."""
    names = sorted(values, key=lambda name: -round(values[name], 9))[:MOST_BARS]
    return {name: values[name] for name in names}, title + f": the top {MOST_BARS} of {len(values):,}" * (
        len(values) > MOST_BARS
    )


def _row(*panels: Panel) -> Chart:
    bars = max(len(p.names) * (1 if p.stacked else len(p.parts)) if isinstance(p, Bars) else 9 for p in panels)
    return Chart(panels, (8, 1.1 + 0.21 * bars))


def _time_unit(seconds: float) -> tuple[float, str]:
    return next(
        ((size, name) for size, name in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if seconds >= size), (1e-9, "ns")
    )


def _utilisation(summary: Summary) -> Iterator[Section]:
    if summary.loads:
        names, means, peaks = zip(*summary.loads, strict=True)
        bars = Bars(
            names, {"mean": [100 * m for m in means], "busiest": [100 * p for p in peaks]}, BUSY, number="{:.0f}%"
        )
        yield Section("Utilisation", [Picture("utilisation", _row(bars), "Each kind of resource, over the window.")])


def _convergence(own: Scope) -> Iterator[Section]:
    objectives, seconds = own.vector("epochObjective"), own.vector("epochSeconds")
    curves = {"end of an epoch": [(seconds[epoch], value) for epoch, value in objectives.items()]}
    if is_file(path := own.folder / "convergence.csv"):
        with understanding(path):
            curves["evaluation"] = [(float(row["seconds"]), float(row["objective"])) for row in read_rows(path)[1]]
    if points := [point for curve in curves.values() for point in curve]:
        size, unit = _time_unit(max(time for time, _ in points))
        series = [
            Series(name, [time / size for time, _ in curve], [value for _, value in curve])
            for name, curve in reversed(curves.items())
            if curve
        ]
        lines = Lines(series, Axis(f"Simulated time, {unit}", limits=(0, None)), Axis("Objective"))
        yield Section("Convergence", [Picture("convergence", _row(lines), "The objective on the training set.")])


def _traffic(own: Scope) -> Iterator[Section]:
    parts: list[Picture | Verbatim] = []
    if len(phases := {name: count for name, count in own.vector("phaseTransfers").items() if count}) > 1:
        bars = _bars(phases, Axis("Transfers"))
        parts.append(Picture("traffic", _row(bars), "Transfers to and from memory, by the phase that caused them."))
    if own.vector("trafficOps"):
        parts.append(Verbatim(read_text(own.folder / "traffic.txt", MAX_BYTES).partition("\n")[2].strip("\n")))
    if parts:
        yield Section("Traffic", parts)


def _threads(own: Scope) -> Iterator[Section]:
    times, panels = own.vector("threadTime"), []
    if (whole := sum(times.values())) > 0:
        shares = {name: 100 * time / whole for name, time in times.items()}
        panels.append(_bars(shares, Axis("% of all threads' time"), "What threads did", "{:.1f}%"))
    if any((lines := own.vector("lineMigrations")).values()):
        largest, title = _largest(lines, "By line of the kernel")
        panels.append(_bars(largest, Axis("Migrations"), title))
    if panels:
        yield Section("Threads", [Picture("threads", _row(*panels), "Summed over all threads.")])


def _gantt(own: Scope) -> Iterator[Section]:
    if not is_file(path := own.folder / "gantt.json"):
        if f"{own.path}.bubbleFraction" in own.values:
            cause = "it stopped before a steady iteration had ended, or had too many computations to log"
            yield Section("Schedule", [f"The run kept no gantt.json: {cause}. --timeline records any part of a run."])
        return
    document = read_document(path, "gantt")
    with understanding(path):
        tick, start, end = float(document["tick"]), int(document["start"]), int(document["end"])
        size, unit = _time_unit((end - start) * tick)
        scale = tick / size
        tracks = {
            str(track["name"]): [(str(kind), a * scale, b * scale) for kind, a, b in track["spans"]]
            for track in document["tracks"]
        }
        caption = f"Computation in the steady state; GPUs shown: {len(tracks)} of {document['gpus']:,}. "
    gantt = Gantt(tracks, Axis(f"Simulated time, {unit}", limits=(start * scale, end * scale)))
    caption += "In a gap, the GPU waited for a transfer, a collective or another stage."
    yield Section("Schedule", [Picture("gantt", Chart([gantt], (8, 1.1 + 0.28 * len(tracks))), caption)])


def _goodput(own: Scope) -> Iterator[Section]:
    panels: list[Panel] = []
    if goodputs := sorted((float(name), 100 * value) for name, value in own.vector("goodputByInterval").items()):
        x, y = zip(*goodputs, strict=True)
        axis = Axis("Seconds between checkpoints", log=x[0] > 0, ticks=x[:: math.ceil(len(x) / 7)])
        panels.append(Lines([Series(None, x, y)], axis, Axis("%"), "Long-run goodput"))
    if phases := own.vector("phaseTime"):
        panels.append(_bars(phases, Axis("Seconds"), "Phases of a checkpoint and a restore", "{:,.4g}"))
    if panels:
        caption = "The intervals are those that were tried; the summary has the campaign at the chosen one."
        yield Section("Checkpoints", [Picture("goodput", _row(*panels), caption)])


def _migrations(run: Scope) -> Iterator[Section]:
    counts: dict[str, dict[tuple[int, int], float]] = {}
    for match, count in run.matching(r"(.*?)(\d+)\.migrationsTo::(\d+)"):
        if count:
            counts.setdefault(match[1], {})[int(match[2]), int(match[3])] = count
    maps = []
    for stem, pairs in list(counts.items())[:MOST_MAPS]:
        nodelets = max(len(run.matching(rf"{re.escape(stem)}\d+\.migrations")), 1 + max(map(max, pairs)))
        cells = np.zeros((nodelets, nodelets))
        cells[tuple(zip(*pairs, strict=True))] = list(pairs.values())
        maps.append(HeatMap(cells, "From nodelet", "To nodelet", "Migrations", stem * (len(counts) > 1)))
    if maps:
        chart = Chart(maps, (4.2 * min(len(maps), 2), 3.3 * math.ceil(len(maps) / 2)), 2)
        caption = "Threads that moved; blank is none." + f" Of {len(counts)} hosts." * (len(counts) > MOST_MAPS)
        yield Section("Migrations", [Picture("migrations", chart, caption)])


def _coherence(run: Scope) -> Iterator[Section]:
    if not run.matching(r"[^.]+\.invalidations"):
        return
    names = {
        "invalidations": "invalidations",
        "lines from cache to cache": "cacheTransfers",
        "true sharing misses": "trueSharing",
        "false sharing misses": "falseSharing",
    }
    events = {label: run.total(rf"[^.]+\.{name}") for label, name in names.items()}
    moved = {f"{w.lower()} sockets": run.total(rf"[^.]+\.coherenceBytes{w}") / 1e3 for w in ("Within", "Between")}
    chart = _row(_bars(events, Axis("Count"), "Events"), _bars(moved, Axis("kB"), "Traffic"))
    yield Section("Coherence", [Picture("coherence", chart, "What it took to keep the caches coherent.")])


def _memory(run: Scope) -> Iterator[Section]:
    panels: list[Panel] = []
    outcomes = {"hits": "Hits", "late prefetches": "Late", "misses": "Misses"}
    demands = {label: run.total(rf".*\.demand{name}::(read|write|atomic)") for label, name in outcomes.items()}
    if any(demands.values()):
        panels.append(_bars(demands, Axis("Demands"), "Memory-side caches"))
    hits, bursts = ([run.total(rf".*\.{way}{name}") for way in ("read", "write")] for name in ("RowHits", "Bursts"))
    if any(bursts):
        parts = {
            f"{way} row {outcome}": count
            for way, hit, whole in zip(("read", "write"), hits, bursts, strict=True)
            for outcome, count in (("hits", hit), ("misses", whole - hit))
        }
        panels.append(_bars(parts, Axis("Bursts"), "DRAM"))
    pictures = [Picture("memory", _row(*panels), "Summed over all channels.")] if panels else []
    buckets: dict[tuple[int, int], float] = {}
    for match, count in run.matching(r".*\.readLatency::(\d+)(?:-(\d+))?"):
        bounds = int(match[1]), int(match[2] or match[1]) + 1
        buckets[bounds] = buckets.get(bounds, 0) + count
    if buckets:
        tick = 1 / run.values["simFreq"]
        reads = {f"{brief_seconds(a * tick)} to {brief_seconds(b * tick)}": n for (a, b), n in sorted(buckets.items())}
        caption = "The latency of reads, in buckets that double. Empty ones are left out."
        pictures.append(Picture("latency", _row(_bars(reads, Axis("Reads"))), caption))
    if pictures:
        yield Section("Caches and DRAM", pictures)


def _links(run: Scope) -> Iterator[Section]:
    found = run.matching(r"(.*)\.(?:link|port|inside)Utilization::(.*)")
    several = len({match[1] for match, _ in found}) > 1
    links = {f"{match[1].partition('.')[2]} " * several + match[2]: 100 * use for match, use in found}
    if not any(links.values()):
        return
    busiest, title = _largest(links, "Links")
    panels: list[Panel] = [_bars(busiest, BUSY, title, "{:.0f}%")]
    if len(links) > MOST_BARS:
        ranked = Series(None, range(1, len(links) + 1), sorted(links.values(), reverse=True), "line")
        panels.append(
            Lines([ranked], Axis("Links, the busiest first", ticks=(1, len(links) // 2, len(links))), BUSY, "All links")
        )
    yield Section("Link loads", [Picture("links", _row(*panels), "A link a-b carries traffic from a to b.")])
