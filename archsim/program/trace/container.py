"""The frame around a program trace's blocks: the first line, and the description at the end.

A file has, in order: the first line; the blocks of steps (blocks.pxd); an index, with the offset of each thread's
first block; the description, as compressed JSON; and a tail that gives the description's size.
"""

import json
import os
import struct
import zlib
from pathlib import Path
from typing import Any, TypeAlias

from archsim.core.errors import InputError
from archsim.formats.own_traces import PROGRAM_TRACE_MAGIC, is_program_trace

VERSION = 1
FIRST_LINE = PROGRAM_TRACE_MAGIC + b"%d\n" % VERSION
MAX_DESCRIPTION_BYTES = 2**28
_TAIL = struct.Struct("<Q8s")  # The size of the compressed description, and _END.
_END = b"archsim\n"
_MAX_FIRST_LINE_BYTES = 64

Description: TypeAlias = dict[str, Any]  # Parsed JSON. docs/program-traces.md lists its keys.


def ending(description: Description) -> bytes:
    """Returns the last bytes of a trace: its compressed description, and the tail."""
    packed = zlib.compress(json.dumps(description, separators=(",", ":")).encode())
    return packed + _TAIL.pack(len(packed), _END)


def read_description(path: str | Path) -> Description:
    """Returns a trace's description, or raises InputError if the file is not a whole trace of this version."""
    if not is_program_trace(path):
        raise InputError(path, None, "this is not a program trace in a regular file; --trace-out writes one")
    with Path(path).open("rb") as file:
        line = file.readline(_MAX_FIRST_LINE_BYTES)
        size = file.seek(0, os.SEEK_END)
        if not line.startswith(PROGRAM_TRACE_MAGIC):
            raise InputError(path, None, "a program trace is read out of order, so decompress it first")
        if line.rstrip() != FIRST_LINE.rstrip():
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
