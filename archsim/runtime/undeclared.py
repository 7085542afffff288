"""Notices an attribute that changes during a run but is not listed in `state`, since a checkpoint would lose it."""

from __future__ import annotations

import hashlib
import pickle
from collections import deque
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np

from archsim.config.simobject import SimObject
from archsim.core.packet import Packet
from archsim.runtime.python_model import Wire

_MUTABLE = (list, dict, set, deque, np.ndarray)
_BOOKKEEPING = {
    *("_name", "_parent", "_values", "_children", "_connections", "_parameters", "_ports"),
    *("_component", "_simulation", "_debug", "_offer", "_saved_digests", "_read_saved_cargo", "_statistic_counts"),
}


def declared_state(member: SimObject) -> list[str]:
    """Returns the attributes that the object's class and its bases list in `state`."""
    names = (name for cls in reversed(type(member).__mro__) for name in vars(cls).get("state", ()))
    return list(dict.fromkeys(names))


def fingerprints(member: SimObject) -> dict[str, bytes]:
    """Returns a fingerprint of each attribute that is not in `state`, and of each container that its class shares."""
    attributes = {
        name: value
        for cls in reversed(type(member).__mro__)
        for name, value in vars(cls).items()
        if isinstance(value, _MUTABLE) and not name.startswith("__")
    }
    attributes.update(vars(member))
    skipped = {*_BOOKKEEPING, *declared_state(member)}
    return {name: _fingerprint(value) for name, value in attributes.items() if name not in skipped}


class _Hasher(pickle.Pickler):
    """Walks an object for its hash; no pickle is kept. archsim's own objects, and code, are left out."""

    def persistent_id(self, value: object) -> str | None:
        ours = type(value).__module__.startswith("archsim.") and not isinstance(value, (Packet, Wire))
        return "" if ours or isinstance(value, (SimObject, type, FunctionType, ModuleType)) else None


def _fingerprint(value: object) -> bytes:
    running = hashlib.sha256()
    hasher = _Hasher(SimpleNamespace(write=running.update), protocol=4)
    hasher.fast = True  # Its memo depends on more than the value.
    try:
        hasher.dump(value)
    except (pickle.PickleError, TypeError, ValueError, AttributeError, RecursionError):
        return repr(vars(value) if hasattr(value, "__dict__") else value).encode(errors="replace")
    return running.digest()
