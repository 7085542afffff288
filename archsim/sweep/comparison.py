"""How a sweep's points are compared: with which baseline, by which statistic, and in which columns."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from archsim.core.errors import UserError, excerpt, suggestion
from archsim.stats.headline import Metric
from archsim.sweep.plan import CASE, SEED, SweepPlan
from archsim.sweep.sensitivity import Sensitivity


class Comparison(NamedTuple):
    """The options of a sweep that change its table, and none of its runs."""

    # The values that make a point its baseline, by their axes. On the other axes, the baseline has the point's values.
    baseline: Mapping[str, str]
    metric: Metric | None  # With the name as the user wrote it. None leaves the choice to the statistics.
    columns: Sequence[str]  # The names or globs of the results to keep. None at all keeps every column.
    sensitivity: Sensitivity | None

    @property
    def names(self) -> list[str]:
        """The names and globs of statistics that the user has given."""
        return [*self.columns, self.metric.name] if self.metric else list(self.columns)


def baseline_of(plan: SweepPlan, wanted: Sequence[str]) -> dict[str, str]:
    """Returns the baseline's values, given some texts that are each a case's name or such as 'nodelets=8'.

    Without any, the baseline is the first case, or else the first value of every axis.
    """
    cases = plan.cases()
    if not wanted:
        axes = [axis for axis in plan.axes if axis.name != SEED and (axis.name == CASE or not cases)]
        return {axis.name: axis.settings[0].shown for axis in axes}
    case_spelt = {unicodedata.normalize("NFC", case): case for case in cases}  # An accent has two encodings.
    baseline = {}
    for text in wanted:
        case = case_spelt.get(unicodedata.normalize("NFC", text))
        name, value = (CASE, case) if case else _axis_and_value(plan, text)
        if name in baseline:
            raise UserError(f"the baseline has two values of {name}")
        baseline[name] = value
    return baseline


def _axis_and_value(plan: SweepPlan, text: str) -> tuple[str, str]:
    """Returns the axis and the value in 'nodelets=8', or in a bare value that only one axis has."""
    choices = [(axis.name, each.shown) for axis in plan.axes if axis.name != SEED for each in axis.settings]
    if len(having_it := [choice for choice in choices if choice[1] == text]) == 1:
        return having_it[0]
    name, equals, value = text.partition("=")
    if not equals:
        hint = suggestion(text, plan.cases() or [f"{name}={value}" for name, value in choices])
        raise UserError(f"the baseline {excerpt(text)} is neither a case nor the value of just one axis{hint}")
    axis = plan.axis_named(name.strip(), "the baseline cannot be a value of")
    values = [each.shown for each in axis.settings]
    if value.strip() not in values:
        raise UserError(
            f"the baseline's {axis.name} is {excerpt(value)}, which is not swept{suggestion(value, values)}"
        )
    return axis.name, value.strip()
