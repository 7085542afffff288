"""Instructions before they have register numbers and jump addresses."""

from __future__ import annotations

import linecache
import struct
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from archsim.core.errors import InputError, excerpt
from archsim.program.bytecode import Op
from archsim.program.language import Kernel

MAX_INSTRUCTIONS = 16_384  # In a program, with every call inlined. A call counts as one.
MAX_CONSTANT_BITS = 1023
# These give the same bits whether or not the top one is a sign, so they take masks and hash constants.
_SIGN_BLIND = (Op.MOVE, Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.AND, Op.OR, Op.XOR, Op.STORE, Op.ATOMIC, Op.UPDATE)


class Target(NamedTuple):
    """What the compiler knows of the machine."""

    places: int
    float_atomics: bool


class Type(Enum):
    INT = "int"
    FLOAT = "float"
    INT_ARRAY = "Array[int]"
    FLOAT_ARRAY = "Array[float]"

    @property
    def element(self) -> Type | None:
        return {Type.INT_ARRAY: Type.INT, Type.FLOAT_ARRAY: Type.FLOAT}.get(self)

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class RecordType:
    """A NamedTuple of numbers, arrays and records, which is passed as one register a number or array.

    A Protocol has no `fields`, and stands for whichever record is given.
    """

    cls: type
    fields: dict[str, Type | RecordType] | None

    def __str__(self) -> str:
        return self.cls.__name__

    def takes(self, given: Type | RecordType) -> bool:
        return isinstance(given, RecordType) and (self.fields is None or self.cls is given.cls)


class Entry(NamedTuple):
    """What a thread can start with: a kernel, compiled for these types of its parameters."""

    kernel: Kernel[..., Any]
    types: dict[str, Type | RecordType]


class Where(NamedTuple):
    """A line of a kernel."""

    file: str
    line: int
    kernel: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, reason: str) -> InputError:
        return InputError(self.file, self.line, f"in kernel {self.kernel}: {reason}")

    def explain(self, cause: str) -> str:
        return f"{self}: in kernel {self.kernel}: {cause}\n    {linecache.getline(self.file, self.line).strip()}"


@dataclass(eq=False)
class Register:
    type: Type
    name: str = ""  # Empty for a temporary, whose value is used once.
    constant: Any = None
    definitions: int = 0


@dataclass(frozen=True)
class Record:
    type: RecordType
    fields: dict[str, Register | Record]


@dataclass(eq=False)
class Label:
    position: int = -1


@dataclass(eq=False)
class Instruction:
    op: Op
    where: Where
    result: Register | None
    sources: tuple[Register, ...]
    variant: int = 0
    target: Label | None = None
    spawned: Entry | None = None


def wrap(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def to_bits(value: float) -> int:
    """An int or a float as the signed word that a register holds."""
    bits: int = wrap(value) if isinstance(value, int) else struct.unpack("q", struct.pack("d", value))[0]
    return bits


@dataclass
class Unit:
    """What the functions of one program share."""

    target: Target
    phases: list[str] = field(default_factory=lambda: ["main"])
    size: int = 0

    def grow(self, where: Where) -> None:
        self.size += 1
        if self.size > MAX_INSTRUCTIONS:
            raise where.error(f"with its calls inlined, the program has over {MAX_INSTRUCTIONS:,} instructions")


class Builder:
    """The instructions of one thread function. `where` is the line being compiled."""

    def __init__(self, unit: Unit, where: Where) -> None:
        self.unit = unit
        self.where = where
        self.code: list[Instruction] = []
        self._constants: dict[str, Register] = {}
        self._last_label = -1

    def constant(self, value: float) -> Register:
        """An int keeps all its digits until an instruction needs it, so that 10**20 can still become a float."""
        if isinstance(value, int) and value.bit_length() > MAX_CONSTANT_BITS:
            raise self.where.error("the constant is too large even for a float")
        kind = Type.FLOAT if isinstance(value, float) else Type.INT
        return self._constants.setdefault(repr(value), Register(kind, constant=value))

    def emit(self, op: Op, *sources: Register, result: Register | None = None, **fields: Any) -> Instruction:
        self.unit.grow(self.where)
        for number in (source.constant for source in sources if isinstance(source.constant, int)):
            if not -(2**63) <= number < (2**64 if op in _SIGN_BLIND else 2**63):
                raise self.where.error(f"{excerpt(number)} does not fit in a signed 64-bit int")
        if result:
            result.definitions += 1
        self.code.append(Instruction(op, self.where, result, sources, **fields))
        return self.code[-1]

    def compute(self, op: Op, kind: Type, *sources: Register, variant: int = 0) -> Register:
        result = Register(kind)
        self.emit(op, *sources, result=result, variant=variant)
        return result

    def move(self, variable: Register, value: Register) -> None:
        """Where `value` is a temporary that was only just computed, computes it into `variable` instead."""
        fresh = self.code and self.code[-1].result is value and self._last_label < len(self.code)
        if fresh and not value.name and value.definitions == 1:
            self.code[-1].result = variable
            variable.definitions += 1
        else:
            self.emit(Op.MOVE, value, result=variable)

    def place(self, label: Label) -> None:
        label.position = self._last_label = len(self.code)

    def convert(self, value: Register | Record, kind: Type, what: str) -> Register:
        """An int becomes a float where one is needed. No other conversion is silent."""
        if isinstance(value, Register) and value.type is kind:
            return value
        if isinstance(value, Register) and (value.type, kind) == (Type.INT, Type.FLOAT):
            if value.constant is not None:
                return self.constant(float(value.constant))
            return self.compute(Op.TO_FLOAT, kind, value)
        raise self.where.error(f"{what} must be {kind}, not {value.type}")
