"""What the simulator counts of the ring, at no simulated cost: tokens, stalls, and how many features changed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Ints
from archsim.formats.samples import Samples
from archsim.workloads.svm.ring.cluster import DRAWN, STRIDES
from archsim.workloads.svm.ring.events import EXCHANGE_ENDED, EXCHANGE_STARTED, TRAINER_ENDED, Event

Counter: TypeAlias = Literal["tokens", "tokenSamples", "changed", "neighbourChanged", "exchangeTicks", "waitTicks"]
_COUNTED_PER_TOKEN: tuple[Counter, ...] = ("tokens", "tokenSamples", "changed", "neighbourChanged")
COUNTERS: tuple[Counter, ...] = (*_COUNTED_PER_TOKEN, "exchangeTicks", "waitTicks")


class RingState(TypedDict, total=False):
    """All that the simulator remembers of the ring, as a plain dict, so that a checkpoint can save it by these keys.

    An algorithm without a ring has only `last` and the counters, which stay 0.
    """

    last: int  # The cluster that exchanged last.

    # An entry for each cluster.
    stall: list[Counter | None]  # The counter that its time now goes to, or None if it is not stalled.
    running: list[int]  # Its trainers that are running.
    since: list[int]  # The tick up to which its stalls have been counted.
    exchanged_at: list[int]  # The tickets that it had drawn at its last exchange.

    # The counters, which a reset of the statistics zeroes.
    tokens: int  # Exchanges that have ended.
    tokenSamples: int  # Summed over those: the holder's samples since its previous exchange,
    changed: int  # the distinct features of those samples,
    neighbourChanged: int  # and the further features of the next cluster's samples.
    exchangeTicks: int  # Summed over the clusters: ticks in an exchange,
    waitTicks: int  # and ticks spent waiting for the token with no trainer running.

    pending: tuple[int, ...]  # During an exchange, what its end will add to each of _COUNTED_PER_TOKEN.


def zero_counters(state: RingState) -> None:
    """Sets each of the state's counters to 0."""
    for counter in COUNTERS:
        state[counter] = 0


def initial_state(observer: RingObserver | None) -> RingState:
    """Returns the state at tick 0, for an observer's ring or for an algorithm without a ring."""
    state = RingState(last=0)
    if observer:
        state["stall"] = [None] * observer.clusters
        state["running"] = [0] * observer.clusters
        state["since"] = [0] * observer.clusters
        state["exchanged_at"] = [0] * observer.clusters
    zero_counters(state)
    return state


class RingObserver:
    """Turns the clusters' events into the counts of a RingState. It keeps no changing state of its own.

    For each cluster, `shards` has the samples of its queue, by their numbers in `samples`, and `controls` has the
    values of its control array in simulated memory.
    """

    def __init__(self, samples: Samples, shards: Sequence[Ints], controls: Sequence[Ints]) -> None:
        self.clusters = len(shards)
        self._samples = samples
        self._shards = shards
        self._controls = controls
        self._flags = np.zeros(samples.features, bool)  # Scratch space, all False between calls.

    def record(self, state: RingState, event: Event, now: int) -> bool:
        """Updates the state for an event at the tick `now`, and returns whether an exchange has just ended."""
        if self.clusters == 1:  # A lone cluster has no token.
            return False
        cluster = event.cluster
        _count_stall(state, cluster, now)
        state["running"][cluster] += event.trainers_started
        if event.kind == TRAINER_ENDED:
            state["running"][cluster] -= 1
        state["stall"][cluster] = self._stall_after(state, event)
        if event.kind == EXCHANGE_STARTED:
            self._start_exchange(state, cluster)
        elif event.kind == EXCHANGE_ENDED:
            for counter, amount in zip(_COUNTED_PER_TOKEN, state.pop("pending"), strict=True):
                state[counter] += amount
            state["last"] = cluster
        return event.kind == EXCHANGE_ENDED

    def count_stalls(self, state: RingState, now: int) -> None:
        """Brings the counters of stalled time up to the tick `now`, so that they can be read or reset."""
        for cluster in range(self.clusters):
            _count_stall(state, cluster, now)

    def _stall_after(self, state: RingState, event: Event) -> Counter | None:
        """Returns the counter that a cluster's time goes to after this event, or None if it is not stalled."""
        if event.kind == EXCHANGE_STARTED:
            return "exchangeTicks"
        has_samples_left = self._tickets_drawn(event.cluster) < self._tickets_in_all(event.cluster)
        if has_samples_left and not state["running"][event.cluster]:
            return "waitTicks"
        return None

    def _start_exchange(self, state: RingState, holder: int) -> None:
        """Works out what the holder's exchange will add to the counters when it ends."""
        drawn = self._tickets_drawn(holder)
        samples = drawn - state["exchanged_at"][holder]
        own_features = self._features_since_exchange(state, holder)
        their_features = self._features_since_exchange(state, (holder + 1) % self.clusters)
        changed, neighbour_changed = self._count_distinct(own_features, their_features)
        state["pending"] = (1, samples, changed, neighbour_changed)
        state["exchanged_at"][holder] = drawn

    def _tickets_in_all(self, cluster: int) -> int:
        """Returns how many samples a cluster trains on in the whole run: its shard, once per epoch."""
        epochs = len(self._controls[cluster]) - STRIDES
        return epochs * len(self._shards[cluster])

    def _tickets_drawn(self, cluster: int) -> int:
        """Returns how many samples a cluster has started, without the tickets drawn beyond its last epoch."""
        return min(int(self._controls[cluster][DRAWN]), self._tickets_in_all(cluster))

    def _features_since_exchange(self, state: RingState, cluster: int) -> NDArray[np.int32]:
        """Returns the features of the samples that a cluster has started since its last exchange, with repeats."""
        shard = self._shards[cluster]
        tickets = np.arange(state["exchanged_at"][cluster], self._tickets_drawn(cluster))
        epochs, within_epoch = np.divmod(tickets, len(shard))
        strides = self._controls[cluster][STRIDES + epochs]
        rows = shard[(within_epoch + 1) * strides % len(shard)]  # As the kernel `position_of` does.
        if len(rows) > len(shard):  # Several epochs' worth would only take more memory.
            rows = np.unique(rows)
        return self._samples.index.take(self._samples.entries(rows))

    def _count_distinct(self, own: NDArray[np.int32], theirs: NDArray[np.int32]) -> tuple[int, int]:
        """Returns how many distinct features are in `own`, and how many are in `theirs` but not in `own`."""
        self._flags[own] = True
        in_own = int(np.count_nonzero(self._flags))
        self._flags[theirs] = True
        in_either = int(np.count_nonzero(self._flags))
        self._flags[own] = False
        self._flags[theirs] = False
        return in_own, in_either - in_own


def _count_stall(state: RingState, cluster: int, now: int) -> None:
    """Adds the ticks since a cluster was last counted to the counter of its stall, if it is stalled."""
    if counter := state["stall"][cluster]:
        state[counter] += now - state["since"][cluster]
    state["since"][cluster] = now
