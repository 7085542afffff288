"""The compiler's intermediate form: instructions before they have register numbers and jump addresses."""

from __future__ import annotations

import linecache
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from archsim.core.errors import InputError, excerpt
from archsim.program.bytecode import Op
from archsim.program.language import AnyKernel
from archsim.program.rows import Matrix, Ragged, Row

MAX_INSTRUCTIONS = 16_384  # In a program, with every call inlined. A call counts as one.
MAX_CONSTANT_BITS = 1023  # A longer int does not fit in a float.
MIN_INT = -(2**63)
MAX_INT = 2**63 - 1
MAX_UNSIGNED = 2**64 - 1
_NOWHERE = -1  # The position of a label that has not been placed.
# These operations give the same bits whether or not the top one is a sign, so they take masks and hash constants.
_SIGN_BLIND = (Op.MOVE, Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.AND, Op.OR, Op.XOR, Op.STORE, Op.ATOMIC, Op.UPDATE)


class Target(NamedTuple):
    """What the compiler knows of the machine."""

    places: int
    float_atomics: bool  # Without them, an atomic on a float becomes a compare-and-swap loop.
    slots: int = 1  # How many threads the whole machine runs at once.


class Type(Enum):
    """The type of a value that fits in one register. An array is held as its number."""

    INT = "int"
    FLOAT = "float"
    INT_ARRAY = "Array[int]"
    FLOAT_ARRAY = "Array[float]"

    @property
    def element(self) -> Type | None:
        """The type of an array's elements, or None if this is the type of a number."""
        return {Type.INT_ARRAY: Type.INT, Type.FLOAT_ARRAY: Type.FLOAT}.get(self)

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class RecordType:
    """The type of a NamedTuple of numbers, arrays and records. It is passed in one register per number or array.

    A Protocol has no `fields`, and stands for whichever record is given.
    """

    cls: type
    fields: dict[str, Type | RecordType] | None

    def __str__(self) -> str:
        words = (self.fields or {}).get("words")
        if self.cls in (Matrix, Ragged, Row) and isinstance(words, Type):
            return f"{self.cls.__name__}[{words.element}]"
        return self.cls.__name__

    def takes(self, given: Type | RecordType) -> bool:
        """Returns whether a parameter of this type accepts a value of the type `given`."""
        if not isinstance(given, RecordType):
            return False
        if self.cls in (Matrix, Ragged):  # The type of their elements must match too.
            return self == given
        return self.fields is None or self.cls is given.cls


class Entry(NamedTuple):
    """What a thread can start with: a kernel, compiled for these types of its parameters."""

    kernel: AnyKernel
    types: dict[str, Type | RecordType]


class Where(NamedTuple):
    """A line of a kernel."""

    file: str
    line: int
    kernel: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, reason: str) -> InputError:
        """Returns the error for a mistake that the compiler has found on this line."""
        return InputError(self.file, self.line, f"in kernel {self.kernel}: {reason}")

    def explain(self, cause: str) -> str:
        """Returns the message for a fault at run time, which quotes this line."""
        return f"{self}: in kernel {self.kernel}: {cause}\n    {linecache.getline(self.file, self.line).strip()}"


@dataclass(eq=False)
class Register:
    """A variable, a temporary or a constant. There may be any number; registers.py packs them into a frame."""

    type: Type
    name: str = ""  # Empty for a temporary, whose value is used once.
    constant: float | None = None  # The value, an int or a float, if it is a constant.
    definitions: int = 0  # How many instructions write it.
    words: int = 0  # For a local array, its length. It then stands for that many registers in a row.


@dataclass(frozen=True)
class Record:
    """A NamedTuple's value: a register, or another record, for each field."""

    type: RecordType
    fields: dict[str, Register | Record]


@dataclass(eq=False)
class Label:
    """The target of a jump. `Builder.place` gives it the position of an instruction."""

    position: int = _NOWHERE


class Text(NamedTuple):
    """What a `print` or an `assert` shows."""

    template: str  # For `str.format`, with a field for each of the instruction's sources.
    fails: bool  # Whether it stops the run.


@dataclass(eq=False)
class ThreadFunction:
    """All the code that a thread runs, and the registers that its spawn fills in."""

    builder: Builder
    parameters: list[Register]


@dataclass(eq=False)
class Instruction:
    """One instruction. bytecode.pxd says what each operation does with its `sources` and `variant`."""

    op: Op
    where: Where
    result: Register | None
    sources: tuple[Register, ...]
    variant: int = 0
    target: Label | None = None  # Where a jump goes.
    spawned: Entry | ThreadFunction | None = None  # What a spawn's new thread runs.
    text: Text | None = None


def wrap(value: int) -> int:
    """Returns the signed 64-bit int that has the same lowest 64 bits."""
    return (value - MIN_INT) % 2**64 + MIN_INT


def to_bits(value: float) -> int:
    """Returns an int or a float as the signed word that a register holds."""
    bits: int = wrap(value) if isinstance(value, int) else struct.unpack("q", struct.pack("d", value))[0]
    return bits


@dataclass
class Unit:
    """What the thread functions of one program share while they are compiled."""

    target: Target
    phases: list[str] = field(default_factory=lambda: ["main"])
    size: int = 0  # Instructions and inlined calls so far.

    def grow(self, where: Where) -> None:
        """Counts one more instruction or call, and refuses a program that has become too long."""
        self.size += 1
        if self.size > MAX_INSTRUCTIONS:
            raise where.error(f"with its calls inlined, the program has over {MAX_INSTRUCTIONS:,} instructions")


class Builder:
    """Collects the instructions of one thread function. `where` is the line being compiled."""

    def __init__(self, unit: Unit, where: Where) -> None:
        self.unit = unit
        self.where = where
        self.code: list[Instruction] = []
        self._constants: dict[str, Register] = {}
        self._last_label = _NOWHERE  # The position of the label that was placed last.

    def constant(self, value: float) -> Register:
        """Returns the register of a constant.

        An int keeps all its digits until an instruction needs it, so that 10**20 can still become a float.
        """
        if isinstance(value, int) and value.bit_length() > MAX_CONSTANT_BITS:
            raise self.where.error("the constant is too large even for a float")
        kind = Type.FLOAT if isinstance(value, float) else Type.INT
        return self._constants.setdefault(repr(value), Register(kind, constant=value))

    def emit(
        self,
        op: Op,
        *sources: Register,
        result: Register | None = None,
        variant: int = 0,
        target: Label | None = None,
        spawned: Entry | ThreadFunction | None = None,
    ) -> Instruction:
        """Appends an instruction, and returns it."""
        self.unit.grow(self.where)
        largest = MAX_UNSIGNED if op in _SIGN_BLIND else MAX_INT
        for source in sources:
            if isinstance(source.constant, int) and not MIN_INT <= source.constant <= largest:
                raise self.where.error(f"{excerpt(source.constant)} does not fit in a signed 64-bit int")
        if result:
            result.definitions += 1
        self.code.append(Instruction(op, self.where, result, sources, variant, target, spawned))
        return self.code[-1]

    def compute(self, op: Op, kind: Type, *sources: Register, variant: int = 0) -> Register:
        """Appends an instruction whose result is a new temporary of the type `kind`, and returns that."""
        result = Register(kind)
        self.emit(op, *sources, result=result, variant=variant)
        return result

    def move(self, variable: Register, value: Register) -> None:
        """Assigns a value to a variable. A temporary that was only just computed is computed into it directly."""
        if local := next((register for register in (value, variable) if register.words), None):
            raise self.where.error(f"'{local.name}' is a local array, which can only be indexed or passed to a call")
        just_computed = self.code and self.code[-1].result is value
        jumps_lead_here = self._last_label == len(self.code)
        if just_computed and not jumps_lead_here and not value.name and value.definitions == 1:
            self.code[-1].result = variable
            variable.definitions += 1
        else:
            self.emit(Op.MOVE, value, result=variable)

    def place(self, label: Label) -> None:
        """Makes a label stand for the next instruction to be emitted."""
        label.position = len(self.code)
        self._last_label = label.position

    @contextmanager
    def at_start(self) -> Iterator[None]:
        """Puts the instructions that are emitted inside the block before all earlier ones."""
        later = self.code
        self.code = []
        yield
        for label in {instruction.target for instruction in later if instruction.target}:
            label.position += len(self.code)
        self.code += later
        self._last_label = len(self.code)

    def end_thread(self, result: Register | None) -> None:
        """Emits the end of a thread function."""
        if any(instruction.spawned for instruction in self.code):
            self.emit(Op.SYNC)  # A thread outlives its children.
        self.emit(Op.END, *([result] if result else []))

    def convert(self, value: Register | Record, kind: Type, what: str) -> Register:
        """Returns a value in the type `kind`, or raises an error that calls it `what`. Only an int becomes a float."""
        if isinstance(value, Register) and value.type is kind:
            return value
        if isinstance(value, Register) and (value.type, kind) == (Type.INT, Type.FLOAT):
            if value.constant is not None:
                return self.constant(float(value.constant))
            return self.compute(Op.TO_FLOAT, kind, value)
        raise self.where.error(f"{what} must be {kind}, not {value.type}")
