"""Writes a memory trace in another format."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from archsim.core.errors import InputError, UserError
from archsim.formats.memtrace.reader import TraceReader
from archsim.formats.memtrace.record import Kind
from archsim.formats.memtrace.writer import TraceEncoder
from archsim.io.guard import same_file
from archsim.io.staging import new_file


class TraceOptions(NamedTuple):
    """What the user says about a memory trace that its file does not say."""

    format: str | None
    request_size: int | None  # Bytes, for a format without sizes.
    cycle: Fraction | None  # Seconds, for a format that counts cycles.


class Conversion(NamedTuple):
    """What a conversion did."""

    source_format: str
    requests: int
    lost: list[str]  # What the trace has and the output's format cannot hold.


def convert_trace(source: str, options: TraceOptions, output: Path, output_format: str) -> Conversion:
    """Writes a trace in another format, compressed if the output's name ends in .gz, .bz2 or .xz."""
    cycle_is_the_outputs = output_format == "dramsim3"
    reader = TraceReader(source, options.format, options.request_size, None if cycle_is_the_outputs else options.cycle)
    if cycle_is_the_outputs and options.cycle and reader.format.counts_cycles:
        raise UserError("--trace-clock could be the input's or the output's; convert to gem5 first")
    if same_file(output, source):
        raise UserError(f"{output} is the trace itself; give the output another name")
    encoder = TraceEncoder(output_format, reader.unit, options.cycle)
    requests = 0
    with new_file(output, "the converted trace") as staged, _open_for_writing(staged, output.suffix) as file:
        file.write(encoder.start(Path(source).name))
        for records in reader:
            try:
                file.write(encoder.encode(records))
            except ValueError as error:
                raise InputError(source, None, f"it cannot be written as {output_format}: {error}") from None
            requests += int((records["kind"] != Kind.NO_DATA).sum())
    return Conversion(reader.format.name, requests, list(encoder.lost))


def _open_for_writing(path: Path, suffix: str) -> io.BufferedIOBase:
    """Opens a file with the compression that the suffix asks for, if any."""
    match suffix.lower():
        case ".gz":
            return gzip.GzipFile(path, "wb", compresslevel=6, mtime=0)
        case ".bz2":
            return bz2.open(path, "wb")
        case ".xz":
            return lzma.open(path, "wb", preset=1)
    return path.open("wb")
