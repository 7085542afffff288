"""docs/studies/training.md: CPU machines, pipelines against data parallelism, and a slow worker."""

from typing import Any

from archsim.report.charts import Axis, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import measure

PAGE = "docs/studies/training.md"
STAR = {"machine": "star", "gpu": "V100"}
PARALLEL, PIPELINE = {**STAR, "workload": "data-parallel"}, {**STAR, "workload": "pipeline"}


def cpu_machines(manual: Manual) -> None:
    counts, job = (0, 1, 2, 4, 6, 8, 12, 16), {**PARALLEL, "nodes": 8, "bandwidth": "25Gb/s"}
    panels: dict[str, dict[str, Any]] = {
        "1 GB of gradients alone": {"model_size": "1GB"},
        "vgg16 on A100": {"model": "vgg16", "gpu": "A100"},
        "vgg16 on V100": {"model": "vgg16"},
    }
    series: dict[str, dict[str, Any]] = {
        "byteps": {"sync": "byteps"},
        "byteps, CPU links half as fast": {"sync": "byteps", "cpu_bandwidth": "12.5Gb/s"},
        "ps": {"sync": "ps"},
        "ring": {},
    }
    points = {
        (panel, name, k): {**job, **model, **flags, "cpu_nodes": k} | ({} if k else {"cpu_bandwidth": None})
        for panel, model in panels.items()
        for name, flags in series.items()
        for k in counts
        if k or name != "ps"
    }
    times = {key: 1e3 * values["iterationTime"] for key, values in measure(points).items()}
    plots = []
    for panel in panels:
        tried = {name: [k for k in counts if (panel, name, k) in times] for name in series}
        curves = [Series(name, own, [times[panel, name, k] for k in own]) for name, own in tried.items()]
        y = Axis("ms an iteration", limits=(0, 1.7 * times[panel, "ring", 0]))
        plots.append(Lines(curves, Axis("CPU machines"), y, panel))
    manual.plot("docs/studies/cpu-machines.png", Chart(plots, (10, 3.2)))
    rows = [
        (panel, f"`{name}`", *(f"{times[panel, name, k]:,.0f}" if (panel, name, k) in times else "" for k in counts))
        for panel in panels
        for name in ("ring", "byteps", "ps")
    ]
    manual.table(PAGE, "cpu machines", ["ms, with CPU machines:", "", *map(str, counts)], rows)
    alone = {(name, k): time for (panel, name, k), time in times.items() if panel == "1 GB of gradients alone"}
    manual.phrase(PAGE, "Those eight save {:.0%} of the exchange", 1 - alone["byteps", 8] / alone["byteps", 0])
    manual.claim(PAGE, "and more save nothing", alone["byteps", 16] > 0.999 * alone["byteps", 8])
    manual.claim(
        PAGE,
        "lose to a ring with four CPU machines and win with six",
        alone["ps", 4] > alone["ring", 0] > alone["ps", 6],
    )


def pipelines(manual: Manual) -> None:
    rates, models = (5, 10, 25, 50, 100, 200), ("vgg16", "resnet50", "gnmt", "bert-large")
    ways: dict[str, dict[str, Any]] = {"ring": PARALLEL, "planned": PIPELINE, "best": {**PIPELINE, "try_plans": 6}}
    job = {"nodes": 16, "gpu": "A100"}
    found = measure(
        {
            (model, rate, way): {**flags, **job, "model": model, "bandwidth": f"{rate}Gb/s"}
            for model in models
            for rate in rates
            for way, flags in ways.items()
        }
    )

    def gain(model: str, rate: int, way: str) -> float:
        return found[model, rate, way]["throughput"] / found[model, rate, "ring"]["throughput"]

    def shape(values: dict[str, float]) -> str:
        replicas = [int(values[f"stageReplicas::{n}"]) for n in range(int(values["stages"]))]
        return "-".join(map(str, replicas)) if len(replicas) <= 4 else f"{len(replicas)} stages"

    titles = {"planned": "the plan of PipeDream's formula", "best": "the fastest of six plans"}
    x = Axis("Gb/s a link", log=True, ticks=rates)
    y = Axis("throughput over data parallelism's", log=True, ticks=(0.25, 0.5, 1, 2))
    panels = [
        Lines([Series(m, rates, [gain(m, rate, way) for rate in rates]) for m in models], x, y, title, level=1)
        for way, title in titles.items()
    ]
    manual.plot("docs/studies/pipelines.png", Chart(panels, (8, 3.4), share_y=True))
    rows = [
        (f"`{m}`", *(f"{gain(m, rate, 'best'):.2f} ({shape(found[m, rate, 'best'])})" for rate in rates))
        for m in models
    ]
    manual.table(PAGE, "pipelines", ["Gain (replicas)", *(f"{rate} Gb/s" for rate in rates)], rows)
    manual.phrase(PAGE, "gains up to {:.1f} times", max(gain("vgg16", rate, "best") for rate in rates))
    manual.phrase(
        PAGE,
        "From 100 Gb/s on, no model gains more than {:.0%}",
        max(gain(m, r, "best") for m in models for r in rates[-2:]) - 1,
    )
    manual.claim(PAGE, "and gains nothing", max(gain("resnet50", rate, "best") for rate in rates) < 1.01)


def slow_worker(manual: Manual) -> None:
    job, factors = {"nodes": 8, "bandwidth": "100Gb/s", "model": "vgg16"}, (1.25, 2, 4)
    served = {**PARALLEL, "cpu_nodes": 8}
    ways: dict[str, dict[str, Any]] = {
        "`ring`": PARALLEL,
        "`byteps`": {**served, "sync": "byteps"},
        "`ps`": {**served, "sync": "ps"},
        "`ps`, bounded by 2": {**served, "sync": "ps", "consistency": "bounded"},
        "`ps`, asynchronous": {**served, "sync": "ps", "consistency": "async"},
        "`1f1b` as 7-1, a replica slow": {**PIPELINE, "replicas": "7-1"},
        "`1f1b` as 7-1, the last stage slow": {**PIPELINE, "replicas": "7-1", "stragglers": [7]},
        "`gpipe` as 7-1, a replica slow": {**PIPELINE, "replicas": "7-1", "schedule": "gpipe", "microbatches": 28},
    }
    points = {
        (way, f): {"stragglers": [0], **job, **flags, "slowdown": f}
        for way, flags in ways.items()
        for f in (1, *factors)
    }
    rates = {key: values["throughput"] for key, values in measure(points).items()}
    rows = [(way, f"{rates[way, 1]:,.0f}", *(f"{rates[way, f] / rates[way, 1]:.0%}" for f in factors)) for way in ways]
    manual.table(PAGE, "slow worker", ["", "Samples/s", *(f"Left, at {f} times as slow" for f in factors)], rows)


def run(manual: Manual) -> None:
    cpu_machines(manual)
    pipelines(manual)
    slow_worker(manual)
