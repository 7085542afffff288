"""Threads work out a batch's updates on a model that stands still, and add them to it between two barriers."""

from typing import NamedTuple

from archsim.program import Array, barrier, kernel, phase
from archsim.workloads.svm.interfaces import AddingWeights, AnyModel, Data, Loss, with_methods
from archsim.workloads.svm.sgd import dot, draw, train_on_sample


class Minibatch(NamedTuple):
    """A model that changes only at the end of each batch of samples. `train` says which samples form a batch."""

    model: AddingWeights
    pending: Array[float]  # For each non-zero, the change that is yet to be added to its feature's weight.
    number: Array[int]  # At each shard's first position in `Data.order`, the number of the shard's thread.
    meeting: Array[int]  # One word, which is the barrier.
    threads: int
    batch_size: int  # Samples per batch, over all threads.
    batches_per_epoch: int

    @kernel
    def update(self, data: Data, start: int, end: int, coefficient: float, step: float) -> None:
        """Works out a sample's changes and stores them for `add_pending`, leaving the model as it is."""
        for k in range(start, end):
            self.pending[k] = step * self.model.negative_gradient(data.feature[k], coefficient * data.value[k])

    @kernel
    def add_pending(self, data: Data, first: int, last: int) -> None:
        """Ends a batch, by adding this thread's stored changes to the model.

        The thread's samples of the batch are `data.order` from `first` up to `last`. Every thread calls this for
        every batch, even if it had no sample in the batch.

        The first barrier waits until all threads have finished reading the model, and the second until all have
        finished changing it.
        """
        phase("sum")
        barrier(self.meeting, 0, self.threads)
        for position in range(first, last):
            sample = data.order[position]
            for k in range(data.start[sample], data.start[sample + 1]):
                self.model.add(data.feature[k], self.pending[k])
        barrier(self.meeting, 0, self.threads)

    @kernel
    def train(self: AnyModel, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        """Runs one thread's epoch: for each batch, works out its own samples' changes, and then adds them.

        The epoch's samples are numbered round robin, so that thread t's nth sample is number n * threads + t, and
        each `batch_size` consecutive numbers are a batch. With 3 threads and batches of 4:

            number    0 1 2 3 | 4 5 6 7 | 8 ...
            thread    0 1 2 0 | 1 2 0 1 | 2 ...
        """
        to_batch_end = -self.number[first]  # The number at which the batch ends, less that of the next own sample.
        for _ in range(self.batches_per_epoch):
            to_batch_end += self.batch_size
            position = first
            while position < last and to_batch_end > 0:
                phase("draw")
                train_on_sample(self, data, loss, draw(data.order, position, last), step)
                position, to_batch_end = position + 1, to_batch_end - self.threads
            self.add_pending(data, first, position)
            first = position

    @kernel
    def weight(self, i: int) -> float:
        """Returns w[i], without the changes that are pending."""
        return self.model.weight(i)


# As a decorator, this would move the lines by which `lineMigrations` names the accesses.
with_methods(score=dot)(Minibatch)
