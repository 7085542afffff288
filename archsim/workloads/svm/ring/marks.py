"""Ways to record which features have changed, so that a sparse token can visit only those."""

from typing import NamedTuple, Protocol

from archsim.program import Array, fetch_add, kernel, lowest_bit, remote_or, swap
from archsim.workloads.svm.interfaces import AddingWeights, with_methods
from archsim.workloads.svm.sgd import add_step, descend, dot

WORD_BITS = 64
LOG_WORD_BITS = 6
BIT_MASK = WORD_BITS - 1  # bit & BIT_MASK is a bit's position in its word.


class MarkTree(NamedTuple):
    """A tree of bits: one for each feature and, at each level above, one for each word of the level below.

    A level is known by its first word. The root is word 0, and below the level s comes the level 64 * s + 1:

        word 0                 the root
        words 1 to 64          bit b says whether the leaf b has any bit set
        words 65 and on        the leaves, for up to 64^3 features: bit i says whether feature i is marked

    With the leaves at word 0 the tree has one level, of any length, and so is a flat bit vector.
    """

    words: Array[int]
    leaf_level: int  # The first word of the lowest level.

    @kernel
    def next_marked(self, i: int, end: int) -> int:
        """Returns the first marked feature from i up to `end`, or else `end`. It skips empty subtrees."""
        level, shift = self.leaf_level, 0  # One bit of this level stands for 2^shift features.
        while i < end:
            bit = i >> shift
            # The word that holds this bit, without the bits below it.
            remaining = self.words[level + word_of(bit)] >> (bit & BIT_MASK)
            if remaining:
                # Go on to the first set bit, and down to the word that it stands for.
                i = max(i, (bit + lowest_bit(remaining)) << shift)
                if not shift:
                    break
                level, shift = WORD_BITS * level + 1, shift - LOG_WORD_BITS
            else:
                # Skip the rest of this word, and go up a level unless this is the root.
                i = ((bit | BIT_MASK) + 1) << shift
                if level:
                    level, shift = (level - 1) >> LOG_WORD_BITS, shift + LOG_WORD_BITS
        return min(i, end)

    @kernel
    def mark(self, i: int) -> None:
        """Marks feature i, with a posted OR at each level from the leaves up to the root."""
        level = self.leaf_level
        while level >= 0:  # Above the root, the level comes to -1.
            remote_or(self.words, level + word_of(i), 1 << (i & BIT_MASK))
            level, i = (level - 1) >> LOG_WORD_BITS, i >> LOG_WORD_BITS

    @kernel
    def clear_leaf(self, i: int) -> None:
        """Clears the whole word that holds feature i's mark. The levels above stay as they are."""
        self.words[self.leaf_level + word_of(i)] = 0

    @kernel
    def clear_above_leaves(self) -> None:
        """Clears the words that are in use at every level but the lowest."""
        level, used_words = self.leaf_level, len(self.words) - self.leaf_level
        while level:
            # The level above has a word for each 64 of these, rounded up.
            level, used_words = (level - 1) >> LOG_WORD_BITS, (used_words + BIT_MASK) >> LOG_WORD_BITS
            for word in range(level, level + used_words):
                self.words[word] = 0


@kernel
def word_of(bit: int) -> int:
    """Returns which word of a bit vector holds this bit."""
    return bit >> LOG_WORD_BITS


class MarkList(NamedTuple):
    """A list of the marked features, in the order in which they were first marked."""

    seen: Array[int]  # A flag for each feature, which keeps duplicates out of the list.
    entries: Array[int]
    length: Array[int]  # One word: how many entries are in use.

    @kernel
    def mark(self, i: int) -> None:
        """Appends feature i to the list, unless it is there already."""
        if not swap(self.seen, i, 1):
            self.entries[fetch_add(self.length, 0, 1)] = i


class Marks(Protocol):
    """A record of changed features: a MarkTree or a MarkList."""

    def mark(self, i: int) -> None:
        """Records that feature i has changed."""


@with_methods(step_weight=add_step, score=dot, update=descend)
class MarkingModel(NamedTuple):
    """A model that marks each feature whose weight it changes."""

    model: AddingWeights
    marks: Marks

    @kernel
    def weight(self, i: int) -> float:
        """Returns the inner model's w[i]."""
        return self.model.weight(i)

    @kernel
    def negative_gradient(self, i: int, loss_term: float) -> float:
        """Returns the inner model's change of w[i] per unit of step."""
        return self.model.negative_gradient(i, loss_term)

    @kernel
    def add(self, i: int, change: float) -> None:
        """Adds `change` to w[i] atomically, and marks feature i."""
        self.model.add(i, change)
        self.marks.mark(i)
