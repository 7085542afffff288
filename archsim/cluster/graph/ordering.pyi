import numpy as np
from numpy.typing import NDArray

def blocked(count: int, tasks: NDArray[np.int32], on: NDArray[np.int32]) -> NDArray[np.bool_]: ...
