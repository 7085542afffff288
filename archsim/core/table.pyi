"""Flat arrays of structs, which hold the models' state. table.pxd is the interface for compiled models."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

FIFO: np.dtype[np.void]  # The dtype of table.pxd's Fifo.

class Table:
    """An array that both C and numpy can read. Its rows start zeroed."""

    growable: bool  # False if its owner keeps a pointer to the rows, so that they must not move.
    def __init__(self, dtype: DTypeLike, rows: int = 1) -> None: ...
    @property
    def array(self) -> NDArray[Any]:
        """The rows, in whichever dtype the table was given. `resize` replaces this array."""

    @property
    def rows(self) -> int:
        """The number of rows."""

    def resize(self, rows: int) -> int:
        """Moves the table into new memory, keeping the rows that fit and zeroing the new ones."""

class Pool(Table):
    """A table whose rows are taken and given back. Row 0 is never handed out, so index 0 means "none"."""
