"""A cluster: its trainers, and the thread that leads them and passes the token on."""

from typing import NamedTuple

from archsim.program import Array, fetch_add, kernel, lock, notify, phase, spawn, swap, sync, unlock
from archsim.workloads.svm.ring.exchange import Exchange
from archsim.workloads.svm.sgd import Data, Loss, Tracker, Weights, learn

# The words of `control`.
BUDGET = 0  # Samples that may still be started. Each trainer that finds none lowers it by one more, and ends.
DRAWN = 1
TOKEN = 2  # A lock, which the cluster before releases.
RESTED = 3  # With the token: how many clusters in a row have exchanged with no samples left.
NUMBER = 4
STRIDES = 5  # From here, for each epoch, a stride that visits every sample once.

TRAINERS_STARTED, TRAINER_ENDED, EXCHANGE_STARTED, EXCHANGE_ENDED = range(4)  # What the host is told.
NEWS, MAX_CLUSTERS = 4, 1024


class Queue(NamedTuple):
    """A cluster's shard. Its trainers share it, since a turn may allow fewer samples than there are trainers."""

    control: Array[int]
    samples: Array[int]
    steps: Array[float]  # For each epoch, step x gamma.


class Cluster(NamedTuple):
    queue: Queue
    next_control: Array[int]
    number: int
    clusters: int
    trainers: int
    token_threads: int
    as_holder: int  # tau0.
    before_token: int  # tau1 - tau0.
    rate: float  # beta / step.


class Lap(NamedTuple):
    """What depends on which of a cluster's two sets of marks is in use."""

    model: Weights
    exchange: Exchange


@kernel
def tell(news: int, cluster: int, count: int = 0) -> None:
    notify((count * MAX_CLUSTERS + cluster) * NEWS + news)


@kernel
def trainer(data: Data, model: Weights, loss: Loss, queue: Queue) -> None:
    phase("draw")
    while fetch_add(queue.control, BUDGET, -1) > 0:
        ticket = fetch_add(queue.control, DRAWN, 1)
        epoch = ticket // len(queue.samples)
        if epoch >= len(queue.steps):
            break
        step = queue.steps[epoch]
        position = (ticket - epoch * len(queue.samples) + 1) * queue.control[STRIDES + epoch] % len(queue.samples)
        learn(model, data, loss, queue.samples[position], step)
        phase("draw")
    tell(TRAINER_ENDED, queue.control[NUMBER])


@kernel
def start_trainers(data: Data, model: Weights, loss: Loss, cluster: Cluster, count: int) -> None:
    tell(TRAINERS_STARTED, cluster.number, count)
    for _ in range(count):
        spawn(trainer, data, model, loss, cluster.queue)


@kernel
def take_turn(data: Data, loss: Loss, tracker: Tracker, cluster: Cluster, lap: Lap) -> bool:
    """From passing the token on to passing it on again. Returns False once every cluster has finished."""
    control, size, epochs = cluster.queue.control, len(cluster.queue.samples), len(cluster.queue.steps)
    epoch = control[DRAWN] // size
    running = min(cluster.trainers, cluster.before_token) if epoch < epochs else 0
    control[BUDGET] = cluster.before_token
    start_trainers(data, lap.model, loss, cluster, running)

    lock(control, TOKEN)
    rested = control[RESTED]
    if rested < cluster.clusters:
        if epoch < epochs:
            running += min(swap(control, BUDGET, cluster.as_holder), 0)
            start_trainers(data, lap.model, loss, cluster, min(cluster.trainers - running, cluster.as_holder))
            sync()
        reached = min(control[DRAWN] // size, epochs)
        tell(EXCHANGE_STARTED, cluster.number)
        lap.exchange.exchange(cluster.rate * cluster.queue.steps[min(reached, epochs - 1)], cluster.token_threads)
        tell(EXCHANGE_ENDED, cluster.number)
        if reached > epoch and cluster.number == 0:
            tracker.evaluate(data, lap.model, loss)
        phase("main")
        cluster.next_control[RESTED] = rested + 1 if reached == epochs else 0
    else:
        cluster.next_control[RESTED] = rested
    unlock(cluster.next_control, TOKEN)
    return rested < cluster.clusters


@kernel
def lead(data: Data, loss: Loss, tracker: Tracker, cluster: Cluster, even: Lap, odd: Lap) -> None:
    while take_turn(data, loss, tracker, cluster, even) and take_turn(data, loss, tracker, cluster, odd):
        pass
