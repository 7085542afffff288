"""A main thread's kernel and arguments, and their translation into registers."""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

from archsim.core.errors import ConfigError, excerpt
from archsim.program.compiler.ir import Entry, RecordType, Type, to_bits
from archsim.program.compiler.source import source_of, type_of
from archsim.program.language import Kernel
from archsim.program.memory import Memory, SimArray


class Launch:
    """A main thread's kernel and arguments. It starts at place 0, unless `at` says otherwise."""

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
        self.place = 0

    def at(self, place: int) -> Launch:
        self.place = place
        return self


class Bound(NamedTuple):
    entry: Entry
    place: int
    words: list[int]


def bind(launch: Launch, memory: Memory, owner: str) -> Bound:
    """`owner` is the path for a message."""
    words: list[int] = []

    def add(name: str, kind: Type | RecordType, value: Any) -> Type | RecordType:
        """Appends the value's words, and returns its type, in which no Protocol is left."""
        given = excerpt(value)
        if isinstance(kind, RecordType):
            actual = type_of(type(value)) if kind.fields is None else kind
            if isinstance(actual, RecordType) and actual.fields is not None and isinstance(value, actual.cls):
                fields = {f: add(f"{name}.{f}", each, getattr(value, f)) for f, each in actual.fields.items()}
                return RecordType(actual.cls, fields)
        elif kind.element and isinstance(value, SimArray) and value in memory.arrays:
            given = f"an array of {value.values.dtype}"
            if (value.values.dtype.kind == "f") == (kind.element is Type.FLOAT):
                value.name = value.name or name
                words.append(memory.arrays.index(value))
                return kind
        elif kind.element:
            given = f"a {type(value).__name__}; allocate it with memory.striped(...) or another layout"
        elif kind is Type.FLOAT and isinstance(value, numbers.Real):
            words.append(to_bits(float(value)))
            return kind
        elif isinstance(value, numbers.Integral) and -(2**63) <= int(value) < 2**64:
            words.append(to_bits(int(value)))
            return kind
        raise ConfigError(f"{owner}: the kernel's parameter '{name}' is {kind}, but was given {given}")

    if launch.place not in range(memory.places):
        raise ConfigError(f"{owner}: a Launch is at a place from 0 to {memory.places - 1}, not {excerpt(launch.place)}")
    types = {name: add(name, kind, launch.arguments[name]) for name, kind in source_of(launch.main).parameters.items()}
    return Bound(Entry(launch.main, types), launch.place, words)
