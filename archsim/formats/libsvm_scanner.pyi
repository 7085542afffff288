from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Floats, Ints

class Scanner:
    """Parses a LIBSVM file a piece at a time, and collects its samples. It refuses an index of `max_features` up."""

    def __init__(self, path: str | Path, max_features: int) -> None: ...
    @property
    def line(self) -> int:
        """The number of the last line scanned."""

    @property
    def entries(self) -> int:
        """The number of samples and non-zeros so far."""

    @property
    def first_line_of_label(self) -> dict[float, int]:
        """Each label found so far, with the line where it first stood."""

    def scan(self, text: bytes) -> None:
        """Parses the next lines, in UTF-8, which must end in a newline. Raises InputError for a bad sample."""

    def take_samples(self) -> tuple[Floats, Ints, NDArray[np.int32], Floats]:
        """Returns the labels as written, the rows' starts, the indices and the values. It can be called once."""
