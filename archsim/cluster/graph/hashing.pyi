import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import AnyArray, Ints

def mix_in(hashes: NDArray[np.uint64], words: NDArray[np.uint64]) -> None: ...
def first_equal_rows(table: AnyArray) -> Ints: ...
