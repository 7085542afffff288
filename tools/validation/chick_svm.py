"""Compares emu-chick with HogWild!'s measured speed-ups on one to eight nodes of the real machine."""

import csv
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsim.formats.libsvm import read_libsvm
from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import measure
from tools.validation.common import errors_of, print_table, read_rows

PAGE = "docs/validation.md"
LEFT_OUT_FITS = Path(__file__).with_name("chick_svm_fits.csv")  # tools/fit_chick writes it.
NODELETS_PER_NODE = 8
BOUND_FOR_RCV1 = 0.10  # The validation fails if the mean error exceeds these two.
BOUND_FOR_ALL = 0.25
# The program and the clock of the measurements.
AS_MEASURED = {"sample_placement": "striped", "update": "store", "clock": "175MHz", "epochs": 1}

Settings = Mapping[str, object]  # Values of the machine's parameters, by their paths below `system`.


class DataSet(NamedTuple):
    """How a measured data set is stood in for by its synthetic shape."""

    samples: int  # Every run has so many, which is at least two for each of the most threads.
    row_skew: float  # It is measured on `rows_from`, and not fitted.
    rows_from: str  # The nearest real rows that are at hand.


DATA_SETS = {
    "covtype": DataSet(8192, 0.04, "a9a.train.gz"),
    "rcv1": DataSet(4096, 0.32, "sofia.train"),
    "news20": DataSet(2048, 0.91, "news20-100rows.gz"),
}


class Run(NamedTuple):
    """One run of HogWild!."""

    dataset: str
    nodelets: int
    threads: int


class Point(NamedTuple):
    """A run's speed-up over one thread on one node."""

    run: Run
    measured: float
    simulated: float
    baseline: float  # That one thread's simulated seconds per non-zero.

    @property
    def error(self) -> float:
        """The relative error of the simulated speed-up."""
        return self.simulated / self.measured - 1


def simulate(settings: Settings, datasets: Collection[str] = tuple(DATA_SETS)) -> list[Point]:
    """Runs the measured points of some data sets on emu-chick, with these settings in place of the preset's."""
    measured = {
        Run(row["dataset"], int(row["nodelets"]), int(row["threads"])): float(row["speedup"])
        for row in read_rows("emu_svm.csv")
        if row["dataset"] in datasets
    }
    baselines = {name: Run(name, NODELETS_PER_NODE, 1) for name in datasets}
    common = AS_MEASURED | {"params": {f"system.{path}": value for path, value in settings.items()}}
    found = measure({run: common | _flags_of(run) for run in [*baselines.values(), *measured]})
    seconds = {run: values["simSeconds"] / values["nonZeros"] for run, values in found.items()}
    return [
        Point(run, speed_up, seconds[baselines[run.dataset]] / seconds[run], seconds[baselines[run.dataset]])
        for run, speed_up in measured.items()
    ]


def _flags_of(run: Run) -> dict[str, object]:
    data = DATA_SETS[run.dataset]
    return {**run._asdict(), "samples": data.samples, "row_skew": data.row_skew}


def run(manual: Manual) -> None:
    """Prints every point, and writes the errors and the plot into the README and the manual."""
    points = simulate({})
    with LEFT_OUT_FITS.open(encoding="utf-8") as file:
        fits = {row.pop("left out"): row for row in csv.DictReader(file)}
    left_out = [point for name, settings in fits.items() for point in simulate(settings, [name])]
    print_table(
        ("Data", "Nodelets", "Threads", "Hardware", "Simulated", "Error"),
        [(*point.run, point.measured, f"{point.simulated:.3g}", f"{point.error:+.1%}") for point in points],
    )
    _write_errors(manual, points, left_out)
    _write_two_nodes(manual, points)
    baselines = [point.baseline * 1e6 for point in points]
    manual.phrase(PAGE, "One thread takes {:.1f} to {:.1f} µs per non-zero", min(baselines), max(baselines))
    panels = [_panel(name, [point for point in points if point.run.dataset == name]) for name in DATA_SETS]
    manual.plot("docs/chick-svm.png", Chart(panels, (10, 3.6), columns=3))


def check_row_skews(manual: Manual) -> None:
    """Measures the skew of the real rows' lengths, which must be what the comparison gives the shapes."""
    rows = []
    for name, data in DATA_SETS.items():
        lengths = np.diff(read_libsvm(manual.data_file(f"libsvm/{data.rows_from}")).samples.start)
        skew = round(float(np.log(lengths[lengths > 0]).std()), 2)
        manual.require(skew == data.row_skew, f"the rows of {data.rows_from} have the skew {skew}")
        rows.append((f"`{name}`", f"{data.samples:,}", f"{skew:.2f}", f"`{data.rows_from}`"))
    manual.table(PAGE, "row skews", ("`--dataset`", "`--samples`", "`--row-skew`", "Measured on"), rows)


def _write_errors(manual: Manual, points: Sequence[Point], left_out: Sequence[Point]) -> None:
    rows = []
    for label, names in {**{f"`{name}`": [name] for name in DATA_SETS}, "All": list(DATA_SETS)}.items():
        fitted, outside = (
            errors_of(point.error for point in group if point.run.dataset in names) for group in (points, left_out)
        )
        print(f"{label}: {fitted}; left out of the fit: {outside}")
        rows.append((label, *fitted.cells(), *outside.cells()[1:]))
        if label in ("`rcv1`", "All"):
            bound = BOUND_FOR_ALL if label == "All" else BOUND_FOR_RCV1
            manual.require(fitted.mean <= bound, f"the error of HogWild! on the Chick is too large for {label}")
    columns = "Data", "Points", "Mean error", "Worst error", "Mean error when left out", "Worst error when left out"
    manual.table(PAGE, "chick svm", columns, rows)
    template = "(docs/validation.md#hogwild-on-several-nodes) | {} | {:.1%} | {:.1%} | {} | {:.1%} | {:.1%} |"
    manual.phrase("README.md", template, *fitted, *outside)


def _write_two_nodes(manual: Manual, points: Sequence[Point]) -> None:
    """Writes how the best speed of two nodes compares with that of one."""

    def two_over_one(name: str, field: str) -> float:
        two, one = (
            max(getattr(point, field) for point in points if point.run[:2] == (name, nodes * NODELETS_PER_NODE))
            for nodes in (2, 1)
        )
        return float(two / one)

    simulated, measured = ([two_over_one(name, field) for name in DATA_SETS] for field in ("simulated", "measured"))
    manual.claim(PAGE, "Two nodes are slower than one", max(simulated) < 1)
    template = "reach {:.2f} to {:.2f} of one node's speed in archsim, and {:.2f} to {:.2f} on the hardware"
    manual.phrase(PAGE, template, min(simulated), max(simulated), min(measured), max(measured))


def _panel(name: str, points: Sequence[Point]) -> Lines:
    """Plots one data set's speed-ups from 16 threads on, as lines for archsim and marks for the hardware."""
    series = []
    for colour, nodelets in enumerate(sorted({point.run.nodelets for point in points})):
        own = [point for point in points if point.run.nodelets == nodelets and point.run.threads > 1]
        threads = [point.run.threads for point in own]
        series.append(Series(f"{nodelets} nodelets", threads, [each.simulated for each in own], "line", colour))
        series.append(Series(None, threads, [each.measured for each in own], "marks", colour))
    return Lines(series, Axis("threads", log=True, ticks=[16, 64, 256, 1024]), Axis("speed-up", log=True), name)
