"""Says, before it starts, that a run word by word will take long."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.buffers import Use
from archsim.cluster.graph.tasks import TaskKind, TaskRole
from archsim.cluster.run.lowering import Lowered

LONG = 600  # Seconds.
# What they cost the host of docs/performance.md, roughly.
SECONDS_A_WORD, SECONDS_A_MOVED_WORD, SECONDS_A_FLOP = 2e-7, 7e-8, 8e-9


def host_seconds(lowered: Lowered, uses: NDArray[Any]) -> float:
    """A task that the run does not wait for is counted only as often as any that it does."""
    tasks, waits = lowered.tasks, lowered.waits
    required = tasks["role"] == TaskRole.REQUIRED
    fixed = waits["offset"][required[waits["task"]] & (waits["scale"] == 0) & (waits["offset"] < 2**40)]
    most = max(
        (tasks["repeat"] * np.where(tasks["kind"] == TaskKind.COLLECTIVE, tasks["parts"], 1))[required].max(initial=1),
        fixed.max(initial=1),
    )
    own = tasks[uses["task"]]
    moved = (own["kind"] == TaskKind.TRANSFER) & (uses["how"] != Use.ADDS)
    cost = np.select([uses["how"] == Use.SPENDS, moved], [SECONDS_A_FLOP, SECONDS_A_MOVED_WORD], SECONDS_A_WORD)
    turns = np.where(uses["blocks"] > 0, own["parts"] / np.maximum(uses["blocks"], 1), 1)
    return float((cost * (uses["how"] != Use.CHECKS) * uses["words"] * turns * np.minimum(own["repeat"], most)).sum())


def warn_if_long(lowered: Lowered, uses: NDArray[Any]) -> None:
    if (seconds := host_seconds(lowered, uses)) > LONG:
        units = (("days", 86_400), ("hours", 3600), ("minutes", 60))
        time = next(f"{seconds / length:,.0f} {unit}" for unit, length in units if seconds > 2 * length)
        print(
            f"archsim: nodelets run this word by word, so all of it takes roughly {time}. Ctrl-C stops it. A "
            "small model measures the rate of summation, and cluster.py --sum-rate runs the full size in seconds",
            file=sys.stderr,
            flush=True,
        )
