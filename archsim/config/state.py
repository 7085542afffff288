"""Captures all that a run has changed, as plain data and arrays, and puts it back. It knows no model."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.config.python_model import Wire
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError, excerpt
from archsim.core.files import digest
from archsim.core.packet import Packet
from archsim.core.table import Table

Arrays = dict[str, NDArray[Any]]
MAX_DEPTH = 32
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "deque": deque, "set": set, "Packet": Packet, "Wire": Wire}
_PLAIN = (int, float, str, list, tuple, deque, set, dict, np.ndarray, type(None))
_OURS = {"_name", "_parent", "_values", "_children", "_connections", "_component", "_simulation", "_debug"}


def capture(member: SimObject, arrays: Arrays) -> dict[str, Any]:
    """One object's state. Its arrays go into `arrays`, by the names that the result holds."""
    stored = {name: table.array for name, table in _tables(member)} | dict(member.state_arrays())
    names = {name: f"a{len(arrays) + number}" for number, name in enumerate(stored)}
    arrays.update({names[name]: array for name, array in stored.items()})
    attributes = {}
    for name in _declared(member):
        try:
            attributes[name] = encode(getattr(member, name), arrays)
        except (TypeError, AttributeError) as error:
            raise ConfigError(f"{member.path()}.{name} cannot be saved in a checkpoint: {error}") from None
    return {"arrays": names, "attributes": attributes}


def put_back(member: SimObject, saved: dict[str, Any], arrays: Arrays) -> None:
    """Fields are matched by name. Raises ValueError for what has no place here."""
    tables, targets = dict(_tables(member)), dict(member.state_arrays())
    for name, key in saved["arrays"].items():
        source = arrays[key]
        if name in tables and tables[name].growable:
            tables[name].resize(len(source))
        target = tables[name].array if name in tables else targets.get(name)
        if target is None or target.shape != source.shape:
            raise ValueError(f"{member.path()} has no '{name}' of the shape {source.shape}")
        for field in source.dtype.names or [...]:
            if field is not ... and field not in (target.dtype.names or ()):
                raise ValueError(f"{member.path()} has no field '{field}' in '{name}'")
            target[field] = source[field]
    for name, value in saved["attributes"].items():
        if name not in _declared(member):
            raise ValueError(f"{member.path()} does not list '{name}' in its state")
        setattr(member, name, decode(value, arrays))


def undeclared(member: SimObject) -> dict[str, str]:
    """A fingerprint of each plain attribute that is not in `state`. If one changes, it should have been."""
    skipped = {*_OURS, *_declared(member)}
    return {
        name: digest(value) for name, value in vars(member).items() if name not in skipped and isinstance(value, _PLAIN)
    }


def encode(value: Any, arrays: Arrays, depth: int = 0) -> Any:
    """As JSON, in which a container is a one-entry object that names its type. Raises TypeError."""
    if depth > MAX_DEPTH:
        raise TypeError(f"it nests more than {MAX_DEPTH} deep")
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, Fraction):
        return {"Fraction": str(value)}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[key := f"a{len(arrays)}"] = value
        return {"array": key}
    if type(value) is dict:
        return {"dict": [[encode(part, arrays, depth + 1) for part in item] for item in value.items()]}
    if type(value) in _SEQUENCES.values() and getattr(value, "maxlen", None) is None:
        return {type(value).__name__: [encode(item, arrays, depth + 1) for item in value]}
    raise TypeError(f"{excerpt(value)} is not a number, text, array or Packet, or a plain container of those")


def decode(value: Any, arrays: Arrays) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "Fraction":
        return Fraction(content)
    if kind == "array":
        return arrays[content]
    if kind == "dict":
        return {decode(key, arrays): decode(item, arrays) for key, item in content}
    return getattr(_SEQUENCES[kind], "_make", _SEQUENCES[kind])(decode(item, arrays) for item in content)


def _declared(member: SimObject) -> list[str]:
    return [name for cls in reversed(type(member).__mro__) for name in vars(cls).get("state", ())]


def _tables(member: SimObject) -> Iterator[tuple[str, Table]]:
    if member._component:
        yield from member._component.state.items()
        yield from ((f"counters{number}", table) for number, table in enumerate(member._component.counters))
