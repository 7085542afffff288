"""Compares `import m5` with gem5 24.0, on generators, caches, crossbars and DRAM channels."""

import argparse
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from archsim.gem5 import objects
from archsim.mem.address_range import AddrRange
from archsim.runtime.instance import Instance, instantiate
from tools.manual import Manual
from tools.units import BYTES_PER_GB, PS_PER_NS
from tools.validation.common import Errors, errors_of, print_table, read_rows

PAGE = "docs/gem5-scripts.md"
MEAN_BOUND = 0.08  # The validation fails if the errors exceed these three.
WORST_BOUND = 0.25
ENERGY_BOUND = 0.15
LINE_BYTES = 64
PICOJOULES_PER_MILLIJOULE = 1e9
# The flags of gem5's runs that a row leaves out.
DEFAULTS = {
    "generators": 1,
    "channels": 1,
    "pattern": "random",
    "reads": 100,
    "period": 1000,
    "outstanding": 16,
    "footprint": 2**28,
    "duration": 10**9,
    "l1": "",
    "l2": "",
    "dram": "DDR4_2400_8x8",
}
COLUMNS = {"bandwidth": "bandwidth_gb_s", "latency": "read_latency_ns", "energy": "dram_energy_mj"}


class Point(NamedTuple):
    """One of gem5's runs. Each mapping has those of COLUMNS that gem5 reports for the run."""

    flags: str
    ours: Mapping[str, float]
    gem5s: Mapping[str, float]

    def error(self, quantity: str) -> float:
        """Returns the relative error of one of COLUMNS."""
        return self.ours[quantity] / self.gem5s[quantity] - 1


def started(flags: str) -> Instance:
    """Returns the simulation of one row of gem5_traffic.csv, with its generators started."""
    parser = argparse.ArgumentParser()
    for name, default in DEFAULTS.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    run = parser.parse_args(shlex.split(flags))
    system = _system(run)
    instance = instantiate(root=objects.Root(system=system))
    for number, generator in enumerate(system.tgen):
        create = getattr(generator, f"create{run.pattern.title()}")
        addresses = number * run.footprint, (number + 1) * run.footprint
        traffic = create(run.duration, *addresses, LINE_BYTES, run.period, run.period, run.reads, 0)
        generator.start([traffic, generator.createExit(0)])
    return instance


def total(values: Mapping[str, float], pattern: str) -> float:
    """Returns the sum of the statistics whose names match a regular expression."""
    return sum(value for name, value in values.items() if re.fullmatch(pattern, name))


def quantities(values: Mapping[str, float]) -> dict[str, float]:
    """Returns COLUMNS for a run, given its statistics."""
    reads = total(values, r"system\.tgen\d+\.totalReads")
    return {
        "bandwidth": total(values, r"system\.tgen\d+\.(read|write)BW") / BYTES_PER_GB,
        "latency": total(values, r"system\.tgen\d+\.totalReadLatency") / max(reads, 1) / PS_PER_NS,
        "energy": total(values, r".*\.rank\d+\.totalEnergy") / PICOJOULES_PER_MILLIJOULE,
    }


def points() -> Iterator[Point]:
    """Simulates each row of gem5_traffic.csv."""
    for row in read_rows("gem5_traffic.csv"):
        instance = started(row["flags"])
        instance.simulate()
        gem5s = {quantity: float(row[column]) for quantity, column in COLUMNS.items() if row[column]}
        yield Point(row["flags"], quantities(instance.stats()), gem5s)


def errors_in(found: list[Point], quantity: str) -> Errors:
    """Summarises the errors of one of COLUMNS."""
    return errors_of(point.error(quantity) for point in found if quantity in point.gem5s)


def run(manual: Manual) -> None:
    """Writes the comparison's table and errors into the page on gem5's scripts."""
    found = list(points())
    columns = ("Run", "gem5, GB/s", "Error", "gem5's read latency, ns", "Error", "gem5's energy, mJ", "Error")
    rows = [(f"`{point.flags}`", *_cells(point)) for point in found]
    bandwidth, latency, energy = (errors_in(found, quantity) for quantity in COLUMNS)
    print_table(columns, rows)
    print(f"With nothing fitted: bandwidth {bandwidth}; latency {latency}; energy {energy}")
    for errors in (bandwidth, latency):
        manual.require(errors.mean <= MEAN_BOUND and errors.worst <= WORST_BOUND, f"Too far from gem5: {errors}")
    manual.require(energy.mean <= ENERGY_BOUND, f"The energy is too far from gem5's: {energy}")
    manual.table(PAGE, "runs", columns, rows)
    summary = [(name, *errors.cells()) for name, errors in (("Bandwidth", bandwidth), ("Read latency", latency))]
    summary.append(("DRAM's energy", *energy.cells()))
    manual.table(PAGE, "errors", ("Quantity", "Runs", "Mean error", "Worst error"), summary)
    headline = "is {:.1%} off on average in bandwidth, and {:.1%} in latency"
    manual.phrase("README.md", headline, bandwidth.mean, latency.mean)
    worst = max((point for point in found if "latency" in point.gem5s), key=lambda point: abs(point.error("latency")))
    manual.claim(
        PAGE, "The largest error is that of the run whose L2 cache holds all the data", "--l2 1MiB" in worst.flags
    )


def _cells(point: Point) -> Iterator[str]:
    for quantity in COLUMNS:
        is_known = quantity in point.gem5s
        yield f"{point.gem5s[quantity]:.4g}" if is_known else ""
        yield f"{point.error(quantity):+.1%}" if is_known else ""


def _cache(size: str, assoc: int, cycles: int, mshrs: int) -> Any:
    latencies = dict.fromkeys(("tag_latency", "data_latency", "response_latency"), cycles)
    return objects.Cache(size=size, assoc=assoc, mshrs=mshrs, tgts_per_mshr=20, write_buffers=16, **latencies)


def _system(run: argparse.Namespace) -> Any:
    """Returns the machine of gem5's runs, which measurements/README.md describes."""
    system = objects.System(mem_mode="timing", clk_domain=objects.SrcClockDomain(clock="2GHz"))
    system.tgen = [objects.PyTrafficGen(max_outstanding_reqs=run.outstanding) for _ in range(run.generators)]
    requesters = [generator.port for generator in system.tgen]
    if run.l1:
        system.l1 = [_cache(run.l1, assoc=4, cycles=2, mshrs=16) for _ in requesters]
        for cache, port in zip(system.l1, requesters, strict=True):
            cache.cpu_side = port
        requesters = [cache.mem_side for cache in system.l1]
    if run.l2:
        system.l2 = _cache(run.l2, assoc=8, cycles=20, mshrs=32)
        system.l2bus = objects.L2XBar(width=64, cpu_side_ports=requesters, mem_side_ports=system.l2.cpu_side)
        requesters = [system.l2.mem_side]
    ranges = [AddrRange("4GiB", ways=run.channels, way=way, interleave=128) for way in range(run.channels)]
    system.mem_ctrl = [getattr(objects, run.dram)(range=each).controller() for each in ranges]
    memories = [controller.port for controller in system.mem_ctrl]
    system.membus = objects.SystemXBar(width=64, cpu_side_ports=requesters, mem_side_ports=memories)
    return system
