"""Labelled sparse samples, as a classifier trains on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Samples:
    """A data set in compressed sparse rows, with one row and one label per sample.

    Sample s has the features `index[k]: value[k]`, for k from `start[s]` up to `start[s + 1]`.
    """

    label: Floats  # +1 or -1.
    start: Ints
    index: NDArray[np.int32]  # Ascending within a row.
    value: Floats  # Never 0.
    features: int  # The number of features, which is above every index.

    def __len__(self) -> int:
        return len(self.label)

    @property
    def non_zeros(self) -> int:
        """The number of stored values, over all samples."""
        return len(self.index)

    def entries(self, rows: Ints) -> Ints:
        """Returns the positions in `index` and `value` of some samples' non-zeros, one sample after another.

        With `start` [0, 2, 3, 6], the rows [2, 0] give [3, 4, 5, 0, 1].
        """
        ends = self.start[rows + 1]
        lengths = ends - self.start[rows]
        ends_in_result = np.cumsum(lengths)
        shifts: Ints = np.repeat(ends - ends_in_result, lengths)
        return shifts + np.arange(len(shifts))
