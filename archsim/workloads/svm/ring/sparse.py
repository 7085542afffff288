"""The exchanges of a sparse token, which visit only the features that are marked as changed.

An exchange uses three sets of marks:

    changed    the holder's, since its last exchange. This exchange walks them, and clears them.
    theirs     the next cluster's. This exchange reads them, and adds the features that it delivers.
    fresh      the holder's, for its next exchange. This exchange adds the features that it takes.

The holder's two sets swap roles each lap, so the threads of an exchange cannot clear one another's new marks.

For each feature in `changed`, the holder runs `ModelPair.give` and spawns a thread at the next cluster to `deliver`.
For each feature that is only in `theirs`, a thread runs `take`. The statistics count the holder's half in the phase
"holder", and the rest in the phase "neighbour".
"""

from typing import NamedTuple

from archsim.program import Array, kernel, phase, spawn, spawn_at, sync
from archsim.workloads.svm.ring.exchange import ModelPair
from archsim.workloads.svm.ring.marks import MarkList, MarkTree, word_of

MAX_IN_FLIGHT = 64  # Deliveries that one of the holder's threads spawns before it waits for them. A power of two.


@kernel
def limit_deliveries(sent: int) -> None:
    """Waits for this thread's deliveries whenever it has spawned another MAX_IN_FLIGHT of them."""
    if sent & (MAX_IN_FLIGHT - 1) == 0:
        sync()


class TreeExchange(NamedTuple):
    """A sparse exchange for marks in a tree or a bit vector, which give the changed features in ascending order."""

    pair: ModelPair
    changed: MarkTree
    theirs: MarkTree
    fresh: MarkTree
    cuts: Array[int]  # Bounds: thread t has the features from cuts[t] up to cuts[t + 1], in whole leaves.

    @kernel
    def exchange(self, beta_gamma: float, threads: int) -> None:
        """Exchanges the marked features, with a thread for each range of `cuts`, and clears `changed`."""
        phase("holder")
        for thread in range(len(self.cuts) - 1):
            start = self.cuts[thread]
            end = self.cuts[thread + 1]
            spawn(walk_tree, self.pair, self.changed, self.theirs, self.fresh, beta_gamma, start, end)
        sync()
        self.changed.clear_above_leaves()


@kernel
def walk_tree(
    pair: ModelPair, changed: MarkTree, theirs: MarkTree, fresh: MarkTree, beta_gamma: float, start: int, end: int
) -> None:
    """Exchanges the marked features from `start` up to `end`, and clears their leaves in `changed`.

    The thread that delivers a feature also takes the next cluster's features in the gap below it. If the holder has
    changed 3 and 7 of the features 0 to 9, one thread delivers 3 and scans 0 to 2, another delivers 7 and scans 4 to
    6, and a last one scans 8 and 9.
    """
    sent = 0
    i = changed.next_marked(start, end)
    while i < end:
        spawn_at(pair.v, i, deliver_and_scan_gap, pair, theirs, fresh, start, i, pair.give(i, beta_gamma))
        start, sent = i + 1, sent + 1
        i = changed.next_marked(start, end)
        if i == end or word_of(i) != word_of(start - 1):  # The feature just given, start - 1, was its leaf's last.
            changed.clear_leaf(start - 1)
        limit_deliveries(sent)
    if start < end:
        spawn_at(pair.v, start, scan_gap, pair, theirs, fresh, start, end)


@kernel
def deliver_and_scan_gap(pair: ModelPair, theirs: MarkTree, fresh: MarkTree, start: int, i: int, dx: float) -> None:
    """Delivers dx for feature i, and then takes the features that the next cluster has marked from `start` up to i."""
    phase("neighbour")
    pair.deliver(i, dx, theirs)
    scan_gap(pair, theirs, fresh, start, i)


@kernel
def scan_gap(pair: ModelPair, theirs: MarkTree, fresh: MarkTree, start: int, end: int) -> None:
    """Takes each feature that the next cluster has marked from `start` up to `end`, where the holder has no mark."""
    phase("neighbour")
    i = theirs.next_marked(start, end)
    while i < end:
        pair.take(i, fresh)
        i = theirs.next_marked(i + 1, end)


class ListExchange(NamedTuple):
    """A sparse exchange for marks in a list. A list has no gaps to scan, so each cluster's list is walked apart."""

    pair: ModelPair
    changed: MarkList
    theirs: MarkList
    fresh: MarkList

    @kernel
    def exchange(self, beta_gamma: float, threads: int) -> None:
        """Gives the holder's features, then takes those that only the next cluster has, and then clears `changed`."""
        phase("holder")
        their_count, own_count = self.theirs.length[0], self.changed.length[0]
        for first in range(min(threads, own_count)):
            spawn(give_listed, self.pair, self.changed.entries, self.theirs, beta_gamma, first, own_count, threads)
        sync()
        for first in range(min(threads, their_count)):
            spawn(
                take_listed, self.pair, self.theirs.entries, self.changed.seen, self.fresh, first, their_count, threads
            )
        sync()
        for first in range(min(threads, own_count)):
            spawn(clear_flags, self.changed, first, own_count, threads)
        sync()
        self.changed.length[0] = 0


@kernel
def give_listed(
    pair: ModelPair, own_entries: Array[int], theirs: MarkList, beta_gamma: float, first: int, end: int, stride: int
) -> None:
    """Gives each feature of own_entries[first:end:stride], and spawns its delivery at the next cluster."""
    sent = 0
    for k in range(first, end, stride):
        i, sent = own_entries[k], sent + 1
        spawn_at(pair.v, i, deliver, pair, theirs, i, pair.give(i, beta_gamma))
        limit_deliveries(sent)


@kernel
def deliver(pair: ModelPair, theirs: MarkList, i: int, dx: float) -> None:
    """Delivers dx for feature i, as a thread of its own at the next cluster."""
    phase("neighbour")
    pair.deliver(i, dx, theirs)


@kernel
def take_listed(
    pair: ModelPair, their_entries: Array[int], given: Array[int], fresh: MarkList, first: int, end: int, stride: int
) -> None:
    """Takes each feature of their_entries[first:end:stride], unless its flag in `given` says that the holder had it."""
    phase("neighbour")
    for k in range(first, end, stride):
        i = their_entries[k]
        if not given[i]:
            pair.take(i, fresh)


@kernel
def clear_flags(changed: MarkList, first: int, end: int, stride: int) -> None:
    """Clears the flag of each feature of changed.entries[first:end:stride], so that it can be listed again."""
    for k in range(first, end, stride):
        changed.seen[changed.entries[k]] = 0
