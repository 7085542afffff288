"""The ends of a program trace: its first line, and the description that follows the blocks."""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any

from archsim.core.errors import InputError
from archsim.io.reading import read_chunks

MAGIC = b"archsim program trace "
VERSION = 1
FIRST_LINE = MAGIC + b"%d\n" % VERSION
MAX_DESCRIPTION_BYTES = 2**28
_TAIL = struct.Struct("<Q8s")  # The size of the compressed description, and _END.
_END = b"archsim\n"


def is_program_trace(path: str | Path) -> bool:
    """A pipe is not: it cannot be read out of order, and a look would consume it."""
    try:
        return os.path.isfile(path) and next(read_chunks(path), b"").startswith(MAGIC)  # noqa: PTH113 (takes any text)
    except InputError:
        return False


def ending(description: dict[str, Any]) -> bytes:
    packed = zlib.compress(json.dumps(description, separators=(",", ":")).encode())
    return packed + _TAIL.pack(len(packed), _END)


def read_description(path: str | Path) -> dict[str, Any]:
    if not is_program_trace(path):
        raise InputError(path, None, "this is not a program trace in a regular file; --trace-out writes one")
    with Path(path).open("rb") as file:
        line, size = file.readline(64), file.seek(0, os.SEEK_END)
        if not line.startswith(MAGIC):
            raise InputError(path, None, "a program trace is read out of order, so decompress it first")
        if line != FIRST_LINE and line.rstrip() != FIRST_LINE.rstrip():
            raise InputError(path, None, f"this release reads version {VERSION} of program traces")
        file.seek(max(0, size - _TAIL.size))
        length, end = _TAIL.unpack(file.read().rjust(_TAIL.size))
        if end != _END or line != FIRST_LINE or length > size - _TAIL.size:
            raise InputError(path, None, f"offset {size}: the file is cut off, or was copied as text")
        start = file.seek(size - _TAIL.size - length)
        try:
            text = zlib.decompressobj().decompress(file.read(min(length, MAX_DESCRIPTION_BYTES)), MAX_DESCRIPTION_BYTES)
            return dict(json.loads(text))
        except (zlib.error, ValueError, TypeError, RecursionError):
            raise InputError(path, None, f"offset {start}: the trace's description is damaged") from None
