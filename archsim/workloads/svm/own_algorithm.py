"""Loads a user's algorithm, as in `--algorithm adagrad.py`. docs/own-algorithms.md describes such a file."""

from __future__ import annotations

import inspect
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from archsim.core.errors import ConfigError, InputError, excerpt
from archsim.io.guard import TextFromFile, current_guard
from archsim.io.notices import announce_code
from archsim.program import Kernel, SimArray
from archsim.workloads.python_file import run_as_module
from archsim.workloads.svm.builder import Builder
from archsim.workloads.svm.hogwild import Model
from archsim.workloads.svm.interfaces import AnyModel, with_methods
from archsim.workloads.svm.sgd import descend, dot, train_each_sample

# The methods that a record may have, with their parameters after `self`.
_PARAMETERS = {
    "step_weight": ["i", "loss_term", "step"],
    "weight": ["i"],
    "score": ["data", "start", "end"],
    "update": ["data", "start", "end", "coefficient", "step"],
    "train": ["data", "loss", "first", "last", "step"],
}
# What a record does unless it has a method of that name.
_DEFAULT_METHODS = {"weight": Model.weight, "score": dot, "update": descend, "train": train_each_sample}
# These walk a sample's non-zeros, so a record that has its own cannot be given samples in another layout.
_SAMPLE_METHODS = ("score", "update", "train")


class Training:
    """What the `setup` of a user's algorithm is given: facts about the run, and a way to allocate its model."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.memory = builder.memory
        self.samples = len(builder.samples)
        self.features = builder.samples.features
        self.threads = builder.settings.threads
        self.degree = builder.degree  # For each feature, how many samples hold it.
        self.shrink = builder.shrink()  # For each feature, the share of the regulariser that each of those applies.

    def per_feature(self, values: ArrayLike) -> SimArray:
        """Allocates a word beside each weight, as --model-placement says. `values` is one number, or one for each."""
        if np.ndim(values) and np.shape(values) != (self.features,):
            raise ConfigError(f"per_feature() takes one number or {self.features:,}, not the shape {np.shape(values)}")
        return self._builder.model_array(np.broadcast_to(values, self.features), range(self.memory.places))


def load_own_model(builder: Builder) -> AnyModel:
    """Runs the algorithm's file and its `setup`, and returns the record that it makes, with all a Learner's methods."""
    name = builder.options.algorithm
    path = Path(name)
    current_guard().note_input(path)
    if isinstance(name, TextFromFile):
        announce_code(path, "the configuration")
    setup = vars(run_as_module(path)).get("setup")
    if not inspect.isfunction(setup) or len(inspect.signature(setup).parameters) != 1:
        raise InputError(path, None, "an algorithm's file needs a function setup(training), which returns the model")
    model = setup(Training(builder))
    if fault := _fault_of(model, builder):
        raise InputError(path, setup.__code__.co_firstlineno, fault)
    with_methods(**{key: method for key, method in _DEFAULT_METHODS.items() if not hasattr(model, key)})(type(model))
    return model


def methods_that_walk_samples(model: object) -> list[str]:
    """Returns the names of a record's own methods that depend on how a sample's non-zeros are stored."""
    return [name for name in _SAMPLE_METHODS if name in _own_methods(model)]


def _own_methods(model: object) -> dict[str, object]:
    """Returns those of a Learner's methods that a record defines itself, by name."""
    members = vars(type(model))
    return {name: members[name] for name in _PARAMETERS if members.get(name) not in (None, _DEFAULT_METHODS.get(name))}


def _fault_of(model: object, builder: Builder) -> str | None:
    """Returns why the value that `setup` has returned cannot be trained, or None."""
    if not (isinstance(model, tuple) and hasattr(model, "_fields")):
        return f"setup() must return a NamedTuple, not {excerpt(model)}"
    record = type(model).__name__
    w = getattr(model, "w", None)
    if not (isinstance(w, SimArray) and w.values.shape == (builder.samples.features,) and w.values.dtype == float):
        return f"{record} needs the field w, with one float for each feature, as from training.per_feature(0.0)"

    own = _own_methods(model)
    for name, method in own.items():
        if not isinstance(method, Kernel):
            return f"{record}.{name} must be a @kernel"
        if not _fits(list(inspect.signature(method.function).parameters)[1:], _PARAMETERS[name]):
            return f"{record}.{name} must take (self, {', '.join(_PARAMETERS[name])})"
    if not {"step_weight", "update", "train"} & own.keys():
        return f"{record} needs a @kernel step_weight, update or train"
    walking = methods_that_walk_samples(model)
    if walking and builder.options.sample_placement == "by-feature":
        return f"{record} has its own {walking[0]}(), and so cannot read samples that are placed by feature"
    return None


def _fits(given: list[str], expected: list[str]) -> bool:
    """Returns whether a method has as many parameters as expected, and none of the expected names in another place."""
    is_misplaced = (name in expected and name != proper for name, proper in zip(given, expected, strict=False))
    return len(given) == len(expected) and not any(is_misplaced)
