from collections.abc import Callable, Sequence

import numpy as np

from archsim.program.compiler import Program
from archsim.program.interpreter import Interpreter
from archsim.program.memory import SimArray

SHAPE: np.dtype[np.void]

class Recorder(Interpreter):
    shapes: dict[bytes, int]
    sync_words: dict[tuple[int, int], int]
    end: int
    thread_count: int
    steps: int
    def __init__(
        self,
        program: Program,
        arrays: Sequence[SimArray],
        file: int,
        index_file: int,
        start: int,
        main_threads: int,
        on_error: Callable[[OSError], None],
    ) -> None: ...
    def flush(self) -> None: ...
