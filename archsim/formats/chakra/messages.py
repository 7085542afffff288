"""Chakra's metadata and nodes, from bytes and back."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from archsim.formats.chakra.wire import delimited, field, fixed64, read_fields, read_varints, varint

SCHEMA = "0.0.4"
BARRIER = 9
COMM_TYPES = {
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
GROUPS_NODE = "## process_group:init ##"  # PyTorch lists its process groups in the inputs of this node.

# An attribute's value is in one of these fields, and a list of such values in the next.
_DOUBLE, _INT32, _INT64, _UINT64, _BOOL, _STRING, _BYTES = 3, 7, 9, 13, 27, 29, 31
_ZIGZAG = 15, 17
_FIXED = {_DOUBLE: "<d", 5: "<f", 19: "<I", 21: "<Q", 23: "<i", 25: "<q"}
_WIDTHS = {"comm_src": _INT32, "comm_dst": _INT32, "comm_tag": _INT32, "tensor_size": _UINT64}  # Otherwise int64.
_CACHED_BYTES = 256

# The fields of a node.
_ID, _NAME, _TYPE, _CTRL_DEPS, _DATA_DEPS, _START, _DURATION, _INPUTS, _OUTPUTS, _ATTRIBUTE = range(1, 11)


class NodeType(IntEnum):
    INVALID = 0
    METADATA = 1
    LOAD = 2
    STORE = 3
    COMPUTE = 4
    SEND = 5
    RECEIVE = 6
    COLLECTIVE = 7


class Node(NamedTuple):
    id: int
    name: str
    type: int
    needs: tuple[int, ...] = ()  # Its data_deps.
    micros: int = 0
    attributes: Mapping[str, Any] = {}
    inputs: str = ""  # Read only for GROUPS_NODE.
    ctrl_deps: tuple[int, ...] = ()
    start_micros: int = 0
    unknown_fields: tuple[int, ...] = ()  # The numbers of the fields that the schema does not have.


def decode_metadata(data: bytes) -> dict[str, Any]:
    """Its attributes, and its `version`."""
    about: dict[str, Any] = {}
    for number, value in read_fields(data):
        if number <= 2:
            about.update([("version", _text(value)) if number == 1 else _attribute(value)])
    return about


def decode_node(data: bytes) -> Node:
    plain: dict[int, Any] = {_ID: 0, _NAME: b"", _TYPE: 0, _START: 0, _DURATION: 0, _INPUTS: b"", _OUTPUTS: b""}
    needs, ctrl_deps, attributes, unknown_fields = [], [], [], []
    for number, value in read_fields(data):
        if number == _ATTRIBUTE:
            attributes.append(_common_attribute(value) if len(value) < _CACHED_BYTES else _attribute(value))
        elif number == _DATA_DEPS:
            needs += read_varints(value)
        elif number == _CTRL_DEPS:
            ctrl_deps += read_varints(value)
        elif number in plain:
            if type(value) is not type(plain[number]):
                raise ValueError
            plain[number] = value
        else:
            unknown_fields.append(number)
    name = _text(plain[_NAME])
    return Node(
        id=plain[_ID],
        name=name,
        type=plain[_TYPE],
        needs=tuple(needs),
        micros=plain[_DURATION],
        attributes=dict(attributes),
        inputs=_text(dict(read_fields(plain[_INPUTS])).get(1, b"")) if GROUPS_NODE in name else "",
        ctrl_deps=tuple(ctrl_deps),
        start_micros=plain[_START],
        unknown_fields=tuple(unknown_fields),
    )


def encode_metadata(attributes: Mapping[str, Any]) -> bytes:
    """With its length in front, as in a file."""
    return delimited(b"".join([field(1, SCHEMA.encode()), *(field(2, _encoded(*pair)) for pair in attributes.items())]))


def encode_node(node: Node) -> bytes:
    """With its length in front, as in a file."""
    plain: dict[int, int | bytes] = {
        _ID: node.id,
        _NAME: node.name.encode(errors="replace"),
        _TYPE: node.type,
        _CTRL_DEPS: b"".join(map(varint, node.ctrl_deps)),
        _DATA_DEPS: b"".join(map(varint, node.needs)),
        _START: node.start_micros,
        _DURATION: node.micros,
        _INPUTS: field(1, node.inputs.encode()) if node.inputs else b"",
    }
    parts = [field(number, value) for number, value in plain.items() if value]
    return delimited(b"".join([*parts, *(field(_ATTRIBUTE, _encoded(*pair)) for pair in node.attributes.items())]))


def _text(value: Any) -> str:
    return str(value, "utf-8", "replace")


def _attribute(data: bytes) -> tuple[str, Any]:
    name, found = "", None
    for number, value in read_fields(data):
        if number == 1:
            name = _text(value)
        elif _DOUBLE <= number <= _BYTES and number % 2:
            (found,) = _values(number, value)
        elif _DOUBLE < number <= _BYTES + 1:
            found = tuple(each for _, run in read_fields(value) for each in _values(number - 1, run))
    return name, found


_common_attribute = lru_cache(2**12)(_attribute)


def _values(kind: int, value: Any) -> list[Any]:
    if kind in (_STRING, _BYTES):
        return [_text(value) if kind == _STRING else value]
    if kind in _FIXED:
        if len(value) % struct.calcsize(_FIXED[kind]):
            raise ValueError
        return [each for (each,) in struct.iter_unpack(_FIXED[kind], value)]
    numbers = read_varints(value)
    if kind in (_INT32, _INT64):
        return [each - (each >> 63 << 64) for each in numbers]
    if kind in _ZIGZAG:
        return [each >> 1 ^ -(each & 1) for each in numbers]
    return list(map(bool, numbers)) if kind == _BOOL else numbers


@lru_cache(2**12, typed=True)
def _encoded(name: str, value: Any) -> bytes:
    if isinstance(value, str):
        data = field(_STRING, value.encode(errors="replace"))
    elif isinstance(value, float):
        data = fixed64(_DOUBLE, struct.pack("<d", value))
    elif isinstance(value, tuple):
        data = field(_INT64 + 1, field(1, b"".join(map(varint, value))))
    else:
        data = field(_BOOL if isinstance(value, bool) else _WIDTHS.get(name, _INT64), value)
    return field(1, name.encode()) + data
