"""Splits a rank's file into records. A record is one protobuf message, which the file holds after its length."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from archsim.core.errors import InputError
from archsim.formats.chakra.wire import read_varint
from archsim.io.reading import read_chunks

MAX_RECORD_BYTES = 2**26
MAX_FILE_BYTES = 2**32  # Unpacked.


class StopReading(Exception):
    """Says why a file cannot be read any further. Whoever catches it adds the file and the last whole node."""


def read_records(path: Path) -> Iterator[bytes]:
    """Yields each record of a file, which may be compressed. Raises StopReading if the file is cut off or too long."""
    pending = b""  # The start of a record that has not yet come whole.
    bytes_read = 0
    try:
        for chunk in read_chunks(path):
            bytes_read += len(chunk)
            if bytes_read > MAX_FILE_BYTES:
                raise StopReading(f"the file is longer than the limit of {MAX_FILE_BYTES // 2**30} GiB")
            data = pending + chunk
            offset = 0
            while bounds := _bounds_of_record(data, offset):
                start, offset = bounds
                yield data[start:offset]
            pending = data[offset:]
    except InputError as error:
        raise StopReading(str(error).removeprefix(f"{path}: ")) from None
    if pending:
        raise StopReading(f"the file is cut off at offset {bytes_read}")


def _bounds_of_record(data: bytes, offset: int) -> tuple[int, int] | None:
    """Returns the start and the end of the record whose length is at an offset, or None if `data` ends too soon."""
    try:
        size, start = read_varint(data, offset)
    except IndexError:
        return None
    if size > MAX_RECORD_BYTES:
        raise StopReading(f"a record is over the limit of {MAX_RECORD_BYTES // 2**20} MiB; is this a Chakra trace?")
    end = start + size
    return (start, end) if end <= len(data) else None
