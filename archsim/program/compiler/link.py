"""Compiles a main kernel, and all that it spawns, into one encoded program."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from archsim.core.arrays import Rows
from archsim.program.bytecode import INSTRUCTION, Cost, Op
from archsim.program.compiler.calls import registers_of
from archsim.program.compiler.dependence import dependences
from archsim.program.compiler.ir import (
    Builder,
    Entry,
    Instruction,
    Record,
    RecordType,
    Register,
    Target,
    ThreadFunction,
    Type,
    Unit,
    Where,
)
from archsim.program.compiler.registers import Frame, allocate
from archsim.program.compiler.source import source_of
from archsim.program.compiler.statements import Body

MAX_FRAME = 1024  # Registers and constants of one thread.
MAX_SPAWN_ARGUMENTS = 2**16 - 1  # In all spawns of a program together.

# An operation is in the first class that lists it.
_OPS_BY_COST = {
    Cost.COST_NOTHING: [Op.PHASE, Op.NOTIFY, Op.CHECK_INDEX],
    Cost.COST_MULTIPLY: [Op.MULTIPLY],
    Cost.COST_DIVIDE: [Op.FLOOR_DIVIDE, Op.MODULO, Op.FLOAT_DIVIDE, Op.FLOAT_FLOOR_DIVIDE, Op.FLOAT_MODULO],
    Cost.COST_FUNCTION: [Op.POWER, Op.FLOAT_POWER, Op.FUNCTION, Op.RANDOM, Op.RANDOM_BELOW],
    Cost.COST_LOOP: [Op.LOOP],
    Cost.COST_SPAWN: [Op.SPAWN, Op.SPAWN_AT],
    Cost.COST_MEMORY: [op for op in Op if op < Op.SPAWN_AT],
    Cost.COST_BRANCH: [op for op in Op if Op.JUMP <= op <= Op.RANGE],
    Cost.COST_FLOAT: [op for op in Op if Op.FLOAT_ADD <= op <= Op.TO_INT],
    Cost.COST_INTEGER: list(Op),
}
_COST = {op: next(cost for cost, ops in _OPS_BY_COST.items() if op in ops) for op in Op}


class Function(NamedTuple):
    """A thread function: the compiled form of a kernel that a thread can start with."""

    pc: int
    parameters: int  # How many of the frame's first registers its spawn fills in.
    frame: list[int]  # The bits with which its frame starts.


class Message(NamedTuple):
    """What a `print` or an `assert` shows, and where a thread holds the numbers for it."""

    template: str  # For `str.format`.
    fails: bool  # Whether it stops the run.
    registers: list[int]
    are_floats: list[bool]


@dataclass(frozen=True)
class Program:
    """The bytecode of a main kernel and of all that it spawns, ready for the interpreter."""

    code: Rows  # The instructions, in the dtype bytecode.INSTRUCTION.
    source: list[Where]  # The line of each instruction.
    functions: list[Function]  # The main kernel first.
    arguments: list[int]  # The registers that the spawns pass, one spawn after another.
    phases: list[str]  # The names of the phases, by number.
    dependences: list[tuple[int, int]]  # For each instruction; see dependence.py.
    messages: dict[int, Message] = field(default_factory=dict)  # By their instructions' positions.

    @property
    def frame_size(self) -> int:
        """The number of registers in the largest frame, for which every thread has room."""
        return max(1, *(len(function.frame) for function in self.functions))


def compile_program(main: Entry, target: Target) -> Program:
    """Compiles the main kernel, and every kernel that any thread may spawn, for one machine."""
    linker = _Linker(main, target)
    for entry in linker.entries:  # The list grows as spawns are found.
        linker.add_function(entry)
    return linker.program()


class _Linker:
    """Lays thread functions out one after another, and encodes their instructions."""

    def __init__(self, main: Entry, target: Target) -> None:
        self.entries: list[Entry | ThreadFunction] = [main]  # In the order of the functions' numbers.
        self._unit = Unit(target)
        self._rows: list[tuple[int, ...]] = []
        self._source: list[Where] = []
        self._functions: list[Function] = []
        self._arguments: list[int] = []
        self._dependences: list[tuple[int, int]] = []
        self._messages: dict[int, Message] = {}

    def add_function(self, entry: Entry | ThreadFunction) -> None:
        """Compiles one thread function, and appends its code."""
        function = _thread_function(self._unit, entry) if isinstance(entry, Entry) else entry
        builder = function.builder
        frame = allocate(builder.code, function.parameters)
        start = len(self._rows)
        self._functions.append(Function(start, len(function.parameters), frame.initial))
        self._dependences += dependences(builder.code)
        for instruction, live in zip(builder.code, frame.live, strict=True):
            self._rows.append(self._encode(instruction, live, frame, start))
            self._source.append(instruction.where)
        if len(frame.initial) > MAX_FRAME:
            raise builder.where.error(f"a thread has at most {MAX_FRAME:,} live variables and constants")
        if len(self._arguments) > MAX_SPAWN_ARGUMENTS:
            raise builder.where.error(f"a program's spawns pass at most {MAX_SPAWN_ARGUMENTS:,} arguments")

    def program(self) -> Program:
        """Returns the program that the functions added so far make."""
        code = np.array(self._rows, INSTRUCTION)
        return Program(
            code, self._source, self._functions, self._arguments, self._unit.phases, self._dependences, self._messages
        )

    def _encode(self, instruction: Instruction, live: int, frame: Frame, start: int) -> tuple[int, ...]:
        """Returns the fields of bytecode.pxd's Instruction. `start` is the pc of the function's first."""
        variant = instruction.variant
        operands = [frame.slots[register] for register in instruction.sources]
        if instruction.spawned:
            variant = self._function_number(instruction.spawned)
            operands = self._spawn_operands(instruction.op, operands)
        if instruction.text:
            are_floats = [source.type is Type.FLOAT for source in instruction.sources]
            self._messages[len(self._rows)] = Message(*instruction.text, operands, are_floats)
        a = frame.slots[instruction.result] if instruction.result else 0
        b, c, d, e = [*operands, 0, 0, 0, 0][:4]
        if instruction.target:
            e = start + instruction.target.position
        return instruction.op, _COST[instruction.op], variant, live, a, b, c, d, e

    def _function_number(self, entry: Entry | ThreadFunction) -> int:
        if entry not in self.entries:
            self.entries.append(entry)
        return self.entries.index(entry)

    def _spawn_operands(self, op: Op, sources: list[int]) -> list[int]:
        """Moves a spawn's arguments into the program's list, and returns its b, c, d and e, where e points to them."""
        if op is Op.SPAWN_AT:
            array, index, *passed = sources
        else:
            array = index = 0
            passed = sources
        first_argument = len(self._arguments)
        self._arguments += passed
        return [array, index, 0, first_argument]


def _new_parameter(name: str, kind: Type | RecordType) -> Register | Record:
    """Returns a new register for a parameter, or a record of them."""
    if isinstance(kind, RecordType):
        return Record(kind, {part: _new_parameter(part, each) for part, each in (kind.fields or {}).items()})
    return Register(kind, name)


def _thread_function(unit: Unit, entry: Entry) -> ThreadFunction:
    """Compiles a kernel as all that a thread runs."""
    source = source_of(entry.kernel)
    builder = Builder(unit, source.where(source.node))
    parameters = {name: _new_parameter(name, kind) for name, kind in entry.types.items()}
    try:
        result = Body(builder, source).compile(parameters)
    except RecursionError:
        raise source.error(source.node, "with its calls inlined, it nests too deeply") from None
    builder.end_thread(result)
    return ThreadFunction(builder, registers_of(parameters))
