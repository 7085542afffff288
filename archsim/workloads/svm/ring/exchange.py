"""The exchange between the token's holder and the next cluster, whose trainers run on meanwhile.

For each feature i:    dx = beta * gamma * (w[i] - s[i])
                       w[i] = s[i] = lambda * v[i] + (1 - lambda) * s[i] + dx
                       v[i] += dx, atomically
"""

from typing import NamedTuple, Protocol

from archsim.program import Array, fetch_add, kernel, phase, remote_add, spawn_at, sync
from archsim.workloads.svm.ring.marks import Marks

NO_THRESHOLD = -1.0  # Every change is above it, even one of 0.


# A single blank line keeps the accesses of `exchange_stripe` at the lines by which `lineMigrations` names them.
# fmt: off
class ModelPair(NamedTuple):
    """The models of an exchange. Its methods are the rule in steps, for the exchanges of sparse.py."""

    w: Array[float]  # The holder's working model.
    s: Array[float]  # The holder's snapshot: its model as its last exchange left it.
    v: Array[float]  # The next cluster's working model.
    mix: float  # The rule's lambda, which is a reserved word in Python: the weight of the next cluster's model.
    threshold: float  # Only a larger |dx| is marked at the next cluster.

    @kernel
    def give(self, i: int, beta_gamma: float) -> float:
        """Does the holder's half of the rule for a feature that it has changed, and returns dx for `deliver`."""
        snapshot = self.s[i]
        dx = beta_gamma * (self.w[i] - snapshot)
        self.w[i] = self.s[i] = (1.0 - self.mix) * snapshot + dx
        return dx

    @kernel
    def deliver(self, i: int, dx: float, theirs: Marks) -> None:
        """Does the next cluster's half of the rule: adds dx to v[i], and posts lambda * v[i] back to the holder."""
        their_share = self.mix * fetch_add(self.v, i, dx)
        remote_add(self.w, i, their_share)
        remote_add(self.s, i, their_share)
        if abs(dx) > self.threshold:
            theirs.mark(i)

    @kernel
    def take(self, i: int, fresh: Marks) -> None:
        """Does the whole rule for a feature that only the next cluster has changed, so that dx is 0."""
        their_share = self.mix * self.v[i]
        self.w[i] = self.s[i] = (1.0 - self.mix) * self.s[i] + their_share
        if self.threshold < 0.0:  # With no threshold the exchange is exact, so the next one must visit i too.
            fresh.mark(i)

@kernel
def exchange_stripe(pair: ModelPair, beta_gamma: float, first: int, stride: int) -> None:
    """Applies the whole rule to the features first, first + stride, and so on."""
    for i in range(first, len(pair.w), stride):
        snapshot = pair.s[i]
        dx = beta_gamma * (pair.w[i] - snapshot)
        pair.w[i] = pair.s[i] = pair.mix * fetch_add(pair.v, i, dx) + (1.0 - pair.mix) * snapshot + dx
# fmt: on


class Exchange(Protocol):
    """A way to exchange with the next cluster. --token and --changes choose it."""

    def exchange(self, beta_gamma: float, threads: int) -> None:
        """Runs one exchange to its end, shared among at most `threads` threads. The holder's trainers have ended."""


class FullExchange(NamedTuple):
    """The exchange of a full token, which visits every feature."""

    pair: ModelPair

    @kernel
    def exchange(self, beta_gamma: float, threads: int) -> None:
        """Applies the rule to every feature, dealing the features round robin to the threads."""
        phase("holder")
        for first in range(min(threads, len(self.pair.w))):
            spawn_at(self.pair.w, first, exchange_stripe, self.pair, beta_gamma, first, threads)
        sync()


class NoExchange(NamedTuple):
    """The exchange of a token that only goes round."""

    @kernel
    def exchange(self, beta_gamma: float, threads: int) -> None:
        """Does nothing, and compiles to no instruction."""
