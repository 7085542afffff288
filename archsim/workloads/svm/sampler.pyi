import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Floats, Ints

def gaussians(stream: int, count: int) -> Floats:
    """Returns `count` numbers that are close to standard normal, from the random stream with this seed."""

def draw_samples(
    stream: int, start: Ints, zipf: float, separator: Floats, noise: float
) -> tuple[Floats, NDArray[np.int32], Floats]:
    """Returns the labels, feature indices and values of random samples, whose bounds in the last two are `start`."""
