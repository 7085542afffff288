"""The findings of the graph kernels and of the microbenchmarks."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from archsim.io.reading import is_file
from archsim.report.charts import Axis, Lines, Series
from archsim.report.page import Picture, Section
from archsim.report.panels import MAX_BARS, bars, needs_log, side_by_side, time_bars
from archsim.report.results import read_rows, reporting_damage
from archsim.report.scope import Scope

EVEN_RATIO = 1.01  # Nodelets whose loads are within this ratio get a sentence, and no figure.
MAX_NODELET_TICKS = 16
MAX_RANKS = 500  # The points that a curve of ranks is thinned to.


def search_levels(workload: Scope) -> Iterator[Section]:
    """Yields the section on how many vertices a breadth-first search reached at each level, from levels.csv."""
    if not (workload.has("depth") and is_file(path := workload.folder / "levels.csv")):
        return
    with reporting_damage(path):
        _, rows = read_rows(path)
        counts = Counter(int(row["level"]) for row in rows if row["level"])
    if not counts:
        return
    levels = sorted(counts)
    sizes = [counts[level] for level in levels]
    log = needs_log(sizes)
    x_axis = Axis("Level", ticks=levels[:: math.ceil(len(levels) / MAX_BARS)])
    lines = Lines([Series(None, levels, sizes)], x_axis, Axis("Vertices", log, limits=(None if log else 0, None)))
    caption = f"The frontier at each level. The search reached {sum(sizes):,} of {len(rows):,} vertices."
    yield Section("Levels of the search", [Picture("levels", side_by_side(lines), caption)])


def page_ranks(workload: Scope) -> Iterator[Section]:
    """Yields the section on how PageRank is distributed over the vertices, from ranks.csv."""
    if not (workload.has("iterations") and is_file(path := workload.folder / "ranks.csv")):
        return
    with reporting_damage(path):
        _, rows = read_rows(path)
        ranks = sorted((float(row["rank"]) for row in rows), reverse=True)
    if not ranks:
        return
    if math.isclose(ranks[0], ranks[-1]):
        yield Section("Ranks", [f"Every vertex has the rank {ranks[0]:.6g}."])
        return
    places = sorted({round(place) for place in np.geomspace(1, len(ranks), MAX_RANKS).tolist()})
    curve = Series(None, places, [ranks[place - 1] for place in places], "line")
    lines = Lines([curve], Axis("Vertices, the highest rank first", log=True), Axis("PageRank", needs_log(ranks)))
    yield Section("Ranks", [Picture("ranks", side_by_side(lines), "The ranks after the last iteration.")])


def covert_channel(workload: Scope) -> Iterator[Section]:
    """Yields the section on what the receiver of a covert channel could tell apart."""
    if not workload.has("hitTime", "missTime", "missesForZero", "missesForOne", "bitErrorRate"):
        return
    tick = 1 / workload.values["simFreq"]
    times = {"hit": workload.scalar("hitTime") * tick, "miss": workload.scalar("missTime") * tick}
    panels = [time_bars(times, "A read, as the receiver times it")]
    slow_reads = {"after a 0": workload.scalar("missesForZero"), "after a 1": workload.scalar("missesForOne")}
    caption = f"{workload.scalar('bitErrorRate'):.1%} of the bits were received wrongly."
    if any(slow_reads.values()):
        panels.append(bars(slow_reads, Axis("Mean slow reads"), "The signal", "{:.2f}"))
    else:
        caption += " The receiver saw no slow read after either bit."
    yield Section("The channel", [Picture("channel", side_by_side(*panels), caption)])


def balance(workload: Scope) -> Iterator[Section]:
    """Yields the section on how evenly a program's memory operations fell on the nodelets."""
    system = re.escape(workload.system)
    counts: dict[int, float] = {}
    for match, count in workload.matching(rf"{system}\.nodelet(\d+)\.(loads|stores|atomics|updates)"):
        counts[int(match[1])] = counts.get(int(match[1]), 0) + count
    if not workload.vector("threadTime") or len(counts) < 2 or not any(counts.values()):
        return
    most = max(counts.values())
    least = min(counts.values())
    if most <= EVEN_RATIO * least:
        served = f"{most:,.0f}" if most == least else f"between {least:,.0f} and {most:,.0f}"
        yield Section("Balance", [f"Each of the {len(counts):,} nodelets served {served} memory operations."])
        return
    mean = sum(counts.values()) / len(counts)
    nodelets = list(counts)
    x_axis = Axis("Nodelet", ticks=nodelets[:: math.ceil(len(nodelets) / MAX_NODELET_TICKS)])
    lines = Lines(
        [Series(None, nodelets, list(counts.values()), "bars")], x_axis, Axis("Memory operations"), level=mean
    )
    caption = f"The busiest nodelet served {most / mean:.2f} times the mean, which is the dashed line."
    yield Section("Balance", [Picture("balance", side_by_side(lines), caption)])
