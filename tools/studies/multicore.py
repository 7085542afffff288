"""docs/studies/multicore.md"""

import math
from collections.abc import Callable
from typing import Any

from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import measure

PAGE = "docs/studies/multicore.md"
SOCKET = 51.2e9  # As much as 24 nodelets of emu-design.
SIZES = (1, 2, 4)
SHAPES = {"rcv1": 4000, "webspam": 8000}
BLOCKS = {1: 0.09, 4: 0.16, 16: 0.27, 64: 0.39, 256: 0.6, 1024: 0.6, 16_384: 0.25, 2**20: 0.1}  # Published shares.
PUBLISHED = {
    "news20": (9.5, 10, 2400),
    "covtype": (30, 40, 80_000),
    "webspam": (40, 40, 16_000),
    "rcv1": (38, 40, 16_000),
}


def _machine(name: str, sockets: int) -> dict[str, Any]:
    return {"machine": name} | ({"cores": 10 * sockets} if name == "xeon" else {"nodelets": 24 * sockets})


def training(manual: Manual) -> None:
    jobs = {shape: {"dataset": shape, "samples": samples} for shape, samples in SHAPES.items()}
    serial = measure({shape: job | {"machine": "xeon", "cores": 1, "epochs": 1} for shape, job in jobs.items()})
    series = [(machine, algorithm) for machine in ("xeon", "emu-design") for algorithm in ("hogwild", "hogwild++")]
    found = measure(
        {
            (shape, machine, algorithm, size): job
            | _machine(machine, size)
            | {"algorithm": algorithm, "epochs": 12, "target_objective": 1.1 * serial[shape]["objective"]}
            | ({"clusters": 4} if algorithm == "hogwild++" else {})
            for shape, job in jobs.items()
            for machine, algorithm in series
            for size in SIZES
        }
    )

    def moved(values: dict[str, float]) -> float:
        total = values["dramBytes"] + values["network.bytesSent"] + values.get("coherenceBytesWithin", 0)
        return total / values["samplesTrained"]

    quantities: dict[str, Callable[[dict[str, float]], float]] = {
        "ms to the target": lambda v: v["timeToTarget"] * 1e3,
        "kB moved a sample": lambda v: moved(v) / 1e3,
    }
    rates = [f"{size * SOCKET / 1e9:.0f}" for size in SIZES]
    panels = [
        Lines(
            [Series(", ".join(each), rates, [value(found[(shape, *each, n)]) for n in SIZES]) for each in series],
            Axis("GB/s of memory"),
            Axis(label, log=True),
            f"{shape} shape",
        )
        for label, value in quantities.items()
        for shape in SHAPES
    ]
    manual.plot("docs/studies/multicore.png", Chart(panels, (9, 5.6), columns=2))

    def cell(values: dict[str, float]) -> str:
        epochs, time = values["samplesTrained"] / values["samples"], values["timeToTarget"] * 1e3
        return "not reached" if math.isnan(time) else f"{time:.2f} ({epochs:.1f})"

    rows = [
        (
            f"`{shape}`",
            *each,
            *(cell(found[(shape, *each, size)]) for size in SIZES),
            f"{moved(found[(shape, *each, 4)]) / 1e3:.1f}",
        )
        for shape in SHAPES
        for each in series
    ]
    manual.table(PAGE, "training", ("ms (epochs)", "", "", "51 GB/s", "102", "205", "kB a sample"), rows)

    def time(*key: Any) -> float:
        return found[key]["timeToTarget"]

    def scaling(shape: str, machine: str) -> float:
        return time(shape, machine, "hogwild", 1) / time(shape, machine, "hogwild", 4)

    growth = [moved(found[s, "xeon", "hogwild", 4]) / moved(found[s, "xeon", "hogwild", 1]) for s in SHAPES]
    manual.phrase(
        PAGE,
        "four sockets are at most {:.2f} times as fast as one, and move {:.1f} to {:.1f} times the bytes",
        max(scaling(shape, "xeon") for shape in SHAPES),
        min(growth),
        max(growth),
    )
    manual.phrase(PAGE, "Nodelets gain {:.1f} times from four times the machine", scaling("rcv1", "emu-design"))
    manual.claim(PAGE, "and lose on `webspam`", scaling("webspam", "emu-design") < 1)
    pairs = [(key, (key[0], "emu-design", *key[2:])) for key in found if key[1] == "xeon"]
    leads = [time(*nodelets) / time(*xeon) for xeon, nodelets in pairs]
    manual.claim(PAGE, "The multicore wins every case", all(lead > 1 for lead in leads))
    manual.phrase(PAGE, "by {:.0f} to {:.0f} times, and", min(leads), max(leads))
    manual.claim(PAGE, "and moves fewer bytes", all(moved(found[xeon]) < moved(found[other]) for xeon, other in pairs))


def speed_ups(manual: Manual) -> None:
    """By the second epoch, which has warm caches and no last lap of the token."""
    jobs = {shape: {"machine": "xeon", "dataset": shape, "samples": n} for shape, (_, _, n) in PUBLISHED.items()}
    plain = measure({(shape, n): job | {"cores": n, "epochs": 2} for shape, job in jobs.items() for n in (1, 10, 40)})
    ring = measure(
        {
            shape: job
            | {"algorithm": "hogwild++", "clusters": PUBLISHED[shape][1], "epochs": 3}
            | {"max_tick": plain[shape, 1]["simTicks"] // 4}
            for shape, job in jobs.items()
        }
    )
    rows = [
        (
            f"`{shape}`",
            *(f"{plain[shape, 1]['epochSeconds::2'] / run['epochSeconds::2']:.1f}" for run in runs),
            clusters,
            published,
        )
        for shape, (published, clusters, _) in PUBLISHED.items()
        for runs in [(plain[shape, 10], plain[shape, 40], ring[shape])]
    ]
    manual.table(
        PAGE,
        "speed-ups",
        ("", "HogWild!, 10 cores", "40 cores", "HogWild++, 40 cores", "Clusters", "Published"),
        rows,
    )
    second_epoch = {key: values["epochSeconds::2"] for key, values in plain.items()}
    gains = {shape: second_epoch[shape, 1] / values["epochSeconds::2"] for shape, values in ring.items()}
    slower = all(second_epoch[shape, 40] > second_epoch[shape, 10] for shape in ("covtype", "webspam"))
    manual.claim(PAGE, "On the dense shapes HogWild! is slower on 40 cores than on 10", slower)
    manual.claim(PAGE, "`news20` scales worst", gains["news20"] == min(gains.values()))
    manual.phrase(PAGE, "but {:.1f} times as well as on the real machine", gains["news20"] / PUBLISHED["news20"][0])


def chasing(manual: Manual) -> None:
    machines: dict[str, dict[str, Any]] = {
        "xeon": _machine("xeon", 1) | {"threads_per_core": 2},
        "emu-design": _machine("emu-design", 1) | {"threads": 1536},
    }
    points = [(name, block) for name in machines for block in BLOCKS if name == "xeon" or block <= 16_384]
    found = measure({(name, block): machines[name] | {"workload": "chase", "block": block} for name, block in points})
    curves = []
    for name in machines:
        blocks = [block for own, block in points if own == name]
        curves.append(Series(name, blocks, [100 * found[name, block]["bandwidth"] / SOCKET for block in blocks]))
    curves.append(Series("a real Xeon", list(BLOCKS), [100 * share for share in BLOCKS.values()], "marks", "black"))
    x, y = Axis("Elements of a block", log=True), Axis("% of the memory's bandwidth", limits=(0, None))
    manual.plot("docs/studies/chasing.png", Chart([Lines(curves, x, y)], (6, 3.4)))
    rows = [
        [f"`{name}`", *(f"{found[name, b]['bandwidth'] / SOCKET:.0%}" if (name, b) in found else "" for b in BLOCKS)]
        for name in machines
    ]
    rows.append(["A real Xeon", *(f"{'under ' * (block == 2**20)}{share:.0%}" for block, share in BLOCKS.items())])
    manual.table(PAGE, "chasing", ("Block", *(f"{block:,}" for block in BLOCKS)), rows)


def run(manual: Manual) -> None:
    for part in (training, speed_ups, chasing):
        part(manual)
