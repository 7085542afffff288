"""The few lines that a run prints at its end."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from archsim.config.units import brief_bytes, brief_seconds
from archsim.core.simulation import ExitCause
from archsim.runtime.instance import Instance
from archsim.stats.recorder import Dump

SATURATED = 0.7  # From this utilisation on, a resource is called the bottleneck.


class Load(NamedTuple):
    """How busy one kind of resource was."""

    resource: str
    mean: float
    peak: float
    busiest: str  # The statistic that holds the peak.
    follows: bool


class Summary(NamedTuple):
    """What the run found. It holds nothing of the host, so the same run gives the same one."""

    rows: list[tuple[str, str]]
    loads: list[Load]
    workloads: list[str]  # Their paths.

    def stored(self) -> str:
        """As summary.json, from which the report says what the run said."""
        document = {"format": "archsim-summary", "version": 1, "workloads": self.workloads, "rows": self.rows}
        return json.dumps({**document, "loads": [load._asdict() for load in self.loads]}, indent=1) + "\n"


def summarize(instance: Instance) -> Summary:
    dump = instance.recorder.dumps[-1]
    values = dump.values()
    rows = [("simulated time", _time(instance, values))]
    for workload in instance.workloads:
        rows += workload.summary(values)
        rows += _traffic(values, workload.path().rpartition(".")[0])
        rows += _shares(values, f"{workload.path()}.lineMigrations::", "from lines", 3)
        rows += _shares(values, f"{workload.path()}.threadTime::", "threads' time", 5)
    if loads := _loads(dump):
        shares = (f"{load.resource} {load.mean:.0%} ({load.peak:.0%})" for load in loads)
        own = next(filter(None, (workload.own_limit(values) for workload in instance.workloads)), None)
        rows += [("mean (peak) use", ", ".join(shares)), ("bottleneck", bottleneck(loads, own))]
    rows += [("warning", text) for text in instance.warnings]
    rows += [("restore", note) for note in instance.notes]
    return Summary(rows, loads, [workload.path() for workload in instance.workloads])


def printed(summary: Summary, instance: Instance, folder: Path, notes: list[tuple[str, str]]) -> str:
    host_time = brief_seconds(instance.recorder.dumps[-1].values()["hostSeconds"])
    return table([*summary.rows, ("host time", host_time), ("results", str(folder)), *notes])


def table(rows: list[tuple[str, str]]) -> str:
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {_printable(text)}" for label, text in rows)


def bottleneck(loads: list[Load], own: str | None = None) -> str:
    saturated = [load for load in loads if load.peak >= SATURATED]
    if not saturated:
        return own or f"latency: nothing was {SATURATED:.0%} busy, so threads mostly waited for their own operations"
    worst = max(saturated, key=lambda load: (not load.follows, load.peak))
    return f"{worst.resource}, up to {worst.peak:.0%} busy ({worst.busiest})"


def _time(instance: Instance, values: Mapping[str, float]) -> str:
    text = brief_seconds(values["simSeconds"])
    if values["simTicks"] != values["finalTick"]:
        text += f" since the last reset, of {brief_seconds(values['finalTick'] / values['simFreq'])}"
    if instance.last_exit is None:
        text += ", since the script did not call simulate()"
    elif not instance.finished and instance.workloads:
        interrupted = instance.last_exit.cause is ExitCause.INTERRUPT
        text += f", {'interrupted' if interrupted else 'stopped'} before the workload's end"
    return text


def _traffic(values: Mapping[str, float], system: str) -> Iterator[tuple[str, str]]:
    if operations := values.get(f"{system}.memOps"):
        migrations = values[f"{system}.migrations"]
        transfers = values.get(f"{system}.transfers")  # A plugin's memory may not count them.
        yield "memory", f"{operations:,} operations" + ("" if transfers is None else f", {transfers:,} transfers")
        if (invalidations := values.get(f"{system}.invalidations")) is None:
            yield "migrations", f"{migrations:,}, or {migrations / operations:.2f} an operation"
        else:
            yield from _coherence(values, system, invalidations)
    if accesses := values.get(f"{system}.cacheAccesses"):
        yield "cache", f"{accesses:,} accesses, {values[f'{system}.cacheMissRate']:.2%} missed"
        if (issued := values.get(f"{system}.prefetches")) is not None:
            yield "prefetches", f"{issued:,} issued, {values[f'{system}.usefulPrefetches']:,} used"
    carried = sum(v for name, v in values.items() if name.startswith(f"{system}.") and name.endswith(".migrationBytes"))
    if carried and (size := carried / values[f"{system}.migrations"]) >= 200:
        yield "warning", f"contexts average {size:.0f} bytes; a real machine would spill to stay under 200"


def _coherence(values: Mapping[str, float], system: str, invalidations: float) -> Iterator[tuple[str, str]]:
    within, between = (brief_bytes(values[f"{system}.coherenceBytes{where}"]) for where in ("Within", "Between"))
    moved = f"{values[f'{system}.cacheTransfers']:,} lines from cache to cache"
    yield "coherence", f"{invalidations:,} invalidations, {moved}; {within} within sockets, {between} between"
    true, false = (values[f"{system}.{kind}Sharing"] for kind in ("true", "false"))
    failed = sum(count for name, count in values.items() if name.endswith(".failedCompareAndSwaps"))
    yield "sharing", f"{true:,} true, {false:,} false" + f"; {failed:,} compare-and-swaps failed" * bool(failed)


def _shares(values: Mapping[str, float], prefix: str, label: str, most: int) -> Iterator[tuple[str, str]]:
    parts = {n.removeprefix(prefix): v for n, v in values.items() if n.startswith(prefix) and n != f"{prefix}total"}
    if whole := sum(parts.values()):
        largest = sorted(parts, key=lambda name: -parts[name])[:most]
        yield label, ", ".join(f"{name} {parts[name] / whole:.0%}" for name in largest if parts[name] > whole / 200)


def _loads(dump: Dump) -> list[Load]:
    loads = []
    for statistic, lines in dump.utilizations.items():
        busiest = max(lines, key=lambda name: lines[name])
        mean = sum(lines.values()) / len(lines)
        if mean == mean:  # A window of no ticks has only nan.
            loads.append(Load(statistic.resource, mean, lines[busiest], busiest, statistic.fills_when_others_do))
    return loads


def _printable(text: str) -> str:
    """A file's name may hold control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
