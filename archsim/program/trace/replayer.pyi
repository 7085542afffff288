from collections.abc import Sequence
from typing import Protocol, type_check_only

import numpy as np
from numpy.typing import NDArray

from archsim.program.compiler import Program
from archsim.program.interpreter import Interpreter
from archsim.program.memory import SimArray

@type_check_only
class ReplayHost(Protocol):
    """What a replayer calls in its workload."""

    def damaged(self, offset: int, /) -> None:
        """Raises an error for a trace that is damaged at this offset."""

    def ran_out(self) -> None:
        """Deals with a thread whose steps stop before its end."""

class Replayer(Interpreter):
    """An interpreter that runs no code, and takes each thread's steps from a trace."""

    steps: int  # The steps replayed so far.
    def __init__(
        self,
        program: Program,
        arrays: Sequence[SimArray],
        shapes: NDArray[np.void],
        child_live: Sequence[int],
        file: int,
        index_offset: int,
        thread_count: int,
        host: ReplayHost,
    ) -> None: ...
