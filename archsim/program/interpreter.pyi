from collections.abc import Callable, Sequence

from archsim.core.table import Table
from archsim.program.compiler import Program
from archsim.program.memory import SimArray

MATH_FUNCTIONS: tuple[str, ...]

class Interpreter:
    watched: int
    on_watch: Callable[[], int]
    def watch_until(self, entries: int) -> None: ...
    @property
    def entries(self) -> int: ...
    def __init__(self, program: Program, arrays: Sequence[SimArray]) -> None: ...
    @property
    def program(self) -> Program: ...
    @property
    def arrays(self) -> list[SimArray]: ...
    @property
    def threads(self) -> Table: ...
