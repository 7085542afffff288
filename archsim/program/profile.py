"""Where threads' time and migrations went, from a process's counters."""

import math
import re
from collections import Counter
from pathlib import Path

import numpy as np

from archsim.stats.kinds import Window

# What a thread can be doing. These are the first rows of the counter threadTicks, in the order of process.pxd.
DOINGS = ("running", "memory", "migrating", "queueing", "synchronizing")
_ALIVE = 6  # The row of process.pxd's ALIVE.


def thread_time(window: Window) -> dict[str, float]:
    """Returns the seconds that all threads together spent in each of DOINGS, and their "total"."""
    ticks = dict(zip(DOINGS, window.counters["threadTicks"].tolist(), strict=False))
    ticks["total"] = sum(ticks.values())
    seconds_per_tick = float(window.owner.simulation.tick)
    return {name: count * seconds_per_tick for name, count in ticks.items()}


def thread_life(window: Window) -> float:
    """Returns the seconds that all threads together were alive, less their waits for their children."""
    return float(window.counters["threadTicks"][_ALIVE] * float(window.owner.simulation.tick))


def phase_time(window: Window) -> dict[str, float]:
    """Returns the parts of `thread_life` that were spent in each phase, and their "total"."""
    seconds = window.counters["phaseTicks"] * float(window.owner.simulation.tick)
    parts = dict(zip(window.owner.phase_names, seconds.tolist(), strict=True))
    return parts | {"total": sum(parts.values())}


def peak_threads(window: Window) -> float:
    """Returns the most threads that were alive at once, or nan if the window began in a release that did not count."""
    peak = window["peakThreads"]
    return peak if math.isnan(peak) else int(peak)


def migrations_by_line(window: Window) -> dict[str, float]:
    """Returns the migrations that each line of the kernels caused, under names such as "sgd:42"."""
    counts = window.counters["sourceMigrations"][1:]  # They are counted by the pc after the instruction.
    source = window.owner.process.interpreter.program.source
    lines: Counter[tuple[str, int]] = Counter()
    for pc in np.flatnonzero(counts).tolist():
        file = re.sub(r"\W", "_", Path(source[pc].file).stem, flags=re.ASCII)  # It becomes part of a statistic's name.
        lines[file, source[pc].line] += int(counts[pc])
    return {f"{file}:{line}": count for (file, line), count in sorted(lines.items())}
