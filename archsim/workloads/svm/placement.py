"""Lays a training set and its model out in simulated memory.

A *shard* is the samples of one thread, and a *team* is the threads that start at one place. A *block* is one team's
stretch of an array.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import AnyArray, Ints
from archsim.formats.samples import Samples
from archsim.program import Memory, SimArray
from archsim.program.memory import Role
from archsim.workloads.svm.by_feature import LINK_SHIFT, NO_NON_ZEROS
from archsim.workloads.svm.interfaces import Data, Teams

MODEL_PLACEMENTS = ("striped", "lines", "blocked", "local", "hashed")
SAMPLE_PLACEMENTS = ("owner", "striped", "local", "by-feature")
WORDS_PER_LINE = 8

# Returns the places of some features' weights in a team's model.
WeightHomes: TypeAlias = Callable[[int, NDArray[np.int32]], Ints]


class PlacedSamples:
    """A training set in simulated memory: taken in `order`, split into shards, and the shards dealt to teams.

    Each array has one block per team, all padded to one size, and with the placement "owner" team p's block is at
    place p. An array of bounds needs a word more than it has entries. With two teams, of 3 and 2 samples:

        position in data.label    0 1 2 3 | 4 5 6 7     sample_block is 4
        sample                    a b c - | d e - -

    The kernels know a sample by this position. With `values_per_word`, `data.value` is only a stub, and the caller
    packs the values into an array of its own. With the placement "by-feature", all is as with "owner" but for the
    non-zeros, which are the lists that by_feature.py describes.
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
        weight_homes: WeightHomes,
        values_per_word: int | None = None,
    ) -> None:
        """Shard t is `order` from shard_bounds[t] up to shard_bounds[t + 1]."""
        self._memory = memory
        self._placement = "owner" if placement == "by-feature" else placement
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
        order_array, label, start = self._place_headers(samples)
        if placement == "by-feature":
            feature, value = self._link_non_zeros(samples, start, weight_homes)
        else:
            feature, value = self._place_non_zeros(samples, start, with_values=not values_per_word)
        feature.role = value.role = Role.STREAM
        self.data = Data(order_array, label, start, feature, value)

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

    def _place_headers(self, samples: Samples) -> tuple[SimArray, SimArray, SimArray]:
        """Allocates Data's `order`, `label` and `start`, and fills in the first two."""
        order = self.allocate(self.sample_block, int)
        label = self.allocate(self.sample_block, float)
        start = self.allocate(self.sample_block, int)
        label.role = start.role = Role.HEADER
        for team, own in enumerate(self.team_samples):
            _fill(order, team * self.sample_block, self.positions(team))
            _fill(label, team * self.sample_block, samples.label[own])
        return order, label, start

    def _place_non_zeros(self, samples: Samples, start: SimArray, with_values: bool) -> tuple[SimArray, SimArray]:
        """Allocates Data's `feature` and `value`, copies each team's non-zeros into them, and fills in `start`."""
        feature = self.allocate(self.non_zero_block, int)
        value = self.allocate(self.non_zero_block if with_values else 1, float)
        lengths = np.diff(samples.start)
        for team, own in enumerate(self.team_samples):
            first_non_zero = team * self.non_zero_block
            entries = samples.entries(own)
            _fill(start, team * self.sample_block, first_non_zero + np.append(0, np.cumsum(lengths[own])))
            _fill(feature, first_non_zero, samples.index[entries])
            if with_values:
                _fill(value, first_non_zero, samples.value[entries])
        return feature, value

    def _link_non_zeros(self, samples: Samples, start: SimArray, homes_of: WeightHomes) -> tuple[SimArray, SimArray]:
        """Does as `_place_non_zeros`, with each non-zero at its weight's place, and each sample's in a circular list.

        A list begins at its team's own place, and goes on through the places in rising order.
        """
        places = self._memory.places
        load = np.zeros(places, np.int64)
        for team, own in enumerate(self.team_samples):
            load += np.bincount(homes_of(team, samples.index[samples.entries(own)]), minlength=places)
        used = np.flatnonzero(load)
        group = range(int(used[0]), int(used[-1]) + 1)
        block = int(load.max())  # Every place has room for as many non-zeros as the fullest.
        self._memory.require_room(block * len(group), "non-zeros by feature, with their padding")
        feature = self._memory.blocked(zeros(block * len(group), int), group, block)
        value = self._memory.blocked(zeros(block * len(group), float), group, block)

        first_free = block * (np.arange(places) - group.start)  # For each place.
        for team, own in enumerate(self.team_samples):
            entries = samples.entries(own)
            lengths = samples.start[own + 1] - samples.start[own]
            homes = homes_of(team, samples.index[entries])
            # The sample counts for more than any distance, so this sorts each sample's non-zeros among themselves.
            by_visit = np.repeat(np.arange(len(own)), lengths) * places + (homes - team) % places
            visiting_order = np.argsort(by_visit, kind="stable")
            entries = entries[visiting_order]
            positions = _take_positions(homes[visiting_order], first_free)
            first_positions, following = _circular_links(positions, lengths)
            _fill(start, team * self.sample_block, first_positions)
            feature.values[positions] = following << LINK_SHIFT | samples.index[entries]
            value.values[positions] = samples.value[entries]
        return feature, value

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


def _take_positions(homes: Ints, first_free: Ints) -> Ints:
    """Returns for each word the next free position at its home, and moves each home's `first_free` on."""
    counts = np.bincount(homes, minlength=len(first_free))
    words_at_earlier_homes = np.cumsum(counts) - counts
    positions = np.empty(len(homes), np.int64)
    by_home = np.argsort(homes, kind="stable")
    positions[by_home] = np.arange(len(homes)) + np.repeat(first_free - words_at_earlier_homes, counts)
    first_free += counts
    return positions


def _circular_links(positions: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Returns the first position of each list, and the successor of each position. The lists follow one another."""
    ends = np.cumsum(lengths)
    is_filled = lengths > 0
    firsts = np.full(len(lengths), NO_NON_ZEROS)
    firsts[is_filled] = positions[(ends - lengths)[is_filled]]
    following = np.roll(positions, -1)
    following[ends[is_filled] - 1] = firsts[is_filled]
    return firsts, following


def place_model(
    memory: Memory, values: ArrayLike, places: range, placement: str, weights_per_word: int = 1
) -> SimArray:
    """Allocates the weights, or an array that must lie beside them, as one of MODEL_PLACEMENTS says.

    Where weights are packed, `weights_per_word` words of this array go to the place of each word of the weights.
    """
    if placement == "local":
        return memory.local(values, places[0])
    block = _model_block(placement, np.size(values) // weights_per_word, places)
    return memory.blocked(values, places, block * weights_per_word)


def homes_in_model(indices: NDArray[np.int32], features: int, places: range, placement: str) -> Ints:
    """Returns the places at which `place_model` puts the weights with these indices."""
    homes: Ints = places.start + indices.astype(np.int64) // _model_block(placement, features, places) % len(places)
    return homes


def _model_block(placement: str, words: int, places: range) -> int:
    """Returns how many consecutive words of a model lie at one place. A hashed model is striped, once renumbered."""
    blocks = {
        "striped": 1,
        "hashed": 1,
        "lines": WORDS_PER_LINE,
        "blocked": ceil_div(words, len(places)),
        "local": words,
    }
    return max(1, blocks[placement])


def even_bounds(items: int, shares: int) -> Ints:
    """Returns the bounds that split some items into nearly equal shares: for 10 items in 3 shares, [0, 3, 6, 10]."""
    return np.arange(shares + 1, dtype=np.int64) * items // shares


def zeros(length: int, element_type: type[int | float]) -> AnyArray:
    """Returns read-only zeros for `Memory` to copy. They take no real memory before it has checked their size."""
    return np.broadcast_to(element_type(0), length)


def _fill(array: SimArray, start: int, values: AnyArray) -> None:
    """Copies values into an array, from the index `start` on."""
    array.values[start : start + len(values)] = values
