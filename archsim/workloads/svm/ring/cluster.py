"""A cluster's threads: its trainers, and the leader that starts them and passes the token on."""

from typing import NamedTuple

from archsim.program import Array, fetch_add, kernel, lock, phase, spawn, swap, sync, unlock
from archsim.workloads.svm.interfaces import Data, Loss, Tracker, Weights
from archsim.workloads.svm.ring.events import EXCHANGE_ENDED, EXCHANGE_STARTED, TRAINER_ENDED, TRAINERS_STARTED, report
from archsim.workloads.svm.ring.exchange import Exchange
from archsim.workloads.svm.sgd import train_on_sample

# The words of a cluster's `control` array.
BUDGET = 0  # Samples that may still be started. Each trainer that finds none lowers it by one more, and ends.
DRAWN = 1  # Tickets drawn so far, over all epochs. Each ticket stands for one sample.
TOKEN = 2  # A lock, which the previous cluster releases to pass the token on.
FINISHED = 3  # It comes with the token: how many clusters in a row have exchanged with no samples left.
NUMBER = 4  # The cluster's position in the ring.
STRIDES = 5  # From here on, for each epoch, a stride that visits every sample once.


class SampleQueue(NamedTuple):
    """A cluster's shard. Its trainers share it, since a turn may allow fewer samples than there are trainers."""

    control: Array[int]
    samples: Array[int]  # The shard's samples, by their numbers in Data.
    steps: Array[float]  # For each epoch, step * gamma, where gamma is the decay so far.


class Cluster(NamedTuple):
    """What a cluster's leader knows of its cluster and of the ring."""

    queue: SampleQueue
    next_control: Array[int]  # The next cluster's `control`.
    number: int  # Its position in the ring.
    clusters: int  # Clusters in the ring.
    trainers: int  # Most threads that train at once.
    token_threads: int  # Threads that share an exchange.
    samples_as_holder: int  # tau0.
    samples_before_token: int  # At most tau1 - tau0.
    beta_per_step: float  # beta / step, which turns one of `queue.steps` into beta * gamma.


class Lap(NamedTuple):
    """A cluster's model and exchange for one lap of the token. Even and odd laps use different sets of marks."""

    model: Weights
    exchange: Exchange


@kernel
def trainer(data: Data, model: Weights, loss: Loss, queue: SampleQueue) -> None:
    """Trains on samples from the cluster's queue, until the turn's budget or the last epoch runs out.

    Each sample takes two atomics: one for the budget, and one for a ticket that says which sample is next.
    """
    phase("draw")
    while fetch_add(queue.control, BUDGET, -1) > 0:
        ticket = fetch_add(queue.control, DRAWN, 1)
        epoch = ticket // len(queue.samples)
        if epoch >= len(queue.steps):
            break
        step = queue.steps[epoch]
        # As in HogWild!, but on the cluster's own model.
        train_on_sample(model, data, loss, queue.samples[position_of(queue, ticket, epoch)], step)
        phase("draw")
    report(TRAINER_ENDED, queue.control[NUMBER])


@kernel
def take_turn(data: Data, loss: Loss, tracker: Tracker, cluster: Cluster, lap: Lap) -> bool:
    """Runs a cluster for one lap of the token, and returns False once every cluster has finished.

    1. Train on up to tau1 - tau0 samples, while the token goes round.
    2. Once the token is here, train on tau0 more, and let the trainers end.
    3. Exchange with the next cluster, and pass the token on to it.

    A cluster with no samples left still exchanges, until all clusters in a row have done so.
    """
    control, shard_size, epochs = cluster.queue.control, len(cluster.queue.samples), len(cluster.queue.steps)
    epoch = control[DRAWN] // shard_size
    started = min(cluster.trainers, cluster.samples_before_token) if epoch < epochs else 0
    control[BUDGET] = cluster.samples_before_token
    start_trainers(data, lap.model, loss, cluster, started)

    lock(control, TOKEN)  # Waits for the token.
    finished = control[FINISHED]
    if finished < cluster.clusters:
        if epoch < epochs:
            train_as_holder(data, lap.model, loss, cluster, control, started)
        epochs_done = min(control[DRAWN] // shard_size, epochs)
        report(EXCHANGE_STARTED, cluster.number)
        beta_gamma = cluster.beta_per_step * cluster.queue.steps[min(epochs_done, epochs - 1)]
        lap.exchange.exchange(beta_gamma, cluster.token_threads)
        report(EXCHANGE_ENDED, cluster.number)
        if epochs_done > epoch and cluster.number == 0:
            tracker.evaluate(data, lap.model, loss)
        phase("main")
        cluster.next_control[FINISHED] = finished + 1 if epochs_done == epochs else 0
    else:
        # The token goes round once more, only to tell the other leaders to end.
        cluster.next_control[FINISHED] = finished
    unlock(cluster.next_control, TOKEN)  # Passes the token on.
    return finished < cluster.clusters


@kernel
def lead(data: Data, loss: Loss, tracker: Tracker, cluster: Cluster, even: Lap, odd: Lap) -> None:
    """Leads a cluster, as its main thread: takes even and odd turns by rotation until the whole ring has finished."""
    while take_turn(data, loss, tracker, cluster, even) and take_turn(data, loss, tracker, cluster, odd):
        pass


@kernel
def train_as_holder(
    data: Data, model: Weights, loss: Loss, cluster: Cluster, control: Array[int], started: int
) -> None:
    """Gives the cluster a budget of tau0 samples, replaces the trainers that have ended, and waits for all.

    `started` trainers were started earlier in this turn. A budget of -n means that n of them have ended.
    """
    old_budget = swap(control, BUDGET, cluster.samples_as_holder)
    running = started + min(old_budget, 0)
    start_trainers(data, model, loss, cluster, min(cluster.trainers - running, cluster.samples_as_holder))
    sync()


@kernel
def start_trainers(data: Data, model: Weights, loss: Loss, cluster: Cluster, count: int) -> None:
    """Spawns `count` trainers, and reports them to the simulator."""
    report(TRAINERS_STARTED, cluster.number, count)
    for _ in range(count):
        spawn(trainer, data, model, loss, cluster.queue)


@kernel
def position_of(queue: SampleQueue, ticket: int, epoch: int) -> int:
    """Returns the position in `queue.samples` that a ticket stands for.

    An epoch steps through the shard by a stride that is coprime to the shard's size. With 5 samples and the stride 2,
    its tickets stand for the positions 2, 4, 1, 3 and 0. So each epoch has another order, and nothing is shuffled.
    """
    within_epoch = ticket - epoch * len(queue.samples)
    return (within_epoch + 1) * queue.control[STRIDES + epoch] % len(queue.samples)
