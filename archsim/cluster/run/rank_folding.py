"""Folds the transfers that the ranks of a tensor group make side by side, so that the first rank's stand for all.

The graph's `rank_tasks` promise that each rank has the same transfers and collectives, which become ready together.
The first rank's flows then have the same rates without the others' as with them, if these checks hold:

- The ranks' transfers are alike, as likeness.py defines that.
- A link that several ranks use can never be a bottleneck, as is true above a fat tree's leaves.
- No other transfer that is simulated uses any of the links, and none of them is unsteady.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archsim.cluster.graph.hashing import first_equal_rows
from archsim.cluster.graph.replicas import WrittenOut
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.likeness import NO_USER, find_alike
from archsim.cluster.run.lowered import NO_COLLECTIVE, LoweredGraph
from archsim.cluster.run.tables import PreparedGraph
from archsim.core.arrays import Bools, Floats, Ints

_ROUNDING = 1e-9  # Of a sum of bandwidths.


def fold_ranks(
    prepared: PreparedGraph, written: WrittenOut, rank_tasks: Ints, concurrent: Bools, layout: Layout
) -> PreparedGraph:
    """Returns the graph with its ranks folded, or as it is if they may differ. It may change `prepared`'s tasks.

    `concurrent` marks the tasks of the lowered graph that may be simulated at the same time as the ranks' own.
    """
    assert prepared.folded
    lowered = prepared.lowered
    ranks = rank_tasks.shape[1]
    rank_of_original = np.full(len(written.original), NO_USER)
    rank_of_original[rank_tasks] = np.arange(ranks)
    rank_of_original = rank_of_original[written.original]  # A replica's copies are in the order of their originals.
    rank = rank_of_original[lowered.origin]
    if ranks == 1 or lowered.stripe[rank != NO_USER].any():
        return prepared

    of_first_rank = np.arange(len(rank_of_original)) - np.maximum(rank_of_original, 0)
    tasks, links = prepared.routes.hops_of(rank != NO_USER)
    _, others_links = prepared.routes.hops_of(concurrent & (rank == NO_USER))
    if (
        np.isin(np.append(others_links, prepared.routes.unsteady_links), links).any()
        or not _shared_links_have_room(tasks, links, rank[tasks], layout.links.bandwidth)
        or find_alike(lowered, prepared.routes, layout, np.zeros(ranks, np.uint64), rank, of_first_rank).any()
    ):
        return prepared

    # Collectives that are alike have their inner tasks at the same distances from their launches.
    counterparts = of_first_rank[lowered.origin]
    inner = np.flatnonzero(lowered.collective_of != NO_COLLECTIVE)
    counterparts[inner] = inner - lowered.launch_of[lowered.origin[inner]] + lowered.launch_of[counterparts[inner]]
    stand_ins = np.where(rank > 0, counterparts, np.arange(len(rank)))
    copies = np.where(rank == 0, ranks, prepared.folded.copies)
    folded = replace(prepared.folded, copies=copies, ranks=ranks, stand_ins=stand_ins)
    return replace(prepared, lowered=_left_to(stand_ins, prepared), folded=folded)


def _shared_links_have_room(tasks: Ints, links: Ints, ranks: Ints, bandwidths: Floats) -> bool:
    """Returns whether no link that several ranks use can be a bottleneck. The arrays have an entry per hop.

    Each flow on such a link is held to the bandwidth of the narrowest link that its rank has to itself. The shared link
    has room if it is as wide as all those links together, at either the senders' or the receivers' end.
    """
    any_rank_on_link = np.zeros(len(bandwidths), np.int64)
    any_rank_on_link[links] = ranks
    link_is_shared = np.zeros(len(bandwidths), bool)
    link_is_shared[links[ranks != any_rank_on_link[links]]] = True
    is_shared = link_is_shared[links]
    if not is_shared.any():
        return True
    own_bandwidths = np.where(is_shared, np.inf, bandwidths[links])
    narrowest = np.full(tasks.max() + 1, np.inf)
    np.minimum.at(narrowest, tasks, own_bandwidths)
    if np.isinf(narrowest[tasks]).any():
        return False

    narrow_hops = np.flatnonzero(own_bandwidths == narrowest[tasks])
    loads = []
    for hops in (narrow_hops, narrow_hops[::-1]):
        first_hops = hops[np.diff(tasks[hops], prepend=-1) != 0]  # A task's hops stand together.
        limiting_link = np.zeros(len(narrowest), np.int64)
        limiting_link[tasks[first_hops]] = links[first_hops]
        pairs = np.sort(links[is_shared] * len(bandwidths) + limiting_link[tasks[is_shared]])
        shared, limiting = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], len(bandwidths))
        loads.append(np.bincount(shared, bandwidths[limiting], len(bandwidths)))
    return bool((np.minimum(*loads) <= bandwidths * (1 + _ROUNDING)).all())


def _left_to(stand_ins: Ints, prepared: PreparedGraph) -> LoweredGraph:
    """Returns the graph in which a task with another stand-in never fires, and whoever waited for it waits for that."""
    graph = prepared.lowered
    is_replaced = stand_ins != np.arange(len(stand_ins))
    graph.tasks["repeat"][is_replaced] = 0  # In place, since a copy of this table would take 40 MB on 16,384 GPUs.
    never_fires = is_replaced | prepared.reused.skipped if prepared.reused else is_replaced
    waits = graph.waits.compress(~never_fires[graph.waits["task"]])
    waits["on"] = stand_ins[waits["on"]]
    return replace(graph, waits=waits.compress(first_equal_rows(waits) == np.arange(len(waits))))
