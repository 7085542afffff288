"""Which rows of the embedding tables a minibatch asks for, and of which workers. A row's worker is its owner."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.core.arrays import Bools, Floats, Ints
from archsim.core.random import fractions, stream_seed, words


class Lookups(NamedTuple):
    """Counts of the distinct rows that one iteration looks up, over all tables."""

    asked: Ints  # By the worker that asks, the owner and the tier.
    served: Ints  # By owner and tier. A row that several workers ask for counts once.

    @property
    def asked_of_owner(self) -> Ints:
        """The rows that each worker asks of each owner, on whatever tier."""
        rows: Ints = self.asked.sum(axis=2)
        return rows


def power_law(uniform: Floats, rows: int, skew: float) -> Ints:
    """Turns numbers that are uniform from 0 to 1 into rows of a table, of which row 0 is the most popular.

    Row r gets the share of the density x ** -skew that lies between r + 1 and r + 2. The formula is the inverse of that
    density's distribution, worked in logarithms so that it stays accurate for a skew near 1.
    """
    log_of_end = np.log1p(rows)
    exponent = 1 - skew
    # At a skew of exactly 1, the logarithm of x is itself uniform.
    log_of_x = np.log1p(uniform * np.expm1(exponent * log_of_end)) / exponent if exponent else uniform * log_of_end
    return np.array(np.minimum(np.expm1(log_of_x), rows - 1), np.int64)


def draw_lookups(seed: int, tables: int, rows: int, batch: int, skew: float, rows_held: Ints) -> Lookups:
    """Draws a minibatch for each worker, in which each sample asks for one row of each table, and counts the rows.

    A table's `rows` are dealt out to the workers in order of popularity, from a random worker on. `rows_held` says how
    many of them each owner has on each tier, and an owner keeps its most popular rows on its first tier.
    """
    workers, tiers = rows_held.shape
    # For each tier but the last, by owner: the rows that the owner holds on that tier and on the faster ones.
    tier_ends = np.cumsum(rows_held, axis=1)[:, :-1].T

    def location_of(row: Ints, first_owner: int) -> Ints:
        """Returns where each row is held, as owner * tiers + tier."""
        owner = (row + first_owner) % workers
        rank_at_owner = row // workers
        tier = sum(rank_at_owner >= ends[owner] for ends in tier_ends)
        location: Ints = owner * tiers + tier
        return location

    # The counts are flat, with one index for a worker, an owner and a tier.
    locations = workers * tiers
    asked = np.zeros(workers * locations, np.int64)
    served = np.zeros(locations, np.int64)
    first_owners = (words(seed, tables) % np.uint64(workers)).tolist()
    for table, first_owner in enumerate(first_owners):
        uniform = fractions(stream_seed(seed, f"table{table}"), workers * batch)
        wanted = np.sort(power_law(uniform, rows, skew).reshape(workers, batch))
        is_distinct = _differs_from_previous(wanted)  # A worker asks for a row once, however many samples want it.
        asking_worker = np.nonzero(is_distinct)[0]
        requests = wanted[is_distinct]
        np.add.at(asked, asking_worker * locations + location_of(requests, first_owner), 1)
        requests.sort()
        np.add.at(served, location_of(requests[_differs_from_previous(requests)], first_owner), 1)
    return Lookups(asked.reshape(workers, workers, tiers), served.reshape(workers, tiers))


def _differs_from_previous(sorted_rows: Ints) -> Bools:
    """Marks the first of each run of equal row numbers, along the last axis."""
    return np.diff(sorted_rows, prepend=-1) > 0
