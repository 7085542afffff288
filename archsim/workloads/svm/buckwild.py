"""BuckWild! (De Sa et al., 2015): HogWild! with weights and values in fixed point, packed into words."""

import math
from typing import NamedTuple

from archsim.program import Array, compare_and_swap, kernel, random
from archsim.workloads.svm.sgd import Data, each_in_turn, sharing


@kernel
def lane(word: int, n: int, bits: int) -> int:
    """The signed number that an array's nth lane is, given its word."""
    half = 1 << bits - 1
    return ((word >> (n * bits & 63) & 2 * half - 1) ^ half) - half


@sharing(train=each_in_turn)
class FixedPoint(NamedTuple):
    w: Array[int]
    shrink: Array[float]
    value: Array[int]  # In place of Data's.
    bits: int
    weight_unit: float
    value_unit: float

    @kernel
    def weight(self, i: int) -> float:
        return self.weight_unit * lane(self.w[i * self.bits >> 6], i, self.bits)

    @kernel
    def margin(self, data: Data, start: int, end: int) -> float:
        total = values = 0
        for k in range(start, end):
            if k == start or k * self.bits & 63 == 0:
                values = self.value[k * self.bits >> 6]
            i = data.feature[k]
            total += lane(values, k, self.bits) * lane(self.w[i * self.bits >> 6], i, self.bits)
        return total * self.weight_unit * self.value_unit

    @kernel
    def update(self, data: Data, start: int, end: int, pull: float, step: float) -> None:
        pull *= self.value_unit / self.weight_unit
        values = 0
        for k in range(start, end):
            if k == start or k * self.bits & 63 == 0:
                values = self.value[k * self.bits >> 6]
            i = data.feature[k]
            word = self.w[i * self.bits >> 6]
            units = step * (pull * lane(values, k, self.bits) - lane(word, i, self.bits) * self.shrink[i])
            change = math.floor(max(-1e6, min(units, 1e6)) + random())  # Rounds up as often as its fraction says.
            if change:
                self.add_saturating(i, word, change)

    @kernel
    def add_saturating(self, i: int, word: int, change: int) -> None:
        """An atomic add would carry into the next lane."""
        half, at, shift = 1 << self.bits - 1, i * self.bits >> 6, i * self.bits & 63
        mask = 2 * half - 1
        while True:
            old = (word >> shift ^ half) & mask  # From 0, so that saturating needs no sign.
            found = compare_and_swap(self.w, at, word, word ^ (old ^ max(0, min(old + change, mask))) << shift)
            if found == word:
                break
            word = found
