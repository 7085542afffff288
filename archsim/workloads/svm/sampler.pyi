import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Floats

def gaussians(stream: int, count: int) -> Floats:
    """Returns `count` numbers that are close to standard normal, from the random stream with this seed."""

def draw_samples(
    stream: int, count: int, non_zeros: int, zipf: float, separator: Floats, noise: float
) -> tuple[Floats, NDArray[np.int32], Floats]:
    """Returns the labels, feature indices and values of `count` random samples with `non_zeros` features each."""
