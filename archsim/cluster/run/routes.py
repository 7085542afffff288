"""Gives each transfer of a lowered graph its path through the network."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from archsim.cluster.graph.tasks import NO_LANE, TaskKind, require_room
from archsim.cluster.hardware.detours import find_detours
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.hardware.routing import Paths, join_paths, route
from archsim.cluster.run.lowered import LoweredGraph
from archsim.core.arrays import Bools, Floats, Ints, spans
from archsim.core.random import words as random_words

MAX_STRIPES = 256  # More than a host can have NICs.
SAMPLED_PATHS = 256
SAMPLE_STREAM = 0  # Any fixed random stream will do, since the sample changes no result.
FEW_PATHS = 8 * SAMPLED_PATHS  # So few paths fit in memory, however long they are.


@dataclass(frozen=True)
class Routes:
    """The paths of a graph's transfers. The network carries at most one flow at a time on each path.

    Transfers that take turns on a lane of the graph, with the same ends and weight, therefore share a path.
    """

    transfers: Ints  # The tasks that are transfers.
    path_of: Ints  # For each transfer, the number of its path at tick 0.
    paths: Paths
    weights: Floats  # For each path, the weight of its flows.
    rerouted: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # The tasks whose usual paths a fault cuts,
    paths_by_epoch: Ints = field(
        default_factory=lambda: np.zeros((1, 0), np.int64)
    )  # and their paths, a row per epoch.
    # The links whose bandwidth a fault or another job may take. No shortcut may count on them.
    unsteady_links: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def hops_of(self, wanted: Bools) -> tuple[Ints, Ints]:
        """Returns the task and the link of each hop of the transfers among some tasks, which a mask selects."""
        chosen = wanted[self.transfers]
        paths = self.path_of[chosen]
        offsets = self.paths.offsets
        lengths = offsets[paths + 1] - offsets[paths]
        positions = spans(offsets[paths], lengths)
        return np.repeat(self.transfers[chosen], lengths), self.paths.hops[positions].astype(np.int64)


def number_lanes(graph: LoweredGraph) -> Ints:
    """Returns each task's lane, numbered from 1 without gaps, or NO_LANE.

    A striped transfer is split over several NICs, and its stripes must not wait for each other. So each pair of a lane
    of the graph and a stripe's number becomes a lane of its own.
    """
    on_lane = graph.tasks["lane"] != NO_LANE
    graph_lanes = graph.tasks["lane"][on_lane].astype(np.int64)
    lane_and_stripe = graph_lanes * MAX_STRIPES + graph.stripe[on_lane]
    lanes = np.full(len(graph.tasks), NO_LANE, np.int64)
    lanes[on_lane] = 1 + np.unique(lane_and_stripe, return_inverse=True)[1]
    return lanes


def route_transfers(graph: LoweredGraph, layout: Layout, seed: int) -> Routes:
    """Returns the routes of all transfers. `seed` decides among paths of equal length."""
    transfers = np.flatnonzero(graph.tasks["kind"] == TaskKind.TRANSFER)
    path_of, first_users = _share_paths(graph, transfers)
    if len(first_users) > FEW_PATHS:
        _require_room_for_paths(graph, first_users, layout)
    sources, targets, weights = (graph.tasks[column][first_users] for column in ("source", "target", "weight"))
    routes = Routes(transfers, path_of, route(layout, sources, targets, graph.stripe[first_users], seed), weights)
    return _around_faults(routes, graph, first_users, layout, seed) if len(layout.faults.links) else routes


def _around_faults(usual: Routes, graph: LoweredGraph, first_users: Ints, layout: Layout, seed: int) -> Routes:
    """Adds a detour for each path and each set of dead links that cuts it. A path that has none stays as it is."""
    faults = layout.faults
    dead_by_epoch = [faults.dead_links(epoch) for epoch in range(len(faults.ticks))]
    is_cut = usual.paths.crosses(np.any(dead_by_epoch, axis=0))
    cut = np.flatnonzero(is_cut)
    paths = [usual.paths]
    weights = [usual.weights]
    replacements: dict[bytes, Ints] = {}  # For each set of dead links, the path that takes the place of each cut one.
    for dead in dead_by_epoch:
        if dead.tobytes() in replacements:
            continue
        numbers = replacements[dead.tobytes()] = cut.copy()
        blocked = np.flatnonzero(usual.paths.take(cut).crosses(dead))
        users = first_users[cut[blocked]]
        ends = graph.tasks["source"][users], graph.tasks["target"][users]
        for found, detours in find_detours(layout, *ends, graph.stripe[users], seed, dead):
            numbers[blocked[found]] = sum(map(len, weights)) + np.arange(len(found))
            paths.append(detours)
            weights.append(usual.weights[cut[blocked[found]]])

    is_rerouted = is_cut[usual.path_of]
    columns = np.searchsorted(cut, usual.path_of[is_rerouted])
    paths_by_epoch = np.array([replacements[dead.tobytes()][columns] for dead in dead_by_epoch])
    path_of = usual.path_of.copy()
    path_of[is_rerouted] = paths_by_epoch[0]
    all_paths = join_paths(paths)
    changing = paths_by_epoch[:, (paths_by_epoch != paths_by_epoch[0]).any(axis=0)]
    return replace(
        usual,
        path_of=path_of,
        paths=all_paths,
        weights=np.concatenate(weights),
        rerouted=usual.transfers[is_rerouted],
        paths_by_epoch=paths_by_epoch,
        unsteady_links=np.union1d(faults.links, all_paths.take(changing.ravel()).hops),
    )


def _share_paths(graph: LoweredGraph, transfers: Ints) -> tuple[Ints, Ints]:
    """Returns the number of each transfer's path, and for each path the first task that uses it."""
    if not graph.tasks["lane"].any():
        return np.arange(len(transfers)), transfers
    lanes = number_lanes(graph)
    # A transfer without a lane takes turns with no other, so it gets a negative lane that is all its own.
    lanes = np.where(lanes[transfers] == NO_LANE, -transfers - 1, lanes[transfers])
    keys = [lanes, *(graph.tasks[column][transfers] for column in ("source", "target", "weight"))]
    order = np.lexsort(keys)

    starts_path = np.ones(len(order), bool)  # In that order, whether a transfer differs from the one before it.
    starts_path[1:] = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    path_of = np.empty(len(order), np.int64)
    path_of[order] = np.cumsum(starts_path) - 1
    return path_of, transfers[order[starts_path]]


def _require_room_for_paths(graph: LoweredGraph, transfers: Ints, layout: Layout) -> None:
    """Refuses paths that would not fit in memory. A sample gives their mean length, which is large on a torus."""
    sample = graph.tasks[transfers[random_words(SAMPLE_STREAM, SAMPLED_PATHS) % np.uint64(len(transfers))]]
    sampled_hops = len(route(layout, sample["source"], sample["target"]).hops)
    hops = sampled_hops * len(transfers) // SAMPLED_PATHS
    require_room(len(graph.tasks), "the graph", len(graph.waits), hops, len(layout.links.names))
