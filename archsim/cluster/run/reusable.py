"""Finds the collectives that need to be simulated only once, because all of their runs are alike.

The premise is that each run has its links to itself. Every run then starts on idle links with all ranks ready, so a
straggler only moves the runs' starts. The premise is checked in two parts:

- Before the run, a group loses the shortcut if a transfer between other devices is routed over its links, or if
  one of those links is unsteady.
- The members' own transfers may use those links, but not while a collective runs. That is what `alone` promises.
  Each such transfer claims the group's links in the engine, which reports two claims that overlap.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.builder import TaskGraph
from archsim.cluster.graph.hashing import first_equal_rows
from archsim.cluster.graph.tasks import TaskKind, TaskTables
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.likeness import NO_USER, find_alike
from archsim.cluster.run.look_alikes import NO_LOOK_ALIKES, LookAlikes
from archsim.cluster.run.lowered import NO_COLLECTIVE, LoweredGraph
from archsim.cluster.run.lowering import bytes_per_part
from archsim.cluster.run.routes import Routes
from archsim.core.arrays import Bools, Ints, Rows, Ticks, spans

Group = tuple[int, ...]  # The devices of a collective.
GroupNumbers = NDArray[np.int32]  # Positions in a list of groups. There is one for each of millions of hops.
NO_GROUP = -1
LogAlone = Callable[[TaskTables], Rows]  # Simulates a graph on an idle cluster, and returns the engine's log.


class SkippedFlows(NamedTuple):
    """The transfers inside the reused collectives that would have crossed a link."""

    tasks: Ints  # For each, its task. A look-alike has no transfers, so its flows have the tasks of its model's.
    collectives: Ints  # For each, the position of its collective among the reused ones.
    hop_flows: Ints  # For each hop of these flows, the flow's position,
    hop_links: Ints  # and the link.


@dataclass(frozen=True)
class ReusableCollectives:
    """The collectives of a lowered graph for which one simulated run stands for all."""

    groups: list[Group]  # The groups that promise to run alone.
    collectives: Ints  # The original tasks of the collectives that are reused, in rising order.
    ends: Ints  # For each, the task whose firings end its runs. That is itself, unless its replica is folded.
    launches: Ints  # The launches of those tasks, each of which now lasts for a whole run.
    ticks: Ticks  # How long a run of each takes.
    skipped: Bools  # For each task, whether it is inside such a collective, and so does not run.
    claims: Ints  # For each task, up to two positions in `groups`, whose links it claims; or NO_GROUP.
    flows: SkippedFlows


class _Hops(NamedTuple):
    """An entry for each hop of each transfer."""

    task: Ints
    link: Ints
    source_group: GroupNumbers  # The group that the transfer's source belongs to, or NO_GROUP.
    target_group: GroupNumbers


def find_reusable(
    graph: LoweredGraph,
    routes: Routes,
    layout: Layout,
    excluded: Collection[Group],
    log_alone: LogAlone,
    look_alikes: LookAlikes = NO_LOOK_ALIKES,
) -> ReusableCollectives:
    """Returns the collectives that keep their links to themselves. The `excluded` groups are known not to.

    The result is of use only if it has all of the `look_alikes` and their models, which `covers` tells.
    """
    groups, group_of_task = _promising_groups(graph, excluded)
    group_of_device, overlapping = _assign_devices(groups)
    hops = _list_hops(graph, routes, group_of_device)
    flows = _list_flows(graph, hops, group_of_task, look_alikes)
    link_holder, disturbed = _find_link_holders(graph, hops, flows, group_of_task)
    on_unsteady_links = flows.hop_flows[np.isin(flows.hop_links, routes.unsteady_links)]
    disturbed |= set(group_of_task[flows.collectives[on_unsteady_links]].tolist())
    group_of_task[np.isin(group_of_task, list(overlapping | disturbed))] = NO_GROUP

    collectives = np.flatnonzero(group_of_task != NO_GROUP)
    launches = graph.launch_of[collectives]
    skipped = np.isin(graph.collective_of, collectives)
    skipped[launches] = False

    claims = np.full((len(graph.tasks), 2), NO_GROUP)
    claims[launches, 0] = group_of_task[collectives]
    skipped_hops = skipped[hops.task]
    on_held_link = ~skipped_hops
    on_held_link[on_held_link] = np.isin(link_holder[on_held_link], group_of_task[collectives])
    for column, group in enumerate((hops.source_group, hops.target_group)):
        claiming = on_held_link & (link_holder == group)
        claims[hops.task[claiming], column] = group[claiming]
    claims[claims[:, 0] == claims[:, 1], 1] = NO_GROUP  # A transfer within a group claims its links only once.

    group_of_task[look_alikes.collectives] = NO_GROUP  # They take their models' times.
    timed, timed_as = np.unique(_first_of_their_like(graph, routes, layout, group_of_task), return_inverse=True)
    ticks = np.zeros(len(group_of_task), np.uint64)
    ticks[group_of_task != NO_GROUP] = _time_one_run(graph.original, timed, log_alone)[timed_as]
    ticks[look_alikes.collectives] = ticks[look_alikes.models]
    return ReusableCollectives(
        groups=groups,
        collectives=collectives,
        ends=collectives,
        launches=launches,
        ticks=ticks[collectives],
        skipped=skipped,
        claims=claims,
        flows=_flows_of(collectives, flows),
    )


def covers(reused: ReusableCollectives, look_alikes: LookAlikes, graph: LoweredGraph, routes: Routes) -> bool:
    """Returns whether all look-alikes and their models are reused, and no model's transfer leaves its host."""
    leaving = graph.origin[routes.transfers[routes.paths.remote[routes.path_of]]]
    all_are_reused = np.isin(np.append(look_alikes.collectives, look_alikes.models), reused.collectives).all()
    return bool(all_are_reused and not np.isin(look_alikes.models, leaving).any())


def _promising_groups(graph: LoweredGraph, excluded: Collection[Group]) -> tuple[list[Group], Ints]:
    """Returns the groups whose collectives are marked `alone`, and for each original task its group's position."""
    original = graph.original
    positions: dict[Group, int] = {}
    group_of_task = np.full(len(original.tasks), NO_GROUP)
    tasks = np.flatnonzero(original.tasks["kind"] == TaskKind.COLLECTIVE)
    for task, source in zip(tasks.tolist(), original.tasks["source"][tasks].tolist(), strict=True):
        collective = original.collectives[source]
        if collective.alone and collective.sizes is None and collective.group not in excluded:
            group_of_task[task] = positions.setdefault(collective.group, len(positions))
    return list(positions), group_of_task


def _assign_devices(groups: list[Group]) -> tuple[dict[int, int], set[int]]:
    """Returns the first group that each device belongs to, and the groups that share a device with another."""
    group_of_device: dict[int, int] = {}
    overlapping: set[int] = set()
    for position, group in enumerate(groups):
        for device in group:
            first = group_of_device.setdefault(device, position)
            if first != position:
                overlapping |= {first, position}
    return group_of_device, overlapping


def _list_hops(graph: LoweredGraph, routes: Routes, group_of_device: dict[int, int]) -> _Hops:
    """Returns every hop of every transfer, with the groups of the transfer's two ends."""
    tasks, links = routes.hops_of(np.ones(len(graph.tasks), bool))

    def groups_at(end: str) -> GroupNumbers:
        devices = graph.tasks[end]
        first_there = first_equal_rows(devices)  # For each task, the first whose end is at the same device.
        firsts = np.flatnonzero(first_there == np.arange(len(devices)))
        groups = np.empty(len(devices), np.int32)
        groups[firsts] = [group_of_device.get(device, NO_GROUP) for device in devices[firsts].tolist()]
        return groups[first_there][tasks]

    return _Hops(tasks, links, groups_at("source"), groups_at("target"))


def _list_flows(graph: LoweredGraph, hops: _Hops, group_of_task: Ints, look_alikes: LookAlikes) -> SkippedFlows:
    """Returns the flows of the collectives that have a group. The result names each collective by its task."""
    promised = (group_of_task != NO_GROUP)[graph.origin][hops.task] & (graph.collective_of != NO_COLLECTIVE)[hops.task]
    hop_tasks = hops.task[promised]
    order = np.argsort(graph.origin[hop_tasks], kind="stable")  # A collective's hops stand together, as do a task's.
    hop_tasks = hop_tasks[order]
    hop_links = hops.link[promised][order]
    hop_owners = graph.origin[hop_tasks]
    begins_flow = np.diff(hop_tasks, prepend=-1) != 0

    # Each look-alike gets a copy of its model's hops.
    starts, ends = (np.searchsorted(hop_owners, look_alikes.models, side) for side in ("left", "right"))
    copied = spans(starts, ends - starts)
    hop_links = np.append(hop_links, hop_links[copied] + np.repeat(look_alikes.link_shifts, ends - starts))
    hop_owners = np.append(hop_owners, np.repeat(look_alikes.collectives, ends - starts))
    hop_tasks = np.append(hop_tasks, hop_tasks[copied])
    begins_flow = np.append(begins_flow, begins_flow[copied])
    return SkippedFlows(hop_tasks[begins_flow], hop_owners[begins_flow], np.cumsum(begins_flow) - 1, hop_links)


def _flows_of(collectives: Ints, flows: SkippedFlows) -> SkippedFlows:
    """Returns those of `_list_flows` that belong to these collectives, which are now named by their positions."""
    kept = np.isin(flows.collectives, collectives)
    if not kept.all():
        kept_hops = kept[flows.hop_flows]
        hop_flows = (np.cumsum(kept) - 1)[flows.hop_flows[kept_hops]]
        flows = SkippedFlows(flows.tasks[kept], flows.collectives[kept], hop_flows, flows.hop_links[kept_hops])
    return flows._replace(collectives=np.searchsorted(collectives, flows.collectives))


def _find_link_holders(
    graph: LoweredGraph, hops: _Hops, flows: SkippedFlows, group_of_task: Ints
) -> tuple[GroupNumbers, set[int]]:
    """Returns, for each hop, the group whose collectives use its link; and the groups that share a link.

    A group does not count as sharing with a transfer to or from one of its own members, which claims its links.
    """
    collective = graph.collective_of
    own_group = np.where(collective == NO_COLLECTIVE, NO_GROUP, group_of_task[collective]).astype(np.int32)[hops.task]
    promising_group = group_of_task[flows.collectives].astype(np.int32)[flows.hop_flows]
    holder_of_link = np.full(max(hops.link.max(initial=0), flows.hop_links.max(initial=0)) + 1, NO_GROUP, np.int32)
    holder_of_link[flows.hop_links] = promising_group
    holder = holder_of_link[hops.link]

    belongs_to_holder = (holder == own_group) | (holder == hops.source_group) | (holder == hops.target_group)
    foreign = (holder != NO_GROUP) & ~belongs_to_holder
    contested = (
        holder_of_link[flows.hop_links] != promising_group
    )  # This also finds the look-alikes, which have no hops.
    sharing = (
        holder[foreign],
        own_group[foreign],
        promising_group[contested],
        holder_of_link[flows.hop_links[contested]],
    )
    return holder, set(np.concatenate(sharing).tolist())


def _first_of_their_like(graph: LoweredGraph, routes: Routes, layout: Layout, group_of_task: Ints) -> Ints:
    """Returns, for each collective that has a group, its counterpart in the first group that is like its own.

    Groups that run the same collectives over links that are alike take the same times, so only one needs timing.
    """
    collectives = np.flatnonzero(group_of_task != NO_GROUP)
    groups = group_of_task[collectives]
    counts = np.bincount(groups)
    first_of_group = np.cumsum(counts) - counts
    by_group = collectives[np.argsort(groups, kind="stable")]
    position_in_group = np.zeros(len(group_of_task), np.int64)
    position_in_group[by_group] = np.arange(len(by_group)) - first_of_group[group_of_task[by_group]]

    users = np.where(group_of_task == NO_GROUP, NO_USER, group_of_task)[graph.origin]
    leaders = find_alike(graph, routes, layout, counts.astype(np.uint64), users, position_in_group)
    counterparts: Ints = by_group[first_of_group[leaders[groups]] + position_in_group[collectives]]
    return counterparts


def _time_one_run(original: TaskTables, collectives: Ints, log_alone: LogAlone) -> Ticks:
    """Returns the ticks of one run of each of these collectives, from one simulation.

    In that simulation each group runs its different collectives one after the other. The groups share no link.
    """
    graph = TaskGraph()
    start: int = graph.delay()
    last_of_group: dict[Group, int] = {}
    runs: dict[tuple[str, str, Group, int], tuple[int, int]] = {}  # The task before each run, and the run's own.
    wanted = []
    tasks = original.tasks[collectives]
    for source, size in zip(tasks["source"].tolist(), bytes_per_part(tasks).tolist(), strict=True):
        collective = original.collectives[source]
        key = (collective.op, collective.algorithm, collective.group, size)
        if key not in runs:
            before = last_of_group.get(collective.group, start)
            run = graph.collective(collective.op, collective.group, size, algorithm=collective.algorithm, after=before)
            last_of_group[collective.group] = run
            runs[key] = (before, run)
        wanted.append(runs[key])
    graph.watch([start, *(run for _, run in runs.values())])
    end_of = dict(log_alone(graph.finish())[["task", "end"]].tolist())
    return np.array([end_of[run] - end_of[before] for before, run in wanted], np.uint64)
