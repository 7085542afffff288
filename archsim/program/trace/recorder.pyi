from collections.abc import Callable, Sequence

import numpy as np

from archsim.program.compiler import Program
from archsim.program.interpreter import Interpreter
from archsim.program.memory import SimArray

SHAPE: np.dtype[np.void]

class Recorder(Interpreter):
    """An interpreter that also writes each thread's steps to `file`, from the offset `start` on."""

    shapes: dict[bytes, int]  # The number of each Shape, by its bytes.
    sync_words: dict[tuple[int, int], int]  # What each lock or barrier held at its first use, by (array, index).
    end: int  # The offset after the last block.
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
    def flush(self) -> None:
        """Writes out the block that each living thread has begun."""
