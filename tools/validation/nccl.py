"""Compares the presets' collectives with nccl-tests, on the points that they are fitted to and at other sites."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import measure
from tools.units import BYTES_PER_GB, PERCENT, US_PER_SECOND
from tools.validation.common import Errors, errors_of, fitted_values, print_table, read_rows

PAGE = "docs/collectives.md"
MEAN_BOUND = 0.05  # The validation fails if the fitted points' errors exceed these two.
WORST_BOUND = 0.20
NEAREST_PRESET = {"hgx-a100": "ndv4", "hgx-h100": "dgx-h100", "coreweave-h100": "dgx-h100", "aws-p5": "dgx-h100"}
SMALL_BYTES = 2**20
LARGE_BYTES = 2**28


class Case(NamedTuple):
    """One collective that nccl-tests timed on real hardware."""

    machine: str  # A preset, or a site of NEAREST_PRESET.
    nodes: int
    gpus_per_node: int
    op: str
    size: int
    seconds: float


class Point(NamedTuple):
    """A case, with the seconds that archsim gives for it."""

    case: Case
    simulated: float

    @property
    def error(self) -> float:
        """The relative error of the simulated time."""
        return self.simulated / self.case.seconds - 1


def cases(name: str = "nccl.csv") -> list[Case]:
    """Reads the cases of a file of measurements. The default file has the cases that the presets are fitted to."""
    return [
        Case(
            row["machine"],
            int(row["nodes"]),
            int(row["gpus_per_node"]),
            row["op"],
            int(row["size_bytes"]),
            float(row["time_us"]) / US_PER_SECOND,
        )
        for row in read_rows(name)
    ]


def simulate(measured: Sequence[Case], params: Mapping[str, object] | None = None) -> list[float]:
    """Returns the simulated seconds of each case. `params` sets parameters by their paths, as -P does."""
    found = measure(
        {
            number: {
                "machine": NEAREST_PRESET.get(case.machine, case.machine),
                "workload": "collective",
                "params": params,
                "nodes": case.nodes,
                "gpus_per_node": case.gpus_per_node,
                "op": case.op,
                "size": case.size,
            }
            for number, case in enumerate(measured)
        }
    )
    return [values["iterationTime"] for values in found.values()]


def run(manual: Manual) -> None:
    """Prints every point, and writes the errors, the fitted values and the plot into the README and the manual."""
    fitted = _points(cases())
    left_out = _points(cases("nccl_other_clusters.csv"))
    columns = "Machine", "Nodes", "GPUs per node", "Op", "Bytes", "Simulated, us", "Measured, us", "Error"
    print_table(columns, map(_cells, [*fitted, *left_out]))
    _write_errors(manual, fitted, left_out)
    _write_fitted_values(manual)
    manual.plot("docs/nccl.png", _chart(fitted))


def _points(measured: Sequence[Case]) -> list[Point]:
    return [Point(case, seconds) for case, seconds in zip(measured, simulate(measured), strict=True)]


def _cells(point: Point) -> tuple[object, ...]:
    case = point.case
    times = f"{point.simulated * US_PER_SECOND:.1f}", f"{case.seconds * US_PER_SECOND:.1f}"
    return case.machine, case.nodes, case.gpus_per_node, case.op, case.size, *times, f"{point.error:+.1%}"


def _errors(points: Iterable[Point]) -> Errors:
    return errors_of(point.error for point in points)


def _errors_by_machine(points: Sequence[Point]) -> dict[str, Errors]:
    machines = dict.fromkeys(point.case.machine for point in points)
    return {name: _errors(point for point in points if point.case.machine == name) for name in machines}


def _write_errors(manual: Manual, fitted: Sequence[Point], left_out: Sequence[Point]) -> None:
    in_fit = _errors(fitted)
    outside = _errors(left_out)
    small = _errors(point for point in left_out if point.case.size <= SMALL_BYTES)
    large = _errors(point for point in left_out if point.case.size >= LARGE_BYTES)
    presets = _errors_by_machine(fitted)
    sites = _errors_by_machine(left_out)
    print(f"Error of the time at other sites, which were not fitted: {outside}")
    for machine, errors in (presets | {"all": in_fit}).items():
        print(f"Error of the time, {machine}: {errors}")
    within_bounds = in_fit.mean < MEAN_BOUND and in_fit.worst <= WORST_BOUND
    manual.require(within_bounds, f"nccl-tests' errors are too large: {in_fit}")

    manual.phrase("README.md", "on A100 and H100 | {} | {:.1%} | {:.1%} | {} | {:.1%} | {:.1%} |", *in_fit, *outside)
    manual.phrase("README.md", "and {:.0%} off on average from 256 MiB on", large.mean)
    rows = [
        *((f"`{name}`", "yes", *errors.cells()) for name, errors in presets.items()),
        ("All three presets", "yes", *in_fit.cells()),
        *(
            (f"`{name}`, simulated as `{NEAREST_PRESET[name]}`", "no", *errors.cells())
            for name, errors in sites.items()
        ),
        ("All other sites, up to 1 MiB", "no", *small.cells()),
        ("All other sites, from 256 MiB on", "no", *large.cells()),
        ("All other sites, at all sizes", "no", *outside.cells()),
    ]
    manual.table(PAGE, "errors", ("Machine", "Fitted", "Points", "Mean error", "Worst error"), rows)


def _write_fitted_values(manual: Manual) -> None:
    h100 = fitted_values("dgx-h100")
    a100 = fitted_values("ndv4")
    manual.phrase(PAGE, "`dgx-h100` has {} fitted values, which `ndv5` shares, and `ndv4` has {}", len(h100), len(a100))
    rows = [(f"`{key}`", h100.get(key, ""), a100.get(key, "")) for key in h100 | a100]
    manual.table(PAGE, "fitted values", ("Parameter", "`dgx-h100`", "`ndv4`"), rows)


def _cluster_of(point: Point) -> str:
    return f"{point.case.machine}, {point.case.nodes} x {point.case.gpus_per_node} GPUs"


def _chart(points: Sequence[Point]) -> Chart:
    """Plots the bandwidths of each cluster in a panel of their own, and all errors in a last panel."""
    x = Axis("bytes", log=True)
    y = Axis("size / time, GB/s", limits=(0, None))
    ops = dict.fromkeys(point.case.op for point in points)
    colours = {op: number for number, op in enumerate(ops)}
    panels = []
    for title, of_cluster in itertools.groupby(points, _cluster_of):
        curves = []
        for op, group in itertools.groupby(of_cluster, lambda point: point.case.op):
            of_op = list(group)
            sizes = tuple(case.size for case, _ in of_op)
            simulated = tuple(case.size / seconds / BYTES_PER_GB for case, seconds in of_op)
            real = tuple(case.size / case.seconds / BYTES_PER_GB for case, _ in of_op)
            curves.append(Series(op, sizes, simulated, "line", colours[op]))
            curves.append(Series(None, sizes, real, "marks", colours[op]))
        panels.append(Lines(curves, x, y, title))
    all_sizes = [point.case.size for point in points]
    errors = Series(None, all_sizes, [PERCENT * point.error for point in points], "marks", "gray")
    panels.append(Lines([errors], x, Axis(limits=(-30, 30)), "error of the time, %"))
    return Chart(panels, (10, 6), columns=4, legend_title="lines: archsim; marks: nccl-tests")
