"""Stochastic gradient descent, as all the variants share it. A variant is a record with the methods below.

Calls are inlined for the record that is given, so what a variant does not use costs it nothing.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from archsim.program import Array, kernel, notify, phase, randrange, spawn, spawn_at, sync

R = TypeVar("R", bound=type)


class Data(NamedTuple):
    """The training set."""

    order: Array[int]  # The samples of each shard, in the order of this epoch.
    label: Array[float]
    start: Array[int]  # Sample s has the non-zeros from start[s] up to start[s + 1].
    feature: Array[int]
    value: Array[float]


class Teams(NamedTuple):
    """The threads of each place. Team p has the shards from first[p] up to last[p]."""

    first: Array[int]
    last: Array[int]
    shard: Array[int]  # Shard t is `order` from shard[t] up to shard[t + 1].


class Weights(Protocol):
    """A model that can be read and updated a sample at a time."""

    def margin(self, data: Data, start: int, end: int) -> float: ...
    def update(self, data: Data, start: int, end: int, pull: float, step: float) -> None: ...
    def weight(self, i: int) -> float: ...


class Loss(Protocol):
    def pull(self, y: float, model: Weights, data: Data, start: int, end: int) -> float:
        """Minus the loss's derivative by the sample's score. The update's phase starts here."""

    def cost(self, y: float, score: float) -> float: ...


class Floats(Weights, Protocol):
    """One that can also be changed a weight at a time."""

    def gradient(self, i: int, pulled: float) -> float: ...
    def add(self, i: int, change: float) -> None: ...


class Learner(Weights, Protocol):
    def train(self, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
        """One thread's epoch."""


class Tracker(Protocol):
    def evaluate(self, data: Data, model: Weights, loss: Loss) -> None: ...


def sharing(**methods: Any) -> Callable[[R], R]:
    """Gives a record these kernels as methods: a NamedTuple cannot inherit."""

    def extend(cls: R) -> R:
        for name, method in methods.items():
            setattr(cls, name, method)
        return cls

    return extend


class Hinge(NamedTuple):
    @kernel
    def pull(self, y: float, model: Weights, data: Data, start: int, end: int) -> float:
        active = y * model.margin(data, start, end) < 1.0
        phase("update")
        return y if active else 0.0

    @kernel
    def cost(self, y: float, score: float) -> float:
        return max(0.0, 1.0 - y * score)


class Logistic(NamedTuple):
    @kernel
    def pull(self, y: float, model: Weights, data: Data, start: int, end: int) -> float:
        fit = y * model.margin(data, start, end)
        phase("update")
        return y / (1.0 + math.exp(min(fit, 700.0)))

    @kernel
    def cost(self, y: float, score: float) -> float:
        return max(0.0, -y * score) + math.log1p(math.exp(-abs(score)))


@kernel
def draw(order: Array[int], position: int, end: int) -> int:
    """One step of a Fisher-Yates shuffle: a sample that this epoch has not yet visited."""
    other = position + randrange(end - position)
    sample = order[other]
    order[other] = order[position]
    order[position] = sample
    return sample


@kernel
def dot(model: Weights, data: Data, start: int, end: int) -> float:
    total = 0.0
    for k in range(start, end):
        total += data.value[k] * model.weight(data.feature[k])  # Reading another nodelet's word migrates the thread.
    return total


@kernel
def descend(model: Floats, data: Data, start: int, end: int, pull: float, step: float) -> None:
    for k in range(start, end):
        i = data.feature[k]
        model.add(i, step * model.gradient(i, pull * data.value[k]))


@kernel
def learn(model: Weights, data: Data, loss: Loss, sample: int, step: float) -> None:
    y, start, end = data.label[sample], data.start[sample], data.start[sample + 1]
    phase("margin")
    model.update(data, start, end, loss.pull(y, model, data, start, end), step)


@kernel
def each_in_turn(model: Weights, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
    for position in range(first, last):
        phase("draw")
        sample = draw(data.order, position, last)
        learn(model, data, loss, sample, step)


@kernel
def train_shard(data: Data, model: Learner, loss: Loss, first: int, last: int, step: float) -> None:
    model.train(data, loss, first, last, step)


@kernel
def train_team(data: Data, model: Learner, loss: Loss, teams: Teams, team: int, step: float) -> None:
    for shard in range(teams.first[team], teams.last[team]):
        spawn(train_shard, data, model, loss, teams.shard[shard], teams.shard[shard + 1], step)


@kernel
def run_epochs(
    data: Data, model: Learner, loss: Loss, tracker: Tracker, teams: Teams, epochs: int, step: float, decay: float
) -> None:
    for epoch in range(epochs):
        for team in range(len(teams.first)):
            spawn_at(teams.first, team, train_team, data, model, loss, teams, team, step)
        sync()
        notify(epoch)
        tracker.evaluate(data, model, loss)
        step *= decay
