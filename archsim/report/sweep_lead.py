"""The sentences with which a sweep's page begins: the best point and its margin, or the parameters that matter."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from archsim.config.units import brief_bytes, brief_seconds
from archsim.report.sweep_designs import Design, all_equal, paired_speedup, ranked, speedups
from archsim.report.sweep_results import Sensitivity, Sweep
from archsim.stats.estimates import estimate_mean, show_speedup
from archsim.stats.headline import Metric
from archsim.stats.names import short_name

MAX_NAMED = 3  # The parameters, or the tied points, that a lead names.
NOTABLE_SPEEDUP = 1.01


def lead(sweep: Sweep, designs: Sequence[Design]) -> str:
    """Returns the answer that a sweep gives, and then a warning if some points are missing from that answer."""
    if not sweep.done:
        return f"None of the {len(sweep.rows):,} points finished."
    if not (metric := sweep.metric):
        answer = "No statistic ranks the points; archsim sweep --minimize or --maximize names one."
    elif sweep.sensitivity:
        answer = _ranking(sweep, designs, metric, sweep.sensitivity)
    else:
        answer = _best_point(sweep, designs, metric)
    if len(sweep.done) < len(sweep.rows):
        answer += f" Only {len(sweep.done):,} of {len(sweep.rows):,} points finished."
    if stopped := sum(summary.stopped for summary in sweep.summaries.values()):
        answer += f" Stopped before their workload's end, so that their time is left out: {stopped:,} points."
    return answer


def _best_point(sweep: Sweep, designs: Sequence[Design], metric: Metric) -> str:
    name = short_name(metric.name)
    order = ranked(designs, metric)
    if not order:
        return f"No point has a value of {name} for all of its seeds."
    best = order[0]
    value = _quantity(sweep, metric.name, best.mean(metric.name))
    if not sweep.axes:
        return _mean_over_seeds(sweep, best, metric.name)
    if len(order) == 1:
        return f"Only {best.name} has a value of {name}: {value}."
    ties = [design for design in order if all_equal([design.mean(metric.name), best.mean(metric.name)])]
    if len(ties) == len(designs):
        return f"No point is best: {name} is {value} at all of them."
    extreme = "lowest" if metric.better == "lower" else "highest"
    if len(ties) > 1:
        text = f"{len(ties):,} points tie for the {extreme} {name}, {value}: "
        text += "; ".join(design.name for design in ties[:MAX_NAMED])
        text += " and others." if len(ties) > MAX_NAMED else "."
    else:
        text = f"Best: {best.name}, with the {extreme} {name}, {value}."
    if len(ties) < len(order):
        runner_up = order[len(ties)]
        text += f" {_margin(sweep, best, runner_up, metric)} {_scatter(best, runner_up, metric)}"
    if "case" in sweep.axes and len(sweep.axes) > 1:
        text += f" {_winners_by_setting(sweep, order, metric)}"
    if unranked := len(designs) - len(order):
        text += f" Not ranked, since a seed failed or has no value: {unranked:,} of {len(designs):,}."
    return text


def _winners_by_setting(sweep: Sweep, order: Sequence[Design], metric: Metric) -> str:
    """Returns the sentence on which case is best how often, among the points that differ only in their case."""
    axes = [axis for axis in sweep.axes if axis != "case"]
    rivals: dict[tuple[str, ...], list[Design]] = {}
    for design in order:
        rivals.setdefault(tuple(design.values[axis] for axis in axes), []).append(design)
    wins: Counter[str] = Counter()
    for first, *others in rivals.values():
        if others and not all_equal([first.mean(metric.name), others[0].mean(metric.name)]):
            wins[first.values["case"]] += 1
    settings = f"{len(rivals):,} settings of {' and '.join(axes)}"
    if not wins:
        return f"No case wins at any of the {settings}."
    (winner, most), *runners_up = wins.most_common(MAX_NAMED)
    others_wins = "".join(f", {case} at {count:,}" for case, count in runners_up)
    return f"The case {winner} wins at {most:,} of the {settings}{others_wins}."


def _mean_over_seeds(sweep: Sweep, design: Design, statistic: str) -> str:
    """Returns the answer of a sweep that varied nothing but the seed."""
    estimate = estimate_mean([float(row[statistic]) for row in design.seeds.values()])
    if len(design.seeds) == 1:
        return f"The only point's {short_name(statistic)} is {_quantity(sweep, statistic, estimate.mean)}."
    mean, low, high = (_quantity(sweep, statistic, each) for each in estimate)
    text = f"Over {len(design.seeds):,} seeds, the mean of {short_name(statistic)} is {mean}"
    return f"{text}, with a 95% interval from {low} to {high}."


def _margin(sweep: Sweep, best: Design, runner_up: Design, metric: Metric) -> str:
    """Returns the sentence that says by how much the best design leads."""
    other = runner_up.mean(metric.name)
    of_next = f"the next, {runner_up.name}, which has {_quantity(sweep, metric.name, other)}"
    ratio = metric.speedup(best.mean(metric.name), other)
    if math.isnan(ratio):
        return f"It leads {of_next}."
    if ratio >= 2:
        return f"That is {ratio:,.2f} times better than {of_next}."
    return f"That is {100 * abs(best.mean(metric.name) / other - 1):.3g}% {metric.better} than {of_next}."


def _scatter(best: Design, runner_up: Design, metric: Metric) -> str:
    """Returns the sentence that says whether chance could explain the margin."""
    if len(best.seeds) > 1:
        if all(design.is_deterministic(metric.name) for design in (best, runner_up)):
            return f"All {len(best.seeds):,} seeds gave the same results, so they say nothing of the scatter."
        speedup = paired_speedup(best, runner_up, metric)
        if math.isnan(speedup.low):
            return "The margin has no interval, since some seeds give no ratio."
        scatter = f"the scatter of the {len(best.seeds):,} seeds"
        if speedup.low > 1:
            return f"The margin is beyond {scatter}, at 95% confidence."
        return f"The margin is within {scatter}, so either may be the better."
    # A campaign under failures is itself a mean over seeds, and has the ends of its interval as statistics.
    lows = [design.mean(f"{metric.name}Interval::low") for design in (best, runner_up)]
    highs = [design.mean(f"{metric.name}Interval::high") for design in (best, runner_up)]
    if any(map(math.isnan, lows + highs)):
        return "With one seed the scatter is unknown; --repeats runs more."
    if max(lows) <= min(highs):
        return "Their campaigns' 95% intervals overlap, so either may be the better."
    return "Their campaigns' 95% intervals do not overlap."


def _ranking(sweep: Sweep, designs: Sequence[Design], metric: Metric, sensitivity: Sensitivity) -> str:
    """Returns the answer of a sensitivity sweep: the parameters whose improvement gains most."""
    measured = [pair for pair in speedups(sweep, designs, metric) if not math.isnan(pair[1].mean)]
    if not measured:
        return "No parameter can be ranked, since none has a speed-up over the unchanged run."
    notable = [(design, speedup) for design, speedup in measured if speedup.mean >= NOTABLE_SPEEDUP]
    factor = f"by a factor of {sensitivity.factor:g}"
    threshold = f"{NOTABLE_SPEEDUP - 1:.0%}"
    if not notable:
        return f"None of {len(measured):,} changes {factor} improves {short_name(metric.name)} by {threshold}."
    (first, gain), *others = notable[:MAX_NAMED]
    change = sensitivity.change_of(first.values["case"])
    text = f"{first.name} matters most: going from {change} gives a speed-up of {show_speedup(gain)}"
    text += f" in {short_name(metric.name)}."
    if gain.low <= 1:
        text += " That gain is within the seeds' scatter."
    if others:
        text += f" Next: {'; '.join(f'{design.name}, {show_speedup(speedup)}' for design, speedup in others)}."
    if slight := len(measured) - len(notable):
        text += f" Changes that gain less than {threshold}: {slight:,} of {len(measured):,}."
    return text


def _quantity(sweep: Sweep, statistic: str, value: float) -> str:
    """Returns a statistic's value in at least four digits, with its unit if stats.txt gives one."""
    unit = sweep.meanings[statistic].unit if statistic in sweep.meanings else ""
    if unit == "Second":
        return brief_seconds(value)
    if unit in ("Byte", "Byte/Second"):
        return brief_bytes(value) + unit.removeprefix("Byte").replace("Second", "s")
    number = f"{value:,.0f}" if abs(value) >= 1e3 else f"{value:.4g}"
    if unit == "Count/Second":
        return f"{number} per second"
    return number if unit in ("", "Count", "Ratio") else f"{number} ({unit.lower()})"
