"""Lays the ring's clusters out in simulated memory, and launches their leaders.

A *team* is the threads that start at one place, and its samples lie there. A cluster has one or more teams. The
package's docstring defines cluster, leader, lap and mark.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Floats, Ints
from archsim.core.random import words
from archsim.program import Launch, Memory, SimArray
from archsim.program.memory import Role
from archsim.workloads.svm.builder import Builder, TrainingProgram
from archsim.workloads.svm.interfaces import AnyModel
from archsim.workloads.svm.options import DEFAULT_TAU1
from archsim.workloads.svm.placement import PlacedSamples, even_bounds, zeros
from archsim.workloads.svm.ring.cluster import NUMBER, STRIDES, TOKEN, Cluster, Lap, SampleQueue, lead
from archsim.workloads.svm.ring.exchange import NO_THRESHOLD, Exchange, FullExchange, ModelPair, NoExchange
from archsim.workloads.svm.ring.marks import WORD_BITS, MarkingModel, MarkList, MarkTree
from archsim.workloads.svm.ring.observer import RingObserver
from archsim.workloads.svm.ring.sparse import ListExchange, TreeExchange

UNBOUNDED = 2**62  # A budget of samples that never runs out.
_BISECTIONS = 60  # More than a float has bits.
_EVEN, _ODD = 0, 1  # The parities of a lap.


class ClusterArrays(NamedTuple):
    """One cluster's arrays in simulated memory, and where they are."""

    places: range
    shard: Ints  # Its samples, by their numbers in the training set.
    marks: list[MarkTree | MarkList]  # One set for even laps and one for odd laps, or none if the token is not sparse.
    model: AnyModel
    snapshot: SimArray
    queue: SampleQueue
    control: SimArray  # The queue's control array, for the simulator to read.


def build_ring(builder: Builder) -> TrainingProgram:
    """Lays out HogWild++, and returns a program with one main thread per cluster."""
    settings = builder.settings
    # Each place has a team. No team is in two clusters, so with more clusters than places, places have several teams.
    # Cluster c has the teams from team_bounds[c] up to team_bounds[c + 1].
    teams = max(builder.memory.places, settings.clusters)
    team_bounds = even_bounds(teams, settings.clusters)
    cluster_teams = [range(first, last) for first, last in itertools.pairwise(team_bounds.tolist())]
    model_places = [_places_of(own_teams, builder.memory) for own_teams in cluster_teams for _ in own_teams]
    placed = builder.place_samples(_shard_bounds(builder, team_bounds), model_places)
    ring = [_allocate_cluster(builder, placed, number, own_teams) for number, own_teams in enumerate(cluster_teams)]

    trainers = np.diff(even_bounds(settings.threads, settings.clusters)).tolist()
    token_threads = builder.options.token_threads or max(trainers)
    feature_bounds = balanced_feature_bounds(_chance_of_change(builder), token_threads)  # For the token's threads.
    laps = [
        [_lap(builder, ring, number, parity, feature_bounds) for parity in (_EVEN, _ODD)] for number in range(len(ring))
    ]
    tracker, tracked_total = builder.tracker(placed)

    launches = []
    for number, arrays in enumerate(ring):
        cluster = _cluster_record(builder, ring, number, trainers[number], token_threads)
        launch = Launch(lead, placed.data, builder.loss, tracker, cluster, *laps[number])
        launches.append(launch.at(arrays.places[0]))
    shards = [arrays.shard for arrays in ring]
    controls = [arrays.control.values for arrays in ring]
    return TrainingProgram(
        launches,
        read_weights=lambda number: ring[number].model.w.values,
        tracked_total=tracked_total,
        observer=RingObserver(builder.samples, shards, controls),
        notes=_notes(builder, tree_threads=len(feature_bounds) - 1),
    )


def beta_and_lambda(clusters: int) -> tuple[float, float]:
    """Returns the exchange's constants for M clusters: beta, which solves beta^M + beta = 1, and 1 - beta^(M - 1)."""

    def power(base: float, exponent: int) -> float:
        return math.prod([base] * exponent)  # The C library's pow() differs between systems in its last bit.

    low, high = 0.5, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if power(middle, clusters) + middle > 1:
            high = middle
        else:
            low = middle
    return low, 1 - power(low, clusters - 1)


def tree_levels(features: int) -> int:
    """Returns how many levels a MarkTree needs for so many features."""
    levels = 1
    while WORD_BITS**levels < features:
        levels += 1
    return levels


def allocate_marks(
    memory: Memory, structure: str, features: int, places: range, beside_model: Callable[[ArrayLike], SimArray]
) -> MarkTree | MarkList:
    """Allocates an empty set of marks at a cluster's places. `structure` is "tree", "bits" or "list".

    `beside_model` allocates an array with a word per feature, laid out as the cluster's model is.
    """
    marks: MarkTree | MarkList
    if structure == "list":
        marks = MarkList(
            seen=beside_model(zeros(features, int)),
            entries=memory.striped(zeros(features, int), places),
            length=memory.local([0], places[0]),
        )
    else:
        upper_levels = 0 if structure == "bits" else tree_levels(features) - 1
        upper_words = sum(WORD_BITS**level for level in range(upper_levels))
        leaves = ceil_div(features, WORD_BITS)
        marks = MarkTree(memory.striped(zeros(upper_words + leaves, int), places), leaf_level=upper_words)
    for field in marks:
        if isinstance(field, SimArray):
            field.role = Role.MARKS
    return marks


def balanced_feature_bounds(chance_of_change: Floats, threads: int) -> Ints:
    """Splits the features into a range per thread, each with about as many changes to expect, and returns the bounds.

    Ranges are of whole leaves of a MarkTree, so there may be fewer ranges than threads.
    """
    features = len(chance_of_change)
    changes_per_leaf = np.add.reduceat(chance_of_change, np.arange(0, features, WORD_BITS))
    work_so_far = np.cumsum(changes_per_leaf + 1 / WORD_BITS)  # Even a leaf that never changes is a little work.
    ranges = min(threads, len(work_so_far))
    even_shares = work_so_far[-1] * np.arange(1, ranges) / ranges
    leaves_before_bound = np.searchsorted(work_so_far, even_shares) + 1
    bounds = np.concatenate(([0], WORD_BITS * leaves_before_bound, [features]))
    return np.unique(np.minimum(bounds, features))


def _token(builder: Builder) -> str:
    """Returns the kind of token in use. A lone cluster has nobody to exchange with."""
    return builder.settings.token if builder.settings.clusters > 1 else "none"


def _shard_bounds(builder: Builder, team_bounds: Ints) -> Ints:
    """Returns bounds that split the samples equally among the clusters, and then among their teams' threads.

    Clusters get equally many samples even if they have unequally many teams. Training draws from a cluster's whole
    queue, so the finer bounds matter only for placing the samples and for tracking the objective.
    """
    settings = builder.settings
    shards_per_team = ceil_div(settings.threads, int(team_bounds[-1]))
    cluster_bounds = even_bounds(len(builder.samples), settings.clusters)
    bounds = [cluster_bounds[:1]]
    for (first, last), teams in zip(itertools.pairwise(cluster_bounds), np.diff(team_bounds), strict=True):
        bounds.append(first + even_bounds(last - first, teams * shards_per_team)[1:])
    return np.concatenate(bounds)


def _places_of(teams: range, memory: Memory) -> range:
    """Returns the places of a cluster's teams.

    Team t is at the place t, wrapping round if there are more teams than places. A cluster then has only one team.
    """
    return range(teams[0] % memory.places, teams[-1] % memory.places + 1)


def _allocate_cluster(builder: Builder, placed: PlacedSamples, number: int, teams: range) -> ClusterArrays:
    """Allocates a cluster's marks, model, snapshot and queue, at the places of its teams."""
    memory = builder.memory
    features = builder.samples.features
    places = _places_of(teams, memory)
    beside_model = partial(builder.model_array, places=places)

    marks = []
    if _token(builder) == "sparse":
        structure = builder.settings.changes
        marks = [allocate_marks(memory, structure, features, places, beside_model) for _ in (_EVEN, _ODD)]
    model = builder.float_model(placed, places)
    snapshot = beside_model(zeros(features, float))

    shard = np.concatenate([placed.team_samples[team] for team in teams])
    positions = np.concatenate([placed.positions(team) for team in teams])
    control = memory.local(_initial_control(builder, number, len(shard)), places[0])
    queue = SampleQueue(control, memory.striped(positions, places), memory.local(_steps(builder), places[0]))
    return ClusterArrays(places, shard, marks, model, snapshot, queue, control)


def _steps(builder: Builder) -> list[float]:
    """Returns each epoch's step. With M clusters, it decays once in M epochs."""
    options, settings = builder.options, builder.settings
    return [settings.step * options.decay ** (epoch / settings.clusters) for epoch in range(options.epochs)]


def _initial_control(builder: Builder, number: int, shard_size: int) -> Ints:
    """Returns the first values of a cluster's control array, with a random stride for each epoch.

    A stride is coprime to the shard's size, so that stepping by it visits every sample once; see `position_of`.
    """
    epochs = builder.options.epochs
    control = np.zeros(STRIDES + epochs, int)
    control[TOKEN] = 0 if number == 0 else 1  # Only cluster 0's lock is free, so it has the token first.
    control[NUMBER] = number
    for epoch, random_word in enumerate(words(builder.seed_for(f"strides{number}"), epochs).tolist()):
        stride = random_word % shard_size
        while math.gcd(stride, shard_size) != 1:
            stride += 1
        control[STRIDES + epoch] = stride
    return control


def _chance_of_change(builder: Builder) -> Floats:
    """Returns, for each feature, a rough probability that a cluster changes it between two tokens."""
    samples_per_token = builder.settings.tau1 or DEFAULT_TAU1
    return np.minimum(1.0, builder.degree * samples_per_token / len(builder.samples))


def _lap(builder: Builder, ring: list[ClusterArrays], number: int, parity: int, feature_bounds: Ints) -> Lap:
    """Returns the model and the exchange of cluster `number` for its even laps (parity 0) or its odd laps (1).

    Only a sparse token differs between the two, because each cluster has two sets of marks that it fills by turns.
    With such a token, the model also marks each feature that it changes.
    """
    own = ring[number]
    following = ring[(number + 1) % len(ring)]
    _, lambda_ = beta_and_lambda(len(ring))
    threshold = builder.options.threshold or NO_THRESHOLD
    pair = ModelPair(w=own.model.w, s=own.snapshot, v=following.model.w, mix=lambda_, threshold=threshold)
    if _token(builder) == "none":
        return Lap(builder.reading_placed_samples(own.model), NoExchange())
    if _token(builder) == "full":
        return Lap(builder.reading_placed_samples(own.model), FullExchange(pair))

    # When the last cluster exchanges with the first, the first is already in its next lap.
    their_parity = 1 - parity if following is ring[0] else parity
    changed = own.marks[parity]  # What this cluster has changed in this lap. The exchange visits and clears them.
    theirs = following.marks[their_parity]  # What the next cluster has changed since its own last exchange.
    fresh = own.marks[1 - parity]  # This cluster's marks for its next lap, which the exchange starts to fill.
    exchange: Exchange
    match changed, theirs, fresh:  # All three are of one class.
        case MarkList(), MarkList(), MarkList():
            exchange = ListExchange(pair, changed, theirs, fresh)
        case MarkTree(), MarkTree(), MarkTree():
            exchange = TreeExchange(pair, changed, theirs, fresh, builder.memory.local(feature_bounds, own.places[0]))
    return Lap(builder.reading_placed_samples(MarkingModel(own.model, changed)), exchange)


def _cluster_record(
    builder: Builder, ring: list[ClusterArrays], number: int, trainers: int, token_threads: int
) -> Cluster:
    """Returns the record that the leader of cluster `number` is launched with."""
    settings = builder.settings
    if len(ring) == 1:  # A lone cluster always holds the token, so each of its turns is one epoch.
        samples_as_holder = len(builder.samples)
        samples_before_token = 0
    else:
        samples_as_holder = settings.tau0
        samples_before_token = settings.tau1 - settings.tau0 if settings.tau1 else UNBOUNDED
    beta, _ = beta_and_lambda(len(ring))
    return Cluster(
        queue=ring[number].queue,
        next_control=ring[(number + 1) % len(ring)].control,
        number=number,
        clusters=len(ring),
        trainers=trainers,
        token_threads=token_threads,
        samples_as_holder=samples_as_holder,
        samples_before_token=samples_before_token,
        beta_per_step=beta / settings.step,
    )


def _notes(builder: Builder, tree_threads: int) -> list[str]:
    """Returns the summary's notes on where the ring is not quite what was asked for."""
    notes = []
    clusters = builder.settings.clusters
    places = builder.memory.places
    walks_tree = _token(builder) == "sparse" and builder.settings.changes != "list"
    if walks_tree and (builder.options.token_threads or 0) > tree_threads:
        notes.append(f"{tree_threads} threads walk the marks, since each needs whole words of {WORD_BITS} features")
    if places % clusters:
        verb = "share" if clusters > places else "have unequal shares of"
        notes.append(f"the {clusters} clusters {verb} the {places} places")
    return notes
