"""What a program's threads did: their time, their traffic and their migrations."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from archsim.io.reading import read_text
from archsim.report.charts import Axis, Chart, HeatMap
from archsim.report.page import Picture, Section, Verbatim
from archsim.report.panels import bars, largest, side_by_side
from archsim.report.results import MAX_BYTES
from archsim.report.scope import Scope

MAX_HEAT_MAPS = 4


def threads(workload: Scope) -> Iterator[Section]:
    """Yields the section on what a program's threads spent their time on, and which lines made them migrate."""
    panels = []
    times = workload.vector("threadTime")
    whole = sum(times.values())
    if whole > 0:
        shares = {name: 100 * time / whole for name, time in times.items()}
        panels.append(bars(shares, Axis("% of all threads' time"), "What threads did", "{:.1f}%"))
    lines = workload.vector("lineMigrations")
    if any(lines.values()):
        busiest, title = largest(lines, "Lines that migrate")
        panels.append(bars(busiest, Axis("Migrations"), title))
    if panels:
        yield Section("Threads", [Picture("threads", side_by_side(*panels), "Summed over all threads.")])


def phases(workload: Scope) -> Iterator[Section]:
    """Yields the section on how a program's time divides among its phases, if it has several."""
    times = {name: time for name, time in workload.vector("phaseTime").items() if time}
    if workload.vector("threadTime") and len(times) > 1:
        shares = {name: 100 * time / sum(times.values()) for name, time in times.items()}
        chart = side_by_side(bars(shares, Axis("% of all threads' time"), number="{:.1f}%"))
        yield Section("Phases", [Picture("phases", chart, "The time that the threads spent in each phase.")])


def traffic(workload: Scope) -> Iterator[Section]:
    """Yields the section on a program's memory traffic: by phase, and the table of traffic.txt."""
    parts: list[Picture | Verbatim] = []
    transfers = {name: count for name, count in workload.vector("phaseTransfers").items() if count}
    if len(transfers) > 1:
        panel = bars(transfers, Axis("Transfers"))
        parts.append(
            Picture("traffic", side_by_side(panel), "Transfers to and from memory, by the phase that caused them.")
        )
    if workload.vector("trafficOps"):
        _heading, _, table = read_text(workload.folder / "traffic.txt", MAX_BYTES).partition("\n")
        parts.append(Verbatim(table.strip("\n")))
    if parts:
        yield Section("Traffic", parts)


def migrations(run: Scope) -> Iterator[Section]:
    """Yields the section with a heat map of the migrations between the nodelets of each host."""
    # By the nodelets' path without its number, such as "system.nodelet", and then by source and destination.
    counts: dict[str, dict[tuple[int, int], float]] = {}
    for match, count in run.matching(r"(.*?)(\d+)\.migrationsTo::(\d+)"):
        if count:
            stem, source, destination = match.groups()
            counts.setdefault(stem, {})[int(source), int(destination)] = count
    maps = []
    for stem, pairs in list(counts.items())[:MAX_HEAT_MAPS]:
        highest_named = max(max(pair) for pair in pairs)
        nodelets = max(len(run.matching(rf"{re.escape(stem)}\d+\.migrations")), highest_named + 1)
        cells = np.zeros((nodelets, nodelets))
        for pair, count in pairs.items():
            cells[pair] = count
        title = stem if len(counts) > 1 else ""
        maps.append(HeatMap(cells, "From nodelet", "To nodelet", "Migrations", title))
    if maps:
        chart = Chart(maps, (4.7 * min(len(maps), 2), 3.3 * math.ceil(len(maps) / 2)), columns=2)
        caption = "Threads that moved; blank is none."
        if len(counts) > MAX_HEAT_MAPS:
            caption += f" The first {MAX_HEAT_MAPS} of {len(counts)} hosts are shown."
        yield Section("Migrations", [Picture("migrations", chart, caption)])
