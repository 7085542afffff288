import numpy as np
from numpy.typing import NDArray

def shortest_paths(
    first: NDArray[np.int64],
    targets: NDArray[np.int64],
    sources: NDArray[np.int64],
    ends: NDArray[np.int64],
    ranks: NDArray[np.int64],
    seed: int,
) -> NDArray[np.int32]: ...
