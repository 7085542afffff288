"""Captures all that a run has changed, as plain data and arrays, and puts it back. It knows no model."""

from __future__ import annotations

import hashlib
import pickle
from collections import deque
from collections.abc import Iterator
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.core.packet import Packet
from archsim.core.table import Table
from archsim.runtime.checkpoint.codec import Arrays, Encoder
from archsim.runtime.python_model import Wire

_MUTABLE = (list, dict, set, deque, np.ndarray)
_OURS = {"_name", "_parent", "_values", "_children", "_connections", "_component", "_simulation", "_debug"}
_OURS |= {"_parameters", "_ports"}


def capture(member: SimObject, encoder: Encoder) -> dict[str, Any]:
    """One object's state. Its arrays go into the encoder's, by the names that the result holds."""
    arrays = encoder.arrays
    stored = {name: table.array for name, table in _tables(member)} | dict(member.state_arrays())
    names = {name: f"a{len(arrays) + number}" for number, name in enumerate(stored)}
    arrays.update({names[name]: array for name, array in stored.items()})
    attributes = {}
    for name in _declared(member):
        try:
            attributes[name] = encoder.encode(getattr(member, name))
        except (TypeError, AttributeError) as error:
            raise ConfigError(f"{member.path()}.{name} cannot be saved in a checkpoint: {error}") from None
    return {"arrays": names, "attributes": attributes}


def put_back(member: SimObject, saved: dict[str, Any], arrays: Arrays) -> None:
    """`saved` has its attributes decoded. Fields are matched by name. Raises ValueError for what has no place here."""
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
        setattr(member, name, value)


def undeclared(member: SimObject) -> dict[str, bytes]:
    """A fingerprint of each attribute that is not in `state`. If one changes, it should have been."""
    shared = {n: v for cls in type(member).__mro__[::-1] for n, v in vars(cls).items() if isinstance(v, _MUTABLE)}
    skipped = {*_OURS, *_declared(member), *(name for name in shared if name.startswith("__"))}
    return {name: _fingerprint(value) for name, value in (shared | vars(member)).items() if name not in skipped}


class _Hasher(pickle.Pickler):
    """Walks an object for its hash; no pickle is kept. archsim's own objects, and code, are left out."""

    def persistent_id(self, value: Any) -> str | None:
        ours = type(value).__module__.startswith("archsim.") and not isinstance(value, (Packet, Wire))
        return "" if ours or isinstance(value, (SimObject, type, FunctionType, ModuleType)) else None


def _fingerprint(value: Any) -> bytes:
    running = hashlib.sha256()
    hasher = _Hasher(SimpleNamespace(write=running.update), protocol=4)
    hasher.fast = True  # Its memo depends on more than the value.
    try:
        hasher.dump(value)
    except (pickle.PickleError, TypeError, ValueError, AttributeError, RecursionError):
        return repr(vars(value) if hasattr(value, "__dict__") else value).encode(errors="replace")
    return running.digest()


def _declared(member: SimObject) -> list[str]:
    return [name for cls in reversed(type(member).__mro__) for name in vars(cls).get("state", ())]


def _tables(member: SimObject) -> Iterator[tuple[str, Table]]:
    if member._component:
        yield from member._component.state.items()
        yield from ((f"counters{number}", table) for number, table in enumerate(member._component.counters))
