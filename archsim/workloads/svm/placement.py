"""Lays a training set and its model out in simulated memory.

A *shard* is the samples of one thread, and a *team* is the threads that start at one place. A *block* is one team's
stretch of an array.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import AnyArray, Ints
from archsim.formats.samples import Samples
from archsim.program import Memory, SimArray
from archsim.program.memory import Role
from archsim.workloads.svm.interfaces import Data, Teams

MODEL_PLACEMENTS = ("striped", "lines", "blocked", "local")
SAMPLE_PLACEMENTS = ("owner", "striped", "local")
WORDS_PER_LINE = 8


class PlacedSamples:
    """A training set in simulated memory: taken in `order`, split into shards, and the shards dealt to teams.

    Each array has one block per team, all padded to one size, and with the placement "owner" team p's block is at
    place p. An array of bounds needs a word more than it has entries. With two teams, of 3 and 2 samples:

        position in data.label    0 1 2 3 | 4 5 6 7     sample_block is 4
        sample                    a b c - | d e - -

    The kernels know a sample by this position. With `values_per_word`, `data.value` is only a stub, and the caller
    packs the values into an array of its own.
    """

    data: Data
    teams: Teams
    team_samples: list[Ints]  # For each team, its samples by their numbers in the training set.
    sample_block: int  # Words per team, in an array with a word per sample.
    non_zero_block: int  # Words per team, in an array with a word per non-zero.
    shard_starts: Ints  # For each shard, the position of its first sample,
    shard_sizes: Ints  # and how many samples it has.

    def __init__(
        self,
        memory: Memory,
        samples: Samples,
        order: Ints,
        shard_bounds: Ints,
        teams: int,
        placement: str,
        values_per_word: int | None = None,
    ) -> None:
        """Shard t is `order` from shard_bounds[t] up to shard_bounds[t + 1]."""
        self._memory = memory
        self._placement = placement
        # Neighbouring teams share a bound: the last of one is the first of the next.
        bounds_by_team = [
            shard_bounds[first : last + 1] for first, last in pairwise(even_bounds(len(shard_bounds) - 1, teams))
        ]
        self.team_samples = [order[bounds[0] : bounds[-1]] for bounds in bounds_by_team]
        self.sample_block = max(map(len, self.team_samples)) + 1
        lengths = np.diff(samples.start)
        self.non_zero_block = max(1, *(int(lengths[own].sum()) for own in self.team_samples))
        if values_per_word:  # No word of packed values may span two teams.
            self.non_zero_block = ceil_div(self.non_zero_block, values_per_word) * values_per_word
        self.data = self._place_data(samples, with_values=not values_per_word)

        positions_by_team = [
            team * self.sample_block + bounds - bounds[0] for team, bounds in enumerate(bounds_by_team)
        ]
        self.teams = self._place_teams(positions_by_team)
        self.shard_starts = np.concatenate([bounds[:-1] for bounds in positions_by_team])
        self.shard_sizes = np.diff(shard_bounds)

    def allocate(self, block: int, element_type: type[int | float], placement: str | None = None) -> SimArray:
        """Allocates an array of zeros with `block` words per team, placed as the samples are or as `placement` says."""
        teams = len(self.team_samples)
        values = zeros(block * teams, element_type)
        placement = placement or self._placement
        if placement == "owner":
            return self._memory.blocked(values, range(min(teams, self._memory.places)), block)
        if placement == "striped":
            return self._memory.striped(values)
        return self._memory.local(values)

    def positions(self, team: int) -> Ints:
        """Returns the positions of a team's samples in the simulated arrays."""
        return team * self.sample_block + np.arange(len(self.team_samples[team]))

    def _place_data(self, samples: Samples, with_values: bool) -> Data:
        """Allocates the training set's arrays, and copies each team's samples into its blocks."""
        order = self.allocate(self.sample_block, int)
        label = self.allocate(self.sample_block, float)
        start = self.allocate(self.sample_block, int)
        feature = self.allocate(self.non_zero_block, int)
        value = self.allocate(self.non_zero_block if with_values else 1, float)
        feature.role = value.role = Role.STREAM
        label.role = start.role = Role.HEADER
        lengths = np.diff(samples.start)
        for team, own in enumerate(self.team_samples):
            first_sample = team * self.sample_block
            first_non_zero = team * self.non_zero_block
            entries = samples.entries(own)
            _fill(order, first_sample, self.positions(team))
            _fill(label, first_sample, samples.label[own])
            _fill(start, first_sample, first_non_zero + np.append(0, np.cumsum(lengths[own])))
            _fill(feature, first_non_zero, samples.index[entries])
            if with_values:
                _fill(value, first_non_zero, samples.value[entries])
        return Data(order, label, start, feature, value)

    def _place_teams(self, bounds_by_team: list[Ints]) -> Teams:
        """Stores the bounds of each team's shards at the team's own place, wherever the samples are."""
        block = max(map(len, bounds_by_team))
        first = self.allocate(1, int, "owner")
        last = self.allocate(1, int, "owner")
        shard = self.allocate(block, int, "owner")
        for team, bounds in enumerate(bounds_by_team):
            _fill(shard, team * block, bounds)
            first[team] = team * block
            last[team] = team * block + len(bounds) - 1
        return Teams(first, last, shard)


def place_model(
    memory: Memory, values: ArrayLike, places: range, placement: str, weights_per_word: int = 1
) -> SimArray:
    """Allocates the weights, or an array that must lie beside them, as one of MODEL_PLACEMENTS says.

    Where weights are packed, `weights_per_word` words of this array go to the place of each word of the weights.
    """
    if placement == "local":
        return memory.local(values, places[0])
    if placement == "striped":
        block = 1
    elif placement == "lines":
        block = WORDS_PER_LINE
    else:
        words_of_weights = np.size(values) // weights_per_word
        block = max(1, ceil_div(words_of_weights, len(places)))
    return memory.blocked(values, places, block * weights_per_word)


def even_bounds(items: int, shares: int) -> Ints:
    """Returns the bounds that split some items into nearly equal shares: for 10 items in 3 shares, [0, 3, 6, 10]."""
    return np.arange(shares + 1, dtype=np.int64) * items // shares


def zeros(length: int, element_type: type[int | float]) -> AnyArray:
    """Returns read-only zeros for `Memory` to copy. They take no real memory before it has checked their size."""
    return np.broadcast_to(element_type(0), length)


def _fill(array: SimArray, start: int, values: AnyArray) -> None:
    """Copies values into an array, from the index `start` on."""
    array.values[start : start + len(values)] = values
