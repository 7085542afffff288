"""The few lines that a run prints at its end."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from archsim.config.system import System, Workload
from archsim.config.units import brief_bytes, brief_joules, brief_seconds
from archsim.core.simulation import ExitCause
from archsim.runtime.instance import Instance
from archsim.session.bottleneck import Bottleneck, Load, bottleneck_of, loads_of
from archsim.session.table import Row, format_table
from archsim.stats.lines import parts_of

MAX_CONTEXT_BYTES = 200  # The most that a real machine's migrating thread carries.
_ONE_PHASE_AND_TOTAL = 2
_SCRAP_OF_A_PERIOD = 0.1
_MOST_LINES = 3  # Of the kernels' source.
_NEGLIGIBLE_PARTS = 200  # A breakdown leaves out a share of one in this many, or less.


class Summary(NamedTuple):
    """What a run found. It holds nothing about the host, so the same run always gives the same summary."""

    rows: list[Row]
    loads: list[Load]
    workloads: list[str]  # Their paths.
    bottleneck: Bottleneck | None = None  # None if the machine has no utilisations.
    stopped: bool = False  # Whether the run ended before its workload did.

    def as_json(self) -> str:
        """Returns the text of summary.json, which `archsim report` reads."""
        document = {
            "format": "archsim-summary",
            "version": 1,
            "workloads": self.workloads,
            "stopped": self.stopped,
            "rows": self.rows,
            "loads": [load._asdict() for load in self.loads],
            "bottleneck": {
                "resource": self.bottleneck.resource if self.bottleneck else None,
                "parameter": self.bottleneck.parameter if self.bottleneck else None,
            },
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
        rows += _line_rows(values, workload)
        rows += _breakdown(values, f"{workload.path()}.threadTime", "threads' time", most=5)
        if len(parts_of(values, f"{workload.path()}.phaseMemOps")[0]) > _ONE_PHASE_AND_TOTAL:
            rows += _breakdown(values, f"{workload.path()}.phaseTime", "by phase", most=5)
    for system in last_of_system:
        rows += _energy_row(values, system)
    bottleneck = None
    loads = loads_of(dump, values, instance.root)
    if _ends_in_a_scrap_of_a_period(instance, values):
        rows.insert(1, ("warning", "the last period is too short for its rates to mean much; stats.txt has them all"))
    elif loads:
        bottleneck = bottleneck_of(loads, instance.root, instance.workloads, values)
        uses = (f"{load.resource} {load.mean:.0%} ({load.peak:.0%})" for load in loads)
        rows.append(("mean (peak) use", ", ".join(uses)))
        rows.append(("bottleneck", bottleneck.text))
        if bottleneck.note:
            rows.append(("phases", bottleneck.note))
    rows += [("assumes", text) for workload in instance.workloads for text in workload.assumptions(values)]
    rows += [("warning", text) for text in instance.warnings]
    rows += [("restore", note) for note in instance.notes]
    return Summary(rows, loads, paths, bottleneck, _was_stopped(instance))


def format_summary(summary: Summary, instance: Instance, folder: Path, file_rows: list[Row]) -> str:
    """Returns the summary as it is printed, followed by the host's time and the names of the files written."""
    host_time = brief_seconds(instance.recorder.dumps[-1].lines.by_name()["hostSeconds"])
    return format_table([*summary.rows, ("host time", host_time), ("results", str(folder)), *file_rows])


def _system_of(workload: Workload) -> str:
    """Returns the path of the System whose totals a workload's rows are followed by."""
    systems = (ancestor.path() for ancestor in workload.ancestors() if isinstance(ancestor, System))
    return next(systems, workload.path().rpartition(".")[0])


def _was_stopped(instance: Instance) -> bool:
    """Returns whether the run ended before its workload did, as at --max-tick."""
    return bool(not instance.finished and instance.workloads and instance.activities)


def _simulated_time(instance: Instance, values: Mapping[str, float]) -> str:
    """Returns the time that the statistics cover, with a note if that is not the whole of the workload."""
    text = brief_seconds(values["simSeconds"])
    if values["simTicks"] != values["finalTick"]:
        text += f" since the last reset, of {brief_seconds(values['finalTick'] / values['simFreq'])}"
    if instance.last_exit is None:
        text += ", since the script did not call simulate()"
    elif _was_stopped(instance):
        interrupted = instance.last_exit.cause is ExitCause.INTERRUPT
        text += f", {'interrupted' if interrupted else 'stopped'} before the workload's end"
    return text


def _ends_in_a_scrap_of_a_period(instance: Instance, values: Mapping[str, float]) -> bool:
    """Returns whether the run dumps periodically, and has ended just after one of those dumps."""
    if not instance.period or values["simTicks"] == values["finalTick"]:
        return False
    return values["simTicks"] < _SCRAP_OF_A_PERIOD * instance.period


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
            text = f"{levels[level]:,} accesses"
            if levels[level]:
                text += f", {values[f'{system}.cacheMissRateByLevel::{level}']:.2%} missed"
            if late := values.get(f"{system}.cacheLateByLevel::{level}"):
                text += f", and {late / levels[level]:.2%} more waited for a late prefetch"
            yield f"level {level} caches", text
        if not levels:
            yield "cache", f"{accesses:,} accesses, {values[f'{system}.cacheMissRate']:.2%} missed"
        if (issued := values.get(f"{system}.prefetches")) is not None:
            text = f"{issued:,} issued, {values[f'{system}.usefulPrefetches']:,} used"
            if late := values.get(f"{system}.latePrefetches"):
                text += f", {late:,} of those late"
            yield "prefetches", text


def _energy_row(values: Mapping[str, float], system: str) -> Iterator[Row]:
    if (joules := values.get(f"{system}.energy", 0)) > 0:  # It may be nan.
        for label, shares in _breakdown(values, f"{system}.energyByPart", "energy", most=5):
            has_standby = any(".energyByCause::" in name for name in values)  # Only a DRAM with currents has these.
            yield label, f"{brief_joules(joules)}, an estimate{'' if has_standby else ' without standby'}: {shares}"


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


def _line_rows(values: Mapping[str, float], workload: Workload) -> Iterator[Row]:
    """Yields a row for each of the kernels' lines that caused the most migrations. Only the first has a label."""
    shares = _largest_shares(values, f"{workload.path()}.lineMigrations", _MOST_LINES)
    for position, (label, share) in enumerate(shares.items()):
        place, text = workload.source_line(label)
        yield "" if position else "from lines", f"{place} {share:.0%}" + (f": {text}" if text else "")


def _breakdown(values: Mapping[str, float], vector: str, label: str, most: int) -> Iterator[Row]:
    """Yields a row with the `most` largest elements of a vector statistic, as shares of its total."""
    if shares := _largest_shares(values, vector, most):
        yield label, ", ".join(f"{name} {share:.0%}" for name, share in shares.items())


def _largest_shares(values: Mapping[str, float], vector: str, most: int) -> dict[str, float]:
    """Returns the `most` largest elements of a vector statistic that are not negligible, as shares of its total."""
    parts = dict(zip(*parts_of(values, vector), strict=True))
    parts.pop("total", None)
    whole = sum(parts.values())
    if not whole > 0:  # It may be nan.
        return {}
    largest = sorted(parts, key=lambda name: -parts[name])[:most]
    return {name: parts[name] / whole for name in largest if parts[name] > whole / _NEGLIGIBLE_PARTS}
