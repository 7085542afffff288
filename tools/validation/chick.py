"""emu-chick against the hardware and against its vendor's simulator."""

from collections.abc import Sequence
from typing import NamedTuple

from archsim.formats.measurements import UNITS, Measurement, read_measurements
from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import measure
from tools.validation.common import MEASUREMENTS, errors_of, fitted_values, print_table

PAGE = "docs/validation.md"
MEAN_BOUND, WORST_BOUND, RATIO_BOUND = 0.10, 0.25, 0.30
CURVES = [  # A title, what its points have in common, and the flag along it with its values.
    ("STREAM, 1 nodelet", {"workload": "stream", "nodelets": "1"}, "threads", (1, 2, 4, 8, 12, 16, 20, 24, 32, 48, 64)),
    ("STREAM, 8 nodelets", {"workload": "stream", "nodelets": "8"}, "threads", (8, 16, 32, 64, 128, 192, 256, 512)),
    ("Ping-pong", {"workload": "pingpong"}, "threads", (1, 2, 4, 8, 12, 16, 24, 32, 64)),
    ("Pointer chasing, 256 threads", {"workload": "chase", "threads": "256"}, "block", (1, 2, 4, 16, 64, 256)),
    ("Pointer chasing, blocks of 64", {"workload": "chase", "block": "64"}, "threads", (8, 32, 64, 128, 256, 512)),
]
SET_BY = {  # For each fitted value, the measurements that decide it.
    "latency": "The memory's; lightly loaded pointer chasing",
    "write_latency": "STREAM with few threads",
    "read_interval": "Saturated pointer chasing",
    "write_interval": "Saturated STREAM",
    "context_interval": "In cycles, as is the next; saturated ping-pong, with 4 live registers",
    "register_interval": "That, and pointer chasing in blocks of 1, with 5 live registers",
    "port_latency": "Ping-pong with few threads",
}


class Point(NamedTuple):
    measured: Measurement
    simulated: float  # In the measurement's unit.

    @property
    def error(self) -> float:
        return self.simulated / self.measured.value - 1

    def has(self, **wanted: str) -> bool:
        return wanted.items() <= {"workload": self.measured.workload, **self.measured.flags}.items()


def simulate(measurements: Sequence[Measurement]) -> list[Point]:
    found = measure({n: {"workload": each.workload, **each.flags} for n, each in enumerate(measurements)})
    return [Point(each, found[n][UNITS[each.unit][0]] / UNITS[each.unit][1]) for n, each in enumerate(measurements)]


def run(manual: Manual) -> None:
    first, more = (simulate(read_measurements(MEASUREMENTS / name)) for name in ("emu_chick.csv", "emu_chick_more.csv"))
    fitted = [point for point in first if not point.has(workload="spmv")]
    spmv = [point for point in first if point.has(workload="spmv")]
    left_out = [*spmv, *more]
    print_table(
        ("Workload", "Flags", "Unit", "Hardware", "Simulated", "Error", "Fitted"),
        (
            (m.workload, _flags(m), m.unit, f"{m.value:g}", f"{point.simulated:.4g}", f"{point.error:+.1%}", answer)
            for points, answer in ((fitted, "yes"), (left_out, "no"))
            for point in points
            for m in [point.measured]
        ),
    )
    own, others = (errors_of(point.error for point in points) for points in (fitted, left_out))
    print(f"Fitted: {own}\nLeft out of the fit: {others}")
    manual.require(own.mean <= MEAN_BOUND and own.worst <= WORST_BOUND, f"the Chick's errors are too large: {own}")
    manual.phrase("README.md", "(docs/validation.md) | {} | {:.1%} | {:.1%} | {} | {:.1%} | {:.1%} |", *own, *others)

    groups = {
        "STREAM, ping-pong and pointer chasing": ("yes", fitted),
        "STREAM on one nodelet, with recursive spawning": ("no", [p for p in more if p.has(spawn="recursive")]),
        "STREAM on eight, with all threads spawned on one": ("no", [p for p in more if p.has(spawn="serial")]),
        "SpMV, on grids of 10 to 100": ("no", [p for p in left_out if p.has(workload="spmv")]),
    }
    manual.table(
        PAGE,
        "chick",
        ("Rows", "Fitted", "Points", "Mean error", "Worst"),
        ((name, answer, *errors_of(p.error for p in points).cells()) for name, (answer, points) in groups.items()),
    )
    manual.claim(PAGE, "archsim is too fast on every point that was left out", all(p.error > 0 for p in left_out))
    vendor = [float(m.remarks["vendor_simulator"]) / m.value - 1 for m, _ in fitted if m.remarks]
    manual.phrase(
        PAGE,
        "On {} of the fitted points the vendor's simulator is off by {:.0%} to {:.0%}",
        len(vendor),
        min(vendor),
        max(vendor),
    )
    _layouts(manual, spmv)
    serial, remote = (
        next(p for p in (*first, *more) if p.has(nodelets="8", threads="64", spawn=way))
        for way in ("serial", "serial-remote")
    )
    manual.phrase(
        PAGE,
        "is {:.1f} times slower than spawning remotely on the hardware, and {:.2f} times here",
        remote.measured.value / serial.measured.value,
        remote.simulated / serial.simulated,
    )
    rows = ((f"`{key}`", value, SET_BY[key]) for key, value in fitted_values("emu-chick").items())
    manual.table(PAGE, "fitted values", ("Fitted parameter", "Value", "What sets it"), rows)
    manual.plot("docs/chick.png", _chart(fitted, spmv))


def _flags(measurement: Measurement) -> str:
    return ", ".join(f"{name} {text}" for name, text in sorted(measurement.flags.items()))


def _layouts(manual: Manual, spmv: Sequence[Point]) -> None:
    local, *others = spmv
    for point in others:
        ours, real = point.simulated / local.simulated, point.measured.value / local.measured.value
        layout = point.measured.flags["layout"]
        manual.phrase(PAGE, f"`{layout}` is {{:.2f}} times as fast as `local` here, and {{:.2f}} times on", ours, real)
        manual.require(abs(ours / real - 1) <= RATIO_BOUND, f"SpMV's {layout} gains {ours:.2f} times, not {real:.2f}")


def _chart(fitted: Sequence[Point], spmv: Sequence[Point]) -> Chart:
    panels = []
    for title, common, flag, values in CURVES:
        own = [point.measured for point in fitted if point.has(**common)]
        dense = simulate([own[0]._replace(flags=own[0].flags | {flag: str(value)}) for value in values])
        vendor = [each for each in own if each.remarks]
        curves = [
            Series("archsim", values, [point.simulated for point in dense], "line"),
            Series("hardware", [int(m.flags[flag]) for m in own], [m.value for m in own], "marks", "black"),
            Series(
                "vendor's simulator",
                [int(m.flags[flag]) for m in vendor],
                [float(m.remarks["vendor_simulator"]) for m in vendor],
                "marks",
                1,
            ),
        ]
        x = Axis(flag, log=True, ticks=[value for value in values if value.bit_count() == 1])
        panels.append(Lines(curves, x, Axis(own[0].unit, limits=(0, None)), f"{title} (fitted)"))
    layouts = [point.measured.flags["layout"] for point in spmv]
    speeds = [
        Series(None, layouts, [point.simulated / spmv[0].simulated for point in spmv], "bars"),
        Series(None, layouts, [point.measured.value / spmv[0].measured.value for point in spmv], "marks", "black"),
    ]
    panels.append(Lines(speeds, Axis("layout"), Axis("speed over local"), "SpMV (not fitted)"))
    return Chart(panels, (10, 5.6), columns=3)
