"""The `svm` workload's parameters, and what they come to for a machine and a training set."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from archsim.config.param import Param
from archsim.core.errors import ConfigError, InputError, excerpt, suggestion
from archsim.core.host import require_memory
from archsim.formats.libsvm import BYTES_PER_FEATURE, MAX_FEATURES, read_libsvm
from archsim.formats.samples import Samples
from archsim.io.reading import is_file
from archsim.program import ProgramWorkload
from archsim.program.memory import WORD_BYTES
from archsim.workloads.svm.placement import MODEL_PLACEMENTS, SAMPLE_PLACEMENTS
from archsim.workloads.svm.ring.cluster import MAX_CLUSTERS
from archsim.workloads.svm.synthetic import SHAPES, Shape, synthesize

THREADS_PER_PLACE = 32
SYNTHETIC = "synthetic:"  # Before a shape's name, to tell it from a file's.
_SHAPE_PARAMETERS = ("samples", "features", "non_zeros", "zipf")
_HOST_BYTES_PER_NON_ZERO = 40
_HOST_BYTES_PER_THREAD = 24
_HOST_BYTES_PER_EPOCH = 90
_OWN_PARAMETERS = {
    "hogwild": (),
    "buckwild": ("bits", "weight_limit"),
    "hogwild++": ("clusters", "tau0", "tau1", "token", "token_threads", "changes", "threshold"),
    "minibatch": ("batch",),
    "locked": (),
}


class Settings(NamedTuple):
    """The parameters that were not given, filled in."""

    threads: int
    step: float
    clusters: int
    tau0: int
    tau1: int
    token: str
    changes: str
    bits: int
    weight_limit: float
    batch: int


class Options(ProgramWorkload):
    abstract = True

    dataset = Param.Path("small", f"A LIBSVM file, or the shape of synthetic data: {', '.join(SHAPES)}")
    test = Param.Path(None, "A LIBSVM file of test samples; synthetic data brings its own")
    samples = Param.Int(None, "Samples of synthetic data, in place of the shape's", minimum=1)
    features = Param.Int(None, "Features of synthetic data", minimum=1, maximum=MAX_FEATURES)
    non_zeros = Param.Int(None, "Non-zeros a sample of synthetic data", minimum=1)
    zipf = Param.Float(
        None, "Exponent of the skew in synthetic features' popularity; 1 if not given", minimum=0, maximum=16
    )
    algorithm = Param.Choice(list(_OWN_PARAMETERS))("hogwild", "How threads share the model")
    loop = Param.Choice(["sgd", "study"])("sgd", "study: the loop whose traffic Kogge estimates, with no regulariser")
    loss = Param.Choice(["hinge", "logistic"])("hinge", "An SVM's, or logistic regression's")
    threads = Param.Int(
        None, f"Training threads; {THREADS_PER_PLACE} a nodelet, or one a core, if not given", minimum=1
    )
    epochs = Param.Int(20, "Passes over the training set", minimum=1)
    step = Param.Float(None, "Step of the first epoch; 0.5 / the mean of |z|^2 if not given", positive=True)
    decay = Param.Float(0.8, "Factor on the step after each epoch; hogwild++: each M epochs", positive=True, maximum=1)
    model_placement = Param.Choice(MODEL_PLACEMENTS)("striped", "By word, by 64 bytes, a block a nodelet, or on one")
    sample_placement = Param.Choice(SAMPLE_PLACEMENTS)("owner", "With their threads, by word, or on nodelet 0")
    target_objective = Param.Float(None, "Stop once the host finds the objective at or below this", positive=True)
    evaluations = Param.Int(
        None, "Times an epoch that the host evaluates it; 8 with a target if not given", minimum=1, maximum=10_000
    )
    track_objective = Param.Bool(
        False, "Whether the simulated machine evaluates it too, after each epoch, or at the next token"
    )

    clusters = Param.Int(
        None, "hogwild++: clusters M; if not given, 8 on nodelets, or else one a core", minimum=1, maximum=MAX_CLUSTERS
    )
    tau0 = Param.Int(
        None, "hogwild++: samples that the token's holder trains; 16 if not given", minimum=1, maximum=2**40
    )
    tau1 = Param.Int(
        None,
        "hogwild++: most from one token to the next; 0 for no bound; if not given, 200 on nodelets and else 0",
        minimum=0,
        maximum=2**40,
    )
    token = Param.Choice(["full", "sparse", "none"])(None, "hogwild++: which features it exchanges; full if not given")
    token_threads = Param.Int(None, "hogwild++: threads of an exchange; a cluster's trainers if not given", minimum=1)
    changes = Param.Choice(["tree", "list", "bits"])(None, "A sparse token's record of change; tree if not given")
    threshold = Param.Float(
        None, "A sparse token passes on no smaller change; 0, which is exact, if not given", minimum=0
    )
    bits = Param.Int(None, "buckwild: bits of a weight and a value, 8 or 16; 8 if not given")
    weight_limit = Param.Float(
        None, "buckwild: where weights saturate; 2 in 8 bits and 4 in 16 if not given", minimum=1e-9, maximum=1e9
    )
    batch = Param.Int(
        None, "minibatch: samples of a batch, over all threads; 256 if not given", minimum=1, maximum=2**40
    )

    def validate(self) -> None:
        self._validate_data()
        for algorithm, names in _OWN_PARAMETERS.items():
            for name in (name for name in names if algorithm != self.algorithm and getattr(self, name) is not None):
                raise ConfigError(f"{self}.{name} applies to the algorithm {algorithm}, and this is {self.algorithm}")
        for name in (n for n in ("changes", "threshold") if self.token != "sparse" and getattr(self, n) is not None):
            raise ConfigError(f"{self}.{name} applies to a sparse token; add --token sparse")
        if self.token == "none" and self.token_threads:
            raise ConfigError(f"{self}.token_threads does not apply, since the token exchanges nothing")
        if self.loop == "study" and self.algorithm not in ("hogwild", "hogwild++"):
            raise ConfigError(f"{self}.loop: the study's loop is for hogwild and hogwild++, not {self.algorithm}")
        if self.bits not in (None, 8, 16):
            raise ConfigError(f"{self}.bits is {self.bits}, and must be 8 or 16")

    def settings(self, places: int, training: Samples) -> Settings:
        migrates = self._places[0].migrates  # If not, the defaults are the multicore's, as Zhang et al. ran it.
        each, most_clusters = (THREADS_PER_PLACE, 8) if migrates else (self._places[0].slots(), MAX_CLUSTERS)
        threads = self.threads or max(min(each * places, len(training)), self.clusters or 1)
        clusters = (
            self.clusters or min(most_clusters, places, threads, len(training)) if self.algorithm == "hogwild++" else 1
        )
        for what, number in (("samples", len(training)), ("threads", threads)):
            if clusters > number:
                raise ConfigError(f"{self}.clusters is {clusters}, and each needs one of the {number:,} {what}")
        needed = threads + min(threads, places) + 1
        if needed > self.max_threads:
            raise ConfigError(f"{self}.threads = {threads} needs a max_threads of {needed:,} or more")
        require_memory(threads * _HOST_BYTES_PER_THREAD, f"{self}, with {threads:,} threads,")
        if self.algorithm == "hogwild++":  # Each cluster holds a step and a stride for every epoch.
            size = self.epochs * (_HOST_BYTES_PER_EPOCH + 2 * WORD_BYTES * clusters)
            require_memory(size, f"{self}, with {self.epochs:,} epochs of hogwild++,")
        tau1 = 200 * migrates if self.tau1 is None else self.tau1
        tau0, bits = self.tau0 or min(16, tau1 or 16), self.bits or 8
        if 0 < tau1 < tau0:
            raise ConfigError(f"{self}.tau0 is {tau0}, which is more than tau1, {tau1}, of which it is a part")
        step, token, changes = self.step or self._default_step(training), self.token or "full", self.changes or "tree"
        return Settings(
            threads, step, clusters, tau0, tau1, token, changes, bits, self.weight_limit or bits / 4, self.batch or 256
        )

    def read_data(self) -> tuple[Samples, Samples | None]:
        """The training set and the test set."""
        return self._synthesize() if self._shape() else self._read()

    def _validate_data(self) -> None:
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

    def _default_step(self, training: Samples) -> float:
        with np.errstate(all="ignore"):
            step = float(0.5 * len(training) / np.sum(np.square(training.value)))
        if not 0 < step < math.inf:
            raise InputError(self.dataset, None, "the values are too large or too small to square; scale them")
        return step
