"""Runs the points of a study or a validation, as a sweep runs its own."""

import sys
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from archsim import run
from archsim.core.errors import ArchsimError
from archsim.sweep.processes import Failure, in_processes, usable_cores
from archsim.sweep.progress import SweepProgress

K = TypeVar("K")
Values = dict[str, float]


def _run(flags: Mapping[str, Any]) -> Values:
    return {name.removeprefix("system.").removeprefix("workload."): value for name, value in run(**flags).items()}


def measure(points: Mapping[K, Mapping[str, Any]]) -> dict[K, Values]:
    """Each point is the keywords of `archsim.run`. The statistics lose their 'system.' and 'workload.'.

    A point that fails is reported at once, and raises when the others have finished.
    """
    found: dict[K, Values] = {}
    calls = {key: partial(_run, flags) for key, flags in points.items()}
    tally = SweepProgress(len(points), quiet=not sys.stderr.isatty())
    with closing(tally), closing(in_processes(calls, usable_cores())) as outcomes:
        for key, outcome in outcomes:
            if isinstance(outcome, Failure):
                tally.count(str(key), outcome.message)
            else:
                tally.count(str(key))
                found[key] = outcome
    if failed := [str(key) for key in points if key not in found]:
        raise ArchsimError(f"{len(failed)} of {len(points)} points failed: {', '.join(failed)}")
    return {key: found[key] for key in points}
