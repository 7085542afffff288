"""Reads a memory trace a chunk at a time, so that its length costs no memory."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np

from archsim.core.arrays import Rows
from archsim.core.errors import InputError
from archsim.formats.memtrace import gem5
from archsim.formats.memtrace.champsim import ChampSimScanner
from archsim.formats.memtrace.detect import Head, detect, doubt_about, gem5_ascii_variant
from archsim.formats.memtrace.formats import NAMED
from archsim.formats.memtrace.record import Kind, Malformed
from archsim.formats.memtrace.text import TextScanner
from archsim.io.reading import decode_chunks, read_chunks, whole_lines

MAX_LINE_BYTES = 2**20
Records: TypeAlias = Rows  # An array of RECORD.


class TraceReader:
    """Iterates over a memory trace in arrays of records, none of them empty. It reads the file once, so a pipe works.

    `name` is the format's, and is detected if None. `block` is the bytes per request, a power of two, for a format
    that has no sizes. `cycle` is the seconds per cycle, for a format that counts cycles. With `numbered`, the times of
    a format that counts instructions are the instructions before each record.

    Whatever the file asks for and the records cannot express is named once on standard error, when it is first read,
    and is kept in `warnings`.
    """

    def __init__(
        self,
        path: str | Path,
        name: str | None = None,
        block: int | None = None,
        cycle: Fraction | None = None,
        numbered: bool = False,
    ) -> None:
        self.path = path
        self.share_read: float | None = None  # Of the file's bytes so far. None for a pipe.
        self.warnings: list[str] = []
        self.has_fetches = False  # Whether any record so far is an instruction fetch.
        self._named_by_user = name is not None
        self._numbered = numbered
        self._champsim: ChampSimScanner | None = None

        chunks = read_chunks(path, self._set_share_read)
        first_chunks = list(islice(chunks, 2))  # A second one shows that the first is not the whole file.
        if not first_chunks:
            raise InputError(path, None, "the file is empty")
        self._head = Head(first_chunks[0], is_whole_file=len(first_chunks) == 1)
        self.format = NAMED[name] if name else detect(path, self._head)
        if self.format.name == "gem5-ascii":
            self.format = gem5_ascii_variant(path, self._head)

        if block and not self.format.block:
            raise InputError(path, None, f"a request size does not apply: a {self.format.name} trace has its own")
        if cycle and not self.format.counts_cycles:
            raise InputError(path, None, f"a trace clock does not apply: a {self.format.name} trace counts no cycles")
        self.block = block or self.format.block
        self.unit = cycle or self.format.unit  # Seconds per unit of the records' times. None if they have no times.

        batches = self._read_batches(chain(first_chunks, chunks))
        first_batch = next(batches, None)  # Read now, so that most mistakes are found before anything runs.
        if first_batch is None:
            raise InputError(path, None, "the file holds no requests")
        self.first_time = int(first_batch["time"][0])
        self._batches = chain([first_batch], batches)
        if doubt := doubt_about(self.format, self._named_by_user, self._head):
            self._warn_once(f"{path}: {doubt}")

    def __iter__(self) -> Iterator[Records]:
        return self._batches

    def instructions_read(self) -> int:
        """Returns the instructions so far, if the format has instructions that no record shows, and otherwise 0."""
        return self._champsim.instructions if self._champsim else 0

    def _set_share_read(self, share: float) -> None:
        self.share_read = share

    def _read_batches(self, chunks: Iterator[bytes]) -> Iterator[Records]:
        """Yields the records of each chunk that has any, with the sizes filled in where the format has none."""
        try:
            for records in self._scan(chunks):
                if self.block:
                    alignment_mask = np.uint64(2**64 - self.block)
                    records["address"] &= alignment_mask
                    records["size"] = self.block
                if self.format.marks_fetches and not self.has_fetches:
                    self.has_fetches = bool((records["kind"] == Kind.FETCH).any())
                if len(records):
                    yield records
        except Malformed as fault:
            raise InputError(self._place(fault.position), None, f"{fault}{self._hint_about_format()}") from None

    def _scan(self, chunks: Iterator[bytes]) -> Iterator[Records]:
        """Passes the chunks through the scanner of the file's format."""
        if self.format.is_text:
            return self._scan_text(chunks)
        if self.format.name == "gem5":
            return self._scan_gem5(chunks)
        self._champsim = ChampSimScanner(self.format.name, self._numbered)
        return self._scan_binary(self._champsim, chunks)

    def _scan_text(self, chunks: Iterator[bytes]) -> Iterator[Records]:
        """Yields the records of a text format, regrouping the chunks into whole lines."""
        scanner = TextScanner(self.format.name, self.format.example)
        texts = (text.replace("\N{NO-BREAK SPACE}", " ") for text in decode_chunks(chunks))
        for lines in whole_lines(self.path, texts, MAX_LINE_BYTES, lambda: scanner.line):
            records = scanner.scan(lines)
            self._warn_of_caveats(scanner.caveats)
            yield records

    def _scan_gem5(self, chunks: Iterator[bytes]) -> Iterator[Records]:
        """Yields the records of gem5's binary format, and takes the unit of time from the file's header."""
        if not self._head.data.startswith(gem5.MAGIC):
            raise Malformed(0, "the file does not start with the bytes 'gem5'")
        after_magic = chain([next(chunks).removeprefix(gem5.MAGIC)], chunks)
        scanner = gem5.Gem5Scanner()
        for records in self._scan_binary(scanner, after_magic):
            if scanner.ticks_per_second:
                self.unit = Fraction(1, scanner.ticks_per_second)
            yield records

    def _scan_binary(self, scanner: gem5.Gem5Scanner | ChampSimScanner, chunks: Iterator[bytes]) -> Iterator[Records]:
        """Yields the records of each chunk of a binary format. Raises Malformed if the file ends inside a record."""
        for chunk in chunks:
            records = scanner.scan(chunk)
            self._warn_of_caveats(scanner.caveats)
            yield records
        if scanner.rest:
            raise Malformed(scanner.offset, f"the file is cut off, {len(scanner.rest)} bytes into a record")

    def _place(self, position: int) -> str:
        """Returns how a message names a position, which is a line of a text file or an offset in a binary one."""
        return f"{self.path}:{position}" if self.format.is_text else f"{self.path}: offset {position}"

    def _warn_of_caveats(self, caveats: Mapping[str, int]) -> None:
        """Warns of each of a scanner's caveats, at the position where it was first found."""
        for caveat, position in caveats.items():
            self._warn_once(f"{self._place(position)}: {caveat}")

    def _warn_once(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            print(f"archsim: warning: {warning}", file=sys.stderr)

    def _hint_about_format(self) -> str:
        """Returns the end of a fault's message: which format the file looks like, or which one it was read as."""
        with suppress(InputError):
            detected = detect(self.path, self._head).name
            without_variant = self.format.name.partition(":")[0]
            if detected != without_variant:
                return f"; it looks like {detected}, not {self.format.name}"
        return "" if self._named_by_user else f" (read as {self.format.name})"
