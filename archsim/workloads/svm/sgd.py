"""Stochastic gradient descent, as all the algorithms share it.

For the weights w, and samples z with labels y of +1 or -1:

    for each epoch:                                          run_epochs
        for each shard of the samples, in its own thread:    start_team, train_shard
            for each sample of the shard, in random order:   train_each_sample, draw
                score = w . z                                dot
                c = -d loss(y, score) / d score              Loss.coefficient
                for each feature i with z[i] != 0:           descend
                    w[i] += step * (c * z[i] - mu * w[i] / deg(i))
        step *= decay

deg(i) samples hold feature i, so over an epoch the last term sums to the gradient of the regulariser, mu / 2 * |w|^2.

An algorithm is a record with the methods of interfaces.Learner. It takes `dot`, `descend` and `train_each_sample` from
here as its `score`, `update` and `train`, or writes its own. hogwild.py is the shortest example.

The statistics count a sample's memory operations in three phases:

    draw      choosing the sample, and reading its label and where its non-zeros are
    margin    computing its score
    update    changing the weights

Two kinds of range recur, and both leave out their upper bound:

    first, last    a shard, as positions in `data.order`
    start, end     a sample, as positions in `data.feature` and `data.value`
"""

from archsim.program import Array, kernel, notify, phase, randrange, spawn, spawn_at, sync
from archsim.workloads.svm.interfaces import AddingWeights, Data, FloatWeights, Learner, Loss, Teams, Tracker, Weights


@kernel
def run_epochs(
    data: Data,
    model: Learner,
    loss: Loss,
    tracker: Tracker,
    teams: Teams,
    epochs: int,
    step: float,
    decay: float,
) -> None:
    """Trains the model for some epochs, as the main thread. Each epoch starts its threads anew and waits for all.

    The simulator is notified of each epoch's end, and evaluates the objective then at no simulated cost.
    """
    for epoch in range(epochs):
        for team in range(len(teams.first)):
            spawn_at(teams.first, team, start_team, data, model, loss, teams, team, step)
        sync()
        notify(epoch)
        tracker.evaluate(data, model, loss)
        step *= decay


@kernel
def start_team(data: Data, model: Learner, loss: Loss, teams: Teams, team: int, step: float) -> None:
    """Spawns a training thread for each of a team's shards.

    It runs at the team's place, so the main thread needs only one remote spawn per place.
    """
    for shard in range(teams.first[team], teams.last[team]):
        first = teams.shard[shard]
        last = teams.shard[shard + 1]
        spawn(train_shard, data, model, loss, first, last, step)


@kernel
def train_shard(data: Data, model: Learner, loss: Loss, first: int, last: int, step: float) -> None:
    """Runs one training thread's epoch, in the way of the model's algorithm.

    This kernel exists because `spawn` cannot start a method.
    """
    model.train(data, loss, first, last, step)


@kernel
def train_each_sample(model: Weights, data: Data, loss: Loss, first: int, last: int, step: float) -> None:
    """Trains on each sample of a shard once, in a new random order.

    The shard is shuffled in place as it goes. Drawing d, and then a, from the shard a b c d e:

        position 0:    | a b c d e    ->    d | b c a e
        position 1:    d | b c a e    ->    d a | c b e

    No lock is taken, so other threads may change the weights between a sample's score and its update.
    """
    for position in range(first, last):
        phase("draw")
        sample = draw(data.order, position, last)
        train_on_sample(model, data, loss, sample, step)


# Single blank lines keep these memory accesses at the line numbers by which `lineMigrations` names them.
# fmt: off
@kernel
def draw(order: Array[int], position: int, last: int) -> int:
    """Swaps a random sample of order[position:last] to `position`, and returns it: a step of Fisher-Yates."""
    other = position + randrange(last - position)
    sample = order[other]
    order[other] = order[position]
    order[position] = sample
    return sample

@kernel
def dot(model: Weights, data: Data, start: int, end: int) -> float:
    """Returns the score w . z of the sample whose non-zeros are from `start` up to `end`."""
    total = 0.0
    for k in range(start, end):
        total += data.value[k] * model.weight(data.feature[k])  # Reading another nodelet's word migrates the thread.
    return total

@kernel
def descend(model: FloatWeights, data: Data, start: int, end: int, coefficient: float, step: float) -> None:
    """Moves the weight of each of a sample's features one step against the gradient."""
    for k in range(start, end):
        i = data.feature[k]
        model.step_weight(i, coefficient * data.value[k], step)

@kernel
def train_on_sample(model: Weights, data: Data, loss: Loss, sample: int, step: float) -> None:
    """Takes one step of stochastic gradient descent: scores a sample, and updates the model with it."""
    y, start, end = data.label[sample], data.start[sample], data.start[sample + 1]
    phase("margin")
    model.update(data, start, end, loss.coefficient(y, model, data, start, end), step)
# fmt: on


@kernel
def add_step(model: AddingWeights, i: int, loss_term: float, step: float) -> None:
    """Moves w[i] one step against the gradient, by an atomic add. It is the `step_weight` of most models."""
    model.add(i, step * model.negative_gradient(i, loss_term))
