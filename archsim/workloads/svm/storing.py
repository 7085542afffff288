"""HogWild! with plain stores, as `--update store` asks and as the original program runs on a CPU."""

from typing import NamedTuple

from archsim.program import Array, kernel
from archsim.workloads.svm.hogwild import Model
from archsim.workloads.svm.interfaces import with_methods
from archsim.workloads.svm.sgd import descend, dot, train_each_sample


@with_methods(
    weight=Model.weight, negative_gradient=Model.negative_gradient, score=dot, update=descend, train=train_each_sample
)
class StoringModel(NamedTuple):
    """A shared model that needs no atomics. Another thread's update between a weight's load and its store is lost."""

    w: Array[float]
    shrink: Array[float]  # As in Model.

    @kernel
    def step_weight(self, i: int, loss_term: float, step: float) -> None:
        """Moves w[i] one step against the gradient."""
        weight = self.w[i]
        self.w[i] = weight + step * (loss_term - weight * self.shrink[i])

    @kernel
    def add(self, i: int, change: float) -> None:
        """Adds `change` to w[i], which it loads once more. Only a model that marks its changes uses this."""
        self.w[i] += change
