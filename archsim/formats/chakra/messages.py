"""Decodes and encodes Chakra's two messages: the metadata of a rank's file, and a node."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from archsim.formats.chakra.wire import (
    FieldValue,
    delimited,
    field,
    fixed64_field,
    packed_varints,
    read_fields,
    read_varints,
    require_bytes,
)

# A number, a bool, a string, bytes, a tuple of one of those, or None. A file may give any attribute any of these
# types, so whoever uses a value checks it.
AttributeValue: TypeAlias = Any
Attributes: TypeAlias = dict[str, AttributeValue]

SCHEMA = "0.0.4"
MICROS_PER_SECOND = 1e6  # Chakra counts time in whole microseconds.
BARRIER = 9
COMM_TYPES = {  # The operation that each value of a collective's comm_type stands for.
    0: "allreduce",
    1: "reduce",
    2: "allgather",
    3: "gather",
    4: "scatter",
    5: "broadcast",
    6: "alltoall",
    7: "reduce-scatter",
    8: "reduce-scatter",  # REDUCE_SCATTER_BLOCK. Every reduce-scatter here has equal blocks.
    BARRIER: "barrier",
}
GROUPS_NODE = "## process_group:init ##"  # PyTorch lists its process groups in the inputs of the node of this name.

# The numbers of the metadata's fields.
_VERSION = 1
_METADATA_ATTRIBUTE = 2

# The numbers of a node's fields.
_ID = 1
_NAME = 2
_TYPE = 3
_CTRL_DEPS = 4
_DATA_DEPS = 5
_START = 6
_DURATION = 7
_INPUTS = 8
_OUTPUTS = 9
_ATTRIBUTE = 10

_VALUES = 1  # The field that holds the content of a list, or of a node's inputs.

# The numbers of an attribute's fields. The field that holds the value tells its type, and a list of that type is in
# the field with the next number.
_ATTRIBUTE_NAME = 1
_DOUBLE = 3
_FLOAT = 5
_INT32 = 7
_INT64 = 9
_INT64_LIST = 10
_UINT64 = 13
_SINT32 = 15
_SINT64 = 17
_FIXED32 = 19
_FIXED64 = 21
_SFIXED32 = 23
_SFIXED64 = 25
_BOOL = 27
_STRING = 29
_BYTES = 31
_SINGLE_VALUE_FIELDS = frozenset(range(_DOUBLE, _BYTES + 1, 2))
_ITEM_TYPE_OF_LIST_FIELD = {number + 1: number for number in _SINGLE_VALUE_FIELDS}

_STRUCT_FORMATS = {_DOUBLE: "<d", _FLOAT: "<f", _FIXED32: "<I", _FIXED64: "<Q", _SFIXED32: "<i", _SFIXED64: "<q"}
# The types in which other tools expect these attributes. Every other integer is written as an int64.
_INTEGER_TYPES = {"comm_src": _INT32, "comm_dst": _INT32, "comm_tag": _INT32, "tensor_size": _UINT64}

# Most nodes repeat the same few attributes, so short ones are decoded and encoded once.
_CACHED_ATTRIBUTES = 2**12
_MAX_CACHED_BYTES = 256


class NodeType(IntEnum):
    """The types of node, with Chakra's numbers."""

    INVALID = 0
    METADATA = 1
    LOAD = 2
    STORE = 3
    COMPUTE = 4
    SEND = 5
    RECEIVE = 6
    COLLECTIVE = 7


COMMUNICATION_TYPES = frozenset({NodeType.SEND, NodeType.RECEIVE, NodeType.COLLECTIVE})
NO_WORK_TYPES = frozenset({NodeType.INVALID, NodeType.METADATA})


class Node(NamedTuple):
    """One operation of one rank, such as a kernel, a send or a call to a collective."""

    id: int  # Unique within its rank.
    name: str
    type: int  # A NodeType, unless the file has a number that the schema lacks.
    data_deps: tuple[int, ...] = ()  # The ids of the nodes whose results it needs.
    duration_micros: int = 0  # 0 if none was recorded.
    attributes: Mapping[str, AttributeValue] = {}
    inputs: str = ""  # Read only for GROUPS_NODE.
    ctrl_deps: tuple[int, ...] = ()  # The ids of further nodes that it follows.
    start_micros: int = 0  # 0 if none was recorded.
    unknown_fields: tuple[int, ...] = ()  # The numbers of the fields that the schema lacks.


def decode_metadata(message: bytes) -> Attributes:
    """Returns the attributes of a file's metadata, with the schema's version under the name `version`."""
    metadata: Attributes = {}
    for number, value in read_fields(message):
        if number == _VERSION:
            metadata["version"] = _decode_text(value)
        elif number == _METADATA_ATTRIBUTE:
            name, attribute = _decode_attribute(require_bytes(value))
            metadata[name] = attribute
    return metadata


def decode_node(message: bytes) -> Node:
    """Returns the node that a message describes. Raises ValueError or IndexError if the message is damaged."""
    integer_fields = {_ID: 0, _TYPE: 0, _START: 0, _DURATION: 0}
    bytes_fields = {_NAME: b"", _INPUTS: b"", _OUTPUTS: b""}
    data_deps = []
    ctrl_deps = []
    attributes = []
    unknown_fields = []
    for number, value in read_fields(message):
        if number == _ATTRIBUTE and isinstance(value, bytes):
            decode = _decode_attribute_cached if len(value) < _MAX_CACHED_BYTES else _decode_attribute
            attributes.append(decode(value))
        elif number == _DATA_DEPS:
            data_deps += read_varints(value)
        elif number == _CTRL_DEPS:
            ctrl_deps += read_varints(value)
        elif number in integer_fields and isinstance(value, int):
            integer_fields[number] = value
        elif number in bytes_fields and isinstance(value, bytes):
            bytes_fields[number] = value
        elif number > _ATTRIBUTE:
            unknown_fields.append(number)
        else:
            raise ValueError("a field has the wrong wire type")
    name = _decode_text(bytes_fields[_NAME])
    return Node(
        id=integer_fields[_ID],
        name=name,
        type=integer_fields[_TYPE],
        data_deps=tuple(data_deps),
        duration_micros=integer_fields[_DURATION],
        attributes=dict(attributes),
        inputs=_decode_inputs(bytes_fields[_INPUTS]) if GROUPS_NODE in name else "",
        ctrl_deps=tuple(ctrl_deps),
        start_micros=integer_fields[_START],
        unknown_fields=tuple(unknown_fields),
    )


def encode_metadata(attributes: Mapping[str, AttributeValue]) -> bytes:
    """Returns the metadata's message with its length in front, as it stands at the start of a file."""
    fields = [field(_VERSION, SCHEMA.encode())]
    fields += [field(_METADATA_ATTRIBUTE, _encode_attribute(name, value)) for name, value in attributes.items()]
    return delimited(b"".join(fields))


def encode_node(node: Node) -> bytes:
    """Returns a node's message with its length in front, as it stands in a file."""
    values: dict[int, FieldValue] = {
        _ID: node.id,
        _NAME: node.name.encode(errors="replace"),
        _TYPE: node.type,
        _CTRL_DEPS: packed_varints(node.ctrl_deps),
        _DATA_DEPS: packed_varints(node.data_deps),
        _START: node.start_micros,
        _DURATION: node.duration_micros,
        _INPUTS: field(_VALUES, node.inputs.encode()) if node.inputs else b"",
    }
    fields = [field(number, value) for number, value in values.items() if value]  # Protobuf leaves out defaults.
    fields += [field(_ATTRIBUTE, _encode_attribute(name, value)) for name, value in node.attributes.items()]
    return delimited(b"".join(fields))


def _decode_text(value: FieldValue) -> str:
    return require_bytes(value).decode(errors="replace")


def _decode_inputs(message: bytes) -> str:
    """Returns the text that lists the values of a node's inputs."""
    fields = dict(read_fields(message))
    return _decode_text(fields.get(_VALUES, b""))


def _decode_attribute(message: bytes) -> tuple[str, AttributeValue]:
    """Returns an attribute's name and value. A list becomes a tuple."""
    name = ""
    decoded = None
    for number, value in read_fields(message):
        if number == _ATTRIBUTE_NAME:
            name = _decode_text(value)
        elif number in _SINGLE_VALUE_FIELDS:
            (decoded,) = _decode_values(number, value)
        elif number in _ITEM_TYPE_OF_LIST_FIELD:
            items = []
            for _, run in read_fields(require_bytes(value)):
                items += _decode_values(_ITEM_TYPE_OF_LIST_FIELD[number], run)
            decoded = tuple(items)
    return name, decoded


_decode_attribute_cached = lru_cache(_CACHED_ATTRIBUTES)(_decode_attribute)


def _decode_values(value_type: int, value: FieldValue) -> list[AttributeValue]:
    """Returns the values of one type in a field, which holds a single value or a packed run of numbers."""
    if value_type == _STRING:
        return [_decode_text(value)]
    if value_type == _BYTES:
        return [value]
    if value_type in _STRUCT_FORMATS:
        data = require_bytes(value)
        if len(data) % struct.calcsize(_STRUCT_FORMATS[value_type]):
            raise ValueError("a number is cut off")
        return [number for (number,) in struct.iter_unpack(_STRUCT_FORMATS[value_type], data)]
    integers = read_varints(value)
    if value_type in (_INT32, _INT64):  # Two's complement, in 64 bits for both.
        return [integer - 2**64 if integer >= 2**63 else integer for integer in integers]
    if value_type in (_SINT32, _SINT64):  # Zigzag: 0, 1, 2, 3 stand for 0, -1, 1, -2.
        return [-(integer + 1) // 2 if integer % 2 else integer // 2 for integer in integers]
    if value_type == _BOOL:
        return [bool(integer) for integer in integers]
    return integers


@lru_cache(_CACHED_ATTRIBUTES, typed=True)
def _encode_attribute(name: str, value: str | float | tuple[int, ...]) -> bytes:
    """Returns an attribute's message. The value's Python type picks the field that holds it."""
    if isinstance(value, str):
        value_field = field(_STRING, value.encode(errors="replace"))
    elif isinstance(value, float):
        value_field = fixed64_field(_DOUBLE, struct.pack("<d", value))
    elif isinstance(value, tuple):
        value_field = field(_INT64_LIST, field(_VALUES, packed_varints(value)))
    elif isinstance(value, bool):
        value_field = field(_BOOL, value)
    else:
        value_field = field(_INTEGER_TYPES.get(name, _INT64), value)
    return field(_ATTRIBUTE_NAME, name.encode()) + value_field
