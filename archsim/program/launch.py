"""A main thread's kernel and arguments, and their translation into registers."""

from __future__ import annotations

import numbers
from typing import NamedTuple

from archsim.core.errors import ConfigError, excerpt
from archsim.program.compiler.ir import MAX_UNSIGNED, MIN_INT, Entry, RecordType, Type, to_bits
from archsim.program.compiler.source import source_of, type_of
from archsim.program.language import AnyKernel, Kernel
from archsim.program.memory import Memory, SimArray


class Launch:
    """A main thread's kernel and arguments. It starts at place 0, unless `at` says otherwise."""

    def __init__(self, main: AnyKernel, /, *args: object, **kwargs: object) -> None:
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
        self.place = 0

    def at(self, place: int) -> Launch:
        """Makes the thread start at this place, and returns the Launch: `Launch(main, data).at(3)`."""
        self.place = place
        return self


class Bound(NamedTuple):
    """A Launch whose arguments have been checked and turned into the contents of registers."""

    entry: Entry
    place: int
    words: list[int]  # The bits of each number, and the position of each array in the Memory.


def bind(launch: Launch, memory: Memory, owner: str) -> Bound:
    """Checks a Launch against its kernel and the machine, and encodes its arguments. `owner` is a path, for errors."""
    if launch.place not in range(memory.places):
        raise ConfigError(f"{owner}: a Launch is at a place from 0 to {memory.places - 1}, not {excerpt(launch.place)}")
    encoder = _ArgumentEncoder(memory, owner)
    parameters = source_of(launch.main).parameters
    types = {name: encoder.add(name, kind, launch.arguments[name]) for name, kind in parameters.items()}
    return Bound(Entry(launch.main, types), launch.place, encoder.words)


class _ArgumentEncoder:
    """Collects the register words of a main thread's arguments."""

    def __init__(self, memory: Memory, owner: str) -> None:
        self.words: list[int] = []
        self._memory = memory
        self._owner = owner

    def add(self, name: str, kind: Type | RecordType, value: object) -> Type | RecordType:
        """Appends one argument's words, and returns its type, with each Protocol replaced by the record given."""
        if isinstance(kind, RecordType):
            return self._add_record(name, kind, value)
        self.words.append(self._array_word(name, kind, value) if kind.element else self._number_word(name, kind, value))
        return kind

    def _add_record(self, name: str, kind: RecordType, value: object) -> RecordType:
        actual = type_of(type(value)) if kind.fields is None else kind
        if not isinstance(actual, RecordType) or actual.fields is None or not isinstance(value, actual.cls):
            raise self._mismatch(name, kind, excerpt(value))
        fields = {
            field: self.add(f"{name}.{field}", field_type, getattr(value, field))
            for field, field_type in actual.fields.items()
        }
        return RecordType(actual.cls, fields)

    def _array_word(self, name: str, kind: Type, value: object) -> int:
        """Returns the array's number. An array that has no name yet takes the parameter's."""
        if not isinstance(value, SimArray) or value not in self._memory.arrays:
            advice = "allocate it with memory.striped(...) or another layout"
            raise self._mismatch(name, kind, f"a {type(value).__name__}; {advice}")
        element = Type.FLOAT if value.values.dtype.kind == "f" else Type.INT
        if element is not kind.element:
            raise self._mismatch(name, kind, f"an array of {value.values.dtype}")
        value.name = value.name or name
        return self._memory.arrays.index(value)

    def _number_word(self, name: str, kind: Type, value: object) -> int:
        if kind is Type.FLOAT and isinstance(value, numbers.Real):
            return to_bits(float(value))
        if isinstance(value, numbers.Integral) and MIN_INT <= int(value) <= MAX_UNSIGNED:
            return to_bits(int(value))
        raise self._mismatch(name, kind, excerpt(value))

    def _mismatch(self, name: str, kind: Type | RecordType, given: str) -> ConfigError:
        return ConfigError(f"{self._owner}: the kernel's parameter '{name}' is {kind}, but was given {given}")
