from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from archsim.program.compiler import Program
from archsim.program.interpreter import Interpreter
from archsim.program.memory import SimArray

class Replayer(Interpreter):
    steps: int
    def __init__(
        self,
        program: Program,
        arrays: Sequence[SimArray],
        shapes: NDArray[np.void],
        child_live: Sequence[int],
        file: int,
        index_offset: int,
        thread_count: int,
        host: object,
    ) -> None: ...
