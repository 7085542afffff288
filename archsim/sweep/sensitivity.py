"""`--sensitivity`: a sweep whose cases each improve one of the machine's parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import NamedTuple

from archsim.core.errors import UserError
from archsim.session.preload import import_everything
from archsim.session.run import find_script
from archsim.sweep.inspection import inspect_point
from archsim.sweep.plan import SweepPlan
from archsim.sweep.processes import Failure, in_processes

DEFAULT_FACTOR = 2.0
MAX_FACTOR = 1000
UNCHANGED = "unchanged"  # The case that is the baseline.


class Sensitivity(NamedTuple):
    """What the cases of such a sweep change."""

    factor: float
    changes: Mapping[str, tuple[str, str]]  # The old and the new value of each case's parameter.


def add_improvements(plan: SweepPlan, factor: float) -> Sensitivity:
    """Gives a plan a case for the run as it is, and one for each parameter that can be `factor` times better."""
    if math.isnan(factor) or not 1 < factor <= MAX_FACTOR:
        raise UserError(f"--factor must be above 1 and at most {MAX_FACTOR:,}, not {factor:g}")
    if plan.columns() or plan.tied_columns():
        raise UserError("--sensitivity improves one run, so it takes no cases and no --vary; run it for each design")
    find_script(plan.command[0])
    import_everything()
    inspect = partial(inspect_point, plan.command, plan.shared_settings(), factor)
    with closing(in_processes({UNCHANGED: inspect}, 1)) as outcomes:
        _, inspection = next(outcomes)
    if isinstance(inspection, Failure):
        raise UserError(inspection.message)
    if not inspection.improvements:
        raise UserError("--sensitivity finds no parameter of this machine that could be better")
    cases: list[tuple[str, list[str]]] = [(UNCHANGED, [])]
    for each in inspection.improvements:
        cases.append((each.parameter, [word for assignment in each.assignments for word in ("-P", assignment)]))
    plan.add_cases(cases)
    return Sensitivity(factor, {each.parameter: (each.old, each.new) for each in inspection.improvements})
