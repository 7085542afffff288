"""When does a memory-side cache help HogWild!?"""

from collections.abc import Sequence
from typing import Any

from archsim.objects import MemSideCache
from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import Values, measure

PAGE = "docs/studies/cache.md"
SIZES = ("16KiB", "128KiB", "1MiB", "8MiB", "64MiB")
LINES = (8, 32, 64, 256)
JOB = {"dataset": "news20", "samples": 1000, "epochs": 2}
# Of the Chick's fitted delays, 50 ns stay with the memory, and every lookup pays the rest, in whole cycles.
BEHIND = {"latency": "50ns", "write_latency": "0s", "read_interval": "0s", "write_interval": "0s"}
HITS_PAY = {
    "cache": MemSideCache(tag_latency=69, write_latency=168, lookup_interval=9),
    "params": {f"system.nodelet.memory.{name}": value for name, value in BEHIND.items()},
}
ALONE = {"nodelets": 1, "threads": 64}
CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {  # The machine, and what else changes with a cache.
    "A. Chick, 32 threads": ({"threads": 32}, {}),
    "B. As A, hits pay": ({"threads": 32}, HITS_PAY),
    "C. Chick, 512 threads": ({"threads": 512}, {}),
    "D. One Chick nodelet": (ALONE, {}),
    "E. As D, hits pay": (ALONE, HITS_PAY),
    "F. Design point, 16 cores": ({"machine": "emu-design", "nodelets": 1, "threads": 1024, "cores": 16}, {}),
}


def run(manual: Manual) -> None:
    plain = measure({case: JOB | machine for case, (machine, _) in CASES.items()})
    cached = measure(
        {
            (case, size, line): JOB | machine | extra | {"caches": True, "cache_size": size, "cacheline_size": line}
            for case, (machine, extra) in CASES.items()
            for size in SIZES
            for line in LINES
        }
    )

    def speeds(case: str, line: int) -> Series:
        gains = [plain[case]["simSeconds"] / cached[case, size, line]["simSeconds"] for size in SIZES]
        return Series(f"{line}-byte lines", [size.removesuffix("iB") for size in SIZES], gains)

    x, y = Axis("Capacity a channel"), Axis("Speed over no cache", log=True, ticks=(0.05, 0.1, 0.2, 0.5, 1, 2))
    panels = [Lines([speeds(case, line) for line in LINES], x, y, case, level=1) for case in CASES]
    manual.plot("docs/studies/cache.png", Chart(panels, (12, 3.4), share_y=True))

    def cell(case: str, size: str, line: int) -> str:
        values = cached[case, size, line]
        speed, traffic = (
            plain[case]["simSeconds"] / values["simSeconds"],
            values["dramBytes"] / plain[case]["dramBytes"],
        )
        return f"{speed:.2f}, {traffic:.2f}, {values['cacheMissRate']:.0%}"

    rows = [(case[0], line, *(cell(case, size, line) for size in SIZES)) for case in CASES for line in (8, 64, 256)]
    manual.table(PAGE, "speeds", ("Case", "Line", *SIZES), rows)
    _quote(manual, plain, cached)


def _quote(manual: Manual, plain: dict[str, Values], cached: dict[tuple[str, str, int], Values]) -> None:
    """The figures of the page's first table."""

    def gains(letter: str, sizes: Sequence[str] = SIZES, lines: Sequence[int] = LINES) -> list[float]:
        (case,) = (name for name in CASES if name.startswith(letter))
        return [plain[case]["simSeconds"] / cached[case, size, line]["simSeconds"] for size in sizes for line in lines]

    traffic = {key: values["dramBytes"] / plain[key[0]]["dramBytes"] for key, values in cached.items()}
    manual.phrase(PAGE, "Any cache helps, by {:.2f} to {:.2f} times", min(gains("A")), max(gains("A")))
    manual.phrase(PAGE, "the gain is {:.0%} to {:.0%}", min(gains("B")) - 1, max(gains("B")) - 1)
    manual.phrase(
        PAGE,
        "No cache changes the time by more than {:.1%}, even with {:.0f} times the traffic",
        max(abs(1 / gain - 1) for gain in gains("C")),
        max(ratio for (case, _, _), ratio in traffic.items() if case.startswith("C")),
    )
    usual_lines = gains("D", lines=[64])
    manual.phrase(PAGE, "64-byte lines gain {:.1f} to {:.1f} times", min(usual_lines), max(usual_lines))
    manual.phrase(PAGE, "the gain is at most {:.0%}, from the cheaper atomics", max(gains("E")) - 1)
    manual.claim(PAGE, "8-byte lines help at any capacity", min(gains("F", lines=[8])) > 1)
    manual.phrase(PAGE, "capacity, by up to {:.2f} times", max(gains("F", lines=[8])))
    manual.claim(PAGE, "64-byte lines hurt up to 1 MiB", max(gains("F", SIZES[:3], [64])) < 1)
    manual.phrase(PAGE, "at 16 KiB make it {:.0f} times slower", 1 / min(gains("F", SIZES[:1], [64])))
    manual.claim(PAGE, "Lines of 8 bytes never add traffic", all(r <= 1 for (*_, n), r in traffic.items() if n == 8))
