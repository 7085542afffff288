"""Tells whether some collectives are *isolated*: whether nothing else can change their pace before their last steps.

For example, each stage of a pipeline sums its gradients over NICs of its own, once its other sends have ended.
Isolated collectives can be skipped whatever the rest of the network does.

A *rival* is another task that crosses one of their links, or a task of their own that stands still. Slack links do not
count, since they never slow a flow. Every rival must be at rest, and must have ended for good or wait, directly or
through other tasks, for a firing that the skip will not reach.
"""

from __future__ import annotations

import numpy as np

from archsim.cluster.run.engine import Engine, Flag
from archsim.cluster.run.tables import FIRST, EngineTables
from archsim.core.arrays import Bools, Ints


def is_isolated(engine: Engine, tables: EngineTables, moving: Ints, room: Ints, is_restless: Bools) -> bool:
    """Returns whether the `moving` tasks are isolated, as long as each ends at most `room` more firings.

    `is_restless` says which other tasks have fired lately. Such a rival has had a part in the measured pace.
    """
    rows = tables.rows
    progress = engine.state["progress"].array[FIRST:]
    has_firings_left = progress["started"] < rows["count"]
    is_held_up = engine.held_up(moving, progress["ended"][moving].astype(np.int64) + room)
    holds_up_the_run = (rows["flags"][is_held_up & has_firings_left] & np.uint32(Flag.REQUIRED)).any()
    if not holds_up_the_run or not (rows["flags"][moving] & np.uint32(Flag.FOREGROUND)).all():
        return False  # The run might end during the skip.
    may_start = has_firings_left & ~is_held_up
    is_active = may_start | (progress["started"] > progress["ended"]) | is_restless
    is_active[moving] = False
    active = np.flatnonzero(is_active)

    collective_of = tables.graph.lowered.collective_of
    if np.isin(collective_of[active], collective_of[moving], kind="table").any():
        return False
    is_own_link = np.zeros(len(tables.layout.links.names), bool)
    _, own_links = tables.network_lanes.hops_of(tables.lanes_of(moving))
    _, other_links = tables.network_lanes.hops_of(tables.lanes_of(active))
    is_own_link[own_links] = True
    is_own_link &= engine.network.state["left_out"].array == 0
    return not is_own_link[other_links].any()
