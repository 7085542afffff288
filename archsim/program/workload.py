"""What joins a program to a machine: the workload that runs kernels, and the places where they run."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from archsim.config.param import Param
from archsim.config.proxy import Parent
from archsim.config.simobject import SimObject
from archsim.config.system import Workload
from archsim.core.errors import ConfigError, excerpt
from archsim.core.files import digest
from archsim.core.simulation import Simulation
from archsim.program.bytecode import Op
from archsim.program.compiler import Target, compile_program
from archsim.program.compiler.ir import RecordType, Type, to_bits
from archsim.program.compiler.source import source_of
from archsim.program.interpreter import Interpreter
from archsim.program.language import Kernel
from archsim.program.memory import Memory, SimArray
from archsim.program.process import Process
from archsim.program.waiting import describe_waits
from archsim.stats.kinds import Formula, Statistic, Total, Vector, Window

MEM_OPS = Total("memOps", "Loads, stores, atomics and remote updates", "Count")
SPAWNS = Total("spawns", "Threads spawned", "Count")


class Launch:
    """The main thread's kernel and arguments."""

    def __init__(self, main: Kernel[..., Any], /, *args: Any, **kwargs: Any) -> None:
        if not isinstance(main, Kernel):
            raise ConfigError(f"{excerpt(main)} cannot be launched: mark it with @kernel")
        source = source_of(main)
        try:
            bound = source.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise source.error(source.node, f"{source.name}() cannot be launched: {error}") from None
        bound.apply_defaults()
        self.main = main
        self.arguments = dict(bound.arguments)


def _cache_misses(window: Window) -> dict[str, float] | None:
    if not window.owner.has_caches:
        return None
    misses = dict(zip(window.owner.phases, window.counters["phaseCacheMisses"].tolist(), strict=True))
    return misses | {"total": window["phaseCacheMisses"]}


class ProgramWorkload(Workload):
    """A workload that is a program of kernels. A subclass defines `load`."""

    abstract = True

    state: ClassVar[tuple[str, ...]] = ("_result",)

    max_threads = Param.Int(
        2**20, "Threads alive at once beyond which a spawn is a fault", minimum=1, maximum=2**28, timing=True
    )

    statistics: ClassVar[Sequence[Statistic]] = (
        Vector("phaseMemOps", "Memory operations in each phase", "Count", lambda self: self._phases),
        Vector("phaseMigrations", "Migrations in each phase", "Count", lambda self: self._phases),
        Formula("phaseCacheMisses", "Cache misses in each phase, where there are caches", "Count", _cache_misses),
        Formula("result", "What the main kernel returned", "Count", lambda window: window.owner.result),
    )

    def load(self, memory: Memory) -> Launch:
        """Allocates the arrays and says what the main thread runs. It starts at place 0."""
        raise ConfigError(f"{self.path()}: {type(self).__name__} must define load(self, memory)")

    def notified(self, value: int) -> None:
        """Runs when a kernel calls `notify(value)`."""

    def finished(self) -> None:
        """Runs when the main thread has ended."""

    @property
    def result(self) -> float | None:
        """What the main kernel returned, once it has."""
        return self._result

    @property
    def phases(self) -> Sequence[str]:
        return self._phases

    @property
    def has_caches(self) -> bool:
        return any(place.has_cache() for place in self._places)

    @property
    def process(self) -> Process:
        assert isinstance(self._component, Process)
        return self._component

    def create(self, simulation: Simulation) -> Process:
        self._places = self._find_places()
        self._result: float | None = None
        memory = Memory([place.capacity() for place in self._places], self.path())
        launch = self.load(memory)
        if not isinstance(launch, Launch):
            raise ConfigError(f"{self.path()}: load() must return a Launch, not {excerpt(launch)}")
        source = source_of(launch.main)
        self._returns = source.returns
        self._words = [
            word
            for name, kind in source.parameters.items()
            for word in self._argument_words(name, kind, launch.arguments[name], memory)
        ]
        program = compile_program(launch.main, Target(len(self._places), self._places[0].float_atomics))
        self._phases = program.phases
        return Process(simulation.queue, Interpreter(program, memory.arrays), self, self.max_threads)

    def startup(self) -> None:
        self.simulation.begin(self)
        self._places[0].launch(self.process.start(self._words, self.simulation.stream(self.path())))

    def main_ended(self, bits: int) -> None:
        if self._returns:
            self._result = np.int64(bits).view(np.float64).item() if self._returns is Type.FLOAT else bits
        self.finished()
        self.simulation.end(self)

    def state_arrays(self) -> Mapping[str, Any]:
        return {f"array{number}": array.values for number, array in enumerate(self.process.interpreter.arrays)}

    def derived_structure(self) -> Mapping[str, str]:
        interpreter = self.process.interpreter
        program, layouts = (
            interpreter.program,
            [(a.values.shape, a.places, a.block, a.base) for a in interpreter.arrays],
        )
        code = program.code.tolist(), [tuple(function) for function in program.functions], program.arguments
        return {"program": digest(code, program.phases), "layout of arrays": digest(layouts)}

    # For debug output. `row` is a thread's row in the interpreter.

    def thread_name(self, row: int) -> str:
        return f"thread {self.process.state['families'].array[row]['serial']}"

    def phase(self, row: int) -> str:
        return self._phases[int(self.process.interpreter.threads.array[row]["phase"])]

    def operation(self, row: int) -> str:
        interpreter = self.process.interpreter
        thread = interpreter.threads.array[row]
        op, where = Op(thread["op"]), interpreter.program.source[int(thread["pc"]) - (thread["op"] != Op.COMPUTE)]
        word = f" {interpreter.arrays[thread['array']].name}[{thread['index']}]" if op <= Op.SPAWN_AT else ""
        return f"{op.name}{word} at {Path(where.file).name}:{where.line}"

    def waiting_for(self) -> list[str]:
        return describe_waits(self.process)

    def _find_places(self) -> list[Place]:
        *_, root = self.ancestors()
        found = [o for o in root.descendants() if isinstance(o, Place) and o.workload is self]
        if not found:
            raise ConfigError(f"{self.path()} has nowhere to run: its system has no nodelet")
        for place in found:
            place.check_neighbours(found)
            if place.float_atomics != found[0].float_atomics:
                raise ConfigError(f"{place}.float_atomics differs from {found[0]}'s, but they run the same code")
        return sorted(found, key=lambda place: place.number())

    def _argument_words(self, name: str, kind: Type | RecordType, value: Any, memory: Memory) -> Iterator[int]:
        given = excerpt(value)
        if isinstance(kind, RecordType):
            if isinstance(value, kind.cls):
                for field, field_kind in kind.fields.items():
                    yield from self._argument_words(f"{name}.{field}", field_kind, getattr(value, field), memory)
                return
        elif kind.element and isinstance(value, SimArray) and value in memory.arrays:
            given = f"an array of {value.values.dtype}"
            if (value.values.dtype.kind == "f") == (kind.element is Type.FLOAT):
                value.name = value.name or name
                yield memory.arrays.index(value)
                return
        elif kind.element:
            given = f"a {type(value).__name__}; allocate it with memory.striped(...) or another layout"
        elif kind is Type.FLOAT and isinstance(value, numbers.Real):
            yield to_bits(float(value))
            return
        elif isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**64:
            yield to_bits(int(value))
            return
        raise ConfigError(f"{self.path()}: the kernel's parameter '{name}' is {kind}, but was given {given}")


class Place(SimObject):
    """Where threads run and words live. Kernels and layouts know a place only by its number."""

    abstract = True

    workload = Param.Object(ProgramWorkload)(Parent.any, "The program whose threads it runs")
    float_atomics = Param.Bool(True, "Whether its memory has floating-point atomics, or compare-and-swap loops")

    def number(self) -> int:
        """From 0, and different for each of a workload's places."""
        raise NotImplementedError

    def check_neighbours(self, places: list[Place]) -> None:
        """Raises ConfigError unless threads can move between this place and the workload's others."""

    def capacity(self) -> int:
        """Bytes of memory."""
        raise NotImplementedError

    def has_cache(self) -> bool:
        return False

    def launch(self, thread: int) -> None:
        """Starts the main thread here."""
        raise NotImplementedError
