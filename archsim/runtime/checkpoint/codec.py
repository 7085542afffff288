"""A Python model's state as JSON. What JSON lacks is an object whose first key names the type."""

import random
from collections import deque
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsim.core.errors import excerpt
from archsim.core.packet import Packet
from archsim.runtime.python_model import Wire

Arrays = dict[str, NDArray[Any]]
MAX_DEPTH = 32
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "deque": deque, "set": set, "Packet": Packet, "Wire": Wire}


class Encoder:
    """An object that is reached twice, such as a request in a table and in an event, stays one object."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._numbers: dict[int, int] = {}
        self._seen: list[Any] = []  # Keeps their ids from being reused.

    def encode(self, value: Any, depth: int = 0) -> Any:
        """Raises TypeError."""
        if depth > MAX_DEPTH:
            raise TypeError(f"it nests more than {MAX_DEPTH} deep, or holds itself")
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, (int, float, str)):
            return value
        if id(value) in self._numbers:
            return {"same": self._numbers[id(value)]}
        encoded = self._content(value, depth + 1)
        self._numbers[id(value)] = len(self._seen)
        self._seen.append(value)
        return encoded

    def _content(self, value: Any, depth: int) -> dict[str, Any]:
        if isinstance(value, Fraction):
            return {"Fraction": str(value)}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.arrays[key := f"a{len(self.arrays)}"] = value
            return {"array": key}
        if type(value) is random.Random:
            return {"Random": self.encode(value.getstate(), depth)}
        if type(value) is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
            return {"Generator": self.encode(value.bit_generator.state, depth)}
        if type(value) is dict:
            return {"dict": [[self.encode(part, depth) for part in item] for item in value.items()]}
        if type(value) in _SEQUENCES.values() and getattr(value, "maxlen", None) is None:
            return {type(value).__name__: [self.encode(item, depth) for item in value]}
        raise TypeError(f"{excerpt(value)} is not a number, text, array, Packet, generator or plain container")


class Decoder:
    """It must be given the values in the order in which they were encoded."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._seen: list[Any] = []

    def decode(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "same":
            return self._seen[content]
        decoded = self._content(kind, content)
        self._seen.append(decoded)
        return decoded

    def _content(self, kind: str, content: Any) -> Any:
        if kind == "Fraction":
            return Fraction(content)
        if kind == "array":
            return self._arrays[content]
        if kind == "Random":
            (stream := random.Random()).setstate(self.decode(content))
            return stream
        if kind == "Generator":
            (bits := np.random.PCG64()).state = self.decode(content)
            return np.random.Generator(bits)
        if kind == "dict":
            return {self.decode(key): self.decode(item) for key, item in content}
        return getattr(_SEQUENCES[kind], "_make", _SEQUENCES[kind])(map(self.decode, content))
