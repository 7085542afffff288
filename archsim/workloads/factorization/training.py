"""Starts a factorisation, and follows its errors from epoch to epoch."""

from typing import NamedTuple

from archsim.core.random import permutation
from archsim.formats.ratings.matrix import Ratings
from archsim.program import Launch, Memory
from archsim.workloads.factorization.layout import Layout
from archsim.workloads.factorization.model import Model, initial_model
from archsim.workloads.factorization.options import FactorizationOptions, Settings
from archsim.workloads.factorization.sgd import training_kernel


class EpochEnd(NamedTuple):
    """The simulator's evaluation of the factors at the end of an epoch."""

    train_rmse: float
    test_rmse: float  # It is nan without a test set.
    seconds: float  # Simulated time since tick 0.


class FactorizationTraining(FactorizationOptions):
    """A training run and the simulator's record of it. The simulator's evaluations take no simulated time."""

    abstract = True

    state = ("_epochs",)

    def load(self, memory: Memory) -> Launch:
        self._training, self._test = self.read_data()
        self._settings = self.settings(self._training)
        self._start = initial_model(self._training, self.rank, self.simulation.stream(f"{self.path()}.factors"))
        order = permutation(self.simulation.stream(f"{self.path()}.order"), len(self._training))
        self._layout = Layout(memory, self._training, order, self._start, self._settings.threads)
        self._epochs: list[tuple[float, float, float]] = []  # As EpochEnd. A checkpoint holds only plain tuples.
        main = training_kernel(self.rank, self.carry, self._settings.regularizer, self.update)
        return Launch(main, self._layout.problem, self._layout.shards, self.epochs, self._settings.step, self.decay)

    def notified(self, value: int) -> None:
        """Records the end of an epoch."""
        model = self.model()
        seconds = float(self.simulation.now * self.simulation.tick)
        self._epochs.append((model.rmse(self._training), model.rmse(self._test), seconds))

    @property
    def training_set(self) -> Ratings:
        """The ratings that the run trains on."""
        return self._training

    @property
    def test_set(self) -> Ratings | None:
        """The ratings that only measure the model's error, if there are any."""
        return self._test

    @property
    def settings_used(self) -> Settings:
        """The parameters' values in this run, with the defaults filled in."""
        return self._settings

    @property
    def idle_threads(self) -> int:
        """How many training threads have no rating."""
        return self._layout.idle_threads

    def first_model(self) -> Model:
        """Returns the factors from which training starts."""
        return self._start

    def model(self) -> Model:
        """Returns the factors as they stand."""
        return self._layout.model()

    def epoch_ends(self) -> list[EpochEnd]:
        """Returns the errors and the time at the end of each epoch so far."""
        return [EpochEnd(*row) for row in self._epochs]
