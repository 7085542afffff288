"""MemCtrl against DRAMsim3, on generated traces."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsim.core.random import words
from archsim.machines.channel import ChannelMachine
from archsim.objects import Root, TracePlayer
from archsim.runtime.instance import instantiate
from tools.manual import Manual
from tools.validation.common import errors_of, print_table, read_rows

PAGE = "docs/memory.md"
REQUESTS, LINE_BYTES = 50_000, 64
MEAN_BOUND, WORST_BOUND = 0.1, 0.2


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
    """Writes the requests that DRAMsim3 was given, in gem5's text format. `hot_set` is only for tools/bench."""
    number = np.arange(requests, dtype=np.uint64)
    draw = words(0, requests)
    never = np.zeros(requests, bool)
    anywhere = (draw >> np.uint64(16)) % np.uint64(2**30 // LINE_BYTES)
    hot_span = np.where(draw % np.uint64(5), 192 * 2**10, 64 * 2**20).astype(np.uint64) // np.uint64(LINE_BYTES)
    lines, writes = {
        "linear": (number, never),
        "random": (anywhere, never),
        "mixed": (anywhere, draw % np.uint64(3) == 0),
        "one_bank": (number % np.uint64(4096) * np.uint64(2**18 // LINE_BYTES), never),
        "hot_set": ((draw >> np.uint64(16)) % hot_span, (draw >> np.uint64(8)) % np.uint64(4) == 0),
    }[pattern]
    with path.open("w") as file:
        for line, is_write in zip(lines.tolist(), writes.tolist(), strict=True):
            file.write(f"{'w' if is_write else 'r'},{line * LINE_BYTES},{LINE_BYTES},0\n")
    return path


def points() -> Iterator[Point]:
    with tempfile.TemporaryDirectory() as folder:
        for row in read_rows("dram.csv"):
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


def run(manual: Manual) -> None:
    found = list(points())
    columns = "Pattern", "Outstanding", "GB/s", "DRAMsim3", "Error", "Read latency, ns", "DRAMsim3"
    rows = [
        (
            f"`{point.pattern}`",
            point.outstanding,
            f"{point.bandwidth:.3f}",
            f"{point.reference_bandwidth:.3f}",
            f"{point.error:+.1%}",
            f"{point.latency:,.1f}",
            f"{point.reference_latency:,.1f}",
        )
        for point in found
    ]
    errors = errors_of(point.error for point in found)
    print_table(columns, rows)
    print(f"Error of the bandwidth, with nothing fitted: {errors}")
    manual.require(errors.mean <= MEAN_BOUND and errors.worst <= WORST_BOUND, f"DRAM's errors are too large: {errors}")
    manual.table(PAGE, "dramsim3", columns, rows)
    manual.phrase(PAGE, "Error of the bandwidth: mean {:.1%}, worst {:.1%}", errors.mean, errors.worst)
    manual.claim(PAGE, "It is furthest off on `mixed`", max(found, key=lambda p: abs(p.error)).pattern == "mixed")
