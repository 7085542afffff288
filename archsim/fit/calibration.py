"""Fits some of a machine's parameters to measurements, by least squares on the logarithms."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.config.simobject import SimObject
from archsim.core.errors import ArchsimError, ConfigError, InputError, UserError, suggestion
from archsim.formats.measurements import UNITS, Measurement
from archsim.machines.catalog import MACHINES
from archsim.session.blame import users_line
from archsim.session.one_call import run

STEP = 0.06  # Of a logarithm, for a derivative. A smaller one would drown in the races' noise.
ANCHOR = 0.01  # Keeps a parameter that the measurements say little about near its start.
BY_RATIO = ("spmv",)  # Which bytes it counts is a convention, so only its rows' ratios are compared.


def _owner(machine: SimObject, path: str) -> tuple[SimObject, str]:
    *parents, name = path.split(".")
    for parent in parents:
        machine = getattr(machine, parent)
    if not isinstance(machine, SimObject) or name not in machine._parameters:
        raise ConfigError(f"the machine has no parameter {path}{suggestion(name, getattr(machine, '_parameters', ()))}")
    return machine, name


def _simulate(job: tuple[str, Mapping[str, Any], Measurement]) -> float | str:
    """In the measurement's unit, or else what is wrong with it."""
    name, settings, point = job
    machine, (statistic, scale) = MACHINES.load(name), UNITS[point.unit]
    for column in {"machine", "params"} & set(point.flags):
        return f"a row cannot set '{column}'; its columns are the flags of one machine and of its workload"
    try:
        for path, value in settings.items():
            setattr(*_owner(machine, path), value)
        flags: dict[str, Any] = point.flags
        found = run(machine, point.workload, **flags).get(f"system.workload.{statistic}", 0)
    except UserError as error:
        return str(error)
    except Exception as error:
        if isinstance(error, (ArchsimError, MemoryError)) or not (where := users_line(error, innermost=True)):
            raise
        return f"{where}{type(error).__name__}: {error}"
    return found / scale if found > 0 else f"that workload gives nothing in {point.unit}"


class Bench(NamedTuple):
    """`machine` is a name or a file, and `source` is where the points are from."""

    machine: str
    source: str
    points: Sequence[Measurement]
    pool: Executor

    def simulate(self, *settings: Mapping[str, Any]) -> NDArray[Any]:
        """A row for each of the settings."""
        jobs = [(self.machine, each, point) for each in settings for point in self.points]
        futures = [self.pool.submit(_simulate, job) for job in jobs]
        found = []
        for (_, _, point), future in zip(jobs, futures, strict=True):
            value = future.result()
            if isinstance(value, str):
                raise InputError(self.source, point.line, value)
            found.append(value)
        return np.reshape(found, (len(settings), -1))

    def ratios(self, simulated: NDArray[Any]) -> NDArray[Any]:
        """Simulated over measured. Where only ratios count, the first such row is 1."""
        ratios: NDArray[Any] = simulated / [point.value for point in self.points]
        for workload in BY_RATIO:
            own = [n for n, point in enumerate(self.points) if point.workload == workload]
            ratios[..., own] /= ratios[..., own[:1]]
        return ratios


class Fit:
    def __init__(self, bench: Bench, paths: Sequence[str]) -> None:
        self._bench, self._paths, machine = bench, paths, MACHINES.load(bench.machine)
        self._owners = [_owner(machine, path) for path in paths]
        self._starts = [getattr(*each) for each in self._owners]
        for path, start in zip(paths, self._starts, strict=True):
            if type(start) not in (int, float, Fraction) or start <= 0:
                raise ConfigError(f"{path} is {start}; to be fitted, it must start as a number above 0")

    def settings(self, logs: NDArray[Any]) -> dict[str, Any]:
        """As a machine's file has them."""
        shown = (o._parameters[name].show(v) for (o, name), v in zip(self._owners, self._values(logs), strict=True))
        return dict(zip(self._paths, shown, strict=True))

    def solve(self, evaluations: int, report: Callable[[NDArray[Any]], None]) -> dict[str, Any]:
        from scipy.optimize import least_squares

        def residuals(logs: NDArray[Any]) -> NDArray[Any]:
            self._last: NDArray[Any] = self._residuals(logs)[0]
            report(np.expm1(self._last[: -len(logs)]))
            return np.array(self._last)

        start = np.zeros(len(self._paths))
        limits = {"bounds": (-4, 4), "max_nfev": evaluations, "ftol": 0.01}
        return self.settings(least_squares(residuals, start, self._derivatives, **limits).x)

    def _values(self, logs: NDArray[Any]) -> list[Any]:
        scaled = zip(self._starts, np.exp(logs) * [float(start) for start in self._starts], strict=True)
        return [max(1, round(x)) if isinstance(start, int) else type(start)(f"{x:.3g}") for start, x in scaled]

    def _residuals(self, *trials: NDArray[Any]) -> NDArray[Any]:
        errors = np.log(self._bench.ratios(self._bench.simulate(*map(self.settings, trials))))
        both: NDArray[Any] = np.hstack([errors, ANCHOR * np.array(trials)])
        return both

    def _derivatives(self, logs: NDArray[Any]) -> NDArray[Any]:
        """A whole number moves by at least 1."""
        values = self._values(logs)
        steps = np.array([max(STEP, np.log1p(1.01 / v)) if isinstance(v, int) else STEP for v in values])
        trials = logs + np.diag(steps)
        moved = [np.log(float(self._values(trial)[n] / values[n])) for n, trial in enumerate(trials)]
        slopes: NDArray[Any] = (self._residuals(*trials) - self._last).T / np.maximum(moved, STEP / 2)
        return slopes
