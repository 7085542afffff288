# fmt: off
"""HogWild! (Niu et al., 2011): every thread updates one shared model, with no locks."""
from typing import NamedTuple

from archsim.program import Array, kernel, phase, remote_add
from archsim.workloads.svm.interfaces import AnyModel, Data, Loss, with_methods
from archsim.workloads.svm.sgd import add_step, descend, dot, draw, train_each_sample, train_on_sample


@with_methods(step_weight=add_step, score=dot, update=descend, train=train_each_sample)
class Model(NamedTuple):
    """The shared model: a float for each weight, and an L2 regulariser. Its two arrays follow the methods."""
    @kernel
    def weight(self, i: int) -> float:
        """Returns w[i]."""
        return self.w[i]
    @kernel
    def negative_gradient(self, i: int, loss_term: float) -> float:
        """Returns w[i]'s change per unit of step: the loss's term, less one sample's share of the regulariser's."""
        return loss_term - self.w[i] * self.shrink[i]

    @kernel
    def add(self, i: int, change: float) -> None:
        """Adds `change` to w[i] atomically, while the thread stays where it is."""
        remote_add(self.w, i, change)

    w: Array[float]
    shrink: Array[float]  # mu / deg(i), where deg(i) samples hold feature i. It is at the same place as w[i].


# The tight spacing above keeps the reads of `w` at the lines by which `lineMigrations` names them.
# fmt: on


@with_methods(weight=Model.weight, add=Model.add, step_weight=add_step, score=dot, update=descend)
class StudyModel(NamedTuple):
    """The model of the loop whose traffic Kogge's study estimates. It has no regulariser."""

    w: Array[float]
    visits: Array[int]  # How often each sample has been drawn. It is laid out as `Data.label` is.

    @kernel
    def negative_gradient(self, i: int, loss_term: float) -> float:
        """Returns the loss's term alone, so an update reads no weight."""
        return loss_term

    @kernel
    def train(self: AnyModel, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        """Trains on each sample of a shard once, in a new random order, and counts each visit.

        The count only adds traffic: the study charges a draw six transfers, and the shuffle makes four.
        """
        for position in range(first, last):
            phase("draw")
            sample = draw(data.order, position, last)
            self.visits[sample] += 1
            train_on_sample(self, data, loss, sample, step)
