"""The `factorization` workload: a training run, with its statistics, its result file and its summary."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from archsim.config.units import brief_seconds
from archsim.workloads.factorization.sgd import operations_per_rating
from archsim.workloads.factorization.statistics import STATISTICS
from archsim.workloads.factorization.summary import summarize
from archsim.workloads.factorization.training import FactorizationTraining

FACTORS_FILE = "factors.npz"


class Factorization(FactorizationTraining):
    """Factorises a matrix of ratings by stochastic gradient descent, without locks."""

    statistics = STATISTICS

    def log(self, start: int) -> list[str]:
        lines = []
        for number, epoch in enumerate(self.epoch_ends()[start:], start + 1):
            errors = f"training RMSE {epoch.train_rmse:.4g}"
            if self.test_set:
                errors += f", test RMSE {epoch.test_rmse:.4g}"
            lines.append(f"epoch {number}/{self.epochs}: {errors} after {brief_seconds(epoch.seconds)}")
        return lines

    def progress(self) -> float:
        per_epoch = len(self.training_set) * operations_per_rating(self.rank, self.carry)
        return min(1.0, self.process.operations / (per_epoch * self.epochs))

    def result_files(self) -> list[str]:
        return [FACTORS_FILE]

    def write_results(self, folder: Path) -> None:
        model = self.model()
        archive = io.BytesIO()  # Given a file, numpy writes through C, and loses the cause if that fails.
        np.savez(
            archive,
            mean=model.mean,
            users=model.users,
            items=model.items,
            user_ids=self.training_set.user_ids,
            item_ids=self.training_set.item_ids,
        )
        (folder / FACTORS_FILE).write_bytes(archive.getbuffer())

    def summary(self, values: Mapping[str, float]) -> list[tuple[str, str]]:
        return summarize(self, values)
