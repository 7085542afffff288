"""A sweep's points, each compared with its baseline: the rows of results.csv, and the content of sweep.json."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from archsim.core.errors import did_you_mean, excerpt
from archsim.core.version import VERSION
from archsim.stats.estimates import Estimate, estimate_mean
from archsim.stats.headline import LENGTHS, WHOLE_RUN_BANDWIDTH, Metric, metric_of
from archsim.stats.names import matching
from archsim.sweep.arguments import command_with
from archsim.sweep.comparison import Comparison
from archsim.sweep.plan import FORMAT_VERSION, SEED, Point, SweepPlan
from archsim.sweep.table import BOTTLENECK, BOTTLENECK_PARAMETER, SPEEDUP, STOPPED, Row, Statistics, joined

OK = "ok"


class PointResult(NamedTuple):
    """What is known of one point."""

    point: Point
    status: str
    seed: str
    findings: Row  # Its bottleneck and utilisations. Like the statistics, it is empty unless the status is OK.
    statistics: Statistics

    @property
    def values(self) -> dict[str, str]:
        """The point's varied and tied values, as the user wrote them."""
        return {setting.name: setting.shown for setting in self.point.varied}

    def comparable(self, statistic: str) -> float:
        """Returns a statistic's value, or nan if there is none or if it is the length of a run that was stopped."""
        value = self.statistics.get(statistic)
        is_cut_short = statistic in LENGTHS and STOPPED in self.findings
        return math.nan if value is None or is_cut_short else value


class Design(NamedTuple):
    """The points that differ only in their seeds."""

    seeds: list[PointResult]
    speedup: Estimate  # It is nan if any seed has none, since the mean of the rest would not compare with others.

    def values_of(self, statistic: str) -> list[float]:
        """Returns each seed's value of a statistic, with nan where there is none."""
        return [each.comparable(statistic) for each in self.seeds]


class Results:
    """The points of a sweep, in the plan's order."""

    def __init__(self, plan: SweepPlan, comparison: Comparison, points: Sequence[PointResult]) -> None:
        self.plan = plan
        self.comparison = comparison
        self._points = points
        self._finished = [each.statistics for each in points if each.status == OK]
        self._statistic_names = list(dict.fromkeys(name for statistics in self._finished for name in statistics))
        self.metric = self._choose_metric()
        self._speedups = self._compare()

    def designs(self) -> list[Design]:
        """Returns the designs: in the plan's order, or for a sensitivity sweep from the highest speed-up on."""
        by_values: dict[tuple[str, ...], list[PointResult]] = {}
        for each in self._points:
            by_values.setdefault(tuple(each.values[name] for name in self.plan.columns()), []).append(each)
        designs = [
            Design(seeds, estimate_mean([self._speedups[each.point.name] for each in seeds]))
            for seeds in by_values.values()
        ]
        return ranked(designs) if self.comparison.sensitivity else designs

    def rows(self) -> list[Row]:
        """Returns the table's rows."""
        rows, setting_columns = self._all_rows()
        if not self.comparison.columns:
            return rows
        named = (matching(wanted, list(rows[0])) for wanted in self.comparison.columns)
        kept = dict.fromkeys([*setting_columns, *(name for names in named for name in names)])
        return [{name: row[name] for name in kept} for row in rows]

    def unknown_names(self) -> Iterator[str]:
        """Yields a message for each name of a column or a metric that fits none of the finished points' results."""
        if not self._finished:
            return
        columns = list(self._all_rows()[0][0])
        endings = [*columns, *(name.rpartition(".")[2] for name in columns)]
        for wanted in self.comparison.columns:
            if not matching(wanted, columns):
                yield f"--columns has {excerpt(wanted)}, which no point has{did_you_mean(wanted, endings)}"
        if (metric := self.comparison.metric) and not self.metric:
            flag = "--minimize" if metric.better == "lower" else "--maximize"
            if found := matching(metric.name, self._statistic_names):
                yield f"{flag} {metric.name} could be {' or '.join(found[:3])}; give one in full"
            else:
                yield f"{flag} has {excerpt(metric.name)}, which no point has{did_you_mean(metric.name, endings)}"

    def description(self) -> dict[str, object]:
        """Returns the content of sweep.json."""
        plan = self.plan
        description: dict[str, object] = {
            "format": "archsim-sweep",
            "version": FORMAT_VERSION,
            "archsim": VERSION,
            "command": command_with(plan.command, plan.shared_settings()),
            "vary": plan.columns(),
            "values": {axis.name: [setting.shown for setting in axis.settings] for axis in plan.axes},
            "tied": plan.tied_columns(),
            "cases": plan.cases(),
            "baseline": self.comparison.baseline,
            "metric": self.metric._asdict() if self.metric else None,
        }
        if sensitivity := self.comparison.sensitivity:
            description["sensitivity"] = sensitivity._asdict()
        return description

    def _all_rows(self) -> tuple[list[Row], list[str]]:
        """Returns the rows with all columns, and the names of those columns that tell the points apart."""
        points = [each for design in self.designs() for each in design.seeds]
        names = [*self.plan.columns(), *self.plan.tied_columns()]
        settings: list[Row] = []
        findings: list[Row] = []
        for each in points:
            values = each.values
            unused = self.plan.left_out_of(each.point).intersection(self.plan.tied_columns())
            cells = {name: "" if name in unused else values[name] for name in names}
            settings.append(
                {"point": each.point.name, "status": each.status, **cells, SEED: values.get(SEED, each.seed)}
            )
            speedup = self._speedups[each.point.name]
            always = {SPEEDUP: None if math.isnan(speedup) else speedup, BOTTLENECK: None, BOTTLENECK_PARAMETER: None}
            findings.append({**always, **each.findings})
        return joined(settings, findings, [each.statistics for each in points]), list(settings[0])

    def _choose_metric(self) -> Metric | None:
        """Returns the statistic by which points are compared, with its full name; or None if there is none yet."""
        if asked := self.comparison.metric:
            found = matching(asked.name, self._statistic_names)
            return asked._replace(name=found[0]) if len(found) == 1 else None
        if any(word.startswith("--stats-period") for word in self._all_words()):
            # The other statistics are only those of the last period.
            has_sources = all(WHOLE_RUN_BANDWIDTH.name in statistics for statistics in self._finished)
            return WHOLE_RUN_BANDWIDTH if has_sources else Metric("finalTick", "lower")
        return metric_of(self._finished) if self._finished else None

    def _all_words(self) -> list[str]:
        return command_with(self.plan.command, self.plan.settings_of(self._points[0].point))

    def _compare(self) -> dict[str, float]:
        """Returns each point's speed-up over its baseline, by the point's name."""
        axes = [axis.name for axis in self.plan.axes]
        by_values = {tuple(each.values[name] for name in axes): each for each in self._points}
        speedups = dict.fromkeys((each.point.name for each in self._points), math.nan)
        if (metric := self.metric) and self.comparison.baseline:
            for each in self._points:
                of_baseline = {**each.values, **self.comparison.baseline}
                baseline = by_values[tuple(of_baseline[name] for name in axes)]
                values = (point.comparable(metric.name) for point in (each, baseline))
                speedups[each.point.name] = metric.speedup(*values)
        return speedups


def ranked(designs: Sequence[Design]) -> list[Design]:
    """Returns the designs from the highest speed-up on, and last those that have none. Ties keep their order."""
    return sorted(designs, key=lambda design: math.inf if math.isnan(design.speedup.mean) else -design.speedup.mean)
