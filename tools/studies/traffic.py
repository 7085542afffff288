"""Measures docs/studies/traffic.md: HogWild++'s traffic, beside Kogge's estimates.

A `period` is the number of samples that a cluster trains between two of its tokens, which the page calls n.
"""

from collections.abc import Mapping
from typing import NamedTuple

from archsim.report.charts import Axis, Bars, Chart, Lines, Series
from tools.manual import Manual
from tools.measuring import Values, measure
from tools.studies.common import Flags, epochs_trained
from tools.units import MS_PER_SECOND


class Shape(NamedTuple):
    """The size to which a synthetic shape is cut, and the periods with which it is run."""

    samples: int
    periods: tuple[int, ...]


PAGE = "docs/studies/traffic.md"
CLUSTERS = 4
RING: Flags = {"algorithm": "hogwild++", "nodelets": 16, "clusters": CLUSTERS, "epochs": 1}
SPARSE: Flags = {"token": "sparse", "threshold": 1e-4}
TARGET_OBJECTIVE = 1300
SHORT_PERIOD = 17
LONG_PERIOD = 200
PERIOD_LABEL = "Samples between tokens, n"
F1 = "F\N{PRIME}"
F2 = "F\N{DOUBLE PRIME}"
F3 = "F\N{TRIPLE PRIME}"
MILLION = 1e6

# The runs of the section "Transfers and flops".
SHAPES = {"webspam": Shape(3200, (4, 17, 50, 200, 800)), "news20": Shape(1600, (17, 50, 200))}
MACHINES: dict[str, Flags] = {"no cache": {}, "1 MiB caches": {"caches": True, "cache_size": "1MiB"}}


def _every(period: int) -> Flags:
    """Returns the flags that make a cluster train `period` samples per token, half of them as the holder."""
    return {"tau0": period // 2, "tau1": period}


def _whole_numbers(values: Values, *statistics: str) -> list[str]:
    return [f"{values[name]:,.0f}" for name in statistics]


def time_to_target(manual: Manual) -> None:
    """Measures the section "Time to a target"."""
    job: Flags = {
        "dataset": "news20",
        "samples": 2000,
        "epochs": 8,
        "target_objective": TARGET_OBJECTIVE,
        "evaluations": 16,
        "sample_placement": "by-feature",
        "model_placement": "hashed",
    }
    algorithms: dict[str, Flags] = {"HogWild!": {}}
    for clusters in (2, 4, 8):
        algorithms[f"HogWild++, {clusters} clusters"] = SPARSE | {"algorithm": "hogwild++", "clusters": clusters}
    sizes = 8, 16, 32, 64
    found = measure(
        {(name, size): job | flags | {"nodelets": size} for name, flags in algorithms.items() for size in sizes}
    )

    curves = [Series(name, sizes, [found[name, size]["timeToTarget"] for size in sizes]) for name in algorithms]
    x = Axis("Nodelets", log=True, ticks=sizes)
    y = Axis(f"Simulated seconds to an objective of {TARGET_OBJECTIVE:,}", log=True)
    manual.plot("docs/studies/time-to-target.png", Chart([Lines(curves, x, y)], (5.2, 3.6)))

    def cell(values: Values) -> str:
        return f"{values['timeToTarget']:.3f} ({epochs_trained(values):.1f})"

    rows = [(name, *(cell(found[name, size]) for size in sizes)) for name in algorithms]
    manual.table(PAGE, "time-to-target", ("Algorithm", *(f"{size} nodelets" for size in sizes)), rows)
    times_by_size = [[found[name, size]["timeToTarget"] for name in algorithms] for size in sizes]
    leads = [min(with_clusters) / shared_model for shared_model, *with_clusters in times_by_size]
    manual.phrase(PAGE, "HogWild! wins by {:.1f} times or more", min(leads))
    manual.claim(PAGE, "more clusters are slower", all(times == sorted(times) for times in times_by_size))


def changed_features(manual: Manual) -> None:
    """Measures how many features a cluster and its neighbour change between tokens.

    Those counts do not depend on the exchange, so the token carries nothing here.
    """
    synthetic = "news20 shape"
    real = "news20, 100 real rows"
    files = {real: "news20-100rows.gz", "sofia": "sofia.train", "cocoa": "cocoa.train", "a9a": "a9a.train.gz"}
    data: dict[str, Flags] = {synthetic: {"dataset": "news20", "samples": 2000}}
    data |= {name: {"dataset": manual.data_file(f"libsvm/{file}")} for name, file in files.items()}
    periods = {name: [2, 10, 25, 50, 100, 250] for name in data}
    periods[real] = [2, 10, 25, 50]  # Each of the two clusters has only 50 rows.
    job = RING | {"clusters": 2, "nodelets": 2, "token": "none"}
    found = measure({(name, period): job | data[name] | _every(period) for name in data for period in periods[name]})

    def curve(name: str, statistic: str) -> Series:
        runs = [found[name, period] for period in periods[name]]
        return Series(name, [run["samplesPerToken"] for run in runs], [run[statistic] for run in runs])

    titles = {
        "changedFeatures": f"{F2}: changed by the holder",
        "neighbourChangedFeatures": f"{F3}: changed only by its neighbour",
    }
    x = Axis(PERIOD_LABEL, log=True, ticks=(2, 10, 50, 250))
    y = Axis("Features per token", log=True)
    panels = [Lines([curve(name, statistic) for name in data], x, y, title) for statistic, title in titles.items()]
    manual.plot("docs/studies/changed-features.png", Chart(panels, (9, 3.5), share_y=True))

    tabulated = {name: found[name, 50] for name in data}
    statistics = "samplesPerToken", "nonZerosPerSample", "changedFeatures", "neighbourChangedFeatures"
    rows = [(name, *_whole_numbers(values, *statistics)) for name, values in tabulated.items()]
    manual.table(PAGE, "changed-features", ("Data", "n", F1, F2, F3), rows)
    share = tabulated[synthetic]["changedFeatures"] / tabulated[real]["changedFeatures"]
    manual.phrase(PAGE, f"the shape's {F2} is {{:.0%}} of the real news20's", share)


def transfers(manual: Manual) -> None:
    """Measures the section "Transfers and flops"."""
    points = {}
    for name, shape in reversed(SHAPES.items()):
        job = RING | SPARSE | {"loop": "study", "dataset": name, "samples": shape.samples}
        for machine, flags in MACHINES.items():
            for period in shape.periods:
                points[name, machine, period] = job | flags | _every(period)
    found = measure(points)
    _plot_transfers(manual, found)

    rows = [
        (
            f"`{name}`, {machine}",
            period,
            *_whole_numbers(
                values, "transfersPerSample::training", "transfersPerSample::total", "studyTransfersPerSample"
            ),
            f"{values['flopsPerByte']:.3f}",
            f"{values['studyFlopsPerByte']:.3f}",
        )
        for (name, machine, period), values in found.items()
        if period in (SHORT_PERIOD, LONG_PERIOD)
    ]
    columns = (
        "Shape and caches",
        "n",
        "Transfers of training",
        "All transfers",
        "Estimated transfers",
        "Flops per byte",
        "Estimated flops per byte",
    )
    manual.table(PAGE, "transfers", columns, rows)

    def measured_over_estimate(name: str, machine: str) -> list[float]:
        runs = (found[name, machine, period] for period in (SHORT_PERIOD, LONG_PERIOD))
        return [run["transfersPerSample::total"] / run["studyTransfersPerSample"] for run in runs]

    too_low = {name: sorted(measured_over_estimate(name, "no cache")) for name in SHAPES}
    too_high = {name: sorted(1 / ratio for ratio in measured_over_estimate(name, "1 MiB caches")) for name in SHAPES}
    template = "too low by {:.1f} to {:.1f} times on `webspam`, and by {:.1f} to {:.1f} times on `news20`"
    manual.phrase(PAGE, template, *too_low["webspam"], *too_low["news20"])
    template = "too high by {:.0f} to {:.0f} times on `news20`, and by {:.0f} to {:.0f} times on `webspam`"
    manual.phrase(PAGE, template, *too_high["news20"], *too_high["webspam"])


def _plot_transfers(manual: Manual, found: Mapping[tuple[str, str, int], Values]) -> None:
    quantities = {  # The measured statistic, and Kogge's estimate of it.
        "Transfers per sample": ("transfersPerSample::total", "studyTransfersPerSample"),
        "Flops per byte": ("flopsPerByte", "studyFlopsPerByte"),
    }
    panels = []
    for label, (measured, estimated) in quantities.items():
        for name, shape in SHAPES.items():
            curves = []
            for colour, machine in enumerate(MACHINES):
                runs = [found[name, machine, period] for period in shape.periods]
                periods = [run["samplesPerToken"] for run in runs]
                curves.append(Series(f"measured, {machine}", periods, [run[measured] for run in runs], colour=colour))
                curves.append(
                    Series(f"estimated, {machine}", periods, [run[estimated] for run in runs], "dashed", colour)
                )
            x = Axis(PERIOD_LABEL, log=True, ticks=shape.periods)
            panels.append(Lines(curves, x, Axis(label, log=True), f"{name} shape"))
    manual.plot("docs/studies/transfers.png", Chart(panels, (9, 5.6), columns=2))


def _exchange_seconds(values: Values) -> float:
    """Returns the mean time of one exchange, from the share of the clusters' time that the exchanges took."""
    return values["stallFraction::exchange"] * CLUSTERS * values["simSeconds"] / values["tokens"]


def tokens(manual: Manual) -> None:
    """Measures the first table of the section "Sparse against full"."""

    def first_tokens(count: int, period: int) -> Flags:
        return RING | {"dataset": "news20", "tau0": period, "tau1": period, "samples": count * period}

    kinds: dict[str, Flags] = {"exact, tree": {"token": "sparse"}}
    kinds |= {f"threshold, {marks}": SPARSE | {"changes": marks} for marks in ("tree", "bits", "list")}
    periods = LONG_PERIOD, SHORT_PERIOD
    points = {
        f"{kind}, n = {period}": first_tokens(16, period) | flags for period in periods for kind, flags in kinds.items()
    }
    points["full"] = first_tokens(4, SHORT_PERIOD)  # Every full token costs the same, whatever the period.
    found = measure(points)

    words = {
        part: [values[f"tokenWords::{part}"] / MILLION for values in found.values()]
        for part in ("memory", "contexts", "posted")
    }
    bars = Bars(list(found), words, Axis("Millions of words per token"), stacked=True)
    manual.plot("docs/studies/tokens.png", Chart([bars], (7.5, 3.4)))
    rows = [
        (
            label,
            *_whole_numbers(values, "visitedFeatures::total", "tokenWords::memory", "tokenWords::total"),
            f"{MS_PER_SECOND * _exchange_seconds(values):,.0f}",
        )
        for label, values in found.items()
    ]
    manual.table(PAGE, "tokens", ("Token", "Features visited", "Words of memory", "All words", "ms per exchange"), rows)

    def tree_against(marks: str) -> list[tuple[Values, Values]]:
        return [
            (found[f"threshold, tree, n = {period}"], found[f"threshold, {marks}, n = {period}"]) for period in periods
        ]

    gains = sorted(_exchange_seconds(tree) / _exchange_seconds(listed) for tree, listed in tree_against("list"))
    manual.phrase(PAGE, "the list is {:.1f} to {:.1f} times as fast", *gains)
    fewer = all(bits["tokenWords::memory"] < tree["tokenWords::memory"] for tree, bits in tree_against("bits"))
    manual.claim(PAGE, "the flat bits move fewer words", fewer)
    ratios = [values["tokenWords::total"] / values["tokenWords::memory"] - 1 for values in found.values()]
    manual.phrase(PAGE, "posted operations move {:.0f} to {:.0f} times as many words", min(ratios), max(ratios))


def hogwild(manual: Manual) -> None:
    """Checks Kogge's estimates for HogWild!, by running the loop that they describe on one shared model."""
    job: Flags = {"loop": "study", "samples": 400, "epochs": 1}
    runs = measure({shape: job | {"dataset": shape} for shape in ("covtype", "webspam", "rcv1", "news20")}).values()
    errors = [run["transfersPerSample::training"] / (8 * run["nonZerosPerSample"] + 9) - 1 for run in runs]
    manual.claim(PAGE, "Holds | The count is exact", max(map(abs, errors)) < 1e-9)
    shares = [run["atomicShare"] for run in runs]
    manual.phrase(PAGE, "atomics make {:.0%} to {:.0%} of the transfers on four shapes", min(shares), max(shares))
    flops = [run["flopsPerByte"] for run in runs]
    manual.phrase(PAGE, "It does {:.3f} to {:.3f} flops per byte", min(flops), max(flops))


def whole_epoch(manual: Manual) -> None:
    """Measures the section "A whole epoch", in which each sparse run takes some minutes."""
    job: Flags = {"nodelets": 64, "dataset": "news20", "algorithm": "hogwild++", "clusters": 8, "epochs": 1}
    kinds: dict[str, Flags] = {
        "--token sparse --tau1 17 --threshold 1e-4": SPARSE | {"tau1": 17},
        "--token sparse": {"token": "sparse"},
        "--token full --samples 1600": {"token": "full", "samples": 1600},  # Every full token costs the same.
    }
    found = measure({typed: job | flags for typed, flags in kinds.items()})
    words = "tokenWords::memory", "tokenWords::total"
    statistics = "tokens", "changedFeatures", "visitedFeatures::total", *words
    columns = "Further flags", "Tokens in the run", F2, "Features visited", "Words of memory", "All words"
    rows = [(f"`{typed}`", *_whole_numbers(values, *statistics)) for typed, values in found.items()]
    manual.table(PAGE, "whole epoch", columns, rows)

    frequent, default, full = found.values()
    savings = [full[name] / frequent[name] for name in words]
    manual.phrase(PAGE, "moves {:.1f} times fewer words of memory than a full one, and {:.1f} times fewer", *savings)
    manual.claim(PAGE, "At the defaults, the full token wins", all(default[name] > full[name] for name in words))
    excesses = sorted(default[name] / full[name] - 1 for name in words)
    manual.phrase(PAGE, "a sparse one moves {:.0%} to {:.0%} more", *excesses)
    visits = default["visitedFeatures::total"] / default["changedFeatures"]
    manual.phrase(PAGE, f"a token visits {{:.0f}} times {F2}", visits)


def run(manual: Manual) -> None:
    """Measures the page, except for its last table."""
    hogwild(manual)
    tokens(manual)
    transfers(manual)
    time_to_target(manual)
    changed_features(manual)  # It goes last, because it ends the study if other people's data is absent.
