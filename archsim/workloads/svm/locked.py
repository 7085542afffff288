"""One thread at a time reads and updates the model, so training is serial in some order."""

from typing import NamedTuple

from archsim.program import Array, kernel, lock, phase, unlock
from archsim.workloads.svm.interfaces import Data, Loss, Weights, with_methods
from archsim.workloads.svm.sgd import draw, train_on_sample


class Locked(NamedTuple):
    """A model behind one lock, held for each sample's score and update. Its two fields follow the methods."""

    @kernel
    def train(self, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        """Trains on each sample of a shard once, in a new random order, taking the lock for each sample."""
        for position in range(first, last):
            phase("draw")
            sample = draw(data.order, position, last)  # The shard is this thread's own, so drawing needs no lock.
            lock(self.mutex, 0)
            train_on_sample(self.model, data, loss, sample, step)
            unlock(self.mutex, 0)

    @kernel
    def weight(self, i: int) -> float:
        """Returns w[i] without taking the lock. Only the tracker calls it, between epochs."""
        return self.model.weight(i)

    model: Weights
    mutex: Array[int]  # One word, which is the lock.


@kernel
def score_unlocked(self: Locked, data: Data, start: int, end: int) -> float:
    """Returns a sample's score without taking the lock. Only the tracker calls it, between epochs."""
    return self.model.score(data, start, end)


# As a decorator, this would move the lines by which `lineMigrations` names the accesses.
with_methods(score=score_unlocked)(Locked)
