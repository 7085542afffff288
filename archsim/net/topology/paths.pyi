import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Ints

NO_LINK: int  # Pads a row of links.
NO_PATH: int  # Begins the row of a pair that is not connected.
UNREACHED: int  # As a distance.

def distances_from(first_link: Ints, targets: Ints, root: int) -> NDArray[np.int32]:
    """Returns each vertex's hops from `root`, or UNREACHED."""

def shortest_paths(
    first_link: Ints, targets: Ints, sources: Ints, ends: Ints, dimensions: Ints, seed: int
) -> NDArray[np.int32]:
    """Returns a shortest path from each source vertex to its end, as a row of links that NO_LINK pads."""
