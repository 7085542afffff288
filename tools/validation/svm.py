"""Compares what HogWild! and the other variants of SGD learn with liblinear's optimum, on whole data sets."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_files
from sklearn.svm import LinearSVC

from tools.manual import Manual
from tools.measuring import measure
from tools.units import MS_PER_SECOND
from tools.validation.common import print_table


class DataSet(NamedTuple):
    """The paths of a data set's two LIBSVM files, and the quality of liblinear's model of that data."""

    train: str
    test: str
    optimum: float  # The least objective.
    test_accuracy: float


class Variant(NamedTuple):
    """A run, with the share by which its objective may exceed the optimum."""

    data: str
    flags: Mapping[str, object]
    allowed_excess: float | None  # None for a run that must fail to learn.


PAGE = "docs/svm.md"
# The braces stand for train or test.
FILES = {"a9a": "a9a.{}.gz", "cocoa": "cocoa.{}", "sofia": "sofia.{}", "agaricus": "agaricus.{}"}
THREADS = [("a9a", 64), ("cocoa", 64), ("sofia", 1), ("sofia", 512)]
PLACEMENTS = ("owner", "by-feature")
# Each machine's flags, and the least gain by feature that the validation accepts.
LEAST_GAINS: dict[str, tuple[dict[str, object], float]] = {
    "8 nodelets of `emu-chick`": ({"machine": "emu-chick"}, 3.5),
    "24 nodelets of `emu-design`": ({"machine": "emu-design", "nodelets": 24}, 10),
}
FAILED_EXCESS = 0.5  # A run whose objective exceeds the optimum by more than this has failed to learn.
RING = {"algorithm": "hogwild++", "nodelets": 10, "clusters": 10, "epochs": 100}
VARIANTS = [
    Variant("cocoa", RING | {"token": "full"}, 0.05),
    Variant("cocoa", RING | {"token": "sparse"}, 0.05),
    Variant("cocoa", RING | {"token": "none"}, None),
    Variant("a9a", {"algorithm": "hogwild"}, 0.03),
    Variant("a9a", {"algorithm": "locked"}, 0.03),
    Variant("a9a", {"algorithm": "minibatch"}, 0.03),
    Variant("a9a", {"algorithm": "buckwild", "bits": 16}, 0.03),
    Variant("a9a", {"algorithm": "buckwild", "bits": 8}, 0.1),
]


def liblinear(train: str, test: str) -> DataSet:
    """Solves the SVM's problem (hinge loss, C = 1, no bias) with liblinear, by way of scikit-learn."""
    rows, labels, test_rows, test_labels = load_svmlight_files([train, test])
    rows.indices = rows.indices.astype("i4")  # liblinear takes only 32-bit indices.
    rows.indptr = rows.indptr.astype("i4")
    solver = LinearSVC(loss="hinge", fit_intercept=False, dual=True, tol=1e-6, max_iter=10**6, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # A solver that has not converged gives no optimum.
        weights = solver.fit(rows, labels > 0).coef_[0]
    margins = np.where(labels > 0, 1, -1) * (rows @ weights)
    objective = weights @ weights / 2 + (1 - margins).clip(min=0).sum()
    is_right = (test_rows @ weights > 0) == (test_labels > 0)
    return DataSet(train, test, float(objective), float(is_right.mean()))


def run(manual: Manual) -> None:
    """Writes the tables of the section "How well it learns"."""
    data = {}
    for name, pattern in FILES.items():
        train = manual.data_file(f"libsvm/{pattern.format('train')}")
        test = manual.data_file(f"libsvm/{pattern.format('test')}")
        data[name] = liblinear(str(train), str(test))
    _compare_threads(manual, data)
    _compare_variants(manual, data)
    _compare_placements(manual, data)


def time_placements(manual: Manual) -> None:
    """Writes the table of the section "The best program"."""
    job = {"dataset": "news20", "samples": 2048, "epochs": 1}
    found = measure(
        {
            (name, placement): job | machine | {"sample_placement": placement}
            for name, (machine, _) in LEAST_GAINS.items()
            for placement in PLACEMENTS
        }
    )
    rows = []
    for name, (_, least_gain) in LEAST_GAINS.items():
        default, placed = (found[name, placement] for placement in PLACEMENTS)
        gain = default["simSeconds"] / placed["simSeconds"]
        change = placed["objective"] / default["objective"] - 1
        manual.require(gain >= least_gain and abs(change) <= 0.01, f"by-feature gains only {gain:.1f} times on {name}")
        times = (f"{values['simSeconds'] * MS_PER_SECOND:.1f}" for values in (default, placed))
        rows.append((name, *times, f"{gain:.1f}", f"{change:+.2%}"))
    columns = "Machine", "ms by default", "ms by feature", "Gain", "Change of the objective"
    print_table(columns, rows)
    manual.table(PAGE, "placements", columns, rows)


def _compare_placements(manual: Manual, data: Mapping[str, DataSet]) -> None:
    found = measure(
        {
            (name, placement): {"dataset": each.train, "test": each.test, "sample_placement": placement}
            for name, each in data.items()
            for placement in PLACEMENTS
        }
    )
    rows = []
    for name in data:
        default, placed = (found[name, placement] for placement in PLACEMENTS)
        manual.require(placed["testAccuracy"] > default["testAccuracy"] - 0.005, f"by feature, {name} is learnt worse")
        cells = (f"{values['objective']:,.1f} ({values['testAccuracy']:.1%})" for values in (default, placed))
        rows.append((name, *cells, f"{default['simSeconds'] / placed['simSeconds']:.1f}"))
    columns = "Data", "Objective (test accuracy) by default", "By feature", "Gain in speed"
    print_table(columns, rows)
    manual.table(PAGE, "learning by feature", columns, rows)


def _compare_threads(manual: Manual, data: Mapping[str, DataSet]) -> None:
    found = measure(
        {
            (name, threads): {"dataset": data[name].train, "test": data[name].test, "threads": threads}
            for name, threads in THREADS
        }
    )
    columns = "Data", "Threads", "Objective", "Test accuracy", "liblinear's objective", "liblinear's test accuracy"
    rows = [
        (
            name,
            threads,
            f"{values['objective']:,.2f}",
            f"{values['testAccuracy']:.1%}",
            f"{data[name].optimum:,.2f}",
            f"{data[name].test_accuracy:.1%}",
        )
        for (name, threads), values in found.items()
    ]
    print_table(columns, rows)
    manual.table(PAGE, "threads", columns, rows)


def _compare_variants(manual: Manual, data: Mapping[str, DataSet]) -> None:
    found = measure({number: {"dataset": data[each.data].train, **each.flags} for number, each in enumerate(VARIANTS)})
    rows = []
    for variant, values in zip(VARIANTS, found.values(), strict=True):
        objective = values["objective"]
        excess = objective / data[variant.data].optimum - 1
        typed = " ".join(f"--{flag} {setting}" for flag, setting in variant.flags.items())
        if variant.allowed_excess is None:
            manual.require(excess > FAILED_EXCESS, f"{typed} should fail to learn, but ends only {excess:.1%} too high")
        else:
            manual.require(excess <= variant.allowed_excess, f"{typed} ends {excess:.1%} too high")
        rows.append((variant.data, f"`{typed}`", f"{objective:,.1f}", f"{excess:.1%}", f"{values['simSeconds']:.2f}"))
    columns = "Data", "Flags", "Objective", "Above the optimum", "Simulated seconds"
    print_table(columns, rows)
    manual.table(PAGE, "variants", columns, rows)
