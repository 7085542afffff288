"""Writes traffic.txt: a run's traffic by phase and kind, and beside the estimates of Kogge's study."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from archsim.stats.kinds import ratio
from archsim.workloads.svm import study
from archsim.workloads.svm.traffic import TRAINING_PHASES, Traffic

Cell: TypeAlias = str | float
Columns: TypeAlias = dict[str, Sequence[str]]  # For each column of measurements, the phases that it covers.
Counts: TypeAlias = dict[str, Sequence[float]]  # For each row's name, a count per column.

# The study has estimates for all columns but the last, in this order.
COLUMNS: Columns = {
    "Training": TRAINING_PHASES,
    "Holder": ("holder",),
    "Neighbour": ("neighbour",),
    "Other": ("main", "objective"),
}


def traffic_text(traffic: Traffic, window_start: int) -> str:
    """Returns the text of traffic.txt, for the window of the statistics that began at this tick."""
    parts = ["archsim traffic table, version 1"]
    if window_start:
        parts.append(f"Only since the last reset of the statistics, at tick {window_start}")
    parts.append(_table_by_phase(traffic))
    parts.append(_table_beside_study(traffic))
    return "\n\n".join(parts) + "\n"


def _table_by_phase(traffic: Traffic) -> str:
    """Returns the table of all operations and transfers, by phase, role of the array and kind of operation."""
    title = f"{traffic.samples:,} samples and {traffic.tokens:,} tokens; F' = {traffic.non_zeros_per_sample:,.1f}"
    header = ["Phase and kind", "Operations", "Transfers", "A sample"]
    if traffic.has_ring:
        title += f", F'' = {traffic.changed_per_token:,.1f}, F''' = {traffic.neighbour_changed_per_token:,.1f}"
        header.append("A token")
    operations = traffic.cells("accountOps")
    rows = []
    for name, transfers in traffic.cells("accountTransfers").items():
        row: list[Cell] = [name, operations[name], transfers, ratio(transfers, traffic.samples)]
        if traffic.has_ring:
            row.append(ratio(transfers, traffic.tokens))
        rows.append(row)
    return _format_table(title, [header, *rows])


def _table_beside_study(traffic: Traffic) -> str:
    """Returns the table that sets each measurement beside the study's estimate, per token or else per sample."""
    if traffic.has_ring:
        unit = "token"
        columns = COLUMNS
        # Training is per n samples and not per token: if the run stopped early, some samples have had no token yet.
        divisors = [ratio(traffic.samples, traffic.samples_per_token), traffic.tokens, traffic.tokens, traffic.tokens]
    else:
        unit = "sample"
        columns = {name: COLUMNS[name] for name in ("Training", "Other")}
        divisors = [traffic.samples, traffic.samples]

    measured, estimated = _transfers(traffic, columns)
    if traffic.has_ring:
        measured |= _measured_other_counts(traffic)
        estimated |= study.other_counts(traffic)

    *compared, last = columns
    header = ["", *(cell for name in compared for cell in (name, "study")), last]
    rows = [_compare(name, measured[name], divisors, estimated[name]) for name in measured]
    cache = "with a cache" if traffic.has_caches else "without a cache"
    return _format_table(f"Transfers a {unit}, measured and as the study estimates them {cache}", [header, *rows])


def _transfers(traffic: Traffic, columns: Columns) -> tuple[Counts, Counts]:
    """Returns the measured and the estimated transfers for the study's rows and their sum, without rows of zeros."""
    measured: Counts = {}
    estimated: Counts = {}
    for row in study.memory_rows(traffic):
        measured[row.name] = [study.measured_transfers(traffic, row, phases) for phases in columns.values()]
        estimated[row.name] = [count * row.transfers_per_operation(traffic.has_caches) for count in row.operations]
    for counts in (measured, estimated):
        counts["All transfers"] = [sum(column) for column in zip(*counts.values(), strict=True)]
    shown = [name for name in measured if any(measured[name]) or any(estimated[name])]
    return {name: measured[name] for name in shown}, {name: estimated[name] for name in shown}


def _measured_other_counts(traffic: Traffic) -> Counts:
    """Returns what the machine counted for the rows of `study.other_counts`, in every column."""
    columns = COLUMNS.values()
    return {
        "Spawns": [traffic.accounts.total("phaseSpawns", phases) for phases in columns],
        "Migrations": [traffic.accounts.total("phaseMigrations", phases) for phases in columns],
        "Adds": [traffic.flops(phases).adds for phases in columns],
        "Multiplications": [traffic.flops(phases).multiplications for phases in columns],
    }


def _compare(name: str, totals: Sequence[float], divisors: Sequence[float], estimates: Sequence[float]) -> list[Cell]:
    """Returns a row's cells: its name, and each column's total over its divisor, followed by any estimate of that."""
    *compared, last = (ratio(total, divisor) for total, divisor in zip(totals, divisors, strict=True))
    cells: list[Cell] = [name]
    for measurement, estimate in zip(compared, estimates, strict=False):  # Without a ring, only training is shown.
        cells += [measurement, float(estimate)]
    return [*cells, last]


def _format_table(title: str, rows: Sequence[Sequence[Cell]]) -> str:
    """Returns a title above aligned rows, whose first column is flush left and the others flush right."""
    texts = [[_format_cell(cell) for cell in row] for row in rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*texts, strict=True))
    lines = [title, ""]
    for name, *numbers in texts:
        aligned = [number.rjust(width) for number, width in zip(numbers, widths, strict=True)]
        lines.append("  ".join([name.ljust(name_width), *aligned]))
    return "\n".join(lines)


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.1f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return cell
