"""Names for the types of numpy array that the models pass around, and a way to list ranges in one."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Ticks: TypeAlias = NDArray[np.uint64]
Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[np.void]  # A table of structs, whose columns have names.
AnyArray: TypeAlias = NDArray[np.generic]  # For code that only stores or copies an array.


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Returns some ranges of numbers, end to end. The starts [5, 0] and the lengths [2, 3] give [5, 6, 0, 1, 2]."""
    first_entry = np.cumsum(lengths) - lengths  # Where each range begins in the result.
    numbers = np.repeat(starts - first_entry, lengths)
    numbers += np.arange(len(numbers))
    return numbers
