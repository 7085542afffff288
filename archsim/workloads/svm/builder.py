"""The steps of laying out a training run that all the algorithms share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from archsim.core.arrays import Floats, Ints
from archsim.core.random import permutation
from archsim.formats.samples import Samples
from archsim.program import Launch, Memory, SimArray
from archsim.workloads.svm.by_feature import ByFeature
from archsim.workloads.svm.hogwild import Model, StudyModel
from archsim.workloads.svm.interfaces import AnyModel
from archsim.workloads.svm.losses import Hinge, Logistic
from archsim.workloads.svm.objective import MU
from archsim.workloads.svm.options import Options, Settings
from archsim.workloads.svm.placement import PlacedSamples, homes_in_model, place_model, zeros
from archsim.workloads.svm.ring.observer import RingObserver
from archsim.workloads.svm.storing import StoringModel
from archsim.workloads.svm.tracking import Tracked, Untracked


class TrainingProgram(NamedTuple):
    """A run that has been laid out: its main threads, and what the simulator needs to follow it."""

    launches: list[Launch]
    read_weights: Callable[[int], Floats]  # Returns a cluster's model. Without a ring, the one model is cluster 0's.
    tracked_total: SimArray | None  # With --track-objective, the word in which the machine sums the objective.
    observer: RingObserver | None = None  # Only HogWild++ has one.
    notes: Sequence[str] = ()  # Remarks for the summary.
    walks_samples_itself: bool = False  # Whether a user's algorithm depends on how the non-zeros are stored.


class Builder:
    """Holds what a run is built from, and allocates the arrays that do not depend on the algorithm.

    Arrays get their addresses in the order of their allocation, so changing that order changes the results.

    With a hashed model, `samples` has its features renumbered at random, and the simulated machine knows only those
    numbers.
    """

    def __init__(self, options: Options, settings: Settings, memory: Memory, samples: Samples) -> None:
        self.options = options
        self.settings = settings
        self.memory = memory
        self._numbers: Ints | None = None  # For each of the data's features, its number in a hashed model.
        if options.model_placement == "hashed":
            self._numbers = permutation(self.seed_for("hashing"), samples.features)
            samples = replace(samples, index=self._numbers.astype(np.int32)[samples.index])
        self.samples = samples
        self.degree = np.bincount(samples.index, minlength=samples.features)  # For each feature, its samples.
        self.loss = Hinge() if options.loss == "hinge" else Logistic()

    def seed_for(self, purpose: str) -> int:
        """Returns the seed of the workload's random stream for one purpose."""
        return self.options.simulation.stream(f"{self.options}.{purpose}")

    def in_order_of_features(self, weights: Floats) -> Floats:
        """Returns a model from simulated memory with weight i for the data's own feature i."""
        return weights if self._numbers is None else weights[self._numbers]

    def place_samples(
        self, shard_bounds: Ints, model_places: Sequence[range], values_per_word: int | None = None
    ) -> PlacedSamples:
        """Shuffles the training set, splits it into shards at these bounds, and copies it into simulated memory.

        `model_places` has an entry per team, which is the places of the model that the team trains.
        """

        def weight_homes(team: int, indices: NDArray[np.int32]) -> Ints:
            return homes_in_model(indices, self.samples.features, model_places[team], self.options.model_placement)

        order = permutation(self.seed_for("shards"), len(self.samples))  # Files are often grouped by label.
        placement = self.options.sample_placement
        return PlacedSamples(
            self.memory, self.samples, order, shard_bounds, len(model_places), placement, weight_homes, values_per_word
        )

    def reading_placed_samples(self, model: AnyModel) -> AnyModel:
        """Returns a model with floats in the form that can read the samples, as --sample-placement has stored them."""
        return ByFeature(model) if self.options.sample_placement == "by-feature" else model

    def model_array(self, values: ArrayLike, places: range, weights_per_word: int = 1) -> SimArray:
        """Allocates the weights, or an array beside them, at these places and as --model-placement says."""
        return place_model(self.memory, values, places, self.options.model_placement, weights_per_word)

    def shrink(self) -> Floats:
        """Returns mu / deg(i) for each feature i: the share of the regulariser that each of its samples applies."""
        return MU / np.maximum(self.degree, 1)

    def float_model(self, placed: PlacedSamples, places: range) -> AnyModel:
        """Allocates a model of zeros at these places, and returns it in the record that --update and --loop ask for."""
        w = self.model_array(zeros(self.samples.features, float), places)
        if self.options.loop != "study":
            record = StoringModel if self.options.update == "store" else Model
            return record(w, self.model_array(self.shrink(), places))
        counts_visits = self.options.algorithm == "hogwild"  # A ring's trainers draw in another way.
        words_per_team = placed.sample_block if counts_visits else 1  # Otherwise the array is a stub.
        return StudyModel(w, visits=placed.allocate(words_per_team, int))

    def tracker(self, placed: PlacedSamples) -> tuple[Tracked | Untracked, SimArray | None]:
        """Returns the tracker that --track-objective asks for, and the word for its result if it needs one."""
        if not self.options.track_objective:
            return Untracked(), None
        total = self.memory.local([0.0])
        return Tracked(placed.teams, total, self.samples.features, self.settings.threads), total
