"""The presets' collectives against nccl-tests, on the points that they were fitted to and at other sites."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import measure
from tools.validation.common import Errors, errors_of, fitted_values, print_table, read_rows

PAGE = "docs/collectives.md"
MEAN_BOUND, WORST_BOUND = 0.05, 0.20
NEAREST_PRESET = {"hgx-a100": "ndv4", "hgx-h100": "dgx-h100", "coreweave-h100": "dgx-h100", "aws-p5": "dgx-h100"}
SMALL, LARGE = 2**20, 2**28  # Bytes.


class Case(NamedTuple):
    machine: str  # A preset, or a site of NEAREST_PRESET.
    nodes: int
    gpus_per_node: int
    op: str
    size: int
    seconds: float


def cases(name: str = "nccl.csv") -> list[Case]:
    return [
        Case(
            row["machine"],
            int(row["nodes"]),
            int(row["gpus_per_node"]),
            row["op"],
            int(row["size_bytes"]),
            float(row["time_us"]) / 1e6,
        )
        for row in read_rows(name)
    ]


def simulate(measured: Sequence[Case], params: Mapping[str, Any] | None = None) -> list[float]:
    """The seconds of each case."""
    found = measure(
        {
            number: {
                "machine": NEAREST_PRESET.get(case.machine, case.machine),
                "workload": "collective",
                "params": params,
                **{name: getattr(case, name) for name in ("nodes", "gpus_per_node", "op", "size")},
            }
            for number, case in enumerate(measured)
        }
    )
    return [values["iterationTime"] for values in found.values()]


def run(manual: Manual) -> None:
    fitted, left_out = cases(), cases("nccl_other_clusters.csv")
    times = dict(zip([*fitted, *left_out], simulate([*fitted, *left_out]), strict=True))

    def errors(some: Sequence[Case]) -> Errors:
        return errors_of(times[case] / case.seconds - 1 for case in some)

    def by_machine(some: Sequence[Case]) -> dict[str, Errors]:
        machines = dict.fromkeys(case.machine for case in some)
        return {name: errors([case for case in some if case.machine == name]) for name in machines}

    print_table(
        ("Machine", "Nodes", "GPUs a node", "Op", "Bytes", "us", "Measured", "Error"),
        (
            (*c[:5], f"{time * 1e6:.1f}", f"{c.seconds * 1e6:.1f}", f"{time / c.seconds - 1:+.1%}")
            for c, time in times.items()
        ),
    )
    own, others = errors(fitted), errors(left_out)
    print(f"Error of the time at other sites, which were not fitted: {others}")
    for machine, each in (by_machine(fitted) | {"all": own}).items():
        print(f"Error of the time, {machine}: {each}")
    manual.require(own.mean < MEAN_BOUND and own.worst <= WORST_BOUND, f"nccl-tests' errors are too large: {own}")

    manual.phrase("README.md", "on A100 and H100 | {} | {:.1%} | {:.1%} | {} | {:.1%} | {:.1%} |", *own, *others)
    large = errors([case for case in left_out if case.size >= LARGE])
    manual.phrase("README.md", "and {:.0%} off on average from 256 MiB on", large.mean)
    rows = [
        *((f"`{name}`", "yes", *each.cells()) for name, each in by_machine(fitted).items()),
        ("All three", "yes", *own.cells()),
        *(
            (f"`{name}` as `{NEAREST_PRESET[name]}`", "no", *each.cells())
            for name, each in by_machine(left_out).items()
        ),
        ("Those four, up to 1 MiB", "no", *errors([case for case in left_out if case.size <= SMALL]).cells()),
        ("Those four, from 256 MiB on", "no", *large.cells()),
        ("Those four, at all sizes", "no", *others.cells()),
    ]
    manual.table(PAGE, "errors", ("Machine", "Fitted", "Points", "Mean error", "Worst"), rows)
    h100, a100 = fitted_values("dgx-h100"), fitted_values("ndv4")
    manual.phrase(PAGE, "`dgx-h100` has {} fitted values, which `ndv5` shares, and `ndv4` has {}", len(h100), len(a100))
    values = ((f"`{key}`", h100.get(key, ""), a100.get(key, "")) for key in h100 | a100)
    manual.table(PAGE, "fitted values", ("Parameter", "`dgx-h100`", "`ndv4`"), values)
    manual.plot("docs/nccl.png", _chart(fitted, [times[case] for case in fitted]))


def _chart(measured: Sequence[Case], times: Sequence[float]) -> Chart:
    points, panels, x = list(zip(measured, times, strict=True)), [], Axis("bytes", log=True)
    colours = {op: number for number, op in enumerate(dict.fromkeys(case.op for case in measured))}
    for key, group in itertools.groupby(points, lambda point: point[0][:3]):
        curves = []
        for op, each in itertools.groupby(group, lambda point: point[0].op):
            sizes, real, ours = zip(
                *((c.size, c.size / c.seconds / 1e9, c.size / t / 1e9) for c, t in each), strict=True
            )
            curves += [Series(op, sizes, ours, "line", colours[op]), Series(None, sizes, real, "marks", colours[op])]
        y = Axis("size / time, GB/s", limits=(0, None))
        panels.append(Lines(curves, x, y, f"{key[0]}, {key[1]} x {key[2]} GPUs"))
    errors = Series(None, [c.size for c in measured], [100 * (t / c.seconds - 1) for c, t in points], "marks", "gray")
    panels.append(Lines([errors], x, Axis(limits=(-30, 30)), "error of the time, %"))
    return Chart(panels, (10, 6), columns=4, legend_title="lines: archsim; marks: nccl-tests")
