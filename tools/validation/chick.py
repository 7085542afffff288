"""Compares emu-chick with the real Emu Chick, and with its vendor's simulator."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from archsim.formats.measurements import UNITS, Measurement, read_measurements
from archsim.report.charts import Axis, Chart, Lines, Series
from archsim.workloads.micro.stream import BYTES_PER_ELEMENT
from tools.manual import Manual
from tools.measuring import measure
from tools.validation import stack_at_home
from tools.validation.common import MEASUREMENTS, errors_of, fitted_values, print_table

PAGE = "docs/validation.md"
MEAN_BOUND = 0.03  # The validation fails if the fitted points' errors exceed these two,
WORST_BOUND = 0.25
RATIO_BOUND = 0.30  # or if the error of a ratio between SpMV's layouts exceeds this,
ROWS_BOUND = 0.25  # or if that of serial spawning on arrays in rows exceeds this.


class Curve(NamedTuple):
    """One panel of the plot: the points that have the `common` flags, drawn over the `values` of one more `flag`."""

    title: str
    common: dict[str, str]
    flag: str
    values: tuple[int, ...]


class FittedParameter(NamedTuple):
    """How the manual's table describes a fitted parameter."""

    decided_by: str  # The measurements that decide the value.
    note: str = ""  # What follows the parameter's name.


CURVES = [
    Curve(
        "STREAM, 1 nodelet",
        {"workload": "stream", "nodelets": "1"},
        "threads",
        (1, 2, 4, 8, 12, 16, 20, 24, 32, 48, 64),
    ),
    Curve(
        "STREAM, 8 nodelets", {"workload": "stream", "nodelets": "8"}, "threads", (8, 16, 32, 64, 128, 192, 256, 512)
    ),
    Curve("Ping-pong", {"workload": "pingpong"}, "threads", (1, 2, 4, 8, 12, 16, 24, 32, 64)),
    Curve("Pointer chasing, 256 threads", {"workload": "chase", "threads": "256"}, "block", (1, 2, 4, 16, 64, 256)),
    Curve("Pointer chasing, blocks of 64", {"workload": "chase", "block": "64"}, "threads", (8, 32, 64, 128, 256, 512)),
]
FITTED_PARAMETERS = {
    "latency": FittedParameter("Lightly loaded pointer chasing", " of the memory"),
    "write_latency": FittedParameter("STREAM with few threads"),
    "read_interval": FittedParameter("Saturated pointer chasing"),
    "write_interval": FittedParameter("Saturated STREAM"),
    "context_interval": FittedParameter("Saturated ping-pong, which has 4 live registers", " (cycles)"),
    "register_interval": FittedParameter(
        "Saturated ping-pong, and pointer chasing in blocks of 1, which has 5 live registers", " (cycles)"
    ),
    "port_latency": FittedParameter("Ping-pong with few threads"),
    "link_bandwidth": FittedParameter("HogWild! with many threads on several nodes", " between nodes"),
    "link_latency": FittedParameter("HogWild! with few threads on several nodes", " between nodes"),
}


class Point(NamedTuple):
    """A measurement of the hardware, with archsim's result for the same benchmark."""

    measured: Measurement
    simulated: float  # In the measurement's unit.

    @property
    def error(self) -> float:
        """The relative error of the simulated value."""
        return self.simulated / self.measured.value - 1

    def has(self, **wanted: str) -> bool:
        """Returns whether the benchmark has all these flags. `workload` counts as a flag."""
        return wanted.items() <= {"workload": self.measured.workload, **self.measured.flags}.items()


def simulate(measurements: Sequence[Measurement]) -> list[Point]:
    """Runs the benchmark of each measurement on emu-chick."""
    found = measure({number: {"workload": each.workload, **each.flags} for number, each in enumerate(measurements)})
    points = []
    for measurement, values in zip(measurements, found.values(), strict=True):
        (statistic, *_), scale = UNITS[measurement.unit]
        points.append(Point(measurement, values[statistic] / scale))
    return points


def run(manual: Manual) -> None:
    """Prints every point, and writes the Chick's errors, fitted values and plot into the README and the manual."""
    first = simulate(read_measurements(MEASUREMENTS / "emu_chick.csv"))
    more = simulate(read_measurements(MEASUREMENTS / "emu_chick_more.csv"))
    fitted = [point for point in first if not point.has(workload="spmv")]
    layouts = [point for point in first if point.has(workload="spmv")]
    left_out = [*layouts, *more]
    print_table(
        ("Workload", "Flags", "Unit", "Hardware", "Simulated", "Error", "Fitted"),
        [*((*_cells(point), "yes") for point in fitted), *((*_cells(point), "no") for point in left_out)],
    )
    _write_errors(manual, fitted, left_out)
    _write_vendors_errors(manual, fitted)
    _write_layout_ratios(manual, layouts)
    _write_serial_spawning(manual, [point for point in more if point.has(spawn="serial")])
    _write_fitted_values(manual)
    panels = [*(_curve_panel(curve, fitted) for curve in CURVES), _layout_panel(layouts)]
    manual.plot("docs/chick.png", Chart(panels, (10, 5.6), columns=3))


def _cells(point: Point) -> tuple[str, ...]:
    measured = point.measured
    flags = ", ".join(f"{name} {text}" for name, text in sorted(measured.flags.items()))
    return (
        measured.workload,
        flags,
        measured.unit,
        f"{measured.value:g}",
        f"{point.simulated:.4g}",
        f"{point.error:+.1%}",
    )


def _write_errors(manual: Manual, fitted: Sequence[Point], left_out: Sequence[Point]) -> None:
    in_fit = errors_of(point.error for point in fitted)
    outside = errors_of(point.error for point in left_out)
    print(f"Fitted: {in_fit}\nLeft out of the fit: {outside}")
    within_bounds = in_fit.mean <= MEAN_BOUND and in_fit.worst <= WORST_BOUND
    manual.require(within_bounds, f"the Chick's errors are too large: {in_fit}")
    manual.phrase(
        "README.md", "(docs/validation.md) | {} | {:.1%} | {:.1%} | {} | {:.1%} | {:.1%} |", *in_fit, *outside
    )

    unfitted_groups = {
        "STREAM on one nodelet, with recursive spawning": {"spawn": "recursive"},
        "STREAM on eight nodelets, with all threads spawned on one": {"spawn": "serial"},
        "SpMV, on grids of 10 to 100 points per side": {"workload": "spmv"},
    }
    rows = [("STREAM, ping-pong and pointer chasing", "yes", *in_fit.cells())]
    for name, flags in unfitted_groups.items():
        errors = errors_of(point.error for point in left_out if point.has(**flags))
        rows.append((name, "no", *errors.cells()))
    manual.table(PAGE, "chick", ("Benchmarks", "Fitted", "Points", "Mean error", "Worst error"), rows)
    all_too_fast = all(point.error > 0 for point in left_out)
    manual.claim(PAGE, "archsim is too fast on every point that was left out", all_too_fast)


def _vendors_value(measurement: Measurement) -> float:
    return float(measurement.remarks["vendor_simulator"])


def _write_vendors_errors(manual: Manual, fitted: Sequence[Point]) -> None:
    errors = [_vendors_value(measured) / measured.value - 1 for measured, _ in fitted if measured.remarks]
    template = "for {} of the fitted points, and that simulator is off by {:.0%} to {:.0%}"
    manual.phrase(PAGE, template, len(errors), min(errors), max(errors))


def _write_layout_ratios(manual: Manual, layouts: Sequence[Point]) -> None:
    """Writes the speed of each of SpMV's layouts relative to `local`, which is the first."""
    local, *others = layouts
    for point in others:
        simulated = point.simulated / local.simulated
        real = point.measured.value / local.measured.value
        layout = point.measured.flags["layout"]
        template = f"`{layout}` is {{:.2f}} times as fast as `local` in archsim, and {{:.2f}} times on"
        manual.phrase(PAGE, template, simulated, real)
        fault = f"SpMV's {layout} gains {simulated:.2f} times, not {real:.2f}"
        manual.require(abs(simulated / real - 1) <= RATIO_BOUND, fault)


def _write_serial_spawning(manual: Manual, striped: Sequence[Point]) -> None:
    """Writes STREAM's bandwidth with all threads spawned on one of eight nodelets, under each explanation of it."""
    hardware = [point.measured for point in striped]
    threads = [int(measured.flags["threads"]) for measured in hardware]
    in_rows = simulate([measured._replace(flags=measured.flags | {"layout": "rows"}) for measured in hardware])
    with_stack = measure({count: {"workload": Path(stack_at_home.__file__), "threads": count} for count in threads})
    bytes_per_thread = BYTES_PER_ELEMENT * stack_at_home.ELEMENTS_PER_THREAD
    on_stack = [
        Point(measured, count * bytes_per_thread / values["simSeconds"] / UNITS[measured.unit].scale)
        for measured, (count, values) in zip(hardware, with_stack.items(), strict=True)
    ]
    programs = {
        "`--spawn serial`": striped,
        "The same, with a variable on a stack that stays at nodelet 0": on_stack,
        "`--spawn serial --layout rows`": in_rows,
    }
    rows = [["The hardware", *(f"{measured.value:g}" for measured in hardware)]]
    for name, points in programs.items():
        rows.append([name, *(f"{point.simulated:.0f} ({point.error:+.0%})" for point in points)])
    manual.table(PAGE, "serial spawning", ("Program", *(f"{count} threads" for count in threads)), rows)
    manual.claim(PAGE, "the stack cannot reach the measured rate", on_stack[-1].error < -ROWS_BOUND)
    worst = errors_of(point.error for point in in_rows).worst
    manual.require(worst <= ROWS_BOUND, f"serial spawning on rows is {worst:.0%} off")


def _write_fitted_values(manual: Manual) -> None:
    rows = []
    for name, value in fitted_values("emu-chick").items():
        parameter = FITTED_PARAMETERS[name]
        rows.append((f"`{name}`{parameter.note}", value, parameter.decided_by))
    manual.table(PAGE, "fitted values", ("Fitted parameter", "Value", "Measurements that decide it"), rows)


def _curve_panel(curve: Curve, fitted: Sequence[Point]) -> Lines:
    """Simulates all of the curve's values, and plots them beside the hardware's and the vendor's points."""
    hardware = [point.measured for point in fitted if point.has(**curve.common)]
    vendor = [measured for measured in hardware if measured.remarks]
    first = hardware[0]
    simulated = simulate([first._replace(flags=first.flags | {curve.flag: str(value)}) for value in curve.values])

    def positions(measurements: Sequence[Measurement]) -> list[int]:
        return [int(measured.flags[curve.flag]) for measured in measurements]

    series = [
        Series("archsim", curve.values, [point.simulated for point in simulated], "line"),
        Series("hardware", positions(hardware), [measured.value for measured in hardware], "marks", "black"),
        Series("vendor's simulator", positions(vendor), [_vendors_value(each) for each in vendor], "marks", colour=1),
    ]
    powers_of_two = [value for value in curve.values if value.bit_count() == 1]
    x = Axis(curve.flag, log=True, ticks=powers_of_two)
    return Lines(series, x, Axis(first.unit, limits=(0, None)), f"{curve.title} (fitted)")


def _layout_panel(layouts: Sequence[Point]) -> Lines:
    local = layouts[0]
    names = [point.measured.flags["layout"] for point in layouts]
    speeds = [
        Series(None, names, [point.simulated / local.simulated for point in layouts], "bars"),
        Series(None, names, [point.measured.value / local.measured.value for point in layouts], "marks", "black"),
    ]
    return Lines(speeds, Axis("layout"), Axis("speed over local"), "SpMV (not fitted)")
