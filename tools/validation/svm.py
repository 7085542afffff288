"""HogWild! and the other variants of SGD against liblinear's optimum, at full size."""

import warnings
from typing import Any, NamedTuple

from sklearn.datasets import load_svmlight_files
from sklearn.svm import LinearSVC

from tools.manual import Manual
from tools.measuring import measure
from tools.validation.common import print_table

PAGE = "docs/svm.md"
FILES = {"a9a": "a9a.{}.gz", "cocoa": "cocoa.{}", "sofia": "sofia.{}"}
THREADS = [("a9a", 64), ("cocoa", 64), ("sofia", 1), ("sofia", 512)]
_RING = {"algorithm": "hogwild++", "nodelets": 10, "clusters": 10, "epochs": 100}
VARIANTS: list[tuple[str, dict[str, Any], float | None]] = [  # With the excess allowed, or None for at least 50%.
    ("cocoa", _RING | {"token": "full"}, 0.05),
    ("cocoa", _RING | {"token": "sparse"}, 0.05),
    ("cocoa", _RING | {"token": "none"}, None),
    ("a9a", {"algorithm": "hogwild"}, 0.03),
    ("a9a", {"algorithm": "locked"}, 0.03),
    ("a9a", {"algorithm": "minibatch"}, 0.03),
    ("a9a", {"algorithm": "buckwild", "bits": 16}, 0.03),
    ("a9a", {"algorithm": "buckwild", "bits": 8}, 0.1),
]


class Optimum(NamedTuple):
    objective: float
    test_accuracy: float


def liblinear(train: str, test: str) -> Optimum:
    """With the hinge loss, C = 1 and no bias, by way of scikit-learn."""
    rows, labels, test_rows, test_labels = load_svmlight_files([train, test])
    rows.indices, rows.indptr = rows.indices.astype("i4"), rows.indptr.astype("i4")
    solver = LinearSVC(loss="hinge", fit_intercept=False, dual=True, tol=1e-6, max_iter=10**6, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # A solver that has not converged gives no optimum.
        weights = solver.fit(rows, labels > 0).coef_[0]
    margins = (2 * (labels > 0) - 1) * (rows @ weights)
    objective = weights @ weights / 2 + (1 - margins).clip(min=0).sum()
    return Optimum(float(objective), float(((test_rows @ weights > 0) == (test_labels > 0)).mean()))


def run(manual: Manual) -> None:
    files = {
        name: [str(manual.data_file(f"libsvm/{pattern.format(part)}")) for part in ("train", "test")]
        for name, pattern in FILES.items()
    }
    optima = {name: liblinear(*paths) for name, paths in files.items()}

    found = measure(
        {(name, n): {"dataset": files[name][0], "test": files[name][1], "threads": n} for name, n in THREADS}
    )
    columns = ["Data", "Threads", "Objective", "Test accuracy", "liblinear's objective", "Its test accuracy"]
    rows: list[tuple[object, ...]] = [
        (
            name,
            threads,
            f"{values['objective']:,.2f}",
            f"{values['testAccuracy']:.1%}",
            f"{optima[name].objective:,.2f}",
            f"{optima[name].test_accuracy:.1%}",
        )
        for (name, threads), values in found.items()
    ]
    print_table(columns, rows)
    manual.table(PAGE, "threads", columns, rows)

    runs = measure({number: {"dataset": files[name][0], **flags} for number, (name, flags, _) in enumerate(VARIANTS)})
    columns, rows = ["Data", "Flags", "Objective", "Above the optimum", "Simulated seconds"], []
    for (name, flags, allowed), values in zip(VARIANTS, runs.values(), strict=True):
        excess = values["objective"] / optima[name].objective - 1
        typed = " ".join(f"--{flag} {setting}" for flag, setting in flags.items())
        manual.require(excess > 0.5 if allowed is None else excess <= allowed, f"{typed} ends {excess:.1%} too high")
        rows.append((name, f"`{typed}`", f"{values['objective']:,.1f}", f"{excess:.1%}", f"{values['simSeconds']:.2f}"))
    print_table(columns, rows)
    manual.table(PAGE, "variants", columns, rows)
