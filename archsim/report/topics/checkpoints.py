"""What checkpoints and failures cost a training campaign."""

from __future__ import annotations

import math
from collections.abc import Iterator

from archsim.report.charts import Axis, Lines, Panel, Series
from archsim.report.page import Picture, Section
from archsim.report.panels import bars, byte_bars, side_by_side, time_bars
from archsim.report.scope import Scope

MAX_INTERVAL_TICKS = 7  # On the axis of the goodput curve.
# The statistics of the time that a campaign loses, by their causes.
LOSSES = {"lost work": "lostWork", "restarts": "restarting", "stalls": "stalled", "slowed by writes": "slowed"}


def goodput(workload: Scope) -> Iterator[Section]:
    """Yields the section on checkpointing: goodput against the interval, and the time of each phase."""
    panels: list[Panel] = []
    if goodputs := sorted((float(name), 100 * value) for name, value in workload.vector("goodputByInterval").items()):
        x, y = zip(*goodputs, strict=True)
        axis = Axis("Seconds between checkpoints", log=x[0] > 0, ticks=x[:: math.ceil(len(x) / MAX_INTERVAL_TICKS)])
        best = Series("best interval", [x[y.index(max(y))]], [max(y)], "ring")
        panels.append(Lines([Series(None, x, y), best], axis, Axis("%"), "Long-run goodput"))
    is_a_program = bool(workload.vector("threadTime"))  # Its phaseTime is that of its threads.
    if not is_a_program and (phases := workload.vector("phaseTime")):
        panels.append(bars(phases, Axis("Seconds"), "Phases of a checkpoint and a restore", "{:,.4g}"))
    if panels:
        caption = "The search for the best interval tried these. The campaign itself has that of --interval."
        yield Section("Checkpoints", [Picture("goodput", side_by_side(*panels), caption)])


def lost_time(workload: Scope) -> Iterator[Section]:
    """Yields the section on the time that a campaign lost, by cause."""
    if not workload.has("goodput", *LOSSES.values()):
        return
    seconds = {cause: workload.scalar(name) for cause, name in LOSSES.items()}
    if not any(seconds.values()):
        yield Section("Lost time", ["The campaign lost no time to checkpoints or failures."])
        return
    caption = f"The means of {workload.scalar('campaignsRun'):,.0f} campaigns, "
    caption += f"whose goodput is {workload.scalar('goodput'):.2%}."
    yield Section("Lost time", [Picture("losses", side_by_side(time_bars(seconds)), caption)])


def planning_sheet(workload: Scope) -> Iterator[Section]:
    """Yields the section on the planning sheet's estimates, if no campaign was simulated."""
    if workload.has("goodput") or not workload.has("sheet::days", "sheet::impact", "sheet::bytesWritten"):
        return
    sheet = workload.vector("sheet")
    days = {"training": sheet["days"], "writing checkpoints": sheet["days"] * sheet["impact"]}
    written = {"one checkpoint": sheet["checkpointBytes"], "per day": sheet["bytesADay"]}
    chart = side_by_side(bars(days, Axis("Days"), "Time", "{:,.4g}"), byte_bars(written, "Written to storage"))
    caption = "The sheet's closed forms. The time for writing is the days of training times the sheet's impact."
    yield Section("Planning sheet", [Picture("sheet", chart, caption)])
