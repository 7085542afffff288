"""Reads users' files as they were saved: compressed or not, in UTF-8 or UTF-16, with any line ending."""

import bz2
import codecs
import gzip
import hashlib
import io
import linecache
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from archsim.core.errors import InputError

CHUNK_BYTES = 2**18
MAX_PYTHON_BYTES = 2**22
_DECOMPRESSORS: dict[bytes, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    b"\x1f\x8b\x08": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\x00": lzma.LZMAFile,
}
_UNREAD = {b"PK\x03\x04": "a zip archive or a spreadsheet", b"\x28\xb5\x2f\xfd": "compressed with zstd"}


def is_file(path: str | Path) -> bool:
    """Whether there is something to read: a pipe counts, and a name that no file can have does not."""
    try:
        return Path(path).exists() and not Path(path).is_dir()
    except (OSError, ValueError):
        return False


def read_chunks(path: str | Path, on_share: Callable[[float], object] | None = None) -> Iterator[bytes]:
    """A file's content, decompressed if it is gzip, bzip2 or xz, whatever its name.

    `on_share` hears how much of the file has been read, unless it is a pipe.
    """
    stored = 0
    try:
        with Path(path).open("rb") as file:
            stored = os.fstat(file.fileno()).st_size if file.seekable() else 0
            start = file.peek(8)
            for magic, kind in _UNREAD.items():
                if start.startswith(magic):
                    raise InputError(path, None, f"the file is {kind}; give it plain, or in gzip, bzip2 or xz")
            opener = next((f for magic, f in _DECOMPRESSORS.items() if start.startswith(magic)), None)
            stream = opener(file) if opener else file
            while chunk := stream.read(CHUNK_BYTES):
                if on_share and stored:
                    on_share(file.tell() / stored)
                yield chunk
    except EOFError:
        raise InputError(path, None, f"the compressed file is cut off{f' at offset {stored}' * bool(stored)}") from None
    except (OSError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or f"the compressed file is damaged ({error})"
        raise InputError(path, None, cause) from None


def decode_chunks(chunks: Iterable[bytes]) -> Iterator[str]:
    """Text, with every line ending as a newline. Bytes that are not UTF-8 become U+FFFD."""
    decoder = None
    for chunk in chunks:
        if decoder is None:
            wide = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            characters = codecs.getincrementaldecoder("utf-16" if wide else "utf-8-sig")("replace")
            decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        yield decoder.decode(chunk)
    if decoder is not None:
        yield decoder.decode(b"", final=True)


def text_chunks(path: str | Path) -> Iterator[str]:
    return decode_chunks(read_chunks(path))


def whole_lines(
    path: str | Path, text: Iterable[str], max_bytes: int, lines_read: Callable[[], int]
) -> Iterator[bytes]:
    """The text in UTF-8, in pieces that end in a newline. `max_bytes` limits a line."""
    unfinished: list[bytes] = []
    for chunk in text:
        lines, newline, rest = chunk.encode().rpartition(b"\n")
        if newline:
            yield b"".join([*unfinished, lines, newline])
            unfinished.clear()
        unfinished.append(rest)
        if sum(map(len, unfinished)) > max_bytes:
            raise InputError(path, lines_read() + 1, f"the line is longer than {max_bytes >> 20} MiB")
    yield b"".join([*unfinished, b"\n"])


def read_text(path: str | Path, max_bytes: int) -> str:
    """A whole text file."""
    chunks: list[str] = []
    size = 0
    for chunk in text_chunks(path):
        size += len(chunk)
        if size > max_bytes:
            raise InputError(path, None, f"the file is larger than the limit of {max_bytes // 1024:,} KiB")
        if "\0" in chunk:
            raise InputError(path, None, "this is not a text file")
        chunks.append(chunk)
    return "".join(chunks)


def compile_python(path: Path) -> CodeType:
    """A script or a kernel file, ready for `exec`. Tracebacks and `inspect` see the text as it was read."""
    text = read_text(path, MAX_PYTHON_BYTES)
    linecache.cache[str(path)] = (len(text), None, [f"{line}\n" for line in text.split("\n")], str(path))
    try:
        return compile(text, str(path), "exec", dont_inherit=True)
    except SyntaxError as error:
        raise InputError(path, error.lineno, f"this is not valid Python: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise InputError(path, None, "it nests too deeply for Python") from None


def digest(*parts: Any) -> str:
    """A SHA-256 of arrays, and of other values as they print."""
    return hashlib.sha256(
        b"".join(p.tobytes() if hasattr(p, "tobytes") else repr(p).encode() for p in parts)
    ).hexdigest()


def file_digest(path: str | Path) -> str | None:
    """The SHA-256 of a file as it is stored. None if it is missing, or a pipe, which can be read only once."""
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb") as file:
            running = hashlib.sha256()
            while chunk := file.read(CHUNK_BYTES):
                running.update(chunk)
        return running.hexdigest()
    except (OSError, ValueError):
        return None
