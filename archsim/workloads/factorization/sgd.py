"""HogWild!'s matrix completion (Niu et al., 2011), written for a thread that migrates.

Each user has a row of factors p, and each item a row q. For a rating r, less the mean rating, and with no locks:

    e = r - p . q
    p += step * (e * q - regularizer * p)
    q += step * (e * p - regularizer * q)

A rating lies beside its user's row, and the item's row is usually elsewhere. Reading p[k] and q[k] in turn would
migrate the thread for every word. So the thread carries a piece of p to the item in its registers, and from there posts
the piece's new words home. A row of n pieces takes 4n - 2 migrations, so a row of one piece takes a single round trip.

A piece of 8 words leaves no register to spare in a context of under 200 bytes.
"""

from typing import NamedTuple

from archsim.program import Array, Matrix, Ragged, kernel, notify, parallel_range, remote_add, spawn
from archsim.program.language import AnyKernel


class Problem(NamedTuple):
    """The ratings and the factors. Each field that a thread uses enlarges its context, so there are few."""

    rows: Array[int]  # For rating n, word 2n is its user's row of `factors`, and word 2n + 1 is its item's.
    rating: Array[float]  # Less the mean rating.
    factors: Matrix[float]


@kernel
def add_by_store(row: Array[float], k: int, old: float, change: float) -> None:
    """Overwrites row[k], which was read as `old`. Any change that another thread has made since then is lost."""
    row[k] = old + change


@kernel
def add_atomically(row: Array[float], k: int, old: float, change: float) -> None:
    """Adds to row[k] as it is now, so that no change is lost."""
    remote_add(row, k, change)


UPDATES = {"store": add_by_store, "atomic": add_atomically}


def operations_per_rating(rank: int, carry: int) -> int:
    """Returns the memory operations of one step, unless its atomics are compare-and-swap loops."""
    rating = 3
    fetched_twice = (rank - 1) // carry * carry  # All of p but its last piece.
    return rating + 5 * rank + fetched_twice  # For each k: a load of p[k], two loads of q[k], and two writes.


def training_kernel(rank: int, carry: int, regularizer: float, update: str) -> AnyKernel:
    """Returns the main thread's kernel. The arguments become its constants, which take no room in a context.

    A piece of a row has `carry` words, which is a power of two.
    """
    add = UPDATES[update]
    width = min(carry, rank)
    in_piece = carry - 1  # Word k of a row is word `k & in_piece` of its piece.
    last_word = rank - 1

    @kernel
    def pick_up_rest(carried: Array[float], p: Array[float], first: int) -> None:
        """Copies the piece of p that starts at `first`, except for that word.

        The caller has made `carried` anew from that word, so that the old piece did not travel to the user's row.
        """
        for k in range(first + 1, min(first + carry, rank)):
            carried[k & in_piece] = p[k]

    @kernel
    def learn(p: Array[float], q: Array[float], error: float, step: float) -> None:
        """Takes one step on a user's row and an item's. `error` starts as the rating."""
        carried = [0.0] * width
        for k in range(rank):
            if k & in_piece == 0:
                carried = [p[k]] * width
                pick_up_rest(carried, p, k)
            error -= q[k] * carried[k & in_piece]

        for k in range(last_word, -1, -1):  # It runs backwards, because the thread still holds the last piece.
            if k & in_piece == in_piece and k != last_word:
                carried = [p[k - in_piece]] * width
                pick_up_rest(carried, p, k - in_piece)
            q_k = q[k]
            p_k = carried[k & in_piece]
            add(q, k, q_k, step * (error * p_k - regularizer * q_k))
            add(p, k, p_k, step * (error * q_k - regularizer * p_k))

    @kernel
    def train_shard(problem: Problem, first: int, last: int, step: float) -> None:
        """Learns from each of the ratings from `first` up to `last`, as one training thread."""
        for n in range(first, last):
            user = problem.rows[2 * n]
            item = problem.rows[2 * n + 1]
            learn(problem.factors[user], problem.factors[item], problem.rating[n], step)

    @kernel
    def run_epochs(problem: Problem, shards: Ragged[int], epochs: int, step: float, decay: float) -> None:
        """Starts the training threads anew in each epoch. A place's row of `shards` has the bounds of its shards."""
        for epoch in range(epochs):
            for place in parallel_range(len(shards), grain=1, at=shards.start):
                bounds = shards[place]
                for shard in range(len(bounds) - 1):
                    spawn(train_shard, problem, bounds[shard], bounds[shard + 1], step)
            notify(epoch)
            step *= decay

    return run_epochs
