"""Fits some of a machine's parameters to measurements, by least squares on the logarithms."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import compress
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from archsim.config.simobject import SimObject
from archsim.core.arrays import Floats
from archsim.core.errors import ConfigError
from archsim.fit.bench import MachineSettings, find_parameter

DERIVATIVE_STEP = 0.06  # In a parameter's logarithm. A smaller step would drown in the noise of races.
ANCHOR_WEIGHT = 0.01  # Keeps a parameter that the measurements say little about near its start.
TOLERANCE = 0.01  # The search ends once a step lowers the loss by less than this share.
# The next ones are for a robust search. See `solve_robustly`.
ROBUST_TOLERANCE = 0.001
NOISE = 0.03
ROWS_PER_OBSERVATION = 10
USUAL_SPREAD = 3
LOWER_START = math.log(0.8)
REWEIGH_BELOW = 0.8  # The weights are set anew once the error has fallen to this share.
MAX_REWEIGHINGS = 6
MAX_LOG_FACTOR = 4  # A parameter stays within a factor of e^4 of its start.
_OVER_ONE = 1.01  # A step of exactly 1 in a whole number might be rounded away.

Number: TypeAlias = int | float | Fraction


class RatiosOf(Protocol):
    """Gives simulated over measured values, with a row for each trial."""

    def __call__(self, *trials: MachineSettings) -> Floats: ...


class _FreeParameter(NamedTuple):
    key: str
    show: Callable[[Number], object]  # Writes a value as a machine's file has it.
    start: Number
    most_log_factor: float  # Beyond it, the parameter's maximum or the search's reach would be exceeded.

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

    def __init__(self, machine: SimObject, keys: Sequence[str]) -> None:
        self._free = [_free_parameter(machine, key) for key in keys]
        self._position = np.zeros(len(keys))  # Where the last `solve` ended.

    def settings(self, position: Floats | None = None) -> MachineSettings:
        """Returns the values at a position, or where the search stands, written as in a machine's file."""
        pairs = zip(self._free, self._values(self._position if position is None else position), strict=True)
        return {free.key: free.show(value) for free, value in pairs}

    def keep_effective(self, ratios_of: RatiosOf) -> None:
        """Drops each parameter that changes no measurement when it is halved."""
        halved = self._position - np.log(2) * np.eye(len(self._free))
        as_it_is, *changed = ratios_of(self.settings(), *map(self.settings, halved))
        has_effect = [bool((ratios != as_it_is).any()) for ratios in changed]
        self._free = list(compress(self._free, has_effect))
        self._position = self._position[has_effect]

    def solve(self, ratios_of: RatiosOf, max_steps: int, on_step: Callable[[Floats], None]) -> MachineSettings:
        """Returns the best settings found. After each step, `on_step` gets each measurement's relative error."""
        weights = np.full(len(self._free), ANCHOR_WEIGHT)
        _, self._position = self._minimize(ratios_of, self._position, max_steps, weights, on_step=on_step)
        return self.settings()

    def solve_robustly(self, ratios_of: RatiosOf, max_steps: int, spreads: Mapping[str, float]) -> MachineSettings:
        """Is like `solve`, for measurements with outliers and with curves that no setting explains.

        An error beyond NOISE counts by its size, and not by its square. Each parameter is expected within a factor of
        its start, which `spreads` gives by its key. That expectation weighs more the less the measurements agree with
        the model, so exact measurements are met exactly. The sizes of one curve err together, and
        ROWS_PER_OBSERVATION rows therefore count as one observation.
        """
        log_spreads = np.log([spreads.get(free.key, USUAL_SPREAD) for free in self._free])
        rows = len(ratios_of(self.settings())[0])

        def loss(scaled_squares: Floats) -> Floats:
            """Returns scipy's soft_l1 with two derivatives for the measurements, and the plain squares for the anchors."""
            roots = np.sqrt(1 + scaled_squares)
            values = np.array([2 * (roots - 1), 1 / roots, -0.5 / roots**3])
            values[:, rows:] = np.broadcast_arrays(scaled_squares[rows:], 1, 0)
            return values

        def mean_error() -> float:
            return float(np.abs(np.log(ratios_of(self.settings()))).mean())

        def weights_for(error: float) -> Floats:
            weights: Floats = math.sqrt(NOISE * error * ROWS_PER_OBSERVATION) / log_spreads
            return weights

        # A rate has no slope while another is the bottleneck, so the search also starts from a lower value of each.
        error = mean_error()
        starts = [self._position] + [
            self._position + LOWER_START * step for step in np.eye(len(self._free))[self._rates()]
        ]
        ends = [self._minimize(ratios_of, start, max_steps, weights_for(error), loss) for start in starts]
        _, self._position = min(ends, key=lambda end: end[0])
        for _ in range(MAX_REWEIGHINGS):
            weighed_for, error = error, mean_error()
            if error >= REWEIGH_BELOW * weighed_for:
                break
            _, self._position = self._minimize(ratios_of, self._position, max_steps, weights_for(error), loss)
        return self.settings()

    def _rates(self) -> list[int]:
        """Returns the positions of the parameters that are bandwidths."""
        return [position for position, free in enumerate(self._free) if free.key.endswith("bandwidth")]

    def _minimize(
        self,
        ratios_of: RatiosOf,
        start: Floats,
        max_steps: int,
        anchor_weights: Floats,
        loss: Callable[[Floats], Floats] | None = None,
        on_step: Callable[[Floats], None] = lambda errors: None,
    ) -> tuple[float, Floats]:
        """Returns the least cost that a local search finds, and its position. Without `loss`, it sums squares."""
        from scipy.optimize import least_squares

        if not self._free:
            return 0, start
        log_errors = np.empty(0)

        def residuals(position: Floats) -> Floats:
            """Returns each measurement's log(simulated / measured), and then each parameter's anchor."""
            nonlocal log_errors
            log_errors = np.log(ratios_of(self.settings(position))[0])
            on_step(np.expm1(log_errors))
            return np.append(log_errors, anchor_weights * position)

        def jacobian(position: Floats) -> Floats:
            """scipy asks for it at the position that it evaluated last, whose errors are therefore known."""
            return np.vstack([self._slopes(ratios_of, position, log_errors), np.diag(anchor_weights)])

        bounds = (-MAX_LOG_FACTOR, [free.most_log_factor for free in self._free])
        found = least_squares(
            residuals,
            np.maximum(start, -MAX_LOG_FACTOR),
            jacobian,
            bounds,
            ftol=ROBUST_TOLERANCE if loss else TOLERANCE,
            loss=loss or "linear",
            f_scale=NOISE,
            max_nfev=max_steps,
        )
        return float(found.cost), found.x

    def _values(self, position: Floats) -> list[Number]:
        return [free.scaled(factor) for free, factor in zip(self._free, np.exp(position), strict=True)]

    def _slopes(self, ratios_of: RatiosOf, position: Floats, log_errors: Floats) -> Floats:
        """Returns the errors' derivatives, by a step in each parameter: forward, or back from its maximum."""
        values = self._values(position)
        steps = np.array([_step_from(value) for value in values])
        directions = np.where(position + steps > [free.most_log_factor for free in self._free], -1, 1)
        trials = position + np.diag(steps * directions)
        # Values are rounded, so the step that was taken differs from the one that was asked for.
        taken = [abs(np.log(float(self._values(trial)[index] / values[index]))) for index, trial in enumerate(trials)]
        changes = np.log(ratios_of(*map(self.settings, trials))) - log_errors
        slopes: Floats = changes.T * directions / np.maximum(taken, DERIVATIVE_STEP / 2)
        return slopes


def _step_from(value: Number) -> float:
    """Returns the step in a value's logarithm for a derivative. A whole number moves by at least 1."""
    if isinstance(value, int):
        return max(DERIVATIVE_STEP, float(np.log1p(_OVER_ONE / value)))
    return DERIVATIVE_STEP


def _free_parameter(machine: SimObject, key: str) -> _FreeParameter:
    owner, name = find_parameter(machine, key)
    parameter = owner._parameters[name]
    start = getattr(owner, name)
    if type(start) not in (int, float, Fraction) or start <= 0:
        raise ConfigError(f"{key} is {start}; to be fitted, it must start as a number above 0")
    room = math.inf if parameter.maximum is None else math.log(parameter.type.parse(parameter.maximum) / start)
    return _FreeParameter(key, parameter.show, start, min(MAX_LOG_FACTOR, room))
