"""HogWild! (Niu et al., 2011): every thread updates one shared model, with no locks."""

from typing import Any, NamedTuple

from archsim.program import Array, kernel, phase, remote_add
from archsim.workloads.svm.sgd import Data, Loss, descend, dot, draw, each_in_turn, learn, sharing


@sharing(margin=dot, update=descend, train=each_in_turn)
class Model(NamedTuple):
    w: Array[float]
    shrink: Array[float]  # mu / deg(i), where deg(i) samples hold feature i. It lives beside w[i].

    @kernel
    def weight(self, i: int) -> float:
        return self.w[i]

    @kernel
    def gradient(self, i: int, pulled: float) -> float:
        return pulled - self.w[i] * self.shrink[i]

    @kernel
    def add(self, i: int, change: float) -> None:
        remote_add(self.w, i, change)


@sharing(weight=Model.weight, add=Model.add, margin=dot, update=descend)
class StudyModel(NamedTuple):
    """The loop whose traffic Kogge's study estimates. It has no regulariser, so its update reads no weight."""

    w: Array[float]
    visits: Array[int]  # Beside `label`. The study charges a draw six transfers, and the shuffle's are four.

    @kernel
    def gradient(self, i: int, pulled: float) -> float:
        return pulled

    @kernel
    def train(self: Any, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        for position in range(first, last):
            phase("draw")
            sample = draw(data.order, position, last)
            self.visits[sample] += 1
            learn(self, data, loss, sample, step)
