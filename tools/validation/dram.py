"""MemCtrl against DRAMsim3, on the traces of the reference's dram.csv."""

import csv
import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from archsim.config.instance import instantiate
from archsim.machines.channel import ChannelMachine
from archsim.objects import Root, TracePlayer

SHARED = Path(__file__).resolve().parents[3] / "shared"
REFERENCE = SHARED / "reference" / "dram.csv"
REQUESTS = 50_000


class Point(NamedTuple):
    pattern: str
    outstanding: int
    bandwidth: float  # GB/s
    reference_bandwidth: float
    latency: float  # ns
    reference_latency: float

    @property
    def error(self) -> float:
        return self.bandwidth / self.reference_bandwidth - 1


def make_trace(pattern: str, path: Path, requests: int = REQUESTS) -> Path:
    maker = runpy.run_path(str(SHARED / "tools" / "make_mem_trace.py"))
    maker["write"](maker["PATTERNS"][pattern], str(path), requests)
    return path


def points() -> Iterator[Point]:
    with tempfile.TemporaryDirectory() as folder:
        for row in csv.DictReader(REFERENCE.read_text().splitlines()):
            trace, outstanding = Path(folder) / row["pattern"], int(row["outstanding"])
            if not trace.exists():
                make_trace(row["pattern"], trace)
            system = ChannelMachine().build(TracePlayer(trace=trace, outstanding=outstanding))
            system.mem_ctrl.dram.page_policy = "open"
            system.mem_ctrl.dram.max_accesses_per_row = 0
            instance = instantiate(root=Root(system=system))
            instance.simulate()
            values = instance.stats()
            bandwidth, latency = values["system.player.bandwidth"] / 1e9, values["system.player.avgReadLatency"] / 1e3
            yield Point(
                row["pattern"],
                outstanding,
                bandwidth,
                float(row["bandwidth_gb_s"]),
                latency,
                float(row["read_latency_ns"]),
            )


def report() -> bool:
    """Prints every point, and returns whether the mean error is within 10% and none is beyond 20%."""
    found = list(points())
    print("| Pattern | Outstanding | GB/s | DRAMsim3 | Error | Read latency, ns | DRAMsim3 |\n" + "|---" * 7 + "|")
    for p in found:
        speeds = f"{p.bandwidth:.3f} | {p.reference_bandwidth:.3f} | {p.error:+.1%}"
        print(f"| `{p.pattern}` | {p.outstanding} | {speeds} | {p.latency:,.1f} | {p.reference_latency:,.1f} |")
    errors = [abs(point.error) for point in found]
    print(f"\nError of the bandwidth: mean {sum(errors) / len(errors):.1%}, worst {max(errors):.1%}")
    return sum(errors) / len(errors) <= 0.1 and max(errors) <= 0.2
