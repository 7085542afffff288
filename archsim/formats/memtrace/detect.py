"""Tells a memory trace's format from the start of its file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsim.core.arrays import Ticks
from archsim.core.errors import InputError, excerpt
from archsim.formats.memtrace import gem5
from archsim.formats.memtrace.champsim import INSTRUCTION, LAYOUTS, ChampSimScanner, likely_layouts
from archsim.formats.memtrace.formats import FORMATS, VARIANTS, Format
from archsim.formats.memtrace.record import Malformed
from archsim.formats.memtrace.text import TextScanner
from archsim.io.reading import decode_chunks

_TEXT_FORMATS = [trace_format for trace_format in FORMATS.values() if trace_format.is_text]
_LINES_AFTER_FAULT = 8  # That vote on the format of a file whose first line fits none.
_NO_FAULT = 2**63  # In place of a line's number. It compares as later than any real line.
_GEM5_ASCII_COMMAS = 3  # The fewest in a line of that format. No other format has as many.


class Head(NamedTuple):
    """The first chunk of a file."""

    data: bytes
    is_whole_file: bool

    def lines(self) -> bytes:
        """Returns the chunk as whole lines of UTF-8, leaving out a last line that the chunk's end may have cut."""
        text = "".join(decode_chunks([self.data])).replace("\N{NO-BREAK SPACE}", " ").encode()
        if not self.is_whole_file and b"\n" in text:
            text = text.rpartition(b"\n")[0]
        return text + b"\n"


class _Trial(NamedTuple):
    """The outcome of reading some lines in one format."""

    scanner: TextScanner  # It has read as far as it can.
    fault_line: int  # The first line that does not fit the format, or _NO_FAULT.


class _LineShape(NamedTuple):
    """What a line looks like, whatever its values."""

    has_commas: bool
    starts_with_digit: list[bool] | None  # For each field. None for gem5-ascii, whose fields vary.


def detect(path: str | Path, head: Head) -> Format:
    """Returns a file's format. A damaged file gets the format in which it reads furthest.

    Raises InputError if no format fits, or if several do.
    """
    if head.data.startswith(gem5.MAGIC):
        return FORMATS["gem5"]
    lines = head.lines()
    if b"\0" in head.data and _is_champsim(head.data, is_binary=b"\0" in lines):
        return _champsim_format(path, head)
    return _text_format(path, lines)


def doubt_about(chosen: Format, named_by_user: bool, head: Head) -> str | None:
    """Returns a warning if the file may well have another format, in which it would read without a fault too."""
    if chosen.name in LAYOUTS:
        likely = likely_layouts(head.data, head.is_whole_file)
        if chosen.name not in likely:
            return f"its records look like those of {likely[0]}, and are read as {chosen.name} because of --format"
    if chosen.name == "ramulator-cpu" and not named_by_user:
        as_din = _try_format(FORMATS["din"], head.lines())
        if as_din.fault_line == _NO_FAULT and not as_din.scanner.has_remarks:
            return "it is read as ramulator-cpu, but could be din with labels above 2; say which with --format"
    return None


def gem5_ascii_variant(path: str | Path, head: Head) -> Format:
    """Returns whether the lines of a gem5-ascii file end in flags and a tick, or in a tick and a pc.

    This reads the ticks both ways. Ticks never fall, and where that leaves doubt, gem5's probe always writes flags.
    If both ways give the same ticks, the result is plain gem5-ascii.
    """
    lines = head.lines()
    try:
        ticks_with_flags = TextScanner("gem5-ascii:flags", "").scan(lines)["time"]
        ticks_with_pc = TextScanner("gem5-ascii:pc", "").scan(lines)["time"]
    except Malformed:
        return FORMATS["gem5-ascii"]  # Reading the file reports the fault.
    if np.array_equal(ticks_with_flags, ticks_with_pc):
        return FORMATS["gem5-ascii"]
    if _never_falls(ticks_with_flags) and _is_constant(ticks_with_pc):
        return VARIANTS["gem5-ascii:flags"]
    if _advances(ticks_with_flags) and not _never_falls(ticks_with_pc):
        return VARIANTS["gem5-ascii:flags"]
    if _never_falls(ticks_with_pc) and not _advances(ticks_with_flags):
        return VARIANTS["gem5-ascii:pc"]
    cause = "its lines may end in flags and a tick, or in a tick and a pc; say which with --format"
    raise InputError(path, None, f"{cause} {' or '.join(VARIANTS)}")


def _never_falls(ticks: Ticks) -> bool:
    return bool((ticks[1:] >= ticks[:-1]).all())


def _is_constant(ticks: Ticks) -> bool:
    return bool((ticks == ticks[0]).all())


def _advances(ticks: Ticks) -> bool:
    """Returns whether the ticks rise at least once, and never fall."""
    return _never_falls(ticks) and not _is_constant(ticks)


def _is_champsim(data: bytes, is_binary: bool) -> bool:
    """Returns whether a file's start, which has zero bytes, is ChampSim's and not text in UTF-16.

    `is_binary` says that zeros remain after decoding it as text. A binary file that is damaged after its first
    instruction is still ChampSim's.
    """
    try:
        ChampSimScanner().scan(data)
    except Malformed as fault:
        return is_binary and fault.position > 0
    return is_binary or len(data) >= INSTRUCTION.itemsize


def _champsim_format(path: str | Path, head: Head) -> Format:
    """Returns which of ChampSim's two layouts a file has. Raises InputError if it could have either."""
    likely = likely_layouts(head.data, head.is_whole_file)
    if len(likely) > 1:
        cause = "it reads as ChampSim's 64-byte records and as its 96-byte CloudSuite records, with different meanings"
        raise InputError(path, None, f"{cause}; say which with --format {' or '.join(likely)}")
    return FORMATS[likely[0]]


def _text_format(path: str | Path, lines: bytes) -> Format:
    """Returns the text format in which the lines read furthest. Raises InputError if no single format stands out."""
    fault_lines = {candidate: _try_format(candidate, lines).fault_line for candidate in _TEXT_FORMATS}
    furthest_line = max(fault_lines.values())
    best = [candidate for candidate, line in fault_lines.items() if line == furthest_line]
    all_tie = len(best) == len(_TEXT_FORMATS)
    if len(best) > 1 and not all_tie and not _is_plain_din(lines):
        # Dinero's comments and rare labels let it read other formats' lines too, so they do not win a tie.
        best = [candidate for candidate in best if candidate.name != "din"]
    if len(best) == 1:
        return best[0]

    if not TextScanner.has_fields(lines):
        raise InputError(path, None, "the file holds no requests")
    if not all_tie:
        raise _ambiguity_error(path, best, furthest_line)
    # Every format fails at the first line that has fields.
    if b"\0" in lines:
        raise InputError(path, None, "offset 0: the file is binary, and neither a gem5 nor a champsim trace")
    if guess := _guess_despite_bad_line(lines, furthest_line):
        return guess  # Reading the file reports the line.
    text = excerpt(lines.split(b"\n")[furthest_line - 1].decode(errors="replace"))
    raise InputError(path, furthest_line, f"{text} is a line of none of the formats {', '.join(FORMATS)}")


def _ambiguity_error(path: str | Path, formats: list[Format], fault_line: int) -> InputError:
    """Returns the error for a file that reads equally far in several formats."""
    reads_as = "it reads as " + " and as ".join(candidate.name for candidate in formats)
    advice = "with different meanings; say which with --format"
    if fault_line == _NO_FAULT:
        return InputError(path, None, f"{reads_as}, {advice}")
    return InputError(path, fault_line, f"{reads_as} up to this line, which fits neither, {advice}")


def _is_plain_din(lines: bytes) -> bool:
    """Returns whether the lines, as far as they read as din, need neither its comments nor its rare labels."""
    scanner = _try_format(FORMATS["din"], lines).scanner
    return not (scanner.has_remarks or scanner.has_rare_labels)


def _try_format(candidate: Format, lines: bytes) -> _Trial:
    """Reads lines in one text format, up to the first that does not fit."""
    scanner = TextScanner(candidate.name, candidate.example)
    try:
        scanner.scan(lines)
    except Malformed as fault:
        return _Trial(scanner, fault.position)
    return _Trial(scanner, _NO_FAULT)


def _guess_despite_bad_line(lines: bytes, bad_line_number: int) -> Format | None:
    """Guesses the format of a file whose first line with fields fits none, or returns None.

    The guess is the format that most of the next lines fit. Of several, it is the one whose example has the shape of
    the bad line.
    """
    last_line_number = bad_line_number + _LINES_AFTER_FAULT
    bad_line, *next_lines = lines.split(b"\n", last_line_number)[bad_line_number - 1 : last_line_number]
    votes = {
        candidate: sum(_try_format(candidate, line + b"\n").fault_line == _NO_FAULT for line in next_lines)
        for candidate in _TEXT_FORMATS
    }
    best = [candidate for candidate, count in votes.items() if count == max(votes.values())]
    if len(best) > 1:
        best = [candidate for candidate in best if _shape_of(candidate.example.encode()) == _shape_of(bad_line)]
    return best[0] if len(best) == 1 else None


def _shape_of(line: bytes) -> _LineShape:
    """Returns a line's shape. A semicolon counts as a comma."""
    line = line.replace(b";", b",")
    if line.count(b",") >= _GEM5_ASCII_COMMAS:
        return _LineShape(has_commas=True, starts_with_digit=None)
    fields = line.replace(b",", b" ").split()
    return _LineShape(b"," in line, [field[:1].isdigit() for field in fields])
