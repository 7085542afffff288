"""Threads' births and ends, locks and barriers. process.pxd is the interface through which a machine drives them."""

from collections.abc import Sequence
from typing import Protocol, type_check_only

from archsim.core.component import Component
from archsim.core.events import EventQueue
from archsim.program.interpreter import Interpreter

@type_check_only
class ProcessHost(Protocol):
    """What a process calls in its workload."""

    def notified(self, value: int, /) -> None:
        """Takes the value that a kernel has passed to `notify`."""

    def show_message(self, row: int, /) -> None:
        """Carries out the `print`, or the failed `assert`, at which the thread in this row stands."""

    def main_ended(self, bits: int, /) -> None:
        """Takes the bits of the result of a main thread that has ended."""

class Process(Component):
    """A running program: its threads' lives, and what their operations do to values."""

    def __init__(self, queue: EventQueue, interpreter: Interpreter, host: ProcessHost, max_threads: int) -> None: ...
    @property
    def interpreter(self) -> Interpreter:
        """The interpreter that runs its threads."""

    @property
    def operations(self) -> int:
        """The memory operations since tick 0."""

    def complete_restore(self) -> None:
        """Makes up for the tables and counters that an older checkpoint lacks."""

    def start(self, words: Sequence[int], stream: int) -> int:
        """Creates a main thread, given the bits of its arguments and its random stream, and returns its row."""
