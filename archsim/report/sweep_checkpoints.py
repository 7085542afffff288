"""The section of a sweep's page that shows a campaign's goodput and cost around their optimum."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from archsim.report.page import Section
from archsim.report.sweep_curves import Optimum, curves_section, positions
from archsim.report.sweep_designs import Design, all_equal, designs_of, ranked
from archsim.report.sweep_results import Meaning, Row, Sweep, value_in
from archsim.stats.headline import Metric

GOODPUT = "system.workload.goodput"
TOTAL_COST = "system.workload.totalCost"
STORAGE_COST = "system.workload.storageCost"
# An llm's own cost leaves out checkpoints and failures, and its campaignCost does not.
GPU_COSTS = ("system.workload.campaignCost", "system.workload.cost")

_PERCENT = Metric("Goodput, %", "higher")
_COST = Metric("Cost of GPUs and storage", "lower")
_MEANINGS = {
    _PERCENT.name: Meaning("Share of the campaign's time spent on training that was kept", "Ratio"),
    _COST.name: Meaning("Cost of the campaign's GPU hours, plus that of the storage's bytes and bandwidth", "Count"),
}


def is_of_campaigns(sweep: Sweep) -> bool:
    """Returns whether a sweep compares training campaigns under failures."""
    return bool(sweep.axes) and GOODPUT in sweep.statistics and not sweep.sensitivity


def optima(sweep: Sweep) -> Iterator[str]:
    """Yields the sentences that say where goodput is highest and where cost is lowest."""
    designs = designs_of(_with_campaign_columns(sweep))
    for metric, label, number in ((_PERCENT, "Goodput", "{:.2f}%"), (_COST, _COST.name, "{:,.0f}")):
        order = ranked(designs, metric)
        if order and not all_equal([design.mean(metric.name) for design in order]):
            best = order[0]
            extreme = "lowest" if metric.better == "lower" else "highest"
            ties = sum(all_equal([other.mean(metric.name), best.mean(metric.name)]) for other in order[1:])
            where = f"{best.name} and {ties:,} more" if ties else best.name
            yield f"{label} is {extreme} at {where}: {number.format(best.mean(metric.name))}."


def campaign_sections(sweep: Sweep) -> Iterator[Section]:
    """Yields the sections on goodput and on cost. Their axes span only the values, so that an optimum shows."""
    sweep = _with_campaign_columns(sweep)
    designs = designs_of(sweep)
    notes: list[str] = []
    for metric, title, stem in ((_PERCENT, "Goodput", "goodput"), (_COST, "Cost", "cost")):
        order = ranked(designs, metric)
        optimum = Optimum(order[0].values, metric.better) if order else None
        parts = list(curves_section(sweep, metric.name, stem, optimum).parts)
        if order and not all_equal([design.mean(metric.name) for design in order]):
            notes = [note for note in _notes_on_range(order[0], designs) if note not in notes]
            parts += notes
        yield Section(title, parts)


def _notes_on_range(best: Design, designs: Sequence[Design]) -> Iterator[str]:
    """Yields a warning for each numeric axis at whose end the best design lies."""
    for axis, value in best.values.items():
        swept = list(positions(design.values[axis] for design in designs) or ())
        if len(swept) > 1 and value in (swept[0], swept[-1]):
            yield f"The best {axis}, {value}, is at an end of the swept range, so the optimum may lie beyond it."


def _with_campaign_columns(sweep: Sweep) -> Sweep:
    """Returns a sweep whose rows also have the goodput in percent and the whole cost."""
    return sweep._replace(rows=[row | _campaign_cells(row) for row in sweep.rows], meanings=sweep.meanings | _MEANINGS)


def _campaign_cells(row: Row) -> Row:
    gpu_cost = next((cost for name in GPU_COSTS if not math.isnan(cost := value_in(row, name))), math.nan)
    cells = {_PERCENT.name: 100 * value_in(row, GOODPUT), _COST.name: gpu_cost + value_in(row, STORAGE_COST)}
    for end in ("low", "high"):
        cells[f"{_PERCENT.name}Interval::{end}"] = 100 * value_in(row, f"{GOODPUT}Interval::{end}")
    return {name: str(value) for name, value in cells.items()}
