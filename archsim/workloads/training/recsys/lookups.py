"""Which rows a minibatch asks for, and of whom."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Ints
from archsim.core.random import stream_seed, words


class Lookups(NamedTuple):
    """Counts of distinct rows, in one iteration."""

    asked: Ints  # By worker, owner and tier.
    served: Ints  # By owner and tier. A row that several workers ask for counts once.


def power_law(uniform: NDArray[Any], rows: int, skew: float) -> Ints:
    """Row r, from 0, has the share of the density x ** -skew that lies between r + 1 and r + 2."""
    span, power = np.log1p(rows), 1 - skew
    logs = np.log1p(uniform * np.expm1(power * span)) / power if power else uniform * span
    return np.array(np.minimum(np.expm1(logs), rows - 1), np.int64)


def draw_lookups(stream: int, tables: int, rows: int, batch: int, skew: float, held: Ints) -> Lookups:
    """Each sample asks for a row of each table. `held` is the rows of a table that each owner has on each tier.

    A table's rows are dealt out in order of popularity, from a random owner on. Each has its hottest on its first tier.
    """
    workers, tiers = held.shape
    limits = np.cumsum(held, axis=1)[:, :-1].T
    asked, served = np.zeros(workers * held.size, np.int64), np.zeros(held.size, np.int64)

    def shelf(row: Ints, first: int) -> Any:
        slot, owner = row // workers, (row + first) % workers
        return owner * tiers + sum(slot >= limit[owner] for limit in limits)

    for table, first in enumerate((words(stream, tables) % np.uint64(workers)).tolist()):
        uniform = (words(stream_seed(stream, f"table{table}"), workers * batch) >> np.uint64(11)) / 2.0**53
        wanted = np.sort(power_law(uniform, rows, skew).reshape(workers, batch))
        new = np.diff(wanted, prepend=-1) > 0
        distinct = wanted[new]
        np.add.at(asked, np.nonzero(new)[0] * held.size + shelf(distinct, first), 1)
        distinct.sort()
        np.add.at(served, shelf(distinct[np.diff(distinct, prepend=-1) > 0], first), 1)
    return Lookups(asked.reshape(workers, workers, tiers), served.reshape(workers, tiers))
