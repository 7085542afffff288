"""The `svm` workload's parameters, and what they come to for a machine and a training set."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from archsim.config.param import Declare, Param
from archsim.config.parameter import ValueType
from archsim.core.arithmetic import ceil_div
from archsim.core.errors import ConfigError, InputError, excerpt, suggestion
from archsim.core.host import require_memory
from archsim.formats.libsvm import BYTES_PER_FEATURE, MAX_FEATURES, read_libsvm
from archsim.formats.samples import Samples
from archsim.io.reading import is_file
from archsim.program import ProgramWorkload
from archsim.program.memory import WORD_BYTES
from archsim.workloads.svm.objective import overlap
from archsim.workloads.svm.placement import MODEL_PLACEMENTS, SAMPLE_PLACEMENTS
from archsim.workloads.svm.ring.events import MAX_CLUSTERS
from archsim.workloads.svm.synthetic import SHAPES, Shape, synthesize

SYNTHETIC = "synthetic:"  # Before a shape's name, to tell it from a file's.

# What holds where a parameter is not given.
THREADS_PER_NODELET = 32
SAMPLES_PER_THREAD = 2  # Larger nodelets get more threads, as long as each keeps this many samples,
MOST_INTERFERENCE = 16  # and as long as threads * step * overlap stays below this.
DEFAULT_EVALUATIONS = 8  # Per epoch, with a target.
DEFAULT_CLUSTERS = 8  # On nodelets.
DEFAULT_TAU0 = 16
DEFAULT_TAU1 = 200  # On nodelets.
DEFAULT_BITS = 8
DEFAULT_BATCH = 256
_DEFAULT_WEIGHT_LIMITS = {8: 2.0, 16: 4.0}  # By the bits of a weight.

_SIMULATOR_BYTES_PER_NON_ZERO = 40
_SIMULATOR_BYTES_PER_THREAD = 24
_SIMULATOR_BYTES_PER_EPOCH = 90

_SHAPE_PARAMETERS = ("samples", "features", "non_zeros", "zipf", "row_skew")
_SPARSE_TOKEN_PARAMETERS = ("changes", "threshold")
# For each algorithm, the parameters that apply to it alone.
_ALGORITHM_PARAMETERS = {
    "hogwild": (),
    "buckwild": ("bits", "weight_limit"),
    "hogwild++": ("clusters", "tau0", "tau1", "token", "token_threads", *_SPARSE_TOKEN_PARAMETERS),
    "minibatch": ("batch",),
    "locked": (),
}
_OWN = "FILE.py"  # It stands for a user's algorithm.
# The choices that only some algorithms have, by the parameter and its value.
_ALGORITHMS_WITH = {
    ("sample_placement", "by-feature"): ("hogwild", "hogwild++", "locked", _OWN),
    ("update", "store"): ("hogwild", "hogwild++", "locked"),
    ("spawn", "tree"): ("hogwild", "buckwild", "minibatch", "locked", _OWN),
}


def _parse_algorithm(value: object) -> str:
    """Returns the name of one of archsim's algorithms, or the path of a Python file."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not (text in _ALGORITHM_PARAMETERS or text.lower().endswith(".py")):
        raise ValueError(f"there is no such choice{suggestion(str(value), _ALGORITHM_PARAMETERS)}")
    return text


_Algorithm = Declare(ValueType("|".join([*_ALGORITHM_PARAMETERS, _OWN]), _parse_algorithm, is_path=True))


class Settings(NamedTuple):
    """The values that a run uses for the parameters of these names, with those that were not given filled in."""

    threads: int
    step: float
    clusters: int  # 1 for any algorithm but hogwild++.
    tau0: int  # Samples that a cluster trains on while it holds the token.
    tau1: int  # Most samples from one token to the next, those included; 0 for no bound.
    token: str
    changes: str
    bits: int
    weight_limit: float
    batch: int


class Options(ProgramWorkload):
    """The parameters of SVM training, their checks and defaults, and the data that they name."""

    abstract = True

    dataset = Param.Path("small", f"Training set: a LIBSVM file, or the shape of synthetic data: {', '.join(SHAPES)}")
    test = Param.Path(None, "A LIBSVM file of test samples; synthetic data brings its own")
    samples = Param.Int(None, "Samples of synthetic data, in place of the shape's", minimum=1)
    features = Param.Int(None, "Features of synthetic data, in place of the shape's", minimum=1, maximum=MAX_FEATURES)
    non_zeros = Param.Int(None, "Non-zeros per sample of synthetic data, in place of the shape's", minimum=1)
    zipf = Param.Float(
        None, "Exponent of the skew in synthetic features' popularity; 1 if not given", minimum=0, maximum=16
    )
    row_skew = Param.Float(
        None,
        "Standard deviation of the logarithm of a synthetic sample's length; 0, which makes all alike, if not given",
        minimum=0,
        maximum=3,
    )
    algorithm = _Algorithm("hogwild", "How threads share the model, or a Python file with an algorithm of your own")
    update = Param.Choice(["atomic", "store"])(
        "atomic", "How a weight changes: by an atomic add, or by a load and a plain store, which can lose updates"
    )
    spawn = Param.Choice(["serial", "tree"])("serial", "How each epoch's threads are started: by loops, or as a tree")
    loop = Param.Choice(["sgd", "study"])(
        "sgd", "Training loop: plain SGD, or the loop whose traffic Kogge's study estimates, which has no regulariser"
    )
    loss = Param.Choice(["hinge", "logistic"])("hinge", "Loss function: hinge for an SVM, or logistic regression's")
    threads = Param.Int(
        None, "Training threads; if not given, up to half of the nodelets' slots, or one per core", minimum=1
    )
    follow_slots = Param.Bool(
        True, f"Whether the default number of threads follows the nodelets' slots, or is {THREADS_PER_NODELET} for each"
    )
    epochs = Param.Int(20, "Passes over the training set", minimum=1)
    step = Param.Float(
        None, "Step size of the first epoch; 0.5 / the samples' mean squared length if not given", positive=True
    )
    decay = Param.Float(
        0.8,
        "Factor on the step size after each epoch, or for hogwild++ over as many epochs as there are clusters",
        positive=True,
        maximum=1,
    )
    model_placement = Param.Choice(MODEL_PLACEMENTS)(
        "striped",
        "Where the weights are: striped by word or by 64-byte line, a block per nodelet, on one, or striped by a hash",
    )
    sample_placement = Param.Choice(SAMPLE_PLACEMENTS)(
        "owner",
        "Where the samples are: on their thread's nodelet, striped, on nodelet 0, or each non-zero by its weight",
    )
    target_objective = Param.Float(None, "Stop once the simulator finds the objective at or below this", positive=True)
    evaluations = Param.Int(
        None,
        f"Evaluations of the objective per epoch; if not given, {DEFAULT_EVALUATIONS} with a target",
        minimum=1,
        maximum=10_000,
    )
    track_objective = Param.Bool(
        False, "Whether the simulated machine also evaluates the objective after each epoch, at a simulated cost"
    )

    clusters = Param.Int(
        None,
        f"hogwild++: clusters in the ring, M; if not given, {DEFAULT_CLUSTERS} on nodelets, or else one per core",
        minimum=1,
        maximum=MAX_CLUSTERS,
    )
    tau0 = Param.Int(
        None,
        "hogwild++: samples that a cluster trains on while it holds the token; "
        f"if not given, {DEFAULT_TAU0}, but no more than tau1 allows",
        minimum=1,
        maximum=2**40,
    )
    tau1 = Param.Int(
        None,
        "hogwild++: most samples that a cluster trains on from one token to the next, or 0 for no bound; "
        f"if not given, {DEFAULT_TAU1} on nodelets and else 0",
        minimum=0,
        maximum=2**40,
    )
    token = Param.Choice(["full", "sparse", "none"])(
        None, "hogwild++: which features the token exchanges: all, the changed ones, or none; full if not given"
    )
    token_threads = Param.Int(
        None, "hogwild++: threads that share an exchange; as many as a cluster's trainers if not given", minimum=1
    )
    changes = Param.Choice(["tree", "list", "bits"])(
        None, "hogwild++: how a sparse token records which features have changed; tree if not given"
    )
    threshold = Param.Float(
        None,
        "hogwild++: a sparse token passes on only the changes above this size; 0, which is exact, if not given",
        minimum=0,
    )
    bits = Param.Int(None, f"buckwild: bits per weight and per value, 8 or 16; {DEFAULT_BITS} if not given")
    weight_limit = Param.Float(
        None,
        "buckwild: magnitude at which a weight saturates; if not given, 2 with 8 bits and 4 with 16",
        minimum=1e-9,
        maximum=1e9,
    )
    batch = Param.Int(
        None, f"minibatch: samples per batch, over all threads; {DEFAULT_BATCH} if not given", minimum=1, maximum=2**40
    )

    values_before_added: ClassVar[Mapping[str, object]] = {"follow_slots": False}
    follows_checkpoint: ClassVar[tuple[str, ...]] = ("follow_slots",)

    def validate(self) -> None:
        self._validate_data()
        self._validate_program()
        for algorithm, names in _ALGORITHM_PARAMETERS.items():
            if algorithm != self.algorithm and (name := self._first_given(names)):
                raise ConfigError(f"{self}.{name} applies to the algorithm {algorithm}, and this is {self.algorithm}")
        if self.token != "sparse" and (name := self._first_given(_SPARSE_TOKEN_PARAMETERS)):
            raise ConfigError(f"{self}.{name} applies to a sparse token; add --token sparse")
        if self.token == "none" and self.token_threads:
            raise ConfigError(f"{self}.token_threads does not apply, since the token exchanges nothing")
        if self.loop == "study" and self.algorithm not in ("hogwild", "hogwild++"):
            raise ConfigError(f"{self}.loop: the study's loop is for hogwild and hogwild++, not {self.algorithm}")
        if self.bits not in (None, 8, 16):
            raise ConfigError(f"{self}.bits is {self.bits}, and must be 8 or 16")

    def settings(self, places: int, training: Samples) -> Settings:
        """Returns the values for a run on so many places and this training set, or raises ConfigError.

        On a multicore, the defaults are those with which Zhang et al. ran HogWild++.
        """
        step = self.step or self._default_step(training)
        threads = self.threads or self._default_threads(places, training, step)
        clusters = self._count_clusters(places, threads, len(training))
        self._require_room(places, threads, clusters)
        tau0, tau1 = self._taus()
        bits = self.bits or DEFAULT_BITS
        return Settings(
            threads=threads,
            step=step,
            clusters=clusters,
            tau0=tau0,
            tau1=tau1,
            token=self.token or "full",
            changes=self.changes or "tree",
            bits=bits,
            weight_limit=self.weight_limit or _DEFAULT_WEIGHT_LIMITS[bits],
            batch=self.batch or DEFAULT_BATCH,
        )

    def read_data(self) -> tuple[Samples, Samples | None]:
        """Reads or synthesises the data, and returns the training set and the test set, if there is one."""
        if self.shape_name:
            return self._synthesize(SHAPES[self.shape_name])
        return self._read_files()

    @property
    def shape_name(self) -> str | None:
        """The name of the synthetic shape that `dataset` stands for, or None if `dataset` is a file."""
        name = self.dataset.removeprefix(SYNTHETIC)
        return name if name in SHAPES else None

    @property
    def has_own_algorithm(self) -> bool:
        """Whether `algorithm` is a user's file."""
        return self.algorithm not in _ALGORITHM_PARAMETERS

    def allows(self, parameter: str, value: str) -> bool:
        """Returns whether the algorithm and the loop can run with one of the choices that only some of them have."""
        algorithm = _OWN if self.has_own_algorithm else self.algorithm
        return algorithm in _ALGORITHMS_WITH[parameter, value] and (self.loop != "study" or parameter == "spawn")

    @property
    def _on_nodelets(self) -> bool:
        return self._places[0].migrates

    def _first_given(self, names: tuple[str, ...]) -> str | None:
        """Returns the name of the first of these parameters that the user has given, if any."""
        return next((name for name in names if getattr(self, name) is not None), None)

    def _validate_program(self) -> None:
        """Refuses an algorithm's file that is missing, and a choice that the algorithm or the loop does not have."""
        if self.has_own_algorithm and not is_file(self.algorithm):
            raise ConfigError(f"{self}.algorithm: there is no file {excerpt(self.algorithm, 200)}")
        for (parameter, value), algorithms in _ALGORITHMS_WITH.items():
            if getattr(self, parameter) == value and not self.allows(parameter, value):
                given = "the study's loop" if self.loop == "study" and self.algorithm in algorithms else self.algorithm
                raise ConfigError(f"{self}.{parameter}: {value} is for {', '.join(algorithms)}, and not for {given}")

    def _validate_data(self) -> None:
        """Refuses a dataset that is ambiguous or missing, and parameters that do not apply to its kind."""
        if self.dataset in SHAPES and is_file(self.dataset):
            raise ConfigError(
                f"{self}.dataset: '{self.dataset}' is both a file here and a synthetic shape; "
                f"write ./{self.dataset} or {SYNTHETIC}{self.dataset}"
            )
        if self.shape_name:
            if self.test is not None:
                raise ConfigError(f"{self}.test does not apply to the synthetic dataset '{self.dataset}'")
            return
        if not is_file(self.dataset):
            hint = suggestion(self.dataset, SHAPES) if self.dataset.isalnum() else ""
            raise ConfigError(f"{self}.dataset: there is no file or shape {excerpt(self.dataset, 200)}{hint}")
        if name := self._first_given(_SHAPE_PARAMETERS):
            raise ConfigError(f"{self}.{name} shapes synthetic data, and does not apply to a file")

    def _read_files(self) -> tuple[Samples, Samples | None]:
        """Reads the LIBSVM files of the training set and, if one is given, of the test set."""
        training = read_libsvm(self.dataset)
        if not training.samples.non_zeros:
            raise InputError(self.dataset, None, "no sample has a non-zero feature")
        if self.test is None:
            return training.samples, None
        return training.samples, read_libsvm(self.test, training.labels).samples

    def _synthesize(self, named: Shape) -> tuple[Samples, Samples]:
        """Makes a training set and a test set in a named shape, as far as the parameters leave it unchanged."""
        shape = Shape(
            samples=self.samples or named.samples,
            features=self.features or named.features,
            non_zeros=self.non_zeros or named.non_zeros,
        )
        if shape.non_zeros > shape.features:
            raise ConfigError(f"{self}.non_zeros is {shape.non_zeros:,}, but there are {shape.features:,} features")
        if self.row_skew and shape.non_zeros in (1, shape.features):
            raise ConfigError(
                f"{self}.row_skew: a sample has from 1 to {shape.features:,} non-zeros, "
                f"so their numbers cannot vary around {shape.non_zeros:,}"
            )
        entries = shape.samples * (shape.non_zeros + 2)  # A sample's label and start count as two more non-zeros.
        require_memory(
            entries * _SIMULATOR_BYTES_PER_NON_ZERO + shape.features * BYTES_PER_FEATURE,
            f"{self}: a dataset of {shape.samples:,} samples and {shape.features:,} features",
        )
        zipf = 1.0 if self.zipf is None else self.zipf
        return synthesize(shape, zipf, self.simulation.stream(f"{self.path()}.dataset"), self.row_skew or 0)

    def _default_threads(self, places: int, training: Samples, step: float) -> int:
        """Returns enough threads to fill the machine, but at most one per sample, and at least one per cluster.

        On nodelets that is half of the slots, which leaves room for threads that crowd onto one nodelet. More threads
        read staler weights, so only data that bears it gets more than THREADS_PER_NODELET for each.
        """
        slots = sum(place.slots() for place in self._places)
        threads = THREADS_PER_NODELET * places
        if not self._on_nodelets:
            threads = slots
        elif self.follow_slots and slots <= 2 * threads:
            threads = ceil_div(slots, 2)
        elif self.follow_slots:
            bearable = min(len(training) // SAMPLES_PER_THREAD, MOST_INTERFERENCE / step / overlap(training))
            threads = max(threads, int(min(slots // 2, bearable)))
        return max(min(threads, len(training)), self.clusters or 1)

    def _count_clusters(self, places: int, threads: int, samples: int) -> int:
        """Returns how many clusters the run has, and refuses more than there are samples or threads."""
        if self.algorithm != "hogwild++":
            return 1
        most = DEFAULT_CLUSTERS if self._on_nodelets else MAX_CLUSTERS
        clusters = self.clusters or min(most, places, threads, samples)
        for what, available in (("samples", samples), ("threads", threads)):
            if clusters > available:
                raise ConfigError(f"{self}.clusters is {clusters}, and each needs one of the {available:,} {what}")
        return clusters

    def _require_room(self, places: int, threads: int, clusters: int) -> None:
        """Refuses a run whose threads or epochs would not fit within `max_threads` or the simulator's memory."""
        teams = min(threads, places)
        alive = threads + teams + 1  # The trainers, a thread that starts each team, and the main thread.
        if alive > self.max_threads:
            raise ConfigError(f"{self}.threads = {threads} needs a max_threads of {alive:,} or more")
        require_memory(threads * _SIMULATOR_BYTES_PER_THREAD, f"{self}, with {threads:,} threads,")
        if self.algorithm == "hogwild++":  # Each cluster holds a step and a stride for every epoch.
            size = self.epochs * (_SIMULATOR_BYTES_PER_EPOCH + 2 * WORD_BYTES * clusters)
            require_memory(size, f"{self}, with {self.epochs:,} epochs of hogwild++,")

    def _taus(self) -> tuple[int, int]:
        """Returns HogWild++'s tau0 and tau1 with their defaults filled in, and refuses a tau0 above a bounded tau1.

        tau1 is the most samples that a cluster trains on from one token to the next, and 0 means no bound. The last
        tau0 of those samples are the ones that it trains on while it holds the token.
        """
        tau1 = self.tau1
        if tau1 is None:
            tau1 = DEFAULT_TAU1 if self._on_nodelets else 0
        if not tau1:
            return self.tau0 or DEFAULT_TAU0, tau1
        tau0 = self.tau0 or min(DEFAULT_TAU0, tau1)
        if tau0 > tau1:
            raise ConfigError(f"{self}.tau0 is {tau0}, which is more than tau1, {tau1}, of which it is a part")
        return tau0, tau1

    def _default_step(self, training: Samples) -> float:
        """Returns 0.5 / the mean of |z|^2 over the training set."""
        with np.errstate(all="ignore"):
            step = float(0.5 * len(training) / np.sum(np.square(training.value)))
        if not 0 < step < math.inf:
            raise InputError(self.dataset, None, "the values are too large or too small to square; scale them")
        return step
