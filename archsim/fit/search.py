"""Fits some of a machine's parameters to measurements, by least squares on the logarithms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from archsim.core.arrays import Floats
from archsim.core.errors import ConfigError
from archsim.fit.bench import Bench, MachineSettings, find_parameter
from archsim.machines.catalog import MACHINES

DERIVATIVE_STEP = 0.06  # In a parameter's logarithm. A smaller step would drown in the noise of races.
ANCHOR_WEIGHT = 0.01  # Keeps a parameter that the measurements say little about near its start.
MAX_LOG_FACTOR = 4  # A parameter stays within a factor of e^4 of its start.
TOLERANCE = 0.01  # The search ends once a step lowers the sum of squares by less than this share.
_OVER_ONE = 1.01  # A step of exactly 1 in a whole number might be rounded away.

Number: TypeAlias = int | float | Fraction


class _FreeParameter(NamedTuple):
    key: str
    show: Callable[[Number], object]  # Writes a value as a machine's file has it.
    start: Number

    def scaled(self, factor: float) -> Number:
        """Returns the start times a factor, as a whole number from 1 up, or else rounded to three digits."""
        value = factor * float(self.start)
        if isinstance(self.start, int):
            return max(1, round(value))
        return type(self.start)(f"{value:.3g}")


class Search:
    """A search for the values of some parameters that bring a machine closest to its measurements.

    A position in the search has, for each parameter, the logarithm of its value over its start.
    """

    def __init__(self, bench: Bench, keys: Sequence[str]) -> None:
        self._bench = bench
        self._free: list[_FreeParameter] = []
        self._last_residuals: Floats = np.empty(0)
        machine = MACHINES.load(bench.machine)
        for key in keys:
            owner, name = find_parameter(machine, key)
            start = getattr(owner, name)
            if type(start) not in (int, float, Fraction) or start <= 0:
                raise ConfigError(f"{key} is {start}; to be fitted, it must start as a number above 0")
            self._free.append(_FreeParameter(key, owner._parameters[name].show, start))

    def solve(self, max_steps: int, on_step: Callable[[Floats], None]) -> MachineSettings:
        """Returns the best settings found. After each step, `on_step` gets each measurement's relative error."""
        from scipy.optimize import least_squares

        def residuals(position: Floats) -> Floats:
            self._last_residuals = self._residuals(position)[0]
            on_step(np.expm1(self._last_residuals[: len(self._bench.measurements)]))
            return np.array(self._last_residuals)  # A copy, which scipy may change.

        start = np.zeros(len(self._free))
        bounds = (-MAX_LOG_FACTOR, MAX_LOG_FACTOR)
        solution = least_squares(residuals, start, self._jacobian, bounds=bounds, max_nfev=max_steps, ftol=TOLERANCE)
        return self._settings(solution.x)

    def _values(self, position: Floats) -> list[Number]:
        return [free.scaled(factor) for free, factor in zip(self._free, np.exp(position), strict=True)]

    def _settings(self, position: Floats) -> MachineSettings:
        """Returns the values at a position, written as in a machine's file."""
        pairs = zip(self._free, self._values(position), strict=True)
        return {free.key: free.show(value) for free, value in pairs}

    def _residuals(self, *positions: Floats) -> Floats:
        """Returns a row per position: each measurement's log(simulated / measured), then each parameter's anchor."""
        simulated = self._bench.simulate(*map(self._settings, positions))
        log_errors = np.log(self._bench.ratios(simulated))
        return np.hstack([log_errors, ANCHOR_WEIGHT * np.array(positions)])

    def _jacobian(self, position: Floats) -> Floats:
        """Returns the residuals' derivatives, by a step forward in each parameter.

        scipy asks for them at the position that it evaluated last, whose residuals are therefore known.
        """
        values = self._values(position)
        steps = np.array([_step_from(value) for value in values])
        trials = position + np.diag(steps)
        # Values are rounded, so the step that was taken differs from the one that was asked for.
        taken = [np.log(float(self._values(trial)[index] / values[index])) for index, trial in enumerate(trials)]
        changes = self._residuals(*trials) - self._last_residuals
        slopes: Floats = changes.T / np.maximum(taken, DERIVATIVE_STEP / 2)
        return slopes


def _step_from(value: Number) -> float:
    """Returns the step in a value's logarithm for a derivative. A whole number moves by at least 1."""
    if isinstance(value, int):
        return max(DERIVATIVE_STEP, float(np.log1p(_OVER_ONE / value)))
    return DERIVATIVE_STEP
