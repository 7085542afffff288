from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

FIFO: np.dtype[Any]

class Table:
    growable: bool
    def __init__(self, dtype: DTypeLike, rows: int = 1) -> None: ...
    @property
    def array(self) -> NDArray[Any]: ...
    @property
    def rows(self) -> int: ...
    def resize(self, rows: int) -> int: ...

class Pool(Table): ...
