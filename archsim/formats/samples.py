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
