"""Reads a memory trace a chunk at a time, so that its length costs no memory."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archsim.core.errors import InputError
from archsim.formats.memtrace import gem5
from archsim.formats.memtrace.champsim import ChampSimScanner
from archsim.formats.memtrace.detect import detect, doubt_about, with_columns_known
from archsim.formats.memtrace.formats import NAMED
from archsim.formats.memtrace.record import Kind, Malformed
from archsim.formats.memtrace.text import TextScanner
from archsim.io.reading import decode_chunks, read_chunks, whole_lines

MAX_LINE_BYTES = 2**20
Records = NDArray[np.void]


class TraceReader:
    """An iterator over arrays of records, none of them empty. The file is read once, so it may be a pipe.

    `block` and `cycle` take the place of the format's own, and are refused where it has sizes, or no cycles.

    Whatever the file asks for and the records cannot express is named once on standard error, when it is first read,
    and is kept in `warnings`.
    """

    def __init__(
        self, path: str | Path, name: str | None = None, block: int | None = None, cycle: Fraction | None = None
    ) -> None:
        self.path = path
        self.share_read: float | None = None
        self.warnings: list[str] = []
        self.has_fetches = False  # So far.
        chunks = read_chunks(path, lambda share: setattr(self, "share_read", share))
        first = list(islice(chunks, 2))
        if not first:
            raise InputError(path, None, "the file is empty")
        self._head = first[0], len(first) == 1
        self.format = NAMED[name] if name else detect(path, *self._head)
        if self.format.name == "gem5-ascii":
            self.format = with_columns_known(path, *self._head)
        if block and not self.format.block:
            raise InputError(path, None, f"a request size does not apply: a {self.format.name} trace has its own")
        if cycle and not self.format.counts_cycles:
            raise InputError(path, None, f"a trace clock does not apply: a {self.format.name} trace counts no cycles")
        self.block = block or self.format.block
        self.unit = cycle or self.format.unit
        self._named = name is not None
        batches = self._batches(chain(first, chunks))
        opening = next(batches, None)  # Now, so that most mistakes are found before anything runs.
        if opening is None:
            raise InputError(path, None, "the file holds no requests")
        self.first_time = int(opening["time"][0])
        self._rest = chain([opening], batches)
        if doubt := doubt_about(self.format, self._named, *self._head):
            self._warn(f"{path}: {doubt}")

    def __iter__(self) -> Iterator[Records]:
        return self._rest

    def _batches(self, chunks: Iterator[bytes]) -> Iterator[Records]:
        try:
            for records in self._text(chunks) if self.format.example else self._binary(chunks):
                if self.block:
                    records["address"] &= np.uint64(2**64 - self.block)
                    records["size"] = self.block
                if self.format.marks_fetches and not self.has_fetches:
                    self.has_fetches = bool((records["kind"] == Kind.FETCH).any())
                if len(records):
                    yield records
        except Malformed as fault:
            raise InputError(self._place(fault.position), None, f"{fault}{self._hint()}") from None

    def _text(self, chunks: Iterator[bytes]) -> Iterator[Records]:
        scanner = TextScanner(self.format.name, self.format.example)
        spaced = (text.replace("\N{NO-BREAK SPACE}", " ") for text in decode_chunks(chunks))
        for lines in whole_lines(self.path, spaced, MAX_LINE_BYTES, lambda: scanner.line):
            records = scanner.scan(lines)
            self._report(scanner.caveats)
            yield records

    def _binary(self, chunks: Iterator[bytes]) -> Iterator[Records]:
        scanner = gem5.Gem5Scanner() if self.format.name == "gem5" else ChampSimScanner(self.format.name)
        if isinstance(scanner, gem5.Gem5Scanner):
            if not self._head[0].startswith(gem5.MAGIC):
                raise Malformed(0, "the file does not start with the bytes 'gem5'")
            chunks = chain([next(chunks).removeprefix(gem5.MAGIC)], chunks)
        for chunk in chunks:
            records = scanner.scan(chunk)
            self._report(scanner.caveats)
            if isinstance(scanner, gem5.Gem5Scanner) and scanner.ticks_per_second:
                self.unit = Fraction(1, scanner.ticks_per_second)
            yield records
        if scanner.rest:
            raise Malformed(scanner.offset, f"the file is cut off, {len(scanner.rest)} bytes into a record")

    def _place(self, position: int) -> str:
        """A position is a line of a text file, or an offset in a binary one."""
        return f"{self.path}:{position}" if self.format.example else f"{self.path}: offset {position}"

    def _report(self, caveats: Mapping[str, int]) -> None:
        for caveat, position in caveats.items():
            self._warn(f"{self._place(position)}: {caveat}")

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            print(f"archsim: warning: {warning}", file=sys.stderr)

    def _hint(self) -> str:
        with suppress(InputError):
            found = detect(self.path, *self._head).name
            if not self.format.name.startswith(found + ":") and found != self.format.name:
                return f"; it looks like {found}, not {self.format.name}"
        return "" if self._named else f" (read as {self.format.name})"
