"""Lays the clusters out in simulated memory."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import count, pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from archsim.core.random import words
from archsim.program import Memory, SimArray
from archsim.program.memory import Role
from archsim.workloads.svm.ring.cluster import NUMBER, STRIDES, TOKEN, Lap, Queue
from archsim.workloads.svm.ring.exchange import ByList, ByTree, Full, NoExchange, Pair
from archsim.workloads.svm.ring.marks import List, Marked, Tree
from archsim.workloads.svm.sgd import Weights

Place = Callable[[Any], SimArray]  # Allocates an array with a word for each feature, as the model is placed.


class Site(NamedTuple):
    """One cluster's arrays."""

    places: range
    model: Any
    snapshot: SimArray
    marks: tuple[Tree | List, ...]  # For its even and its odd exchanges, if they are sparse.


def beta_and_lambda(clusters: int) -> tuple[float, float]:
    """beta solves beta^M + beta = 1."""
    low, high = 0.5, 1.0
    for _ in range(60):
        beta = (low + high) / 2
        low, high = (low, beta) if math.prod([beta] * clusters) + beta > 1 else (beta, high)
    return low, 1 - math.prod([low] * (clusters - 1))


def tree_levels(features: int) -> int:
    return next(levels for levels in count(1) if 64**levels >= features)


def new_marks(memory: Memory, kind: str, features: int, places: range, place: Place) -> Tree | List:
    zeros = np.broadcast_to(0, features)
    marks: Tree | List
    if kind == "list":
        marks = List(place(zeros), memory.striped(zeros, places), memory.local([0], places[0]))
    else:
        leaves = 0 if kind == "bits" else (64 ** (tree_levels(features) - 1) - 1) // 63
        marks = Tree(memory.striped(np.broadcast_to(0, leaves + -(-features // 64)), places), leaves)
    for array in marks:
        if isinstance(array, SimArray):
            array.role = Role.MARKS
    return marks


def new_queue(memory: Memory, number: int, places: range, samples: Any, steps: list[float], seed: int) -> Queue:
    control = np.zeros(STRIDES + len(steps), int)
    control[TOKEN], control[NUMBER] = number != 0, number
    for epoch, drawn in enumerate(words(seed, len(steps)).tolist()):
        control[STRIDES + epoch] = next(n for n in count(drawn % len(samples)) if math.gcd(n, len(samples)) == 1)
    return Queue(memory.local(control, places[0]), memory.striped(samples, places), memory.local(steps, places[0]))


def cuts(expected: NDArray[np.float64], threads: int) -> NDArray[np.int64]:
    """Bounds at whole leaves that give each thread about the same number of the features `expected` to change."""
    work = np.cumsum(np.add.reduceat(expected, np.arange(0, len(expected), 64)) + 1 / 64)
    leaves = np.searchsorted(work, work[-1] * np.arange(1, min(threads, len(work))) / min(threads, len(work))) + 1
    return np.unique(np.minimum(np.concatenate(([0], 64 * leaves, [len(expected)])), len(expected)))


def laps(memory: Memory, sites: list[Site], token: str, threshold: float, bounds: NDArray[np.int64]) -> list[list[Lap]]:
    """For each cluster, its even and its odd lap."""
    mix, result = beta_and_lambda(len(sites))[1], []
    for number, (own, following) in enumerate(pairwise([*sites, sites[0]])):
        pair = Pair(own.model.w, own.snapshot, following.model.w, mix, threshold or -1.0)
        ahead = number == len(sites) - 1  # The first cluster has already had its turn of this lap.
        both = []
        for parity in (0, 1):
            if token != "sparse":
                both.append(Lap(own.model, Full(pair) if token == "full" else NoExchange()))
                continue
            marks: tuple[Any, Any, Any] = own.marks[parity], following.marks[parity ^ ahead], own.marks[1 - parity]
            listed = isinstance(marks[0], List)
            exchange = ByList(pair, *marks) if listed else ByTree(pair, *marks, memory.local(bounds, own.places[0]))
            both.append(Lap(cast(Weights, Marked(own.model, marks[0])), exchange))
        result.append(both)
    return result
