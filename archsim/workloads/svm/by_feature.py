"""Training on samples whose non-zeros lie beside their weights, as `--sample-placement by-feature` stores them.

A sample's non-zeros form a circular list that passes each place once. So a thread visits a place once for the score
and once for the update, and skips the places that hold none. The word `data.feature[k]` has the feature in its lower
half, and the position of the next non-zero in its upper half. `data.start[s]` is the first non-zero of sample s.
"""

from typing import NamedTuple

from archsim.program import kernel
from archsim.workloads.svm.interfaces import Data, FloatWeights, with_methods
from archsim.workloads.svm.sgd import train_each_sample

LINK_SHIFT = 32
FEATURE_MASK = 2**LINK_SHIFT - 1
NO_NON_ZEROS = -1  # The start of an empty sample.


@with_methods(train=train_each_sample)
class ByFeature(NamedTuple):
    """A model whose samples are such lists. A list ends where it began, so the methods have no use for `end`."""

    model: FloatWeights

    @kernel
    def score(self, data: Data, start: int, end: int) -> float:
        """Returns the sample's score, w . z."""
        total = 0.0
        k = start
        while k != NO_NON_ZEROS:
            entry = data.feature[k]  # Only this read can migrate the thread.
            total += data.value[k] * self.model.weight(entry & FEATURE_MASK)
            k = entry >> LINK_SHIFT
            if k == start:
                break
        return total

    @kernel
    def update(self, data: Data, start: int, end: int, coefficient: float, step: float) -> None:
        """Moves the weight of each of the sample's features one step against the gradient."""
        k = start
        while k != NO_NON_ZEROS:
            entry = data.feature[k]
            self.model.step_weight(entry & FEATURE_MASK, coefficient * data.value[k], step)
            k = entry >> LINK_SHIFT
            if k == start:
                break

    @kernel
    def weight(self, i: int) -> float:
        """Returns the inner model's w[i]."""
        return self.model.weight(i)
