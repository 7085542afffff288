"""HogWild! (Niu et al., 2011): every thread updates one shared model, with no locks."""

from typing import NamedTuple

from archsim.program import Array, kernel, notify, phase, randrange, remote_add, spawn, spawn_at, sync


class Data(NamedTuple):
    """The training set. A sample's words are all at the place of the thread that owns it."""

    order: Array[int]  # The samples of each shard, in the order of this epoch.
    label: Array[float]
    start: Array[int]  # Sample s has the non-zeros from start[s] up to start[s + 1].
    feature: Array[int]
    value: Array[float]


class Model(NamedTuple):
    w: Array[float]
    shrink: Array[float]  # mu / deg(i), where deg(i) samples hold feature i. It lives beside w[i].


class Teams(NamedTuple):
    """The threads of each place. Team p has the shards from first[p] up to last[p]."""

    first: Array[int]
    last: Array[int]
    shard: Array[int]  # Shard t is `order` from shard[t] up to shard[t + 1].


@kernel
def draw(order: Array[int], position: int, end: int) -> int:
    """One step of a Fisher-Yates shuffle: a sample that this epoch has not yet visited."""
    other = position + randrange(end - position)
    sample = order[other]
    order[other] = order[position]
    order[position] = sample
    return sample


@kernel
def margin(data: Data, w: Array[float], start: int, end: int) -> float:
    total = 0.0
    for k in range(start, end):
        total += data.value[k] * w[data.feature[k]]  # Reading another nodelet's word migrates the thread.
    return total


@kernel
def update(data: Data, model: Model, start: int, end: int, pull: float, step: float) -> None:
    for k in range(start, end):
        i = data.feature[k]
        gradient = pull * data.value[k] - model.w[i] * model.shrink[i]
        remote_add(model.w, i, step * gradient)


@kernel
def train_shard(data: Data, model: Model, first: int, last: int, step: float) -> None:
    for position in range(first, last):
        phase("draw")
        sample = draw(data.order, position, last)
        y, start, end = data.label[sample], data.start[sample], data.start[sample + 1]
        phase("margin")
        active = y * margin(data, model.w, start, end) < 1.0
        phase("update")
        update(data, model, start, end, y if active else 0.0, step)


@kernel
def train_team(data: Data, model: Model, teams: Teams, team: int, step: float) -> None:
    for shard in range(teams.first[team], teams.last[team]):
        spawn(train_shard, data, model, teams.shard[shard], teams.shard[shard + 1], step)


@kernel
def hogwild(data: Data, model: Model, teams: Teams, epochs: int, step: float, decay: float) -> None:
    for epoch in range(epochs):
        for team in range(len(teams.first)):
            spawn_at(teams.first, team, train_team, data, model, teams, team, step)
        sync()
        notify(epoch)
        step *= decay
