from collections.abc import Sequence

from archsim.core.component import Component
from archsim.core.events import EventQueue
from archsim.program.interpreter import Interpreter
from archsim.program.workload import ProgramWorkload

class Process(Component):
    def __init__(
        self, queue: EventQueue, interpreter: Interpreter, host: ProgramWorkload, max_threads: int
    ) -> None: ...
    @property
    def interpreter(self) -> Interpreter: ...
    @property
    def operations(self) -> int: ...
    def start(self, words: Sequence[int], stream: int) -> int: ...
