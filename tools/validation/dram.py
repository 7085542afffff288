"""Compares the DRAM controller with DRAMsim3, on generated traces."""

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
from tools.units import BYTES_PER_GB, PS_PER_NS
from tools.validation.common import errors_of, print_table, read_rows

PAGE = "docs/memory.md"
REQUESTS = 50_000
LINE_BYTES = 64
MEAN_BOUND = 0.1  # The validation fails if the errors exceed these two.
WORST_BOUND = 0.2

RANDOM_SPAN = 2**30  # Bytes that the patterns random and mixed cover.
HOT_SPAN = 192 * 2**10  # Bytes that four in five of hot_set's requests cover,
COLD_SPAN = 64 * 2**20  # and bytes that the others cover.
ROW_STRIDE = 2**18  # Bytes from one row of a bank to the bank's next row.
ONE_BANK_ROWS = 4096


class Point(NamedTuple):
    """One run's bandwidth and mean read latency, beside DRAMsim3's."""

    pattern: str
    outstanding: int
    bandwidth: float  # GB/s
    reference_bandwidth: float
    latency: float  # ns
    reference_latency: float

    @property
    def error(self) -> float:
        """The relative error of the bandwidth."""
        return self.bandwidth / self.reference_bandwidth - 1


def make_trace(pattern: str, path: Path, requests: int = REQUESTS) -> Path:
    """Writes the requests that DRAMsim3 was given, in gem5's text format. `hot_set` is only for tools/bench."""
    number = np.arange(requests, dtype=np.uint64)
    draw = words(0, requests)  # Different bits of a draw pick a request's line and its command.
    line_draw = draw >> np.uint64(16)
    never = np.zeros(requests, bool)
    anywhere = line_draw % np.uint64(RANDOM_SPAN // LINE_BYTES)
    is_hot = draw % np.uint64(5) != 0
    span_lines = np.where(is_hot, HOT_SPAN // LINE_BYTES, COLD_SPAN // LINE_BYTES).astype(np.uint64)
    lines, writes = {
        "linear": (number, never),
        "random": (anywhere, never),
        "mixed": (anywhere, draw % np.uint64(3) == 0),
        "one_bank": (number % np.uint64(ONE_BANK_ROWS) * np.uint64(ROW_STRIDE // LINE_BYTES), never),
        "hot_set": (line_draw % span_lines, (draw >> np.uint64(8)) % np.uint64(4) == 0),
    }[pattern]
    with path.open("w") as file:
        for line, is_write in zip(lines.tolist(), writes.tolist(), strict=True):
            file.write(f"{'w' if is_write else 'r'},{line * LINE_BYTES},{LINE_BYTES},0\n")
    return path


def points(command_bus: bool = False) -> Iterator[Point]:
    """Simulates each row of dram.csv."""
    with tempfile.TemporaryDirectory() as folder:
        for row in read_rows("dram.csv"):
            trace = Path(folder) / row["pattern"]
            outstanding = int(row["outstanding"])
            if not trace.exists():
                make_trace(row["pattern"], trace)
            system = ChannelMachine().build(TracePlayer(trace=trace, outstanding=outstanding))
            system.mem_ctrl.command_bus = command_bus
            system.mem_ctrl.dram.page_policy = "open"
            system.mem_ctrl.dram.max_accesses_per_row = 0
            instance = instantiate(root=Root(system=system))
            instance.simulate()
            values = instance.stats()
            yield Point(
                pattern=row["pattern"],
                outstanding=outstanding,
                bandwidth=values["system.player.bandwidth"] / BYTES_PER_GB,
                reference_bandwidth=float(row["bandwidth_gb_s"]),
                latency=values["system.player.avgReadLatency"] / PS_PER_NS,
                reference_latency=float(row["read_latency_ns"]),
            )


def run(manual: Manual) -> None:
    """Writes the comparison's table and errors into the page on memory."""
    found = list(points())
    columns = (
        "Pattern",
        "Requests outstanding",
        "archsim, GB/s",
        "DRAMsim3, GB/s",
        "Error",
        "archsim's read latency, ns",
        "DRAMsim3's read latency, ns",
    )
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
    manual.phrase(
        PAGE, "The bandwidth's mean error is {:.1%}, and its worst error is {:.1%}", errors.mean, errors.worst
    )
    with_bus = errors_of(point.error for point in points(command_bus=True))
    print(f"With the command bus: {with_bus}")
    manual.require(with_bus.mean <= errors.mean, f"The command bus makes DRAM's errors larger: {with_bus}")
    manual.phrase(PAGE, "With `command_bus`, they are {:.1%} and {:.1%}", with_bus.mean, with_bus.worst)
    worst = max(found, key=lambda point: abs(point.error))
    manual.claim(PAGE, "The error is largest on `mixed`", worst.pattern == "mixed")
    manual.claim(PAGE, "the command bus accounts for over half of it", with_bus.worst < worst.error / 2)
