"""The records that the training kernels pass around, and the methods that an algorithm or a loss must have.

A record is a NamedTuple of numbers, arrays and other records. Where a kernel's parameter is one of the Protocols
below, the kernel is compiled for the record that it is given, so what an algorithm does not use costs it nothing.

A field's name is also its array's name in traces and debug output, as in `data.order`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from archsim.program import Array

RecordClass = TypeVar("RecordClass", bound=type)
# The record of any algorithm. It gets some methods from `with_methods`, where a type checker cannot see them.
AnyModel: TypeAlias = Any


class Data(NamedTuple):
    """The training set in simulated memory, as compressed sparse rows."""

    order: Array[int]  # The samples of each shard, in the order of this epoch.
    label: Array[float]  # Each sample's y, +1 or -1.
    start: Array[int]  # Sample s has the non-zeros from start[s] up to start[s + 1].
    feature: Array[int]  # Non-zero k belongs to the feature i = feature[k],
    value: Array[float]  # and z[i] = value[k].


class Teams(NamedTuple):
    """The shards of the training set, one per thread, in teams. A team is the threads that start at one place."""

    first: Array[int]  # Team p has the shards from first[p] up to last[p], and starts at the place of first[p].
    last: Array[int]
    shard: Array[int]  # Shard t is `Data.order` from shard[t] up to shard[t + 1].


class Weights(Protocol):
    """A model w that is read and updated a sample at a time. A sample z is the non-zeros from `start` up to `end`."""

    def score(self, data: Data, start: int, end: int) -> float:
        """Returns the sample's score, w . z."""

    def update(self, data: Data, start: int, end: int, coefficient: float, step: float) -> None:
        """Takes one step of gradient descent on the sample's features. `coefficient` comes from the Loss."""

    def weight(self, i: int) -> float:
        """Returns w[i]."""


class FloatWeights(Weights, Protocol):
    """A model with a float for each weight, so that it can also be changed a weight at a time."""

    def step_weight(self, i: int, loss_term: float, step: float) -> None:
        """Moves w[i] one step against the gradient. `loss_term` is coefficient * z[i]."""


class AddingWeights(FloatWeights, Protocol):
    """A model that works out a weight's change, and then adds it."""

    def negative_gradient(self, i: int, loss_term: float) -> float:
        """Returns the change of w[i] per unit of step, which is `loss_term`, regularised."""

    def add(self, i: int, change: float) -> None:
        """Adds `change` to w[i]."""


class Loss(Protocol):
    """A loss function of a sample's label y and score."""

    def coefficient(self, y: float, model: Weights, data: Data, start: int, end: int) -> float:
        """Scores a sample, and returns -d loss / d score: the factor by which the update adds z to w.

        It starts the phase "update" once it has read the model.
        """

    def cost(self, y: float, score: float) -> float:
        """Returns the loss of a sample with this label and score."""


class Learner(Weights, Protocol):
    """A model together with the loop by which a thread trains it."""

    def train(self, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        """Runs one thread's epoch, on the shard that is `data.order` from `first` up to `last`."""


class Tracker(Protocol):
    """What the simulated machine does after an epoch to follow the objective."""

    def evaluate(self, data: Data, model: Weights, loss: Loss) -> None:
        """Evaluates the objective and reports it to the simulator, or does nothing if it is not tracked."""


def with_methods(**kernels: Callable[..., object]) -> Callable[[RecordClass], RecordClass]:
    """Returns a class decorator that gives a record these kernels as methods, since a NamedTuple cannot inherit.

    With `@with_methods(score=dot)`, the call `model.score(data, start, end)` is `dot(model, data, start, end)`.
    """

    def add_methods(record_class: RecordClass) -> RecordClass:
        for name, method in kernels.items():
            setattr(record_class, name, method)
        return record_class

    return add_methods
