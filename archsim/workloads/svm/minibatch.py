"""Threads work out a batch's updates on a model that stands still, and add them to it between two barriers."""

from typing import Any, NamedTuple

from archsim.program import Array, barrier, kernel, phase
from archsim.workloads.svm.locked import Locked
from archsim.workloads.svm.sgd import Data, Floats, Loss, dot, draw, learn, sharing


@sharing(weight=Locked.weight, margin=dot)
class Minibatch(NamedTuple):
    """Thread t's nth sample is number n x threads + t of the epoch, and each `size` numbers are a batch."""

    model: Floats
    pending: Array[float]  # Beside `value`: the private update of each non-zero.
    number: Array[int]  # Beside `order`: at a shard's start, its thread's t.
    meeting: Array[int]
    threads: int
    size: int
    batches: int  # An epoch.

    @kernel
    def update(self, data: Data, start: int, end: int, pull: float, step: float) -> None:
        for k in range(start, end):
            self.pending[k] = step * self.model.gradient(data.feature[k], pull * data.value[k])

    @kernel
    def train(self: Any, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        left = -self.number[first]  # Numbers up to the batch's end, from that of the sample at `first`.
        for _ in range(self.batches):
            left += self.size
            end = first
            while end < last and left > 0:
                phase("draw")
                learn(self, data, loss, draw(data.order, end, last), step)
                end, left = end + 1, left - self.threads
            phase("sum")
            barrier(self.meeting, 0, self.threads)
            for position in range(first, end):
                sample = data.order[position]
                for k in range(data.start[sample], data.start[sample + 1]):
                    self.model.add(data.feature[k], self.pending[k])
            barrier(self.meeting, 0, self.threads)
            first = end
