"""Ways to remember which features have changed."""

from typing import NamedTuple, Protocol

from archsim.program import Array, fetch_add, kernel, lowest_bit, remote_or, swap
from archsim.workloads.svm.sgd import Floats, descend, dot, sharing


class Marks(Protocol):
    def mark(self, i: int) -> None: ...


class Tree(NamedTuple):
    """A bit for each feature and, at each level above, for each word of the level below.

    The root is word 0, and a level that starts at word s has the next start at 64 s + 1. With the leaves at word 0 it
    has one level, of any length, and so is a flat bit vector.
    """

    words: Array[int]
    leaves: int  # The first word of the lowest level.

    @kernel
    def mark(self, i: int) -> None:
        level = self.leaves
        while level >= 0:
            remote_or(self.words, level + (i >> 6), 1 << (i & 63))
            level, i = level - 1 >> 6, i >> 6

    @kernel
    def next_marked(self, i: int, end: int) -> int:
        """The first from i on, or `end` if there is none before that."""
        level, shift = self.leaves, 0  # A bit of this level stands for 2^shift features.
        while i < end:
            bit = i >> shift
            rest = self.words[level + (bit >> 6)] >> (bit & 63)
            if rest:
                i = max(i, bit + lowest_bit(rest) << shift)
                if not shift:
                    break
                level, shift = 64 * level + 1, shift - 6
            else:
                i = (bit | 63) + 1 << shift
                if level:
                    level, shift = level - 1 >> 6, shift + 6
        return min(i, end)

    @kernel
    def clear_leaf(self, i: int) -> None:
        self.words[self.leaves + (i >> 6)] = 0

    @kernel
    def clear_above_leaves(self) -> None:
        level, count = self.leaves, len(self.words) - self.leaves
        while level:
            level, count = level - 1 >> 6, count + 63 >> 6
            for word in range(level, level + count):
                self.words[word] = 0


class List(NamedTuple):
    """The features in the order of their first change. A flag for each keeps out duplicates."""

    seen: Array[int]
    entries: Array[int]
    length: Array[int]

    @kernel
    def mark(self, i: int) -> None:
        if not swap(self.seen, i, 1):
            self.entries[fetch_add(self.length, 0, 1)] = i


@sharing(margin=dot, update=descend)
class Marked(NamedTuple):
    """A model whose training marks each feature that it writes."""

    model: Floats
    marks: Marks

    @kernel
    def weight(self, i: int) -> float:
        return self.model.weight(i)

    @kernel
    def gradient(self, i: int, pulled: float) -> float:
        return self.model.gradient(i, pulled)

    @kernel
    def add(self, i: int, change: float) -> None:
        self.model.add(i, change)
        self.marks.mark(i)
