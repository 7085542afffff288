"""Names for the types of numpy array that the models pass around."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Ticks: TypeAlias = NDArray[np.uint64]
Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[np.void]  # A table of structs, whose columns have names.
AnyArray: TypeAlias = NDArray[np.generic]  # For code that only stores or copies an array.
