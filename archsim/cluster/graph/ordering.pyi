import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Bools

def blocked(count: int, tasks: NDArray[np.int32], on: NDArray[np.int32]) -> Bools:
    """Returns whether each of `count` tasks is in a cycle, or waits for one. tasks[n] waits for on[n]."""
