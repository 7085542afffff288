"""The SGD variants against liblinear's optimum, at full size."""

from concurrent.futures import ProcessPoolExecutor
from typing import Any

import archsim
from tools.validation.dram import SHARED

OPTIMA = {"cocoa.train": 228.13, "a9a.train.gz": 11_433.8}
_RING = {"algorithm": "hogwild++", "nodelets": 10, "clusters": 10, "epochs": 100}
CASES: list[tuple[str, dict[str, Any], float | None]] = [  # With the excess that is allowed, or None for at least 50%.
    ("cocoa.train", _RING | {"token": "full"}, 0.05),
    ("cocoa.train", _RING | {"token": "sparse"}, 0.05),
    ("cocoa.train", _RING | {"token": "none"}, None),
    ("a9a.train.gz", {"algorithm": "hogwild"}, 0.03),
    ("a9a.train.gz", {"algorithm": "locked"}, 0.03),
    ("a9a.train.gz", {"algorithm": "minibatch"}, 0.03),
    ("a9a.train.gz", {"algorithm": "buckwild", "bits": 16}, 0.03),
    ("a9a.train.gz", {"algorithm": "buckwild", "bits": 8}, 0.1),
]


def _run(number: int) -> tuple[float, float]:
    name, flags, _ = CASES[number]
    values = archsim.run(dataset=SHARED / "data" / "libsvm" / name, **flags)
    return values["system.workload.objective"], values["simSeconds"]


def report() -> bool:
    print("| Data | Flags | Objective | Above the optimum | Simulated seconds |\n" + "|---" * 5 + "|")
    met = True
    with ProcessPoolExecutor() as pool:
        for (name, flags, allowed), (value, seconds) in zip(CASES, pool.map(_run, range(len(CASES))), strict=True):
            excess = value / OPTIMA[name] - 1
            met &= excess > 0.5 if allowed is None else excess <= allowed
            typed = " ".join(f"--{flag} {setting}" for flag, setting in flags.items())
            print(f"| {name.partition('.')[0]} | `{typed}` | {value:,.1f} | {excess:.1%} | {seconds:.2f} |", flush=True)
    return met
