"""STREAM's arrays as a row per place, which is how the benchmark of Hein et al. holds them on several nodelets."""

from typing import NamedTuple

import numpy as np

from archsim.core.arithmetic import ceil_div
from archsim.core.arrays import Ints
from archsim.program import Memory, Ragged, kernel


class RowVectors(NamedTuple):
    """The arrays of c = a + b, each cut into rows of 2^shift elements."""

    a: Ragged[int]
    b: Ragged[int]
    c: Ragged[int]
    shift: int
    mask: int  # 2^shift - 1.

    @kernel
    def add_element(self, i: int) -> None:
        """Computes c[i] = a[i] + b[i]. Each of the three finds its row first, which takes two more loads."""
        row = i >> self.shift
        k = i & self.mask
        self.c[row][k] = self.a[row][k] + self.b[row][k]


def place_in_rows(memory: Memory, a: Ints, b: Ints) -> RowVectors:
    """Allocates a, b and a c of zeros, in rows whose length is the lowest power of two that needs no second round."""
    shift = (ceil_div(len(a), memory.places) - 1).bit_length()
    bounds = np.append(np.arange(0, len(a), 2**shift), len(a))
    rows_of_a, rows_of_b, rows_of_c = (memory.ragged(values, bounds=bounds) for values in (a, b, np.zeros_like(a)))
    return RowVectors(rows_of_a, rows_of_b, rows_of_c, shift, 2**shift - 1)
