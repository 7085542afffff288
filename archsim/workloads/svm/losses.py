"""The loss functions. interfaces.Loss says what their methods are for."""

import math
from typing import NamedTuple

from archsim.program import kernel, phase
from archsim.workloads.svm.interfaces import Data, Weights

MAX_EXPONENT = 700.0  # exp() overflows a little above this.


class Hinge(NamedTuple):
    """The SVM's loss, max(0, 1 - y * score)."""

    @kernel
    def coefficient(self, y: float, model: Weights, data: Data, start: int, end: int) -> float:
        """Returns y if the sample's margin, y * score, is below 1, and otherwise 0."""
        active = y * model.score(data, start, end) < 1.0
        phase("update")
        return y if active else 0.0

    @kernel
    def cost(self, y: float, score: float) -> float:
        """Returns the hinge loss of a sample with this label and score."""
        return max(0.0, 1.0 - y * score)


class Logistic(NamedTuple):
    """Logistic regression's loss, log(1 + exp(-y * score))."""

    @kernel
    def coefficient(self, y: float, model: Weights, data: Data, start: int, end: int) -> float:
        """Returns y times the probability that the model gives to the wrong label."""
        margin = y * model.score(data, start, end)
        phase("update")
        return y / (1.0 + math.exp(min(margin, MAX_EXPONENT)))

    @kernel
    def cost(self, y: float, score: float) -> float:
        """Returns the logistic loss of a sample with this label and score, in a form that cannot overflow."""
        return max(0.0, -y * score) + math.log1p(math.exp(-abs(score)))
