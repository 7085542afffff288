"""One thread at a time reads and updates the model, so training is serial in some order."""

from typing import NamedTuple

from archsim.program import Array, kernel, lock, phase, unlock
from archsim.workloads.svm.sgd import Data, Loss, Weights, dot, draw, learn, sharing


@sharing(margin=dot)
class Locked(NamedTuple):
    model: Weights
    mutex: Array[int]

    @kernel
    def train(self, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        for position in range(first, last):
            phase("draw")
            sample = draw(data.order, position, last)
            lock(self.mutex, 0)
            learn(self.model, data, loss, sample, step)
            unlock(self.mutex, 0)

    @kernel
    def weight(self, i: int) -> float:
        return self.model.weight(i)
