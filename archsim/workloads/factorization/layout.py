"""Puts ratings and factors in simulated memory, with each rating at the place of its user's row."""

import numpy as np

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.formats.ratings.matrix import Ratings
from archsim.program import Memory
from archsim.workloads.factorization.model import Model
from archsim.workloads.factorization.sgd import Problem


class Layout:
    """A run's arrays. The items' rows are dealt to all places, and the users' rows to the places that have threads.

    Each place's ratings keep the order that is given, and are cut into one shard for each of the place's threads.
    """

    def __init__(self, memory: Memory, training: Ratings, order: Ints, start: Model, threads: int) -> None:
        places = memory.places
        homes = range(min(threads, places))
        self._mean = start.mean
        self._user_row = _deal_rows(np.bincount(training.user, minlength=len(start.users)), len(homes), places)
        first_item_row = ceil_div(len(start.users), len(homes)) * places
        item_ratings = np.bincount(training.item, minlength=len(start.items))
        self._item_row = first_item_row + _deal_rows(item_ratings, places, places)

        shape = (int(self._item_row.max()) + 1, start.users.shape[1])
        memory.require_room(shape[0] * shape[1], "words of factors")
        factors = np.zeros(shape)
        factors[self._user_row] = start.users
        factors[self._item_row] = start.items

        home = self._user_row[training.user[order]] % places
        counts = np.bincount(home, minlength=len(homes))
        block = int(counts.max())  # Every place has room for as many ratings as the fullest.
        memory.require_room(2 * block * len(homes), "words of ratings, with their padding")
        rows = np.zeros((len(homes), block, 2), np.int64)
        rating = np.zeros((len(homes), block))
        bounds = []
        for place, own in enumerate(np.split(order[np.argsort(home, kind="stable")], np.cumsum(counts)[:-1])):
            rows[place, : len(own), 0] = self._user_row[training.user[own]]
            rows[place, : len(own), 1] = self._item_row[training.item[own]]
            rating[place, : len(own)] = training.value[own] - start.mean
            shards = len(range(place, threads, len(homes)))
            bounds.append(place * block + np.arange(shards + 1) * len(own) // shards)

        self.problem = Problem(
            rows=memory.blocked(rows.ravel(), homes),
            rating=memory.blocked(rating.ravel(), homes),
            factors=memory.matrix(factors),
        )
        self.shards = memory.ragged(bounds, homes)
        self.idle_threads = sum(int(np.count_nonzero(np.diff(row) == 0)) for row in bounds)

    def model(self) -> Model:
        """Returns a copy of the factors as they stand."""
        factors = self.problem.factors.values
        return Model(self._mean, factors[self._user_row], factors[self._item_row])


def _deal_rows(ratings: Ints, used_places: int, places: int) -> Ints:
    """Returns a row for each user or item, given their numbers of ratings, so that the places get similar work.

    Row r lies at place r mod `places`, and only the first `used_places` get any. Each round deals one row to each of
    those places, and the row with the most ratings goes to the place that has the fewest so far.
    """
    rows = np.empty(len(ratings), np.int64)
    load = np.zeros(used_places, np.int64)
    busiest_first = np.argsort(-ratings, kind="stable")
    for turn, first in enumerate(range(0, len(ratings), used_places)):
        dealt = busiest_first[first : first + used_places]
        takers = np.argsort(load, kind="stable")[: len(dealt)]
        rows[dealt] = turn * places + takers
        load[takers] += ratings[dealt]
    return rows
