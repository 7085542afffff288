"""The `svm` workload: a training run, with its statistics, its result files and its summary."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from archsim.config.units import brief_seconds
from archsim.stats.kinds import Window
from archsim.workloads.svm.statistics import INVARIANTS, STATISTICS
from archsim.workloads.svm.summary import summarize
from archsim.workloads.svm.traffic import Traffic
from archsim.workloads.svm.traffic_table import traffic_text
from archsim.workloads.svm.training import SvmTraining

_LIMITING_STALL = 0.5  # The share of the clusters' time above which stalls make the token the bottleneck.


class Svm(SvmTraining):
    """Trains a linear SVM by stochastic gradient descent."""

    statistics = STATISTICS
    invariants = INVARIANTS

    def log(self, start: int) -> list[str]:
        return [
            f"epoch {number}/{self.epochs}: objective {epoch.objective:,.6g} after {brief_seconds(epoch.seconds)}"
            for number, epoch in enumerate(self.epoch_ends(start), start + 1)
        ]

    def result_files(self) -> list[str]:
        files = ["model.npy", "traffic.txt"]
        if self.keeps_curve:
            files.append("convergence.csv")
        return files

    def write_results(self, folder: Path) -> None:
        model = io.BytesIO()  # Given a file, numpy writes through C, and loses the cause if that fails.
        np.save(model, self.weights())
        (folder / "model.npy").write_bytes(model.getbuffer())

        traffic = Traffic(Window(self, self.read_counters(), ticks=0, seconds=0))  # The tables hold no rate.
        (folder / "traffic.txt").write_text(traffic_text(traffic, self.window_start), "utf-8")

        if self.keeps_curve:
            rows = [f"{point.samples},{point.seconds!r},{point.objective!r}\n" for point in self.convergence_curve()]
            (folder / "convergence.csv").write_text("samples,seconds,objective\n" + "".join(rows), "utf-8")

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        return summarize(self, values)

    def own_limit(self, values: Mapping[str, float]) -> str | None:
        stalled = values.get(f"{self}.stallFraction::total", 0)
        if stalled > _LIMITING_STALL:
            return f"the token, for which trainers were stopped {stalled:.0%} of the time"
        if self.algorithm == "locked" and self.settings_used.threads > 1:
            return "the lock, which lets one thread train at a time"
        return None
