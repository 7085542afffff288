"""Python values as JSON. A value that JSON lacks becomes an object with one key, which names its type.

For example, (1, {2}) becomes {"tuple": [1, {"set": [2]}]}. An array is stored beside the JSON, which has its key.
"""

import random
from collections import deque
from fractions import Fraction

import numpy as np

from archsim.core.errors import excerpt
from archsim.core.packet import Packet
from archsim.runtime.checkpoint.manifest import Arrays, Json
from archsim.runtime.python_model import Wire

MAX_DEPTH = 32
_CONTAINERS = {"list": list, "tuple": tuple, "deque": deque, "set": set}
_RECORDS = {"Packet": Packet, "Wire": Wire}  # These are saved field by field.


class Encoder:
    """Encodes values one after the other, and puts their arrays into `arrays`.

    An object that is reached twice, such as a request in a table and in an event, stays one object.
    """

    def __init__(self, arrays: Arrays | None = None) -> None:
        self.arrays: Arrays = {} if arrays is None else arrays
        self._numbers: dict[int, int] = {}  # Of the objects so far, by their ids.
        self._seen: list[object] = []  # This keeps those ids from being reused.

    def encode(self, value: object, name: str = "value", depth: int = 0) -> Json:
        """Returns a value as JSON, or raises TypeError. The keys of its arrays begin with `name`."""
        if depth > MAX_DEPTH:
            raise TypeError(f"it nests more than {MAX_DEPTH} deep, or holds itself")
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, (int, float, str)):
            return value
        if id(value) in self._numbers:
            return {"same": self._numbers[id(value)]}
        encoded = self._encode_object(value, name, depth + 1)
        self._numbers[id(value)] = len(self._seen)
        self._seen.append(value)
        return encoded

    def _encode_object(self, value: object, name: str, depth: int) -> dict[str, Json]:
        def encode_part(part: object) -> Json:
            return self.encode(part, name, depth)

        kind = type(value)
        if isinstance(value, Fraction):
            return {"Fraction": str(value)}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            key = f"{name}/{len(self._seen)}"
            self.arrays[key] = value
            return {"array": key}
        if type(value) is random.Random:
            return {"Random": encode_part(value.getstate())}
        if type(value) is np.random.Generator and type(value.bit_generator) is np.random.PCG64:
            return {"Generator": encode_part(value.bit_generator.state)}
        if type(value) is dict:
            return {"dict": [[encode_part(key), encode_part(item)] for key, item in value.items()]}
        if isinstance(value, (Packet, Wire)) and kind in _RECORDS.values():
            return {kind.__name__: {field: encode_part(item) for field, item in value._asdict().items()}}
        if type(value) is deque and value.maxlen is not None:
            return {"bounded deque": [value.maxlen, [encode_part(item) for item in value]]}
        if isinstance(value, (list, tuple, deque, set)) and kind in _CONTAINERS.values():
            return {kind.__name__: [encode_part(item) for item in value]}
        raise TypeError(f"{excerpt(value)} is not a number, text, array, Packet, generator or plain container")


class Decoder:
    """Decodes what one Encoder has encoded. It must be given the values in the same order."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._seen: list[object] = []

    def decode(self, value: Json) -> Json:
        """Returns the Python value that some JSON stands for."""
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "same":
            return self._seen[content]
        decoded = self._decode_object(kind, content)
        self._seen.append(decoded)
        return decoded

    def _decode_object(self, kind: str, content: Json) -> object:
        if kind == "Fraction":
            return Fraction(content)
        if kind == "array":
            return self._arrays[content]
        if kind == "Random":
            stream = random.Random()
            stream.setstate(self.decode(content))
            return stream
        if kind == "Generator":
            bits = np.random.PCG64()
            bits.state = self.decode(content)
            return np.random.Generator(bits)
        if kind == "dict":
            return {self.decode(key): self.decode(item) for key, item in content}
        if kind == "bounded deque":
            bound, items = content
            return deque(map(self.decode, items), bound)
        if kind in _RECORDS:
            return _RECORDS[kind](**{field: self.decode(item) for field, item in content.items()})
        return _CONTAINERS[kind](map(self.decode, content))
