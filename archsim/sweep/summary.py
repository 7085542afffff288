"""The lines that a sweep prints at its end: its best designs, or the parameters that help most."""

import math
from collections.abc import Iterator
from statistics import fmean

from archsim.session.table import Row
from archsim.stats.estimates import show_speedup
from archsim.stats.headline import LENGTHS, TIME_TO_TARGET, Metric
from archsim.stats.names import short_name
from archsim.sweep.plan import CASE, printable
from archsim.sweep.results import OK, Design, Results, ranked
from archsim.sweep.sensitivity import UNCHANGED, Sensitivity
from archsim.sweep.table import BOTTLENECK, STOPPED, Statistics

MOST_LISTED = 10
SLOWEST_LISTED = 3  # Of a longer list.
LEAST_GAIN = 0.005  # A parameter that gains less is not listed.


def summarize(results: Results) -> list[Row]:
    """Returns the rows on the best design and on the speed-ups, and then on what keeps points from being compared."""
    if not (metric := results.metric):
        return []
    best = [] if results.comparison.sensitivity else _best(results, metric)
    return [*best, *_comparison(results, metric), *(("note", text) for text in _notes(results, metric))]


def _notes(results: Results, metric: Metric) -> Iterator[str]:
    """Yields a text for each reason why finished points have no speed-up, or one that may surprise."""
    designs = [design for design in results.designs() if all(each.status == OK for each in design.seeds)]
    points = [each for design in designs for each in design.seeds]
    if stopped := sum(STOPPED in each.findings for each in points):
        effect = ", so their time is not compared" if metric.name in LENGTHS else ""
        yield f"{stopped:,} of {len(points):,} points were stopped before their workload's end{effect}"
    if points and all(each.statistics.get(TIME_TO_TARGET, 0) is None for each in points):
        yield "no point reached its target objective"
    if results.comparison.baseline and (missing := [each for each in designs if math.isnan(each.speedup.mean)]):
        cause = f"a seed of the point or of its baseline has no {short_name(metric.name)} above 0"
        yield f"no speed-up for {_some_of(results, missing)}: {cause}"
    if results.plan.cases() and not results.comparison.sensitivity:
        yield from _alike_cases(designs)


def _alike_cases(designs: list[Design]) -> Iterator[str]:
    """Yields a text for each case whose statistics are all those of an earlier case, as when a -P undoes its flags."""
    by_case: dict[str, list[Statistics]] = {}
    for design in designs:
        by_case.setdefault(design.seeds[0].values[CASE], []).extend(each.statistics for each in design.seeds)
    cases = list(by_case)
    for position, case in enumerate(cases):
        if twin := next((other for other in cases[:position] if by_case[other] == by_case[case]), None):
            yield f"the case {printable(case)} gave exactly the statistics of {printable(twin)}"


def _some_of(results: Results, designs: list[Design]) -> str:
    others = f" and {len(designs) - 1:,} more" if len(designs) > 1 else ""
    return _name(results, designs[0]) + others


def _comparison(results: Results, metric: Metric) -> list[Row]:
    """Returns the rows on the speed-ups, or none if there are no speed-ups."""
    designs = [design for design in ranked(results.designs()) if not math.isnan(design.speedup.mean)]
    if not designs:
        return []
    about = f"by {short_name(metric.name)}"
    if (seeds := len(designs[0].seeds)) > 1:
        if all(len(set(design.values_of(metric.name))) == 1 for design in designs):
            about += f"; all {seeds} seeds gave the same results"
        else:
            about += f"; means of {seeds} seeds, with 95% intervals"
    if sensitivity := results.comparison.sensitivity:
        return [
            ("speed-ups", f"with one parameter {sensitivity.factor:g} times better, {about}"),
            *_gains(designs, sensitivity),
        ]
    baseline = ", ".join(_label(name, value) for name, value in results.comparison.baseline.items())
    return [("speed-ups", f"over {baseline}, {about}"), *_speedups(results, designs, metric)]


def _best(results: Results, metric: Metric) -> list[Row]:
    """Returns the row on the best design. That need not have the highest speed-up, since baselines may differ."""
    measured = [design for design in results.designs() if not math.isnan(_mean(design, metric.name))]
    if not measured or not results.plan.columns():
        return []
    best = (min if metric.better == "lower" else max)(measured, key=lambda design: _mean(design, metric.name))
    value = f"{short_name(metric.name)} {_mean(best, metric.name):,.6g}"
    if len(measured) == 1 or _varies(measured, metric.name):
        return [("best", f"{_name(results, best)}, with {value}")]
    ending = metric.name.rpartition(".")[2].lower()
    related = [name for name in best.seeds[0].statistics if name.lower().endswith(ending) and "::" not in name]
    varying = [short_name(name) for name in related if _varies(measured, name)]
    return [("best", f"none: all have {value}" + (f", but they differ in {', '.join(varying)}" if varying else ""))]


def _speedups(results: Results, designs: list[Design], metric: Metric) -> list[Row]:
    """Returns a row for each design. Of too many, it leaves out the baselines, and then those in the middle."""
    if len(designs) > MOST_LISTED:
        baseline = results.comparison.baseline.items()
        designs = [design for design in designs if not baseline <= design.seeds[0].values.items()]
    rows = []
    for design in designs:
        text = f"{_name(results, design)}: {_mean(design, metric.name):,.6g}"
        if bottleneck := design.seeds[0].findings[BOTTLENECK]:
            text += f"; bottleneck: {bottleneck}"
        rows.append((f"  {show_speedup(design.speedup)}", text))
    if len(rows) > MOST_LISTED:
        rows[MOST_LISTED - SLOWEST_LISTED : -SLOWEST_LISTED] = [("", f"{len(rows) - MOST_LISTED:,} more, and then")]
    return rows


def _mean(design: Design, statistic: str) -> float:
    return fmean(design.values_of(statistic))


def _varies(designs: list[Design], statistic: str) -> bool:
    means = [_mean(design, statistic) for design in designs]
    return min(means) < max(means)


def _name(results: Results, design: Design) -> str:
    return ", ".join(_label(name, design.seeds[0].values[name]) for name in results.plan.columns())


def _gains(designs: list[Design], sensitivity: Sensitivity) -> list[Row]:
    """Returns a row for each of the parameters that gain most, and one on the others."""
    changed = [design for design in designs if design.seeds[0].values[CASE] != UNCHANGED]
    listed = [design for design in changed if design.speedup.mean >= 1 + LEAST_GAIN][:MOST_LISTED]
    rows = []
    for design in listed:
        parameter = design.seeds[0].values[CASE]
        old, new = sensitivity.changes[parameter]
        rows.append((f"  {show_speedup(design.speedup)}", f"{printable(parameter)}, from {old} to {new}"))
    if others := [design.speedup.mean for design in changed[len(listed) :]]:
        which = "the other" if listed else "all"
        span = " to ".join(dict.fromkeys((f"{min(others):.3f}", f"{max(others):.3f}")))
        rows.append((f"  {span}", f"{which} {len(others)} parameters"))
    return rows


def _label(name: str, value: str) -> str:
    return printable(value) if name == CASE else f"{name}={printable(value)}"
