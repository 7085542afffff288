"""As much of protobuf's wire format as Chakra uses. Bytes that break the format raise ValueError or IndexError.

A message is a sequence of fields. A field is a key, which holds the field's number and wire type, and then a value.
A varint holds an integer in seven bits per byte, lowest first, with the top bit set in every byte but the last.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

FieldValue: TypeAlias = int | bytes  # An int for a varint, and bytes for every other wire type.

# The wire types, which are the lowest three bits of a key.
_VARINT = 0
_FIXED64 = 1
_DELIMITED = 2
_FIXED32 = 5
_WIRE_TYPES = 8
_FIXED_BYTES = {_FIXED64: 8, _FIXED32: 4}

_VALUE_BITS = 0x7F  # Of one byte of a varint.
_MORE_BYTES_BIT = 0x80
_SHIFTS = range(0, 64, 7)  # The place of each byte of the longest varint.
_UINT64_MASK = 2**64 - 1


def read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Returns the unsigned integer that starts at an offset, and the offset after its last byte."""
    value = 0
    for shift in _SHIFTS:
        byte = data[offset]
        offset += 1
        value |= (byte & _VALUE_BITS) << shift
        if byte < _MORE_BYTES_BIT:
            return value & _UINT64_MASK, offset
    raise ValueError("a varint is longer than 64 bits")


def read_varints(value: FieldValue) -> list[int]:
    """Returns the integers in one occurrence of a repeated field, which holds either one or a packed run."""
    if isinstance(value, int):
        return [value]
    integers = []
    offset = 0
    while offset < len(value):
        integer, offset = read_varint(value, offset)
        integers.append(integer)
    return integers


def read_fields(message: bytes) -> Iterator[tuple[int, FieldValue]]:
    """Yields the number and the value of each field of a message."""
    offset = 0
    while offset < len(message):
        key, offset = read_varint(message, offset)
        number, wire_type = divmod(key, _WIRE_TYPES)
        if number == 0:
            raise ValueError("a field has the number 0")
        if wire_type == _VARINT:
            value, offset = read_varint(message, offset)
            yield number, value
            continue
        if wire_type == _DELIMITED:
            size, offset = read_varint(message, offset)
        elif wire_type in _FIXED_BYTES:
            size = _FIXED_BYTES[wire_type]
        else:
            raise ValueError("a field has an unknown wire type")
        end = offset + size
        if end > len(message):
            raise ValueError("a field runs past the end of its message")
        yield number, message[offset:end]
        offset = end


def require_bytes(value: FieldValue) -> bytes:
    """Returns the value of a field that must not be a varint, such as a string or a nested message."""
    if isinstance(value, int):
        raise ValueError("a field has the wrong wire type")
    return value


def varint(value: int) -> bytes:
    """Encodes an integer as a varint. A negative integer is written in two's complement, in 64 bits."""
    value &= _UINT64_MASK
    data = bytearray()
    while value > _VALUE_BITS:
        data.append(value & _VALUE_BITS | _MORE_BYTES_BIT)
        value >>= 7
    data.append(value)
    return bytes(data)


def packed_varints(values: tuple[int, ...]) -> bytes:
    """Encodes integers as the value of a packed repeated field."""
    return b"".join(map(varint, values))


def delimited(data: bytes) -> bytes:
    """Returns the bytes with their length in front."""
    return varint(len(data)) + data


def field(number: int, value: FieldValue) -> bytes:
    """Encodes one field: an int as a varint, and bytes with their length."""
    if isinstance(value, int):
        return varint(number * _WIRE_TYPES + _VARINT) + varint(value)
    return varint(number * _WIRE_TYPES + _DELIMITED) + delimited(value)


def fixed64_field(number: int, value: bytes) -> bytes:
    """Encodes one field of eight bytes, such as a double."""
    return varint(number * _WIRE_TYPES + _FIXED64) + value
