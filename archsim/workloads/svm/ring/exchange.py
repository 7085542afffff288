"""What the token's holder does with the next cluster, while its own trainers rest and the next one's run on.

A cluster has two sets of marks, and uses them in turn. So a sparse exchange walks `changed` while new marks go to
`fresh`, and its threads cannot clear one another's.
"""

from typing import NamedTuple, Protocol

from archsim.program import Array, fetch_add, kernel, phase, remote_add, spawn, spawn_at, sync
from archsim.workloads.svm.ring.marks import List, Marks, Tree

IN_FLIGHT = 64  # Threads that one of the holder's spawns before it waits for them.


class Exchange(Protocol):
    def exchange(self, rate: float, threads: int) -> None:
        """`rate` is beta x gamma."""


class Pair(NamedTuple):
    w: Array[float]  # The holder's working model,
    s: Array[float]  # its snapshot,
    v: Array[float]  # and the next cluster's working model.
    mix: float  # lambda.
    threshold: float  # Negative for none.

    @kernel
    def give(self, i: int, rate: float) -> float:
        """The holder's half for a feature that it has changed. Returns what the next cluster is to add."""
        old = self.s[i]
        dx = rate * (self.w[i] - old)
        self.w[i] = self.s[i] = (1.0 - self.mix) * old + dx
        return dx

    @kernel
    def deliver(self, i: int, dx: float, theirs: Marks) -> None:
        """The other half, at the next cluster."""
        back = self.mix * fetch_add(self.v, i, dx)
        remote_add(self.w, i, back)
        remote_add(self.s, i, back)
        if abs(dx) > self.threshold:
            theirs.mark(i)

    @kernel
    def take(self, i: int, fresh: Marks) -> None:
        """For a feature that only the next cluster has changed."""
        pulled = self.mix * self.v[i]
        self.w[i] = self.s[i] = (1.0 - self.mix) * self.s[i] + pulled
        if self.threshold < 0.0:
            fresh.mark(i)


@kernel
def exchange_every(pair: Pair, rate: float, first: int, stride: int) -> None:
    for i in range(first, len(pair.w), stride):
        old = pair.s[i]
        dx = rate * (pair.w[i] - old)
        pair.w[i] = pair.s[i] = pair.mix * fetch_add(pair.v, i, dx) + (1.0 - pair.mix) * old + dx


class Full(NamedTuple):
    pair: Pair

    @kernel
    def exchange(self, rate: float, threads: int) -> None:
        phase("holder")
        for first in range(min(threads, len(self.pair.w))):
            spawn_at(self.pair.w, first, exchange_every, self.pair, rate, first, threads)
        sync()


@kernel
def scan_gap(pair: Pair, theirs: Tree, fresh: Tree, start: int, end: int) -> None:
    phase("neighbour")
    i = theirs.next_marked(start, end)
    while i < end:
        pair.take(i, fresh)
        i = theirs.next_marked(i + 1, end)


@kernel
def deliver_and_scan(pair: Pair, theirs: Tree, fresh: Tree, start: int, i: int, dx: float) -> None:
    phase("neighbour")
    pair.deliver(i, dx, theirs)
    scan_gap(pair, theirs, fresh, start, i)


@kernel
def walk_tree(pair: Pair, changed: Tree, theirs: Tree, fresh: Tree, rate: float, start: int, end: int) -> None:
    sent = 0
    i = changed.next_marked(start, end)
    while i < end:
        spawn_at(pair.v, i, deliver_and_scan, pair, theirs, fresh, start, i, pair.give(i, rate))
        start, sent = i + 1, sent + 1
        i = changed.next_marked(start, end)
        if i == end or i >> 6 != start - 1 >> 6:
            changed.clear_leaf(start - 1)
        if sent & IN_FLIGHT - 1 == 0:
            sync()
    if start < end:
        spawn_at(pair.v, start, scan_gap, pair, theirs, fresh, start, end)


class ByTree(NamedTuple):
    pair: Pair
    changed: Tree
    theirs: Tree
    fresh: Tree
    cuts: Array[int]  # Thread t has the features from cuts[t] up to cuts[t + 1]. No two share a leaf.

    @kernel
    def exchange(self, rate: float, threads: int) -> None:
        phase("holder")
        for t in range(len(self.cuts) - 1):
            spawn(walk_tree, self.pair, self.changed, self.theirs, self.fresh, rate, self.cuts[t], self.cuts[t + 1])
        sync()
        self.changed.clear_above_leaves()


@kernel
def deliver(pair: Pair, theirs: List, i: int, dx: float) -> None:
    phase("neighbour")
    pair.deliver(i, dx, theirs)


@kernel
def walk_own(pair: Pair, entries: Array[int], theirs: List, rate: float, first: int, end: int, stride: int) -> None:
    sent = 0
    for k in range(first, end, stride):
        i, sent = entries[k], sent + 1
        spawn_at(pair.v, i, deliver, pair, theirs, i, pair.give(i, rate))
        if sent & IN_FLIGHT - 1 == 0:
            sync()


@kernel
def walk_theirs(
    pair: Pair, entries: Array[int], seen: Array[int], fresh: List, first: int, end: int, stride: int
) -> None:
    phase("neighbour")
    for k in range(first, end, stride):
        i = entries[k]
        if not seen[i]:
            pair.take(i, fresh)


@kernel
def forget(changed: List, first: int, end: int, stride: int) -> None:
    for k in range(first, end, stride):
        changed.seen[changed.entries[k]] = 0


class ByList(NamedTuple):
    """A list has no gaps to scan, so the next cluster's is walked apart."""

    pair: Pair
    changed: List
    theirs: List
    fresh: List

    @kernel
    def exchange(self, rate: float, threads: int) -> None:
        phase("holder")
        others, own = self.theirs.length[0], self.changed.length[0]
        for t in range(min(threads, own)):
            spawn(walk_own, self.pair, self.changed.entries, self.theirs, rate, t, own, threads)
        sync()
        for t in range(min(threads, others)):
            spawn(walk_theirs, self.pair, self.theirs.entries, self.changed.seen, self.fresh, t, others, threads)
        sync()
        for t in range(min(threads, own)):
            spawn(forget, self.changed, t, own, threads)
        sync()
        self.changed.length[0] = 0


class NoExchange(NamedTuple):
    @kernel
    def exchange(self, rate: float, threads: int) -> None:
        pass
