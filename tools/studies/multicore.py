"""Measures docs/studies/multicore.md: nodelets against a multicore, and the multicore against published results."""

from typing import NamedTuple

from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import Values, measure
from tools.studies import best_programs
from tools.studies.common import Flags
from tools.units import PERCENT


class Published(NamedTuple):
    """HogWild++'s published speed-up on 40 cores, with the clusters and the samples that the study gives that run."""

    speed_up: float
    clusters: int
    samples: int


PAGE = "docs/studies/multicore.md"
SOCKET_BANDWIDTH = 51.2e9  # Bytes per second.
CORES_PER_SOCKET = 10
NODELETS_PER_SOCKET = 24  # This many nodelets of emu-design have one socket's memory bandwidth.
PUBLISHED = {
    "news20": Published(9.5, clusters=10, samples=2400),
    "covtype": Published(30, clusters=40, samples=80_000),
    "webspam": Published(40, clusters=40, samples=16_000),
    "rcv1": Published(38, clusters=40, samples=16_000),
}
LONGEST_BLOCK = 2**20  # For this block, the published share is only an upper bound.
LONGEST_NODELET_BLOCK = 16_384
# By elements per block, the share of its memory's bandwidth that a real Xeon reaches in pointer chasing.
REAL_SHARES = {1: 0.09, 4: 0.16, 16: 0.27, 64: 0.39, 256: 0.6, 1024: 0.6, 16_384: 0.25, LONGEST_BLOCK: 0.1}


def _machine(name: str, sockets: int) -> Flags:
    """Returns the flags of the machine that has the memory bandwidth of that many sockets."""
    if name == "xeon":
        return {"machine": name, "cores": CORES_PER_SOCKET * sockets}
    return {"machine": name, "nodelets": NODELETS_PER_SOCKET * sockets}


def speed_ups(manual: Manual) -> None:
    """Measures the section "The published speed-ups".

    It compares the times at which the second epoch ends. HogWild++ runs on past that, so its time does not include
    the token's last lap.
    """
    jobs: dict[str, Flags] = {
        shape: {"machine": "xeon", "dataset": shape, "samples": each.samples} for shape, each in PUBLISHED.items()
    }
    hogwild = measure(
        {(shape, cores): job | {"cores": cores, "epochs": 2} for shape, job in jobs.items() for cores in (1, 10, 40)}
    )
    ring = measure(
        {
            shape: job
            | {"algorithm": "hogwild++", "clusters": PUBLISHED[shape].clusters, "epochs": 3}
            | {"max_tick": hogwild[shape, 1]["simTicks"] // 4}
            for shape, job in jobs.items()
        }
    )

    def over_one_core(shape: str, values: Values) -> float:
        return hogwild[shape, 1]["epochSeconds::2"] / values["epochSeconds::2"]

    on_10 = {shape: over_one_core(shape, hogwild[shape, 10]) for shape in jobs}
    on_40 = {shape: over_one_core(shape, hogwild[shape, 40]) for shape in jobs}
    with_ring = {shape: over_one_core(shape, ring[shape]) for shape in jobs}
    rows = [
        (
            f"`{shape}`",
            f"{on_10[shape]:.1f}",
            f"{on_40[shape]:.1f}",
            f"{with_ring[shape]:.1f}",
            published.clusters,
            published.speed_up,
        )
        for shape, published in PUBLISHED.items()
    ]
    columns = (
        "Shape",
        "HogWild!, 10 cores",
        "HogWild!, 40 cores",
        "HogWild++, 40 cores",
        "HogWild++'s clusters",
        "HogWild++, published",
    )
    manual.table(PAGE, "speed-ups", columns, rows)
    slower = all(on_40[shape] < on_10[shape] for shape in ("covtype", "webspam"))
    manual.claim(PAGE, "`covtype` and `webspam`, HogWild! is slower on 40 cores than on 10", slower)
    manual.claim(PAGE, "`news20` scales worst", with_ring["news20"] == min(with_ring.values()))
    over_published = with_ring["news20"] / PUBLISHED["news20"].speed_up
    manual.phrase(PAGE, "but its speed-up is {:.1f} times that on the real machine", over_published)


def chasing(manual: Manual) -> None:
    """Measures the section "Pointer chasing"."""
    machines = {
        "xeon": _machine("xeon", 1) | {"threads_per_core": 2},
        "emu-design": _machine("emu-design", 1) | {"threads": 1536},
    }
    blocks = {
        "xeon": list(REAL_SHARES),
        "emu-design": [block for block in REAL_SHARES if block <= LONGEST_NODELET_BLOCK],
    }
    found = measure(
        {
            (name, block): flags | {"workload": "chase", "block": block}
            for name, flags in machines.items()
            for block in blocks[name]
        }
    )
    curves = []
    rows = []
    for name in machines:
        bandwidths = {block: found[name, block]["bandwidth"] for block in blocks[name]}
        curves.append(Series(name, blocks[name], [PERCENT * each / SOCKET_BANDWIDTH for each in bandwidths.values()]))
        cells = {block: f"{each / SOCKET_BANDWIDTH:.0%}" for block, each in bandwidths.items()}
        rows.append([f"`{name}`", *(cells.get(block, "") for block in REAL_SHARES)])

    real_percentages = [PERCENT * share for share in REAL_SHARES.values()]
    curves.append(Series("a real Xeon", list(REAL_SHARES), real_percentages, "marks", "black"))
    x = Axis("Elements per block", log=True)
    y = Axis("% of the memory's bandwidth", limits=(0, None))
    manual.plot("docs/studies/chasing.png", Chart([Lines(curves, x, y)], (6, 3.4)))

    real_cells = {block: f"{share:.0%}" for block, share in REAL_SHARES.items()}
    real_cells[LONGEST_BLOCK] = f"under {real_cells[LONGEST_BLOCK]}"
    rows.append(["A real Xeon", *real_cells.values()])
    manual.table(PAGE, "chasing", ("Elements per block", *(f"{block:,}" for block in REAL_SHARES)), rows)


def run(manual: Manual) -> None:
    """Measures the whole page."""
    best_programs.run(manual)
    speed_ups(manual)
    chasing(manual)
