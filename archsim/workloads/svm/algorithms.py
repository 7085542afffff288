"""Lays out a training run for the chosen algorithm: its arrays, its main threads, and how to read its model."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Floats
from archsim.core.random import fractions
from archsim.program import Launch, SimArray
from archsim.program.memory import WORD_BYTES, Role
from archsim.workloads.svm.buckwild import FixedPoint
from archsim.workloads.svm.builder import Builder, TrainingProgram
from archsim.workloads.svm.interfaces import AddingWeights, AnyModel
from archsim.workloads.svm.locked import Locked
from archsim.workloads.svm.minibatch import Minibatch
from archsim.workloads.svm.own_algorithm import load_own_model, methods_that_walk_samples
from archsim.workloads.svm.placement import PlacedSamples, even_bounds, zeros
from archsim.workloads.svm.ring.layout import build_ring
from archsim.workloads.svm.sgd import run_epochs
from archsim.workloads.svm.spawn_tree import run_epochs_by_tree


def build_program(builder: Builder) -> TrainingProgram:
    """Lays out the algorithm that the options name."""
    program = _build_algorithm(builder)
    return program._replace(read_weights=lambda cluster: builder.in_order_of_features(program.read_weights(cluster)))


def _build_algorithm(builder: Builder) -> TrainingProgram:
    """Does as `build_program`, but the weights are read as they lie in simulated memory."""
    algorithm = builder.options.algorithm
    if algorithm == "hogwild++":
        return build_ring(builder)
    if algorithm == "buckwild":
        return _build_buckwild(builder)
    placed = _place_shard_per_thread(builder)
    if builder.options.has_own_algorithm:
        shared = load_own_model(builder)
    else:
        shared = builder.float_model(placed, range(builder.memory.places))
    model = builder.reading_placed_samples(shared)
    if algorithm == "locked":
        model = Locked(model, mutex=builder.memory.local([0]))
    elif algorithm == "minibatch":
        model = _minibatch(builder, placed, shared)
    program = _epoch_program(builder, placed, model, read_weights=lambda _: shared.w.values)
    walks_samples_itself = builder.options.has_own_algorithm and bool(methods_that_walk_samples(shared))
    return program._replace(walks_samples_itself=walks_samples_itself)


def _place_shard_per_thread(builder: Builder, values_per_word: int | None = None) -> PlacedSamples:
    """Places the training set in a shard for each thread, with a team for each place that has any threads."""
    threads = builder.settings.threads
    teams = min(builder.memory.places, threads)
    return builder.place_samples(
        even_bounds(len(builder.samples), threads), [range(builder.memory.places)] * teams, values_per_word
    )


def _epoch_program(
    builder: Builder, placed: PlacedSamples, model: AnyModel, read_weights: Callable[[int], Floats]
) -> TrainingProgram:
    """Returns the program in which one main thread trains a shared model, epoch by epoch."""
    options = builder.options
    tracker, tracked_total = builder.tracker(placed)
    launch = Launch(
        run_epochs_by_tree if options.spawn == "tree" else run_epochs,
        placed.data,
        model,
        builder.loss,
        tracker,
        placed.teams,
        epochs=options.epochs,
        step=builder.settings.step,
        decay=options.decay,
    )
    return TrainingProgram([launch], read_weights, tracked_total)


def _minibatch(builder: Builder, placed: PlacedSamples, model: AddingWeights) -> Minibatch:
    """Wraps a model for minibatch training: allocates the pending changes and the barrier, and numbers the threads."""
    pending = placed.allocate(placed.non_zero_block, float)
    pending.role = Role.STREAM
    number = placed.allocate(placed.sample_block, int)
    # Longer shards get the lower numbers, so that the samples' numbers have no gaps.
    has_samples = placed.shard_sizes > 0
    longest_first = np.argsort(-placed.shard_sizes[has_samples], kind="stable")
    number.values[placed.shard_starts[has_samples][longest_first]] = np.arange(len(longest_first))
    return Minibatch(
        model,
        pending,
        number,
        meeting=builder.memory.local([0]),
        threads=builder.settings.threads,
        batch_size=builder.settings.batch,
        batches_per_epoch=ceil_div(len(builder.samples), builder.settings.batch),
    )


def _build_buckwild(builder: Builder) -> TrainingProgram:
    """Lays out BuckWild!, whose weights and values are in fixed point, and packed several to a word as subwords."""
    features = builder.samples.features
    bits = builder.settings.bits
    subword_type = np.dtype(f"<i{bits // 8}")  # A signed integer of that many bits.
    subwords_per_word = WORD_BYTES // subword_type.itemsize
    placed = _place_shard_per_thread(builder, values_per_word=subwords_per_word)

    places = range(builder.memory.places)
    model_words = ceil_div(features, subwords_per_word)
    w = builder.model_array(zeros(model_words, int), places)
    # The regulariser's factors are not packed, but each lies at the place of the word that holds its weight. np.resize
    # pads them to one per subword, by repeating the first ones. No kernel reads the padding.
    padded_shrink = np.resize(builder.shrink(), model_words * subwords_per_word)
    shrink = builder.model_array(padded_shrink, places, weights_per_word=subwords_per_word)
    weight_unit = builder.settings.weight_limit / 2 ** (bits - 1)  # So the lowest subword stands for -weight_limit.
    values, value_unit = _pack_values(builder, placed, subword_type)

    def read_weights(_cluster: int) -> Floats:
        weights: Floats = w.values.view(subword_type)[:features] * weight_unit
        return weights

    return _epoch_program(builder, placed, FixedPoint(w, shrink, values, bits, weight_unit, value_unit), read_weights)


def _pack_values(
    builder: Builder, placed: PlacedSamples, subword_type: np.dtype[np.signedinteger]
) -> tuple[SimArray, float]:
    """Packs the samples' values into subwords, rounding at random, and returns their array and what a 1 stands for."""
    samples = builder.samples
    largest = np.iinfo(subword_type).max
    unit = float(np.abs(samples.value).max()) / largest
    packed = placed.allocate(placed.non_zero_block * subword_type.itemsize // WORD_BYTES, int)
    packed.role = Role.STREAM
    for team, own in enumerate(placed.team_samples):
        exact = samples.value[samples.entries(own)] / unit
        noise = fractions(builder.seed_for(f"rounding{team}"), len(exact))
        rounded = np.clip(np.floor(exact + noise), -largest, largest)
        first = team * placed.non_zero_block
        packed.values.view(subword_type)[first : first + len(rounded)] = rounded
    return packed, unit
