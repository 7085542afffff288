"""Starts a training run, and follows it: its epochs, its objective, and whether it has met its target."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import AnyArray, Floats
from archsim.core.errors import ConfigError
from archsim.formats.samples import Samples
from archsim.program import Launch, Memory
from archsim.workloads.svm import tracking
from archsim.workloads.svm.algorithms import build_program
from archsim.workloads.svm.builder import Builder
from archsim.workloads.svm.objective import objective
from archsim.workloads.svm.options import DEFAULT_EVALUATIONS, Options, Settings
from archsim.workloads.svm.ring.events import unpack_event
from archsim.workloads.svm.ring.observer import COUNTERS, initial_state, zero_counters

_NEVER = 0  # As the sample at which the interpreter is to call the simulator. It counts samples from 1.
# The memory operations of plain HogWild!.
_OPERATIONS_PER_NON_ZERO = 8
_OPERATIONS_PER_SAMPLE = 7


class EpochEnd(NamedTuple):
    """The simulator's evaluation of the objective at the end of an epoch."""

    objective: float
    seconds: float  # Simulated time since tick 0.


class CurvePoint(NamedTuple):
    """One of the simulator's evaluations that --evaluations or --target-objective asks for."""

    objective: float
    seconds: float  # Simulated time since tick 0.
    samples: int  # Samples trained on so far, over all epochs.


class TrackedEvaluation(NamedTuple):
    """One of the simulated machine's own evaluations, which --track-objective asks for."""

    objective: float
    duration: float  # In simulated seconds.


class SvmTraining(Options):
    """A training run and the simulator's record of it. The simulator's evaluations take no simulated time."""

    abstract = True

    state = ("_epochs", "_curve", "_looked_at", "_tracked", "_tracking_since", "_ring", "_window_start")

    def load(self, memory: Memory) -> list[Launch]:
        self._training, self._test = self.read_data()
        self._settings = self.settings(memory.places, self._training)
        self._training_program = build_program(Builder(self, self._settings, memory, self._training))
        # A checkpoint holds only plain tuples, so these three lists get their fields' names when they are read.
        self._epochs: list[tuple[float, float]] = []  # As EpochEnd.
        self._curve: list[tuple[float, float, int]] = []  # As CurvePoint.
        self._tracked: list[tuple[float, float]] = []  # As TrackedEvaluation.
        self._looked_at = 0  # The memory operations that had been done at the curve's last point.
        self._tracking_since = 0.0  # The simulated second at which the machine's latest evaluation started.
        self._ring = initial_state(self._training_program.observer)
        self._window_start = 0  # The tick of the statistics' last reset.
        return self._training_program.launches

    def init(self) -> None:
        interpreter = self.process.interpreter
        if "margin" not in self.phase_names:
            raise ConfigError(f"{self}.algorithm: its train() must call train_on_sample(), which counts the samples")
        interpreter.watched = self.phase_names.index("margin")  # Each sample enters this phase once.
        interpreter.on_watch = self._sample_started
        interpreter.watch_until(self._next_watched_sample(0))

    @property
    def training_set(self) -> Samples:
        """The samples that the run trains on."""
        return self._training

    @property
    def test_set(self) -> Samples | None:
        """The samples that only measure the model's accuracy, if there are any."""
        return self._test

    @property
    def settings_used(self) -> Settings:
        """The parameters' values in this run, with the defaults filled in."""
        return self._settings

    @property
    def layout_notes(self) -> list[str]:
        """Remarks on where the run's layout is not quite what was asked for."""
        return list(self._training_program.notes)

    @property
    def could_be_placed_by_feature(self) -> bool:
        """Whether the samples are not placed by feature, although the algorithm could read them so."""
        is_allowed = self.allows("sample_placement", "by-feature") and not self._training_program.walks_samples_itself
        return is_allowed and self.sample_placement != "by-feature"

    @property
    def window_start(self) -> int:
        """The tick at which the statistics were last reset, or 0."""
        return self._window_start

    @property
    def elapsed_seconds(self) -> float:
        """The simulated time since tick 0."""
        return float(self.simulation.now * self.simulation.tick)

    @property
    def keeps_curve(self) -> bool:
        """Whether the simulator keeps a convergence curve, as --evaluations and --target-objective each ask."""
        return self.evaluations is not None or self.target_objective is not None

    def epoch_ends(self, skip: int = 0) -> list[EpochEnd]:
        """Returns the objective and the time at the end of each epoch so far, leaving out the first `skip`."""
        return [EpochEnd(*row) for row in self._epochs[skip:]]

    def convergence_curve(self) -> list[CurvePoint]:
        """Returns the evaluations that --evaluations or a target asked for, up to the one that met the target."""
        return [CurvePoint(*row) for row in self._curve]

    def tracked_evaluations(self) -> list[TrackedEvaluation]:
        """Returns the simulated machine's own evaluations so far."""
        return [TrackedEvaluation(*row) for row in self._tracked]

    def weights(self) -> Floats:
        """Returns the model as it stands. For hogwild++, that is the model of the cluster that exchanged last."""
        return self._training_program.read_weights(self._ring["last"])

    def objective(self) -> float:
        """Returns the objective of the model as it stands, over the training set."""
        return objective(self._training, self.weights(), self.loss)

    def around_target(self) -> tuple[float, float]:
        """Returns the simulated seconds between which the objective met its target.

        The first is the time of the last evaluation above the target, or 0. The second is the time of the first
        evaluation at or below the target, or nan if there is none yet.
        """
        # The curve ends with the point that met the target, so its last two points suffice.
        times = [0.0, *(CurvePoint(*row).seconds for row in self._curve[-2:])]
        if self._target_met():
            return times[-2], times[-1]
        return times[-1], math.nan

    def notified(self, value: int) -> None:
        """Records a tracker's start or end, an event of the ring, or without a ring the end of an epoch."""
        observer = self._training_program.observer
        tracked_total = self._training_program.tracked_total
        if value == tracking.STARTED:
            self._tracking_since = self.elapsed_seconds
        elif value == tracking.ENDED and tracked_total is not None:
            self._tracked.append((float(tracked_total[0]), self.elapsed_seconds - self._tracking_since))
        elif observer is None:
            self._extend_curve(self._end_epoch())
        elif observer.record(self._ring, unpack_event(value), self.simulation.now):
            self._exchange_ended()

    def finished(self) -> None:
        """Records the end of a ring's last epoch, after which no sample starts, unless the run was cut short."""
        if self._training_program.observer and not self._main_threads_left:
            self._extend_curve(self._end_epoch(), may_stop=False)

    def read_counters(self) -> Mapping[str, AnyArray]:
        if self._training_program.observer:
            self._training_program.observer.count_stalls(self._ring, self.simulation.now)
        # As objects, the counts stay Python's ints: ticks summed over the clusters may exceed 64 bits.
        ring_counters: dict[str, AnyArray] = {name: np.array([self._ring[name]], object) for name in COUNTERS}
        return {**super().read_counters(), **ring_counters}

    def reset_counters(self) -> None:
        self.read_counters()  # This charges the stalls that are under way to the window that ends here.
        super().reset_counters()
        self._window_start = self.simulation.now
        zero_counters(self._ring)

    def progress(self) -> float:
        samples = len(self._training)
        if self.algorithm != "hogwild" or self.loop == "study":
            return self.process.interpreter.entries / (samples * self.epochs)
        # Where the number of operations is known, they give a smoother measure than samples do.
        per_epoch = _OPERATIONS_PER_NON_ZERO * self._training.non_zeros + _OPERATIONS_PER_SAMPLE * samples
        return min(1.0, self.process.operations / (per_epoch * self.epochs))

    def _evaluations_per_epoch(self) -> int:
        """Returns how many points of the convergence curve an epoch's samples give, or 0 if no curve is kept."""
        if not self.keeps_curve:
            return 0
        return min(self.evaluations or DEFAULT_EVALUATIONS, len(self._training))

    def _next_watched_sample(self, done: int) -> int:
        """Returns the sample, counted from 1, at whose start the simulator next evaluates, after `done` samples.

        The evaluations divide each epoch into equal intervals. For 4 per epoch of 100 samples, they fall at the start
        of the samples 26, 51, 76, 101, and so on. If there is nothing to watch for, this returns _NEVER.
        """
        intervals = self._evaluations_per_epoch()
        if not intervals and self._training_program.observer:
            intervals = 1  # A ring has no barrier between epochs, so only the count of samples can end one.
        if not intervals:
            return _NEVER
        samples = len(self._training)
        intervals_done = done * intervals // samples
        return ceil_div((intervals_done + 1) * samples, intervals) + 1

    def _sample_started(self) -> int:
        """Evaluates the objective as a watched sample starts, and returns the next sample to watch for."""
        done = self.process.interpreter.entries - 1
        within_an_epoch = done % len(self._training) != 0
        has_ring = self._training_program.observer is not None
        if within_an_epoch:
            self._extend_curve(self.objective(), done)
        elif has_ring:  # Without a ring, the kernel has notified the simulator of the epoch's end already.
            self._extend_curve(self._end_epoch(), done)
        return self._next_watched_sample(done)

    def _exchange_ended(self) -> None:
        """Evaluates the objective after an exchange, which moves the model although no sample starts.

        An evaluation reads every non-zero, so it is skipped until the machine has done a comparable amount of work.
        """
        if not self.keeps_curve:
            return
        operations = self.process.operations - self._looked_at
        if operations * self._evaluations_per_epoch() >= self._training.non_zeros:
            self._extend_curve(self.objective())

    def _end_epoch(self) -> float:
        """Records the end of an epoch, and returns the objective there."""
        value = self.objective()
        self._epochs.append((value, self.elapsed_seconds))
        return value

    def _extend_curve(self, value: float, samples: int | None = None, may_stop: bool = True) -> None:
        """Adds an objective to the convergence curve, if one is kept, and ends the run if that meets the target.

        `samples` are those trained on so far, and by default all that have started.
        """
        if not self.keeps_curve or self._target_met():
            return
        self._curve.append((value, self.elapsed_seconds, samples or self.process.interpreter.entries))
        self._looked_at = self.process.operations
        if may_stop and self._target_met():
            self.end_now()

    def _target_met(self) -> bool:
        """Returns whether the curve's last point is at or below the target, which is 0 if none is given."""
        if not self._curve:
            return False
        return CurvePoint(*self._curve[-1]).objective <= (self.target_objective or 0)
