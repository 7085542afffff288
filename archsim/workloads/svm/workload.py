"""The `svm` workload: it follows the training, and reports it."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.config.units import brief_seconds
from archsim.program import Launch, Memory
from archsim.stats.kinds import Window
from archsim.workloads.svm import tracking
from archsim.workloads.svm.algorithms import Setup
from archsim.workloads.svm.objective import objective
from archsim.workloads.svm.options import Options
from archsim.workloads.svm.ring.witness import COUNTERS
from archsim.workloads.svm.statistics import INVARIANTS, STATISTICS
from archsim.workloads.svm.traffic import Traffic

EVALUATIONS = 8  # An epoch, with a target.


class Svm(Options):
    """Trains a linear SVM by stochastic gradient descent."""

    state = ("_epochs", "_curve", "_looked_at", "_tracked", "_tracking_since", "_ring", "_window_start")
    statistics = STATISTICS
    invariants = INVARIANTS

    def load(self, memory: Memory) -> list[Launch]:
        self._training, self._test = self.read_data()
        self._settings = self.settings(memory.places, self._training)
        self._setup = Setup(self, self._settings, memory, self._training)
        self._epochs: list[tuple[float, float]] = []  # The objective, and the seconds from tick 0, at the end of each.
        self._curve: list[tuple[float, float, int]] = []  # The same at each evaluation, and the samples so far.
        self._tracked: list[tuple[float, float]] = []  # Each of the machine's own evaluations, and its seconds.
        self._tracking_since, self._looked_at, self._window_start = 0.0, 0, 0
        witness = self._setup.witness
        self._ring: dict[str, Any] = witness.first_notes() if witness else {"last": 0, **dict.fromkeys(COUNTERS, 0)}
        return self._setup.launches

    def init(self) -> None:
        interpreter = self.process.interpreter
        interpreter.watched, interpreter.on_watch = self.phase_names.index("margin"), self._look_in
        interpreter.watch_until(self._next_look(0))

    def weights(self) -> NDArray[np.float64]:
        """For hogwild++, those of the cluster that exchanged last."""
        return self._setup.weights(self._ring["last"])

    def objective(self) -> float:
        return objective(self._training, self.weights(), self.loss)

    def around_target(self) -> tuple[float, float]:
        """The times of the last evaluation above the target and of the first that was not."""
        times = [0.0, *(seconds for _, seconds, _ in self._curve[-2:])]
        reached = self._curve and self._curve[-1][0] <= (self.target_objective or 0)
        return (times[-2], times[-1]) if reached else (times[-1], math.nan)

    def notified(self, value: int) -> None:
        if value == tracking.STARTED:
            self._tracking_since = self._seconds()
        elif value == tracking.ENDED and self._setup.tracked is not None:
            self._tracked.append((float(self._setup.tracked[0]), self._seconds() - self._tracking_since))
        elif not self._setup.witness:
            self._epochs.append((self.objective(), self._seconds()))
            self._evaluate(self._epochs[-1][0])
        elif self._setup.witness.hear(self._ring, value, self.simulation.now) and self._evaluations():
            # Exchanges move the model while no sample starts. Looking after each could cost more than they do.
            work = self.process.operations - self._looked_at
            if work * self._evaluations() >= self._training.non_zeros:
                self._evaluate(self.objective())

    def finished(self) -> None:
        if self._setup.witness and not self._main_threads_left:
            self._epochs.append((self.objective(), self._seconds()))
            self._evaluate(self._epochs[-1][0], may_stop=False)

    def _evaluations(self) -> int:
        return min(self.evaluations or EVALUATIONS * (self.target_objective is not None), len(self._training))

    def _next_look(self, done: int) -> int:
        """The sample at whose start the host looks in again, or 0. A ring has no barrier to end its epochs."""
        looks, size = self._evaluations() or bool(self._setup.witness), len(self._training)
        return -(-(done * looks // size + 1) * size // looks) + 1 if looks else 0

    def _look_in(self) -> int:
        done = self.process.interpreter.entries - 1
        if done % len(self._training):
            self._evaluate(self.objective(), done)
        elif self._setup.witness:
            self._epochs.append((self.objective(), self._seconds()))
            self._evaluate(self._epochs[-1][0], done)
        return self._next_look(done)

    def _evaluate(self, value: float, samples: int | None = None, may_stop: bool = True) -> None:
        if self._evaluations() and math.isnan(self.around_target()[1]):
            self._curve.append((value, self._seconds(), samples or self.process.interpreter.entries))
            self._looked_at = self.process.operations
            if may_stop and not math.isnan(self.around_target()[1]):
                self.end_now()

    def _seconds(self) -> float:
        return float(self.simulation.now * self.simulation.tick)

    def read_counters(self) -> Mapping[str, Any]:
        if self._setup.witness:
            self._setup.witness.settle(self._ring, self.simulation.now)
        return {**super().read_counters(), **{name: np.array([self._ring[name]], object) for name in COUNTERS}}

    def reset_counters(self) -> None:
        self.read_counters()
        super().reset_counters()
        self._window_start = self.simulation.now
        self._ring.update(dict.fromkeys(COUNTERS, 0))

    def progress(self) -> float:
        if self.algorithm != "hogwild" or self.loop == "study":
            return self.process.interpreter.entries / (len(self._training) * self.epochs)
        operations = 8 * self._training.non_zeros + 7 * len(self._training)  # Smoother than counting samples.
        return min(1.0, self.process.operations / (operations * self.epochs))

    def log(self, start: int) -> list[str]:
        return [
            f"epoch {n}/{self.epochs}: objective {value:,.6g} after {brief_seconds(seconds)}"
            for n, (value, seconds) in enumerate(self._epochs[start:], start + 1)
        ]

    def result_files(self) -> list[str]:
        evaluates = self.evaluations is not None or self.target_objective is not None
        return ["model.npy", "traffic.txt", *(["convergence.csv"] if evaluates else [])]

    def write_results(self, folder: Path) -> None:
        model = io.BytesIO()  # Given a file, numpy writes through C, and loses the cause if that fails.
        np.save(model, self.weights())
        (folder / "model.npy").write_bytes(model.getbuffer())
        traffic = Traffic(Window(self, self.read_counters(), 0, 0))
        (folder / "traffic.txt").write_text(traffic.text(self._window_start), "utf-8")
        if self._evaluations():
            rows = "".join(f"{samples},{seconds!r},{value!r}\n" for value, seconds, samples in self._curve)
            (folder / "convergence.csv").write_text(f"samples,seconds,objective\n{rows}", "utf-8")

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        own = {name.removeprefix(f"{self}."): value for name, value in values.items()}
        count, threads = len(self._training), self._settings.threads
        source = f"synthetic, in the '{self._shape()}' shape" if self._shape() else self.dataset
        size = f"{count:,} samples, {self._training.features:,} features, {own['nonZerosPerSample']:.1f}"
        tested = f", {own['testAccuracy']:.2%} on the test set" if self._test else ""
        rows = [
            ("data", f"{source}: {size} non-zeros a sample"),
            ("training", f"{self._method()}, {threads:,} threads, {len(self._epochs)} of {self.epochs} epochs"),
            ("objective", f"{own['objective']:,.6g}"),
            ("accuracy", f"{own['trainAccuracy']:.2%} on the training set{tested}"),
            *self._goal_rows(values),
            *self._traffic_rows(own),
        ]
        untrained = count * (1 if self.loss == "hinge" else math.log(2))
        if not own["objective"] <= untrained * (1 + 1e-12):
            rows.append(
                ("warning", f"a model of zeros has the objective {untrained:,.0f}; lower the step or the threads")
            )
        if threads > count and not self._setup.witness:
            rows.append(("warning", f"{threads - count:,} threads had no sample to train on"))
        return rows + [("note", note) for note in self._setup.notes]

    def own_limit(self, values: Mapping[str, float]) -> str | None:
        if (stalled := values.get(f"{self}.stallFraction::total", 0)) > 0.5:
            return f"the token, for which trainers were stopped {stalled:.0%} of the time"
        if self.algorithm == "locked" and self._settings.threads > 1:
            return "the lock, which lets one thread train at a time"
        return None

    def _method(self) -> str:
        settings = self._settings
        ring = (
            f" in {settings.clusters} clusters, token {settings.token}"
            if settings.clusters > 1
            else " in 1 cluster, so no token"
        )
        detail = {"hogwild++": ring, "buckwild": f" in {settings.bits} bits", "minibatch": f" of {settings.batch:,}"}
        extras = ", the study's loop" * (self.loop == "study") + ", logistic loss" * (self.loss == "logistic")
        return f"{self.algorithm}{detail.get(self.algorithm, '')}{extras}"

    def _goal_rows(self, values: Mapping[str, float]) -> Iterator[tuple[str, str]]:
        if self.target_objective is not None:
            before, seconds = self.around_target()
            reached = f"reached after {brief_seconds(seconds)}; it had not been at {brief_seconds(before)}"
            yield "target", f"{self.target_objective:,.6g}, {'not reached' if math.isnan(seconds) else reached}"
        if self._tracked:
            seconds, transfers = values[f"{self}.trackingSeconds"], values[f"{self}.phaseTransfers::objective"]
            cost = f"{brief_seconds(seconds)}, {seconds / self._seconds():.1%} of the run"
            cost += f", and {transfers:,} transfers" * (not self._window_start)
            yield "tracking", f"{len(self._tracked)} evaluations on the machine took {cost}"

    def _traffic_rows(self, own: Mapping[str, float]) -> Iterator[tuple[str, str]]:
        if own["samplesTrained"] and self.knows_transfers:
            study = [""] * 2
            if self.loop == "study" or own["tokens"]:
                study = [
                    f" (study: {own['studyTransfersPerSample']:,.1f})",
                    f" (study: {own['studyFlopsPerByte']:.3f})",
                ]
            moved = f"{own['transfersPerSample::total']:,.1f} transfers{study[0]}, {own['atomicShare']:.0%} for atomics"
            yield "a sample", f"{moved}; {own['flopsPerByte']:.3f} flops a byte{study[1]}; traffic.txt has the table"
        if own["tokens"]:
            changed = f"F'' {own['changedFeatures']:,.0f}, F''' {own['neighbourChangedFeatures']:,.0f}"
            yield "tokens", f"{own['tokens']:,}, after {own['samplesPerToken']:,.1f} samples each: {changed}"
            words = (
                f"{own['tokenWords::memory']:,.0f} words, or {own['tokenWords::total']:,.0f} with contexts and posts"
            )
            yield "a token", f"visits {own['visitedFeatures::total']:,.0f} features and moves {words}"
            waiting = f"{own['stallFraction::token']:.1%} waiting for the token"
            yield "trainers' stall", f"{own['stallFraction::exchange']:.1%} of the time in exchanges, {waiting}"
