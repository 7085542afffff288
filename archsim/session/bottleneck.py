"""How busy each kind of resource was, which of them limited the run, and which parameter sets that one."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from archsim.config.overrides import objects_at, parameter_path
from archsim.config.simobject import SimObject
from archsim.config.system import Root, Workload
from archsim.stats.kinds import Limit, Utilization
from archsim.stats.lines import Line, Lines
from archsim.stats.recorder import Dump

SATURATED = 0.7  # From this utilisation on, a resource is called the bottleneck.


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
_SYMPTOMS = ("latency", "queueing")  # Bottlenecks of which a part of the machine may know the cause.


class Load(NamedTuple):
    """The utilisation of one kind of resource, such as the memory channels."""

    resource: str
    mean: float  # Over all resources of the kind.
    peak: float  # Of the busiest one.
    busiest: str  # The statistic that holds the peak.
    follows: bool  # True if it fills whenever another resource is the bottleneck, as thread slots do.
    parameter: str | None = None  # The path of the parameter that sets the busiest one's speed, if one does.
    name_of_busiest: str | None = None  # If that one has a name of its own, as the shared storage has among the links.


class Bottleneck(NamedTuple):
    """What limited a run."""

    text: str  # For the summary's row.
    resource: str  # A short name, such as "memory channels" or "latency".
    parameter: str | None = None  # Its path, as -P takes it.
    note: str | None = None  # On the run's phases, if it has several.


def loads_of(dump: Dump, values: Mapping[str, float], root: Root) -> list[Load]:
    """Returns the load of each kind of resource that has a utilisation. `values` are the dump's, by name."""
    loads = []
    for statistic, all_lines in dump.utilizations.items():
        for resource, lines in _by_direction(statistic, all_lines, root):
            utilizations = lines.values()
            mean = sum(utilizations) / len(utilizations)
            if math.isnan(mean):  # A window of no ticks has no utilisation.
                continue
            busiest = lines[utilizations.index(max(utilizations))]
            load = Load(resource, mean, busiest.value, busiest.name, statistic.fills_when_others_do)
            if limit := _limit_of(statistic, busiest, root, values):
                load = load._replace(parameter=parameter_path(limit.owner, limit.name), name_of_busiest=limit.resource)
            loads.append(load)
    return loads


def bottleneck_of(
    loads: Sequence[Load], root: Root, workloads: Sequence[Workload], values: Mapping[str, float]
) -> Bottleneck:
    """Returns the busiest saturated resource, or else what the workloads or their threads were waiting for."""
    all_phases = filter(None, (workload.separate_phases(values) for workload in workloads))
    phases = max(all_phases, key=lambda each: each.longest, default=None)
    threshold = SATURATED
    if phases and 0 < phases.longest < values["simSeconds"]:
        share = phases.longest / values["simSeconds"]
        if phases.resource:
            of_phase = (load for load in loads if load.resource == phases.resource)
            loads = [load._replace(peak=min(load.peak / share, 1)) for load in of_phase]
        else:
            threshold *= share
    if worst := _busiest_from(loads, threshold):
        found = _of_load(worst)._replace(note=phases.note if phases else None)
        is_a_symptom = worst.follows
    else:
        own_limits = (workload.own_limit(values) for workload in workloads)
        found = _of_text(next(filter(None, own_limits), None) or _threads_limit(values, workloads))
        is_a_symptom = found.resource.startswith(_SYMPTOMS)
    if is_a_symptom:
        causes = (member.cause_of_waits(values) for member in root.descendants())
        if cause := next(filter(None, causes), None):
            return _of_text(cause)
    return found


def _of_text(text: str) -> Bottleneck:
    """Returns the bottleneck that a text describes, whose first words name it."""
    return Bottleneck(text, resource=re.split("[,:;]", text)[0])


def _owner_and_part(line: Line) -> tuple[str, str]:
    """Returns the path of the object that a line belongs to, and the label after its "::", which may be empty."""
    statistic, _, part = line.name.partition("::")
    return statistic.rpartition(".")[0], part


def _object_at(root: Root, path: str) -> SimObject:
    return root if path in ("", root.path()) else objects_at(root, path.split("."))[0]


def _by_direction(statistic: Utilization, lines: Lines, root: Root) -> Iterator[tuple[str, Lines]]:
    """Yields a resource's name and its lines, or those of each of its directions if it has several."""
    if not statistic.direction:
        yield statistic.resource, lines
        return
    object_at = cache(lambda path: _object_at(root, path))
    directions: dict[str, list[Line]] = {}
    for line in lines:
        path, part = _owner_and_part(line)
        directions.setdefault(statistic.direction(object_at(path), part), []).append(line)
    for direction, own_lines in directions.items():
        yield f"{statistic.resource} {direction}" if len(directions) > 1 else statistic.resource, Lines.of(own_lines)


def _limit_of(statistic: Utilization, line: Line, root: Root, values: Mapping[str, float]) -> Limit | None:
    """Returns the parameter that sets the speed of the resource whose utilisation a line gives."""
    if statistic.set_by is None:
        return None
    path, part = _owner_and_part(line)
    owner = _object_at(root, path)
    limit = statistic.set_by if isinstance(statistic.set_by, str) else statistic.set_by(owner, part, values)
    return Limit(owner, limit) if isinstance(limit, str) else limit


def _busiest_from(loads: Sequence[Load], threshold: float) -> Load | None:
    """Returns the load with the highest peak, or None if no peak reaches the threshold."""
    saturated = [load for load in loads if load.peak >= threshold]
    causes = [load for load in saturated if not load.follows] or saturated
    return max(causes, key=lambda load: load.peak, default=None)


def _of_load(load: Load) -> Bottleneck:
    resource = load.name_of_busiest or load.resource
    text = f"{resource}, up to {load.peak:.0%} busy ({load.busiest})"
    return Bottleneck(f"{text}; set by {load.parameter}" if load.parameter else text, resource, load.parameter)


def _threads_limit(values: Mapping[str, float], workloads: Sequence[Workload]) -> str:
    """Names the bottleneck of a run that saturated nothing, after the largest share of its threads' time."""
    paths = [workload.path() for workload in workloads]
    seconds = {
        cause: sum(values.get(f"{path}.threadTime::{part}", 0) for path in paths for part in cause.parts)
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
    text = f"{largest.name}: {unsaturated}, and threads spent {share:.0%} of their time {largest.activity}"
    if (running := seconds[_TOO_FEW_THREADS] / total) > share:
        text += f"; they ran for {running:.0%}, so they may also be too few"
    return text
