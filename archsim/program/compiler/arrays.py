"""Compiles the accesses to an element of any kind of array: one in simulated memory, a row, or a local array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

from archsim.program.bytecode import Modify, Op
from archsim.program.compiler.ir import Builder, Record, RecordType, Register, Type
from archsim.program.rows import Matrix, Ragged, Row

MAX_LOCAL_WORDS = 64


class Element(NamedTuple):
    """One word of an array, as `array[index]` names it."""

    array: Register
    position: Register
    type: Type


def is_row(value: Register | Record | None) -> TypeGuard[Record]:
    """Returns whether a value is one row of a Matrix or a Ragged."""
    return isinstance(value, Record) and value.type.cls is Row


def has_rows(value: Register | Record) -> TypeGuard[Record]:
    """Returns whether a value is a Matrix or a Ragged."""
    return isinstance(value, Record) and value.type.cls in (Matrix, Ragged)


def field_of(record: Record, name: str) -> Register:
    """Returns a field of a Matrix, a Ragged or a Row."""
    field = record.fields[name]
    assert isinstance(field, Register)
    return field


def array_type(value: Register | Record) -> Type | None:
    """Returns Array[int] or Array[float] for a value whose elements are numbers, and otherwise None."""
    words = field_of(value, "words") if is_row(value) else value
    return words.type if isinstance(words, Register) and words.type.element else None


def make_row(words: Register, start: Register, length: Register) -> Record:
    """Returns the row that is `length` words of an array, from `start` on."""
    fields = {"words": words, "start": start, "length": length}
    return Record(RecordType(Row, {name: field.type for name, field in fields.items()}), dict(fields))


def row_of(builder: Builder, rows: Record, index: Register) -> Record:
    """Emits `rows[index]`. For a Ragged that takes two loads, which bring the thread to the row's place."""
    if rows.type.cls is Matrix:
        length = field_of(rows, "columns")
        start = builder.compute(Op.MULTIPLY, Type.INT, index, length)
    else:
        start = builder.compute(Op.LOAD, Type.INT, field_of(rows, "start"), index)
        length = builder.compute(Op.LOAD, Type.INT, field_of(rows, "length"), index)
    return make_row(field_of(rows, "words"), start, length)


def length_of(builder: Builder, value: Register | Record) -> Register:
    """Emits `len(value)`, for an array of any kind."""
    if isinstance(value, Register):
        return builder.constant(value.words) if value.words else builder.compute(Op.LENGTH, Type.INT, value)
    if value.type.cls is Ragged:
        return builder.compute(Op.LENGTH, Type.INT, field_of(value, "start"))
    return field_of(value, "rows" if value.type.cls is Matrix else "length")


def element_of(builder: Builder, array: Register | Record, index: Register) -> Element:
    """Emits the address of `array[index]`. The index of a row is checked here, and any other at its access."""
    if isinstance(array, Record):
        builder.emit(Op.CHECK_INDEX, field_of(array, "length"), index)
        index = builder.compute(Op.ADD, Type.INT, field_of(array, "start"), index)
        array = field_of(array, "words")
    assert array.type.element
    return Element(array, index, array.type.element)


def load(builder: Builder, element: Element) -> Register:
    """Emits the read of an element."""
    if element.array.words:
        return builder.compute(Op.LOCAL_LOAD, element.type, *element[:2], variant=element.array.words)
    return builder.compute(Op.LOAD, element.type, element.array, element.position)


def store(builder: Builder, element: Element, value: Register) -> None:
    """Emits the write of an element."""
    array = element.array
    if array.words and (element.type, value.type) == (Type.INT, Type.FLOAT):
        raise builder.where.error(f"the local array '{array.name}' holds ints; for floats, begin it as [0.0] * length")
    stored = builder.convert(value, element.type, f"an element of an {array.type}")
    if array.words:
        builder.emit(Op.LOCAL_STORE, array, element.position, stored, result=array, variant=array.words)
    else:
        builder.emit(Op.STORE, array, element.position, stored, variant=Modify.SET)


def fill_local(builder: Builder, array: Register, values: Sequence[Register]) -> None:
    """Emits the assignment of all of a local array's words."""
    assert array.type.element
    builder.emit(Op.MOVE, builder.convert(values[0], array.type.element, "an element"), result=array)
    for position, value in enumerate(values[1:], 1):
        store(builder, element_of(builder, array, builder.constant(position)), value)
