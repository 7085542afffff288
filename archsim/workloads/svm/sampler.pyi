import numpy as np
from numpy.typing import NDArray

def gaussians(stream: int, count: int) -> NDArray[np.float64]: ...
def draw_samples(
    stream: int, count: int, width: int, zipf: float, separator: NDArray[np.float64], noise: float
) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.float64]]: ...
