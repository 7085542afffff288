"""Measures docs/studies/cache.md: when a memory-side cache helps HogWild!."""

from collections.abc import Sequence
from typing import NamedTuple

from archsim.objects import MemSideCache
from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import measure
from tools.studies.common import Flags


class Case(NamedTuple):
    """A machine that the study runs with and without caches."""

    title: str
    machine: Flags
    with_cache: Flags  # What else changes when the machine gets caches.


class Effect(NamedTuple):
    """What one cache does, relative to the same machine without caches."""

    speed_up: float
    traffic: float  # The ratio of the DRAM's bytes.
    miss_rate: float


Effects = dict[tuple[str, str, int], Effect]  # By the case's letter, the capacity and the line size.

PAGE = "docs/studies/cache.md"
SIZES = ("16KiB", "128KiB", "1MiB", "8MiB", "64MiB")
LINES = (8, 32, 64, 256)
LINES_IN_TABLE = (8, 64, 256)
JOB: Flags = {"dataset": "news20", "samples": 1000, "epochs": 2}
# Of the Chick's fitted delays, 50 ns stay with the memory, and every lookup pays the rest, in whole cycles.
BEHIND_CACHE = {"latency": "50ns", "write_latency": "0s", "read_interval": "0s", "write_interval": "0s"}
HITS_PAY: Flags = {
    "cache": MemSideCache(tag_latency=19, write_latency=216, lookup_interval=9),
    "params": {f"system.nodelet.memory.{name}": value for name, value in BEHIND_CACHE.items()},
}
ONE_NODELET: Flags = {"nodelets": 1, "threads": 64}
CASES = {
    "A": Case("Chick, 32 threads", {"threads": 32}, {}),
    "B": Case("As A, hits pay", {"threads": 32}, HITS_PAY),
    "C": Case("Chick, 512 threads", {"threads": 512}, {}),
    "D": Case("One Chick nodelet", ONE_NODELET, {}),
    "E": Case("As D, hits pay", ONE_NODELET, HITS_PAY),
    "F": Case("Design point, 16 cores", {"machine": "emu-design", "nodelets": 1, "threads": 1024, "cores": 16}, {}),
    "G": Case("Chick, by feature", {"sample_placement": "by-feature"}, {}),
    "H": Case("As G, hits pay", {"sample_placement": "by-feature"}, HITS_PAY),
}


def run(manual: Manual) -> None:
    """Measures every case with every cache, and writes the page's plot, table and quoted figures."""
    effects = _measure_effects()
    _plot(manual, effects)
    rows = [
        (letter, line, *(_cell(effects[letter, size, line]) for size in SIZES))
        for letter in CASES
        for line in LINES_IN_TABLE
    ]
    manual.table(PAGE, "speeds", ("Case", "Bytes per line", *SIZES), rows)
    _quote(manual, effects)


def _measure_effects() -> Effects:
    plain = measure({letter: JOB | case.machine for letter, case in CASES.items()})
    points = {}
    for letter, case in CASES.items():
        for size in SIZES:
            for line in LINES:
                cache = {"caches": True, "cache_size": size, "cacheline_size": line}
                points[letter, size, line] = JOB | case.machine | case.with_cache | cache
    return {
        (letter, size, line): Effect(
            speed_up=plain[letter]["simSeconds"] / cached["simSeconds"],
            traffic=cached["dramBytes"] / plain[letter]["dramBytes"],
            miss_rate=cached["cacheMissRate"],
        )
        for (letter, size, line), cached in measure(points).items()
    }


def _cell(effect: Effect) -> str:
    return f"{effect.speed_up:.2f}, {effect.traffic:.2f}, {effect.miss_rate:.0%}"


def _plot(manual: Manual, effects: Effects) -> None:
    x = Axis("Capacity per channel")
    y = Axis("Speed-up over no cache", log=True, ticks=(0.05, 0.1, 0.2, 0.5, 1, 2))
    capacities = [size.removesuffix("iB") for size in SIZES]
    panels = []
    for letter, case in CASES.items():
        curves = [
            Series(f"{line}-byte lines", capacities, [effects[letter, size, line].speed_up for size in SIZES])
            for line in LINES
        ]
        panels.append(Lines(curves, x, y, f"{letter}. {case.title}", level=1))
    manual.plot("docs/studies/cache.png", Chart(panels, (10, 6), columns=4, share_y=True))


def _quote(manual: Manual, effects: Effects) -> None:
    """Writes the figures of the page's table of cases, and checks the conclusions."""

    def gains(letter: str, sizes: Sequence[str] = SIZES, lines: Sequence[int] = LINES) -> list[float]:
        return [effects[letter, size, line].speed_up for size in sizes for line in lines]

    manual.phrase(PAGE, "Any cache helps, by {:.2f} to {:.2f} times", min(gains("A")), max(gains("A")))
    manual.phrase(PAGE, "the gain is {:.0%} to {:.0%}", min(gains("B")) - 1, max(gains("B")) - 1)
    manual.phrase(
        PAGE,
        "No cache changes the time by more than {:.1%}, even one that causes {:.0f} times the DRAM traffic",
        max(abs(1 / gain - 1) for gain in gains("C")),
        max(effects["C", size, line].traffic for size in SIZES for line in LINES),
    )
    usual_lines = gains("D", lines=[64])
    manual.phrase(PAGE, "64-byte lines gain {:.1f} to {:.1f} times", min(usual_lines), max(usual_lines))
    manual.phrase(PAGE, "the gain is at most {:.0%}, from the cheaper atomics", max(gains("E")) - 1)
    manual.phrase(PAGE, "Even 16 KiB with 64-byte lines gain {:.1f} times", effects["G", "16KiB", 64].speed_up)
    manual.phrase(PAGE, "the best cache gains {:.0%}", max(gains("H")) - 1)
    manual.claim(PAGE, "8-byte lines help at any capacity", min(gains("F", lines=[8])) > 1)
    manual.phrase(PAGE, "capacity, by up to {:.2f} times", max(gains("F", lines=[8])))
    manual.claim(PAGE, "64-byte lines hurt up to 1 MiB", max(gains("F", ["16KiB", "128KiB", "1MiB"], [64])) < 1)
    manual.phrase(PAGE, "at 16 KiB they make training {:.0f} times slower", 1 / effects["F", "16KiB", 64].speed_up)
    never_more = all(effects[letter, size, 8].traffic <= 1 for letter in CASES for size in SIZES)
    manual.claim(PAGE, "Lines of 8 bytes never add traffic", never_more)
