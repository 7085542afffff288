"""Sorts the users of a network into classes whose members must all take the same time.

A *user* is a set of tasks, such as a replica or a group's collectives. Two users are alike if their tasks are, and if
their corresponding transfers cross links that are alike. Two links are alike if they have the same bandwidth, and carry
equally many of each transfer of each class of users. Max-min sharing has only one solution, so it then gives the
corresponding flows the same rate at every moment.

The definition is circular, so the classes are split until it holds. That is the colour refinement of graph theory. A
*colour* is a 64-bit hash of all that is known of a user, a task or a link so far.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.hashing import first_equal_rows, mix_in
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.run.lowered import LoweredGraph
from archsim.cluster.run.routes import Routes
from archsim.core.arrays import AnyArray, Ints

Colours: TypeAlias = NDArray[np.uint64]

NO_USER = -1
MOST_ROUNDS = 16  # A difference that spreads through so many neighbours will leave few users alike.


def colours_of(*columns: AnyArray) -> Colours:
    """Returns a colour for each row of some columns of numbers."""
    colours = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        words = column.astype(np.float64 if column.dtype.kind == "f" else np.int64, copy=False)
        mix_in(colours, words.view(np.uint64))
    return colours


def combine(colours: Colours, owners: Ints, count: int) -> Colours:
    """Returns for each of `count` owners one colour for all that it owns, whatever their order."""
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, owners, colours)
    return sums


def first_alike(colours: Colours) -> Ints:
    """Returns for each colour the position at which it first occurs."""
    return first_equal_rows(colours)


def find_alike(
    graph: LoweredGraph, routes: Routes, layout: Layout, colours: Colours, user_of_task: Ints, role_of_task: Ints
) -> Ints:
    """Returns for each user the first one that is like it.

    `colours` tells the users apart by whatever else matters. `user_of_task` has each task's user, or NO_USER. Original
    tasks correspond if their `role_of_task` is the same, and must then differ only in their devices.
    """
    tasks = np.flatnonzero(user_of_task != NO_USER)
    path_colours = np.zeros(len(graph.tasks), np.uint64)
    path_colours[routes.transfers] = colours_of(routes.paths.latency, routes.paths.remote)[routes.path_of]
    stripes = graph.stripe[tasks], graph.stripe_count[tasks]
    task_colours = colours_of(
        role_of_task[graph.origin[tasks]], graph.template_task[tasks], *stripes, path_colours[tasks]
    )

    users = user_of_task[tasks]
    hop_tasks, hop_links = routes.hops_of(user_of_task != NO_USER)
    hop_positions = (np.cumsum(user_of_task != NO_USER) - 1)[hop_tasks]  # In `tasks`.
    bandwidths = layout.links.bandwidth
    leaders = first_alike(colours)
    for _ in range(MOST_ROUNDS):
        senders = colours_of(task_colours, leaders[users])
        link_colours = colours_of(bandwidths, combine(senders[hop_positions], hop_links, len(bandwidths)))
        on_their_links = colours_of(senders, combine(link_colours[hop_links], hop_positions, len(tasks)))
        refined = first_alike(colours_of(leaders, combine(on_their_links, users, len(colours))))
        if (refined == leaders).all():
            return leaders
        leaders = refined
    return np.arange(len(colours))
