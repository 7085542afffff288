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

from archsim.core.errors import InputError

CHUNK_BYTES = 2**18
MAX_PYTHON_BYTES = 2**22
# Both tables are keyed by the bytes with which such a file starts.
_DECOMPRESSORS: dict[bytes, Callable[[io.BufferedReader], io.BufferedIOBase]] = {
    b"\x1f\x8b\x08": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\x00": lzma.LZMAFile,
}
_UNSUPPORTED = {b"PK\x03\x04": "a zip archive or a spreadsheet", b"\x28\xb5\x2f\xfd": "compressed with zstd"}


def is_file(path: str | Path) -> bool:
    """Returns whether there is something to read at a path. A pipe counts, and an impossible name does not."""
    try:
        return Path(path).exists() and not Path(path).is_dir()
    except (OSError, ValueError):
        return False


def read_chunks(path: str | Path, on_share: Callable[[float], object] | None = None) -> Iterator[bytes]:
    """Yields a file's content in chunks, decompressed if it is gzip, bzip2 or xz, whatever its name.

    `on_share` is called with the share of the file that has been read, unless the file is a pipe.
    """
    stored_bytes = 0  # It stays 0 for a pipe.
    try:
        with Path(path).open("rb") as file:
            if file.seekable():
                stored_bytes = os.fstat(file.fileno()).st_size
            stream = _decompressed(path, file)
            while chunk := stream.read(CHUNK_BYTES):
                if on_share and stored_bytes:
                    on_share(file.tell() / stored_bytes)
                yield chunk
    except EOFError:
        where = f" at offset {stored_bytes}" if stored_bytes else ""
        raise InputError(path, None, f"the compressed file is cut off{where}") from None
    except (OSError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or f"the compressed file is damaged ({error})"
        raise InputError(path, None, cause) from None


def _decompressed(path: str | Path, file: io.BufferedReader) -> io.BufferedIOBase:
    """Returns a stream of an open file's content, with the decompressor that its first bytes call for, if any."""
    start = file.peek(8)
    for magic, kind in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise InputError(path, None, f"the file is {kind}; give it plain, or in gzip, bzip2 or xz")
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return decompressor(file)
    return file


def decode_chunks(chunks: Iterable[bytes]) -> Iterator[str]:
    """Yields the text of UTF-8 or UTF-16 chunks, with each line ending as a newline. Bad bytes become U+FFFD."""
    decoder = None
    for chunk in chunks:
        if decoder is None:
            is_utf16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            characters = codecs.getincrementaldecoder("utf-16" if is_utf16 else "utf-8-sig")("replace")
            decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        yield decoder.decode(chunk)
    if decoder is not None:
        yield decoder.decode(b"", final=True)


def text_chunks(path: str | Path) -> Iterator[str]:
    """Yields a file's text in chunks, decompressed and decoded."""
    return decode_chunks(read_chunks(path))


def whole_lines(
    path: str | Path, text: Iterable[str], max_bytes: int, lines_read: Callable[[], int]
) -> Iterator[bytes]:
    """Yields the text as UTF-8, in pieces that each end in a newline, for a scanner that takes only whole lines.

    It refuses a line of more than `max_bytes`. For that message, `lines_read` returns the lines scanned so far.
    """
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
    """Returns the whole text of a file. Refuses a binary file, and one that is larger than `max_bytes`."""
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
    """Returns a script or a kernel file, compiled for `exec`. Tracebacks and `inspect` see the text as it was read."""
    text = read_text(path, MAX_PYTHON_BYTES)
    linecache.cache[str(path)] = (len(text), None, [f"{line}\n" for line in text.split("\n")], str(path))
    try:
        return compile(text, str(path), "exec", dont_inherit=True)
    except SyntaxError as error:
        raise InputError(path, error.lineno, f"this is not valid Python: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise InputError(path, None, "it nests too deeply for Python") from None


def digest(*parts: object) -> str:
    """Returns one SHA-256 of all the parts. An array counts by its bytes, and any other value by its `repr`."""
    encoded = (part.tobytes() if hasattr(part, "tobytes") else repr(part).encode() for part in parts)
    return hashlib.sha256(b"".join(encoded)).hexdigest()


def file_digest(path: str | Path) -> str | None:
    """Returns the SHA-256 of a file as it is stored, or None if it is missing or is a pipe, which can be read once."""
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
