"""Lays a training set and its model out in simulated memory."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.formats.samples import Samples
from archsim.program import Memory, SimArray
from archsim.workloads.svm.hogwild import Data, Teams
from archsim.workloads.svm.objective import MU


def place_samples(memory: Memory, samples: Samples, order: NDArray[np.int64], threads: int) -> tuple[Data, Teams]:
    """Cuts the samples, taken in `order`, into a shard a thread, and puts each at its thread's place."""
    places = range(min(memory.places, threads))
    team_bounds = _even_bounds(threads, len(places))
    shard_bounds = _even_bounds(len(samples), threads)
    rows = [order[shard_bounds[first] : shard_bounds[last]] for first, last in pairwise(team_bounds)]
    lengths = np.diff(samples.start)

    # Blocks are padded to one size. Those of bounds need a word more than they have entries.
    row_block = max(map(len, rows)) + 1
    entry_block = max(1, *(int(lengths[own].sum()) for own in rows))
    shard_block = int(np.diff(team_bounds).max()) + 1

    def blocks(size: int, zero: float) -> SimArray:
        return memory.blocked(np.broadcast_to(zero, size * len(places)), places)

    visit, label, start = blocks(row_block, 0), blocks(row_block, 0.0), blocks(row_block, 0)
    feature, value = blocks(entry_block, 0), blocks(entry_block, 0.0)
    first, last, shard = blocks(1, 0), blocks(1, 0), blocks(shard_block, 0)
    for place, own in enumerate(rows):
        ends = np.concatenate(([0], np.cumsum(lengths[own])))
        entries = np.repeat(samples.start[own] - ends[:-1], lengths[own]) + np.arange(ends[-1])
        bounds = shard_bounds[team_bounds[place] : team_bounds[place + 1] + 1]
        _fill(visit, place, place * row_block + np.arange(len(own)))
        _fill(label, place, samples.label[own])
        _fill(start, place, place * entry_block + ends)
        _fill(feature, place, samples.index[entries])
        _fill(value, place, samples.value[entries])
        _fill(shard, place, place * row_block + bounds - bounds[0])
        first.values[place] = place * shard_block
        last.values[place] = place * shard_block + len(bounds) - 1
    return Data(visit, label, start, feature, value), Teams(first, last, shard)


def place_model(memory: Memory, samples: Samples) -> tuple[SimArray, SimArray]:
    """The weights and their shares of the regulariser, striped alike over the whole machine."""
    weights = memory.striped(np.broadcast_to(0.0, samples.features))
    degree = np.bincount(samples.index, minlength=samples.features)
    return weights, memory.striped(MU / np.maximum(degree, 1))


def _even_bounds(items: int, parts: int) -> NDArray[np.int64]:
    return np.arange(parts + 1, dtype=np.int64) * items // parts


def _fill(array: SimArray, place: int, values: NDArray[Any]) -> None:
    array.values[place * array.block :][: len(values)] = values
