"""The bytecode interpreter. interpreter.pxd is the interface through which a machine runs threads."""

from collections.abc import Callable, Sequence

from archsim.core.table import Table
from archsim.program.compiler import Program
from archsim.program.memory import SimArray

class Interpreter:
    """Runs the threads of one program, each up to its next operation. It knows no machine."""

    watched: int  # The number of the phase whose entries are counted, if any.
    on_watch: Callable[[], int]  # Is called at the entry that `watch_until` names, and returns the next such entry.
    def __init__(self, program: Program, arrays: Sequence[SimArray]) -> None: ...
    def watch_until(self, entries: int) -> None:
        """Has `on_watch` called when the watched phase has been entered this many times."""

    @property
    def entries(self) -> int:
        """How often the watched phase has been entered since tick 0."""

    @property
    def program(self) -> Program:
        """The compiled program."""

    @property
    def arrays(self) -> list[SimArray]:
        """The program's arrays, by the numbers that registers hold."""

    @property
    def threads(self) -> Table:
        """A row per thread: the fields of interpreter.pxd's Thread, and then its `registers`."""
