"""The `svm` workload: its parameters, its data, and what it reports."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from archsim.config.param import Param
from archsim.config.units import brief_seconds
from archsim.core.errors import ConfigError, InputError, excerpt, suggestion
from archsim.core.files import is_file
from archsim.core.host import require_memory
from archsim.core.random import permutation
from archsim.formats.libsvm import BYTES_PER_FEATURE, MAX_FEATURES, read_libsvm
from archsim.formats.samples import Samples
from archsim.program import Launch, Memory, ProgramWorkload, SimArray
from archsim.stats.kinds import Formula
from archsim.workloads.svm.hogwild import Model, hogwild
from archsim.workloads.svm.objective import accuracy, objective
from archsim.workloads.svm.placement import place_model, place_samples
from archsim.workloads.svm.synthetic import SHAPES, Shape, synthesize

THREADS_PER_PLACE = 32
SYNTHETIC = "synthetic:"  # Before a shape's name, to tell it from a file's.
_SHAPE_PARAMETERS = ("samples", "features", "non_zeros", "zipf")
_HOST_BYTES_PER_NON_ZERO = 40


def _fact(name: str, description: str, unit: str, of: Callable[[Svm], float | dict[str, float] | None]) -> Formula:
    return Formula(name, description, unit, lambda window: of(window.owner))


class Svm(ProgramWorkload):
    """Trains a linear SVM by stochastic gradient descent."""

    dataset = Param.Path("small", f"A LIBSVM file, or the shape of synthetic data: {', '.join(SHAPES)}")
    test = Param.Path(None, "A LIBSVM file of test samples; synthetic data brings its own")
    samples = Param.Int(None, "Samples of synthetic data, in place of the shape's", minimum=1)
    features = Param.Int(None, "Features of synthetic data", minimum=1, maximum=MAX_FEATURES)
    non_zeros = Param.Int(None, "Non-zeros a sample of synthetic data", minimum=1)
    zipf = Param.Float(
        None, "Exponent of the skew in synthetic features' popularity; 1 if not given", minimum=0, maximum=16
    )
    algorithm = Param.Choice(["hogwild"])("hogwild", "How threads share the model")
    threads = Param.Int(None, f"Training threads; {THREADS_PER_PLACE} a nodelet if not given", minimum=1)
    epochs = Param.Int(20, "Passes over the training set", minimum=1)
    step = Param.Float(None, "Step of the first epoch; 0.5 / the mean of |z|^2 if not given", positive=True)
    decay = Param.Float(0.8, "Factor on the step after each epoch", positive=True, maximum=1)

    state = ("_epochs",)

    _training: Samples
    _test: Samples | None
    _weights: SimArray
    _epochs: list[tuple[float, float]]  # The objective, and the seconds from tick 0, at the end of each.
    _threads: int
    _step: float

    statistics = (
        _fact("samples", "Samples of the training set", "Count", lambda svm: len(svm._training)),
        _fact("features", "Weights of the model: the highest index + 1", "Count", lambda svm: len(svm._weights)),
        _fact("nonZeros", "Non-zeros of the whole training set", "Count", lambda svm: svm._training.non_zeros),
        _fact("threads", "Training threads", "Count", lambda svm: svm._threads),
        _fact("step", "Step of the first epoch", "Ratio", lambda svm: svm._step),
        _fact("epochs", "Epochs finished", "Count", lambda svm: len(svm._epochs)),
        _fact(
            "objective",
            "Regulariser plus the sum of the hinge losses, of the model as it stands",
            "Ratio",
            lambda svm: objective(svm._training, svm._weights.values),
        ),
        _fact(
            "trainAccuracy",
            "Share of the training samples predicted rightly",
            "Ratio",
            lambda svm: accuracy(svm._training, svm._weights.values),
        ),
        _fact(
            "testAccuracy",
            "Share of the test samples predicted rightly; nan if there are none",
            "Ratio",
            lambda svm: accuracy(svm._test, svm._weights.values) if svm._test else math.nan,
        ),
        _fact(
            "epochObjective",
            "Objective at the end of each epoch",
            "Ratio",
            lambda svm: {str(n): value for n, (value, _) in enumerate(svm._epochs, 1)},
        ),
        _fact(
            "epochSeconds",
            "Simulated time from tick 0 to the end of each epoch",
            "Second",
            lambda svm: {str(n): seconds for n, (_, seconds) in enumerate(svm._epochs, 1)},
        ),
    )

    def validate(self) -> None:
        if self.dataset in SHAPES and is_file(self.dataset):
            raise ConfigError(
                f"{self}.dataset: '{self.dataset}' is both a file here and a synthetic shape; "
                f"write ./{self.dataset} or {SYNTHETIC}{self.dataset}"
            )
        if self._shape():
            if self.test is not None:
                raise ConfigError(f"{self}.test does not apply to the synthetic dataset '{self.dataset}'")
            return
        if not is_file(self.dataset):
            hint = suggestion(self.dataset, SHAPES) if self.dataset.isalnum() else ""
            raise ConfigError(f"{self}.dataset: there is no file or shape {excerpt(self.dataset, 200)}{hint}")
        for name in _SHAPE_PARAMETERS:
            if getattr(self, name) is not None:
                raise ConfigError(f"{self}.{name} shapes synthetic data, and does not apply to a file")

    def load(self, memory: Memory) -> Launch:
        self._training, self._test = self._synthesize() if self._shape() else self._read()
        self._epochs = []
        self._step = self.step or self._default_step()
        self._threads = self.threads or min(THREADS_PER_PLACE * memory.places, len(self._training))
        needed = self._threads + min(self._threads, memory.places) + 1
        if needed > self.max_threads:
            raise ConfigError(f"{self}.threads = {self._threads} needs a max_threads of {needed:,} or more")
        # Files are often grouped by label, so shuffle before sharding.
        order = permutation(self.simulation.stream(f"{self.path()}.shards"), len(self._training))
        data, teams = place_samples(memory, self._training, order, self._threads)
        self._weights, shrink = place_model(memory, self._training)
        return Launch(hogwild, data, Model(self._weights, shrink), teams, self.epochs, self._step, self.decay)

    def notified(self, value: int) -> None:
        seconds = float(self.simulation.now * self.simulation.tick)
        self._epochs.append((objective(self._training, self._weights.values), seconds))

    def progress(self) -> float:
        operations = 8 * self._training.non_zeros + 7 * len(self._training)  # Near enough for a progress bar.
        return min(1.0, self.process.operations / (operations * self.epochs))

    def log(self, start: int) -> list[str]:
        return [
            f"epoch {n}/{self.epochs}: objective {value:,.6g} after {brief_seconds(seconds)}"
            for n, (value, seconds) in enumerate(self._epochs[start:], start + 1)
        ]

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        count, reached = len(self._training), values[f"{self}.objective"]
        source = f"synthetic, in the '{self._shape()}' shape" if self._shape() else self.dataset
        size = f"{count:,} samples, {len(self._weights):,} features, {self._training.non_zeros / count:.1f}"
        tested = f", {values[f'{self}.testAccuracy']:.2%} on the test set" if self._test else ""
        rows = [
            ("data", f"{source}: {size} non-zeros a sample"),
            (
                "training",
                f"{self.algorithm}, {self._threads:,} threads, {len(self._epochs)} of {self.epochs} epochs",
            ),
            ("objective", f"{reached:,.6g}"),
            ("accuracy", f"{values[f'{self}.trainAccuracy']:.2%} on the training set{tested}"),
        ]
        if not reached <= count:
            rows.append(("warning", f"a model of zeros has the objective {count:,}; lower the step or the threads"))
        if self._threads > count:
            rows.append(("warning", f"{self._threads - count:,} threads had no sample to train on"))
        return rows

    def write_results(self, folder: Path) -> None:
        np.save(folder / "model.npy", self._weights.values)

    def _shape(self) -> str:
        """Empty if the dataset is a file."""
        name = self.dataset.removeprefix(SYNTHETIC)
        return name if name in SHAPES else ""

    def _read(self) -> tuple[Samples, Samples | None]:
        training = read_libsvm(self.dataset)
        if not training.samples.non_zeros:
            raise InputError(self.dataset, None, "no sample has a non-zero feature")
        return training.samples, None if self.test is None else read_libsvm(self.test, training.labels).samples

    def _synthesize(self) -> tuple[Samples, Samples | None]:
        shape = Shape(*(getattr(self, name) or size for name, size in SHAPES[self._shape()]._asdict().items()))
        if shape.non_zeros > shape.features:
            raise ConfigError(f"{self}.non_zeros is {shape.non_zeros:,}, but there are {shape.features:,} features")
        require_memory(
            shape.samples * (shape.non_zeros + 2) * _HOST_BYTES_PER_NON_ZERO + shape.features * BYTES_PER_FEATURE,
            f"{self}: a dataset of {shape.samples:,} samples and {shape.features:,} features",
        )
        zipf = 1.0 if self.zipf is None else self.zipf
        return synthesize(shape, zipf, self.simulation.stream(f"{self.path()}.dataset"))

    def _default_step(self) -> float:
        with np.errstate(all="ignore"):
            step = float(0.5 * len(self._training) / np.sum(np.square(self._training.value)))
        if not 0 < step < math.inf:
            raise InputError(self.dataset, None, "the values are too large or too small to square; scale them")
        return step
