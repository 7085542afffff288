"""The section of a sweep's page that sets each design against its baseline."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from archsim.report.charts import Axis, Chart, Intervals
from archsim.report.page import Picture, Section, Table, limited_table
from archsim.report.sweep_designs import Design, all_equal, name_of, speedups
from archsim.report.sweep_lead import NOTABLE_SPEEDUP
from archsim.report.sweep_results import Sweep
from archsim.stats.estimates import Estimate, show_ratio, show_speedup
from archsim.stats.names import short_name

MAX_ROWS = 24  # In the figure.
LEAST_PARAMETERS = 6  # In the figure of a sensitivity sweep.
LOG_RATIO = 8  # Speed-ups that span more than this ratio, with the baseline's 1, get a logarithmic axis.


def speedup_section(sweep: Sweep, designs: Sequence[Design]) -> Iterator[Section]:
    """Yields the section with the speed-ups, the highest first, unless the sweep compares nothing."""
    if not (sweep.metric and sweep.baseline and (compared := speedups(sweep, designs, sweep.metric))):
        return
    baseline = name_of(sweep.baseline)
    if others := [axis for axis in sweep.axes if axis not in sweep.baseline]:
        baseline += f" with the same {' and '.join(others)}"
    basis = f"By {short_name(sweep.metric.name)}, where {sweep.metric.better} is better, against {baseline}."
    measured = [(design, speedup) for design, speedup in compared if not math.isnan(speedup.mean)]
    has_intervals = any(speedup.low < speedup.high for _, speedup in measured)
    if has_intervals:
        basis += " Each is the mean of the ratios between runs with the same seed, with its 95% interval."

    parts: list[str | Picture | Table] = []
    if not measured:
        parts.append(basis)
    elif len(measured) == 1:
        design, speedup = measured[0]
        parts.append(f"The speed-up of {design.name} is {show_speedup(speedup)}. {basis}")
    elif all_equal([speedup.mean for _, speedup in measured]):
        parts.append(f"Every speed-up is {show_ratio(measured[0][1].mean)}. {basis}")
    else:
        drawn = measured[: _rows_to_draw(sweep, measured)]
        cut = f" The highest {len(drawn)} of {len(measured):,} are drawn." if len(drawn) < len(measured) else ""
        parts.append(Picture("speedup", _chart(drawn), basis + cut))
    if missing := len(compared) - len(measured):
        cause = "a seed of the point or of its baseline failed, or has no value above 0"
        parts.append(f"Without a speed-up, since {cause}: {missing:,} of {len(compared):,}.")
    heading = "speed-up (95% interval)" if has_intervals else "speed-up"
    if sensitivity := sweep.sensitivity:
        rows = [[each.name, sensitivity.change_of(each.values["case"]), show_speedup(gain)] for each, gain in measured]
        parts += limited_table(Table(["parameter", "change", heading], rows)) if rows else []
    elif len(measured) > MAX_ROWS or (has_intervals and len(measured) > 1):
        parts += limited_table(Table(["point", heading], [[each.name, show_speedup(gain)] for each, gain in measured]))
    yield Section("Ranking" if sweep.sensitivity else "Speed-ups", parts)


def _rows_to_draw(sweep: Sweep, measured: Sequence[tuple[Design, Estimate]]) -> int:
    """Returns how many of the highest speed-ups the figure has. Most of a machine's parameters gain nothing."""
    if not sweep.sensitivity:
        return MAX_ROWS
    notable = sum(speedup.mean >= NOTABLE_SPEEDUP for _, speedup in measured)
    return min(max(notable, LEAST_PARAMETERS), MAX_ROWS)


def _chart(measured: Sequence[tuple[Design, Estimate]]) -> Chart:
    """Returns the chart of some speed-ups, with a line at the baseline's 1."""
    estimates = [speedup for _, speedup in measured]
    means = [1, *(speedup.mean for speedup in estimates)]
    log = max(means) > LOG_RATIO * min(means) and not any(speedup.low <= 0 for speedup in estimates)
    panel = Intervals([design.name for design, _ in measured], estimates, Axis("Speed-up", log), level=1)
    return Chart([panel], (8, 0.9 + 0.24 * len(measured)))
