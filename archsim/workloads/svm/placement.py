"""Lays a training set and its model out in simulated memory."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from archsim.formats.samples import Samples
from archsim.program import Memory, SimArray
from archsim.program.memory import Role
from archsim.workloads.svm.sgd import Data, Teams

MODEL_PLACEMENTS = ("striped", "lines", "blocked", "local")
SAMPLE_PLACEMENTS = ("owner", "striped", "local")
LINE_WORDS = 8
Bounds = NDArray[np.int64]


class PlacedSamples:
    """The samples, taken in `order`, cut into shards, and those dealt to teams. Team p is at place p.

    A team's words are one block of each array. Blocks are padded to one size, and those of bounds need a word more
    than they have entries. With `lanes`, the values are left to the caller, who packs that many into a word.
    """

    def __init__(
        self,
        memory: Memory,
        samples: Samples,
        order: NDArray[np.int64],
        shard_bounds: Bounds,
        teams: int,
        how: str,
        lanes: int = 0,
    ) -> None:
        self._memory, self._how, self._teams = memory, how, teams
        team_bounds = even_bounds(len(shard_bounds) - 1, teams)
        self.rows = [order[shard_bounds[first] : shard_bounds[last]] for first, last in pairwise(team_bounds)]
        lengths = np.diff(samples.start)
        self.row_block = max(map(len, self.rows)) + 1
        self.entry_block = max(1, *(int(lengths[own].sum()) for own in self.rows))
        self.entry_block += -self.entry_block % (lanes or 1)
        shard_block = int(np.diff(team_bounds).max()) + 1

        visit, label, start = (self.beside(self.row_block, zero) for zero in (0, 0.0, 0))
        feature, value = self.beside(self.entry_block, 0), self.beside(1 if lanes else self.entry_block, 0.0)
        feature.role = value.role = Role.STREAM
        label.role = start.role = Role.HEADER
        first, last, shard = (self.beside(size, 0, "owner") for size in (1, 1, shard_block))
        for team, own in enumerate(self.rows):
            bounds, entries = shard_bounds[team_bounds[team] : team_bounds[team + 1] + 1], samples.entries(own)
            _fill(visit, team * self.row_block, self.positions(team))
            _fill(label, team * self.row_block, samples.label[own])
            _fill(start, team * self.row_block, team * self.entry_block + np.append(0, np.cumsum(lengths[own])))
            _fill(feature, team * self.entry_block, samples.index[entries])
            if not lanes:
                _fill(value, team * self.entry_block, samples.value[entries])
            _fill(shard, team * shard_block, team * self.row_block + bounds - bounds[0])
            first.values[team] = team * shard_block
            last.values[team] = team * shard_block + len(bounds) - 1
        self.data, self.teams = Data(visit, label, start, feature, value), Teams(first, last, shard)
        self.shards = np.concatenate([shard.values[a : b + 1] for a, b in zip(first.values, last.values, strict=True)])

    def beside(self, block: int, zero: float, how: str | None = None) -> SimArray:
        """A new array with a block for each team, placed as the samples are."""
        values, how = np.broadcast_to(zero, block * self._teams), how or self._how
        if how == "owner":
            return self._memory.blocked(values, range(min(self._teams, self._memory.places)), block)
        return self._memory.striped(values) if how == "striped" else self._memory.local(values)

    def positions(self, team: int) -> NDArray[np.int64]:
        """The numbers that a team's samples have in the simulated arrays."""
        return team * self.row_block + np.arange(len(self.rows[team]))


def place_model(memory: Memory, values: ArrayLike, places: range, how: str, lanes: int = 1) -> SimArray:
    """An array with `lanes` words for each word of the weights, which it then lies beside."""
    words = np.size(values) // lanes
    if how == "local":
        return memory.local(values, places[0])
    block = {"striped": 1, "lines": LINE_WORDS, "blocked": max(1, -(-words // len(places)))}[how]
    return memory.blocked(values, places, block * lanes)


def even_bounds(items: int, parts: int) -> NDArray[np.int64]:
    return np.arange(parts + 1, dtype=np.int64) * items // parts


def _fill(array: SimArray, start: int, values: NDArray[Any]) -> None:
    array.values[start:][: len(values)] = values
