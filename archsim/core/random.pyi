"""Seeded random streams. Unlike numpy's, their values do not depend on a library's version."""

import numpy as np
from numpy.typing import NDArray

def stream_seed(seed: int, name: str) -> int:
    """Returns the first state of the stream called `name` in a run seeded with `seed`."""

def permutation(stream: int, count: int) -> NDArray[np.int64]:
    """Returns the numbers from 0 to count - 1 in a random order."""

def words(stream: int, count: int) -> NDArray[np.uint64]:
    """Returns the first `count` 64-bit values of a stream."""

def fractions(stream: int, count: int) -> NDArray[np.float64]:
    """Returns `count` numbers that are uniform in [0, 1), each from one value of a stream."""
