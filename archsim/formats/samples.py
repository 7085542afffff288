"""Labelled sparse samples."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Samples:
    """Compressed rows: sample s is `index[k]: value[k]` for k from `start[s]` up to `start[s + 1]`."""

    label: NDArray[np.float64]  # +1 or -1.
    start: NDArray[np.int64]
    index: NDArray[np.int32]  # Ascending within a row.
    value: NDArray[np.float64]  # Never 0.
    features: int  # Above every index.

    def __len__(self) -> int:
        return len(self.label)

    @property
    def non_zeros(self) -> int:
        return len(self.index)

    def entries(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The positions of some samples' non-zeros, one sample after another."""
        lengths = self.start[rows + 1] - self.start[rows]
        shifts: NDArray[np.int64] = np.repeat(self.start[rows + 1] - np.cumsum(lengths), lengths)
        return shifts + np.arange(len(shifts))
