"""HogWild++ and its traffic, against the estimates of Kogge's study."""

from typing import Any

from archsim.report.charts import Axis, Bars, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import measure

PAGE = "docs/studies/traffic.md"
RING = {"algorithm": "hogwild++", "nodelets": 16, "clusters": 4, "epochs": 1}
SPARSE = {"token": "sparse", "threshold": 1e-4}
PERIOD = "Samples between tokens, n"
TARGET = 1300


def time_to_target(manual: Manual) -> None:
    job = {"dataset": "news20", "samples": 2000, "epochs": 8, "target_objective": TARGET, "evaluations": 16}
    series: dict[str, dict[str, Any]] = {"HogWild!": {}}
    series |= {f"{m} clusters": SPARSE | {"algorithm": "hogwild++", "clusters": m} for m in (2, 4, 8)}
    sizes = 8, 16, 32, 64
    found = measure({(name, n): job | flags | {"nodelets": n} for name, flags in series.items() for n in sizes})
    curves = [Series(name, sizes, [found[name, n]["timeToTarget"] for n in sizes]) for name in series]
    y = Axis(f"Simulated seconds to an objective of {TARGET:,}", log=True)
    manual.plot(
        "docs/studies/time-to-target.png",
        Chart([Lines(curves, Axis("Nodelets", log=True, ticks=sizes), y)], (5.2, 3.6)),
    )
    rows = [
        (
            name,
            *(
                f"{v['timeToTarget']:.3f} ({v['samplesTrained'] / v['samples']:.1f})"
                for v in (found[name, n] for n in sizes)
            ),
        )
        for name in series
    ]
    manual.table(PAGE, "time-to-target", ("Seconds (epochs)", *(f"{n} nodelets" for n in sizes)), rows)
    times = [[found[name, n]["timeToTarget"] for name in series] for n in sizes]
    manual.phrase(PAGE, "HogWild! wins by {:.1f} times or more", min(min(rings) / shared for shared, *rings in times))
    manual.claim(PAGE, "more clusters are slower", all(each == sorted(each) for each in times))


def changed_features(manual: Manual) -> None:
    """They do not depend on the exchange, so the token carries nothing here."""
    files = {
        "news20, 100 real rows": "news20-100rows.gz",
        "sofia": "sofia.train",
        "cocoa": "cocoa.train",
        "a9a": "a9a.train.gz",
    }
    data: dict[str, dict[str, Any]] = {"news20 shape": {"dataset": "news20", "samples": 2000}}
    data |= {name: {"dataset": manual.data_file(f"libsvm/{file}")} for name, file in files.items()}
    periods = {name: (2, 10, 25, 50) if "100" in name else (2, 10, 25, 50, 100, 250) for name in data}
    flags = RING | {"clusters": 2, "nodelets": 2, "token": "none", "tau0": 1}
    found = measure(
        {(name, n): flags | data[name] | {"tau0": n // 2, "tau1": n} for name in data for n in periods[name]}
    )
    titles = {
        "changedFeatures": "F\u2033: changed by the holder",
        "neighbourChangedFeatures": "F\u2034: by its neighbour alone",
    }

    def curve(name: str, statistic: str) -> Series:
        runs = [found[name, n] for n in periods[name]]
        return Series(name, [run["samplesPerToken"] for run in runs], [run[statistic] for run in runs])

    x, y = Axis(PERIOD, log=True, ticks=(2, 10, 50, 250)), Axis("Features a token", log=True)
    panels = [Lines([curve(name, statistic) for name in data], x, y, title) for statistic, title in titles.items()]
    manual.plot("docs/studies/changed-features.png", Chart(panels, (9, 3.5), share_y=True))
    names = "samplesPerToken", "nonZerosPerSample", "changedFeatures", "neighbourChangedFeatures"
    rows = [(name, *(f"{found[name, 50][each]:,.0f}" for each in names)) for name in data]
    manual.table(PAGE, "changed-features", ("With `--tau1 50`", "n", "F\u2032", "F\u2033", "F\u2034"), rows)
    ours, real = (found[name, 50]["changedFeatures"] for name in ("news20 shape", "news20, 100 real rows"))
    manual.phrase(PAGE, "the synthetic shape's F\u2033 is {:.0%} of the real news20's", ours / real)


def transfers(manual: Manual) -> None:
    shapes = {"webspam": (3200, (4, 17, 50, 200, 800)), "news20": (1600, (17, 50, 200))}
    machines: dict[str, dict[str, Any]] = {"no cache": {}, "1 MiB caches": {"caches": True, "cache_size": "1MiB"}}
    found = measure(
        {
            (shape, machine, n): RING
            | SPARSE
            | flags
            | {"loop": "study", "dataset": shape, "samples": samples, "tau0": n // 2, "tau1": n}
            for shape, (samples, periods) in reversed(shapes.items())
            for machine, flags in machines.items()
            for n in periods
        }
    )
    quantities = {
        "Transfers a sample": ("transfersPerSample::total", "studyTransfersPerSample"),
        "Flops a byte": ("flopsPerByte", "studyFlopsPerByte"),
    }
    panels = []
    for label, (ours, theirs) in quantities.items():
        for shape, (_, periods) in shapes.items():
            curves = []
            for number, machine in enumerate(machines):
                runs = [found[shape, machine, n] for n in periods]
                x = [run["samplesPerToken"] for run in runs]
                curves.append(Series(f"measured, {machine}", x, [run[ours] for run in runs], colour=number))
                curves.append(Series(f"estimated, {machine}", x, [run[theirs] for run in runs], "dashed", number))
            panels.append(Lines(curves, Axis(PERIOD, log=True, ticks=periods), Axis(label, log=True), f"{shape} shape"))
    manual.plot("docs/studies/transfers.png", Chart(panels, (9, 5.6), columns=2))
    rows = [
        (
            f"`{shape}`, {machine}",
            n,
            *(f"{v[name]:,.0f}" for name in ("transfersPerSample::training", *quantities["Transfers a sample"])),
            *(f"{v[name]:.3f}" for name in quantities["Flops a byte"]),
        )
        for (shape, machine, n), v in found.items()
        if n in (17, 200)
    ]
    manual.table(
        PAGE,
        "transfers",
        ("", "n", "Training's transfers", "All transfers", "Study", "Flops a byte", "Study"),
        rows,
    )

    def over_the_estimate(shape: str, machine: str) -> list[float]:
        runs = (found[shape, machine, n] for n in (17, 200))
        return sorted(run["transfersPerSample::total"] / run["studyTransfersPerSample"] for run in runs)

    plain = [ratio for shape in ("webspam", "news20") for ratio in over_the_estimate(shape, "no cache")]
    cached = [1 / ratio for shape in ("news20", "webspam") for ratio in over_the_estimate(shape, "1 MiB caches")[::-1]]
    manual.phrase(PAGE, "too low by {:.1f} to {:.1f} times on `webspam`, and by {:.1f} to {:.1f} on `news20`", *plain)
    manual.phrase(
        PAGE, "too high: by {:.0f} to {:.0f} times on `news20`, and by {:.0f} to {:.0f} on `webspam`", *cached
    )


def tokens(manual: Manual) -> None:
    ways: dict[str, dict[str, Any]] = {"exact, tree": {"token": "sparse"}}
    ways |= {f"threshold, {way}": SPARSE | {"changes": way} for way in ("tree", "bits", "list")}
    points = {
        (name, n): RING | flags | {"tau0": n, "tau1": n, "samples": 16 * n}
        for n in (200, 17)
        for name, flags in ways.items()
    }
    points["full", 17] = RING | {"tau0": 17, "tau1": 17, "samples": 4 * 17}  # It costs the same for any n.
    found = measure({key: flags | {"dataset": "news20"} for key, flags in points.items()})
    labels = ["full" if name == "full" else f"{name}, n = {n}" for name, n in found]
    words = {
        part: [v[f"tokenWords::{part}"] / 1e6 for v in found.values()] for part in ("memory", "contexts", "posted")
    }
    manual.plot(
        "docs/studies/tokens.png",
        Chart([Bars(labels, words, Axis("Millions of words a token"), stacked=True)], (7.5, 3.4)),
    )
    exchange = {key: v["stallFraction::exchange"] * 4 * v["simSeconds"] / v["tokens"] for key, v in found.items()}
    rows = [
        (
            label,
            *(f"{v[name]:,.0f}" for name in ("visitedFeatures::total", "tokenWords::memory", "tokenWords::total")),
            f"{1e3 * seconds:,.0f}",
        )
        for label, v, seconds in zip(labels, found.values(), exchange.values(), strict=True)
    ]
    manual.table(
        PAGE, "tokens", ("Token", "Features visited", "Words of memory", "With contexts and posts", "ms"), rows
    )
    gains = sorted(exchange["threshold, tree", n] / exchange["threshold, list", n] for n in (17, 200))
    manual.phrase(PAGE, "{:.1f} to {:.1f} times as fast", *gains)
    memory = {key: values["tokenWords::memory"] for key, values in found.items()}
    fewer = all(memory["threshold, bits", n] < memory["threshold, tree", n] for n in (17, 200))
    manual.claim(PAGE, "the flat bits move fewer words", fewer)
    others = [values["tokenWords::total"] / values["tokenWords::memory"] - 1 for values in found.values()]
    manual.phrase(PAGE, "contexts and posts are {:.0f} to {:.0f} times the memory's", min(others), max(others))


def hogwild(manual: Manual) -> None:
    """The study's own loop, with one shared model."""
    job = {"loop": "study", "samples": 400, "epochs": 1}
    found = measure({shape: job | {"dataset": shape} for shape in ("covtype", "webspam", "rcv1", "news20")})
    excess = (v["transfersPerSample::training"] / (8 * v["nonZerosPerSample"] + 9) - 1 for v in found.values())
    manual.claim(PAGE, "Holds: exactly that", max(map(abs, excess)) < 1e-9)
    shares, flops = ([values[name] for values in found.values()] for name in ("atomicShare", "flopsPerByte"))
    manual.phrase(PAGE, "and {:.0%} to {:.0%} on four shapes", min(shares), max(shares))
    manual.phrase(PAGE, "It does {:.3f} to {:.3f}. The study counts", min(flops), max(flops))


def whole_epoch(manual: Manual) -> None:
    """Tokens over all of the news20 shape. A full token's cost is constant, so its run is shorter."""
    job = {"nodelets": 64, "dataset": "news20", "algorithm": "hogwild++", "clusters": 8, "epochs": 1}
    ways: dict[str, dict[str, Any]] = {
        "--token sparse --tau1 17 --threshold 1e-4": SPARSE | {"tau1": 17},
        "--token sparse": {"token": "sparse"},
        "--token full --samples 1600": {"token": "full", "samples": 1600},
    }
    found = measure({typed: job | flags for typed, flags in ways.items()})
    names = "tokens", "changedFeatures", "visitedFeatures::total", "tokenWords::memory", "tokenWords::total"
    columns = "Further flags", "Tokens", "F\u2033", "Features visited", "Words of memory", "With contexts and posts"
    rows = [(f"`{typed}`", *(f"{values[name]:,.0f}" for name in names)) for typed, values in found.items()]
    manual.table(PAGE, "whole epoch", columns, rows)
    frequent, usual, full = found.values()
    words = "tokenWords::memory", "tokenWords::total"
    savings = (full[name] / frequent[name] for name in words)
    manual.phrase(PAGE, "moves {:.1f} times fewer words of memory than a full one, and {:.1f} times fewer", *savings)
    manual.claim(PAGE, "At the defaults, the full token wins", all(usual[name] > full[name] for name in words))
    manual.phrase(PAGE, "a sparse one moves {:.0%} to {:.0%} more", *sorted(usual[n] / full[n] - 1 for n in words))
    visits = usual["visitedFeatures::total"] / usual["changedFeatures"]
    manual.phrase(PAGE, "a token visits {:.0f} times F\u2033", visits)


def run(manual: Manual) -> None:
    for part in (hogwild, tokens, transfers, time_to_target, changed_features):
        part(manual)
