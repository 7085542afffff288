"""Says, before it starts, that a run word by word will take long."""

import sys

import numpy as np

from archsim.cluster.graph.buffers import Use
from archsim.cluster.graph.tasks import MAX_FIRINGS, TaskKind, TaskRole
from archsim.cluster.run.lowered import LoweredGraph
from archsim.core.arrays import Rows

LONG = 600  # Seconds of real time.
# Roughly the real time that it takes to simulate these, on the computer of docs/performance.md.
SECONDS_PER_WORD = 2e-7
SECONDS_PER_MOVED_WORD = 7e-8
SECONDS_PER_FLOP = 8e-9
_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}


def host_seconds(graph: LoweredGraph, uses: Rows) -> float:
    """Returns an estimate of the real time that it takes to simulate these uses of words on nodelets."""
    tasks = graph.tasks[uses["task"]]
    only_moved = (tasks["kind"] == TaskKind.TRANSFER) & (uses["how"] != Use.ADDS)
    seconds_per_word = np.select(
        [uses["how"] == Use.CHECKS, uses["how"] == Use.SPENDS, only_moved],
        [0, SECONDS_PER_FLOP, SECONDS_PER_MOVED_WORD],
        default=SECONDS_PER_WORD,
    )
    # Each part touches one block, so a task with more parts than blocks goes over its words several times.
    passes = np.where(uses["blocks"] > 0, tasks["parts"] / np.maximum(uses["blocks"], 1), 1)
    iterations = np.minimum(tasks["repeat"], _required_iterations(graph))
    return float((seconds_per_word * uses["words"] * passes * iterations).sum())


def warn_if_long(graph: LoweredGraph, uses: Rows) -> None:
    """Prints how long the run will take, and a quicker way, if these uses of words on nodelets make it long."""
    seconds = host_seconds(graph, uses)
    if seconds > LONG:
        time = next(f"{seconds / length:,.0f} {unit}" for unit, length in _UNITS.items() if seconds > 2 * length)
        print(
            f"archsim: nodelets run this word by word, so all of it takes roughly {time}. Ctrl-C stops it. A "
            "small model measures the rate of summation, and cluster.py --sum-rate runs the full size in seconds",
            file=sys.stderr,
            flush=True,
        )


def _required_iterations(graph: LoweredGraph) -> int:
    """Returns the most iterations that a required task runs or waits for. The other tasks stop about then too."""
    tasks = graph.tasks
    waits = graph.waits
    required = tasks["role"] == TaskRole.REQUIRED
    runs = tasks["repeat"] * np.where(tasks["kind"] == TaskKind.COLLECTIVE, tasks["parts"], 1)
    waits_for_a_count = required[waits["task"]] & (waits["scale"] == 0) & (waits["offset"] < MAX_FIRINGS)
    return int(max(runs[required].max(initial=1), waits["offset"][waits_for_a_count].max(initial=1)))
