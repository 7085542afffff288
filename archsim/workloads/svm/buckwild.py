"""BuckWild! (De Sa et al., 2015): HogWild! with weights and values in fixed point, packed into words.

A word holds 64 / bits signed numbers, each in a subword of its own. With 16 bits, word 0 is:
    bits      63..48   47..32   31..16   15..0
    number      3        2        1        0
"""

import math
from typing import NamedTuple

from archsim.program import Array, compare_and_swap, kernel, random
from archsim.workloads.svm.interfaces import Data, with_methods
from archsim.workloads.svm.sgd import train_each_sample

MAX_CHANGE = 1e6  # In weight units. Any larger change saturates a weight just the same, and might not fit an int.


@with_methods(train=train_each_sample)
class FixedPoint(NamedTuple):
    """A shared model in fixed point, with the samples' values in fixed point too."""

    w: Array[int]  # The weights, packed.
    shrink: Array[float]  # The regulariser's factor mu / deg(i), where deg(i) samples hold feature i.
    value: Array[int]  # The samples' values, packed. They take the place of `Data.value`.
    bits: int  # Bits per subword.
    weight_unit: float  # The real number that a 1 in a weight's subword stands for,
    value_unit: float  # and that a 1 in a value's subword stands for.

    @kernel
    def score(self, data: Data, start: int, end: int) -> float:
        """Returns a sample's score, w . z, which it sums in integers. It reads each word of values only once."""
        total = values = 0  # `values` is the word that holds the value of non-zero k.
        for k in range(start, end):
            if k == start or subword_shift(k, self.bits) == 0:
                values = self.value[word_index(k, self.bits)]
            i = data.feature[k]
            total += unpack(values, k, self.bits) * unpack(self.w[word_index(i, self.bits)], i, self.bits)
        return total * self.weight_unit * self.value_unit

    @kernel
    def descend(self, data: Data, start: int, end: int, coefficient: float, step: float) -> None:
        """Steps a sample's weights, rounding at random. `coefficient` is in weight units per value unit."""
        values = 0  # The word that holds the value of non-zero k.
        for k in range(start, end):
            if k == start or subword_shift(k, self.bits) == 0:
                values = self.value[word_index(k, self.bits)]
            i = data.feature[k]
            word = self.w[word_index(i, self.bits)]
            loss_term = coefficient * unpack(values, k, self.bits)
            exact = step * (loss_term - unpack(word, i, self.bits) * self.shrink[i])
            bounded = max(-MAX_CHANGE, min(exact, MAX_CHANGE))
            change = math.floor(bounded + random())  # 2.3 becomes 3 with the probability 0.3, and otherwise 2.
            if change:
                self.add_saturating(i, word, change)

    @kernel
    def update(self, data: Data, start: int, end: int, coefficient: float, step: float) -> None:
        """Takes one step of gradient descent on a sample's features, in the units of the fixed-point numbers."""
        coefficient *= self.value_unit / self.weight_unit
        self.descend(data, start, end, coefficient, step)

    @kernel
    def add_saturating(self, i: int, word: int, change: int) -> None:
        """Adds `change` to w[i] atomically, stopping at the limits of its subword. `word` is its word as last read.

        An atomic add would carry into the next subword, so this retries a compare-and-swap until no other thread has
        changed the word in between.
        """
        # `index` and `shift` are those of `word_index` and `subword_shift`.
        sign_bit, index, shift = 1 << (self.bits - 1), (i * self.bits) >> 6, (i * self.bits) & 63
        mask = 2 * sign_bit - 1
        while True:
            old = ((word >> shift) ^ sign_bit) & mask  # With its sign bit flipped, a weight runs from 0 to `mask`.
            new = max(0, min(old + change, mask))
            flipped_bits = (old ^ new) << shift
            found = compare_and_swap(self.w, index, word, word ^ flipped_bits)
            if found == word:
                break
            word = found

    @kernel
    def weight(self, i: int) -> float:
        """Returns w[i] as a real number."""
        return self.weight_unit * unpack(self.w[word_index(i, self.bits)], i, self.bits)


@kernel
def word_index(n: int, bits: int) -> int:
    """Returns the index of the word that holds number n of a packed array."""
    return (n * bits) >> 6


@kernel
def subword_shift(n: int, bits: int) -> int:
    """Returns the bit of its word at which number n of a packed array starts."""
    return (n * bits) & 63


@kernel
def unpack(word: int, n: int, bits: int) -> int:
    """Returns number n of a packed array, given the word that holds it."""
    sign_bit = 1 << (bits - 1)
    shifted = word >> subword_shift(n, bits)
    subword = shifted & (2 * sign_bit - 1)
    return (subword ^ sign_bit) - sign_bit  # Extends the sign.
