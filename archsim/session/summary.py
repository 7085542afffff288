"""The few lines that a run prints at its end."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from archsim.config.system import System, Workload
from archsim.config.units import brief_bytes, brief_joules, brief_seconds
from archsim.core.simulation import ExitCause
from archsim.runtime.instance import Instance
from archsim.session.table import Row, format_table
from archsim.stats.lines import parts_of
from archsim.stats.recorder import Dump

SATURATED = 0.7  # From this utilisation on, a resource is called the bottleneck.
MAX_CONTEXT_BYTES = 200  # The most that a real machine's migrating thread carries.
_ONE_PHASE_AND_TOTAL = 2
_NEGLIGIBLE_PARTS = 200  # A breakdown leaves out a share of one in this many, or less.


class _Cause(NamedTuple):
    """A reason why threads can leave every resource of a machine unsaturated."""

    name: str
    activity: str  # What the threads did meanwhile.
    parts: tuple[str, ...]  # The elements of the statistic threadTime that count that activity.


_TOO_FEW_THREADS = _Cause("too few threads", "running", ("running",))
_CAUSES = (
    _Cause("latency", "waiting for their own operations", ("memory", "migrating")),
    _TOO_FEW_THREADS,
    _Cause("synchronisation", "waiting for each other", ("synchronizing",)),
    _Cause("queueing", "waiting for their turn on a core", ("queueing",)),
)


class Load(NamedTuple):
    """The utilisation of one kind of resource, such as the memory channels."""

    resource: str
    mean: float  # Over all resources of the kind.
    peak: float  # Of the busiest one.
    busiest: str  # The statistic that holds the peak.
    follows: bool  # True if it fills whenever another resource is the bottleneck, as thread slots do.


class Summary(NamedTuple):
    """What a run found. It holds nothing about the host, so the same run always gives the same summary."""

    rows: list[Row]
    loads: list[Load]
    workloads: list[str]  # Their paths.

    def as_json(self) -> str:
        """Returns the text of summary.json, which `archsim report` reads."""
        document = {
            "format": "archsim-summary",
            "version": 1,
            "workloads": self.workloads,
            "rows": self.rows,
            "loads": [load._asdict() for load in self.loads],
        }
        return json.dumps(document, indent=1) + "\n"


def summarize(instance: Instance) -> Summary:
    """Returns the summary of a simulation's last dump of statistics."""
    dump = instance.recorder.dumps[-1]
    values = dump.lines.by_name()
    paths = [workload.path() for workload in instance.workloads]
    rows = [("simulated time", _simulated_time(instance, values))]
    outermost = [workload for workload in instance.workloads if workload._parent not in instance.workloads]
    last_of_system = {_system_of(workload): workload for workload in outermost}
    for workload in outermost:  # Such a workload speaks for the jobs in it.
        system = _system_of(workload)
        rows += workload.summary(values)
        if workload is last_of_system[system]:
            rows += _memory_rows(values, system)
            rows += _cache_rows(values, system)
            rows += _context_warning(values, system)
        rows += _breakdown(values, f"{workload.path()}.lineMigrations", "from lines", most=3)
        rows += _breakdown(values, f"{workload.path()}.threadTime", "threads' time", most=5)
        if len(parts_of(values, f"{workload.path()}.phaseMemOps")[0]) > _ONE_PHASE_AND_TOTAL:
            rows += _breakdown(values, f"{workload.path()}.phaseTime", "by phase", most=5)
    for system in last_of_system:
        rows += _energy_row(values, system)
    if loads := _loads(dump):
        own_limits = (workload.own_limit(values) for workload in instance.workloads)
        workloads_limit = next((limit for limit in own_limits if limit), None)
        unsaturated_limit = workloads_limit or _threads_limit(values, paths)
        uses = (f"{load.resource} {load.mean:.0%} ({load.peak:.0%})" for load in loads)
        rows.append(("mean (peak) use", ", ".join(uses)))
        rows.append(("bottleneck", _saturated_resource(loads) or unsaturated_limit))
    rows += [("assumes", text) for workload in instance.workloads for text in workload.assumptions(values)]
    rows += [("warning", text) for text in instance.warnings]
    rows += [("restore", note) for note in instance.notes]
    return Summary(rows, loads, paths)


def format_summary(summary: Summary, instance: Instance, folder: Path, file_rows: list[Row]) -> str:
    """Returns the summary as it is printed, followed by the host's time and the names of the files written."""
    host_time = brief_seconds(instance.recorder.dumps[-1].lines.by_name()["hostSeconds"])
    return format_table([*summary.rows, ("host time", host_time), ("results", str(folder)), *file_rows])


def _system_of(workload: Workload) -> str:
    """Returns the path of the System whose totals a workload's rows are followed by."""
    systems = (ancestor.path() for ancestor in workload.ancestors() if isinstance(ancestor, System))
    return next(systems, workload.path().rpartition(".")[0])


def _saturated_resource(loads: list[Load]) -> str | None:
    """Names the busiest saturated resource, or returns None if no resource is saturated."""
    saturated = [load for load in loads if load.peak >= SATURATED]
    if not saturated:
        return None
    causes = [load for load in saturated if not load.follows] or saturated
    worst = max(causes, key=lambda load: load.peak)
    return f"{worst.resource}, up to {worst.peak:.0%} busy ({worst.busiest})"


def _threads_limit(values: Mapping[str, float], workload_paths: list[str]) -> str:
    """Names the bottleneck of a run that saturated nothing, after the largest share of its threads' time."""
    seconds = {
        cause: sum(values.get(f"{path}.threadTime::{part}", 0) for path in workload_paths for part in cause.parts)
        for cause in _CAUSES
    }
    unsaturated = f"nothing was {SATURATED:.0%} busy"
    total = sum(seconds.values())
    if not total:  # The workload has no threads, or they did nothing in this window.
        return f"latency: {unsaturated}"
    # Threads that mostly run may still fill every core, and it is then their waits that leave the cores idle.
    causes = [cause for cause in _CAUSES if cause is not _TOO_FEW_THREADS or seconds[cause] >= SATURATED * total]
    largest = max(causes, key=lambda cause: seconds[cause])
    share = seconds[largest] / total
    return f"{largest.name}: {unsaturated}, and threads spent {share:.0%} of their time {largest.activity}"


def _simulated_time(instance: Instance, values: Mapping[str, float]) -> str:
    """Returns the time that the statistics cover, with a note if that is not the whole of the workload."""
    text = brief_seconds(values["simSeconds"])
    if values["simTicks"] != values["finalTick"]:
        text += f" since the last reset, of {brief_seconds(values['finalTick'] / values['simFreq'])}"
    if instance.last_exit is None:
        text += ", since the script did not call simulate()"
    elif not instance.finished and instance.workloads and instance.activities:
        interrupted = instance.last_exit.cause is ExitCause.INTERRUPT
        text += f", {'interrupted' if interrupted else 'stopped'} before the workload's end"
    return text


def _memory_rows(values: Mapping[str, float], system: str) -> Iterator[Row]:
    """Yields the memory operations, and the migrations or the coherence traffic that they caused."""
    operations = values.get(f"{system}.memOps")
    if not operations:
        return
    text = f"{operations:,} operations"
    if (transfers := values.get(f"{system}.transfers")) is not None:  # A plugin's memory may not count them.
        text += f", {transfers:,} transfers"
    yield "memory", text
    if f"{system}.invalidations" in values:
        yield from _coherence_rows(values, system)
    else:
        migrations = values[f"{system}.migrations"]
        yield "migrations", f"{migrations:,}, or {migrations / operations:.2f} per operation"


def _coherence_rows(values: Mapping[str, float], system: str) -> Iterator[Row]:
    invalidations = f"{values[f'{system}.invalidations']:,} invalidations"
    transfers = f"{values[f'{system}.cacheTransfers']:,} lines from cache to cache"
    within = brief_bytes(values[f"{system}.coherenceBytesWithin"])
    between = brief_bytes(values[f"{system}.coherenceBytesBetween"])
    yield "coherence", f"{invalidations}, {transfers}; {within} within sockets, {between} between"
    sharing = f"{values[f'{system}.trueSharing']:,} true, {values[f'{system}.falseSharing']:,} false"
    if failed := sum(count for name, count in values.items() if name.endswith(".failedCompareAndSwaps")):
        sharing += f"; {failed:,} compare-and-swaps failed"
    yield "sharing", sharing


def _cache_rows(values: Mapping[str, float], system: str) -> Iterator[Row]:
    if accesses := values.get(f"{system}.cacheAccesses"):
        levels = dict(zip(*parts_of(values, f"{system}.cacheAccessesByLevel"), strict=True))
        for level in sorted(levels, key=int):
            missed = values[f"{system}.cacheMissRateByLevel::{level}"]
            yield (
                f"level {level} caches",
                f"{levels[level]:,} accesses" + (f", {missed:.2%} missed" if levels[level] else ""),
            )
        if not levels:
            yield "cache", f"{accesses:,} accesses, {values[f'{system}.cacheMissRate']:.2%} missed"
        if (issued := values.get(f"{system}.prefetches")) is not None:
            yield "prefetches", f"{issued:,} issued, {values[f'{system}.usefulPrefetches']:,} used"


def _energy_row(values: Mapping[str, float], system: str) -> Iterator[Row]:
    if (joules := values.get(f"{system}.energy", 0)) > 0:  # It may be nan.
        for label, shares in _breakdown(values, f"{system}.energyByPart", "energy", most=5):
            yield label, f"{brief_joules(joules)}, an estimate: {shares}"


def _context_warning(values: Mapping[str, float], system: str) -> Iterator[Row]:
    """Yields a warning if migrating threads carry more than they could on a real machine."""
    if not values.get(f"{system}.migrations"):
        return
    names = [name for name in values if name.startswith(f"{system}.") and name.endswith(".migrationBytes")]
    if carried := sum(values[name] for name in names):
        mean = carried / values[f"{system}.migrations"]
        if mean >= MAX_CONTEXT_BYTES:
            remark = f"a real machine would spill to stay under {MAX_CONTEXT_BYTES}"
            yield "warning", f"contexts average {mean:.0f} bytes; {remark}"


def _breakdown(values: Mapping[str, float], vector: str, label: str, most: int) -> Iterator[Row]:
    """Yields a row with the `most` largest elements of a vector statistic, as shares of its total."""
    parts = dict(zip(*parts_of(values, vector), strict=True))
    parts.pop("total", None)
    if (whole := sum(parts.values())) > 0:  # It may be nan.
        largest = sorted(parts, key=lambda name: -parts[name])[:most]
        notable = [name for name in largest if parts[name] > whole / _NEGLIGIBLE_PARTS]
        yield label, ", ".join(f"{name} {parts[name] / whole:.0%}" for name in notable)


def _loads(dump: Dump) -> list[Load]:
    """Returns the load of each kind of resource that has a utilisation."""
    loads = []
    for statistic, lines in dump.utilizations.items():
        utilizations = lines.values()
        mean = sum(utilizations) / len(utilizations)
        if not math.isnan(mean):  # A window of no ticks has no utilisation.
            busiest = lines[utilizations.index(max(utilizations))]
            loads.append(Load(statistic.resource, mean, busiest.value, busiest.name, statistic.fills_when_others_do))
    return loads
