"""Tells a trace's format from its first chunk."""

from pathlib import Path

import numpy as np

from archsim.core.errors import InputError, excerpt
from archsim.formats.memtrace import gem5
from archsim.formats.memtrace.champsim import INSTRUCTION, LAYOUTS, ChampSimScanner, likely_layouts
from archsim.formats.memtrace.formats import FORMATS, VARIANTS, Format
from archsim.formats.memtrace.record import Malformed
from archsim.formats.memtrace.text import TextScanner
from archsim.io.reading import decode_chunks

_LOOK_AHEAD = 8  # Lines.


def detect(path: str | Path, head: bytes, whole: bool) -> Format:
    """`whole` says that `head` is the whole file. A damaged file gets the format in which it reads furthest."""
    if head.startswith(gem5.MAGIC):
        return FORMATS["gem5"]
    lines = _lines(head, whole)
    if b"\0" in head and _is_champsim(head, b"\0" in lines):
        return _champsim_format(path, head, whole)
    reach = {known: _first_fault(known, lines) for known in FORMATS.values() if known.example}
    furthest = [known for known, line in reach.items() if line == max(reach.values())]
    if 1 < len(furthest) < len(reach) and not _is_plain_din(lines):
        # Dinero's comments and rare labels let it read other formats' lines too, so they do not win a tie.
        furthest = [known for known in furthest if known.name != "din"]
    if len(furthest) == 1:
        return furthest[0]
    if not TextScanner.has_fields(lines):
        raise InputError(path, None, "the file holds no requests")
    line = reach[furthest[0]]
    if len(furthest) < len(reach):
        names = " and as ".join(known.name for known in furthest)
        upto = "" if line == np.inf else " up to this line, which fits neither"
        cause = f"it reads as {names}{upto}, with different meanings; say which with --format"
        raise InputError(path, None if line == np.inf else int(line), cause)
    if b"\0" in lines:
        raise InputError(path, None, "offset 0: the file is binary, and neither a gem5 nor a champsim trace")
    if likeliest := _likeliest(lines, int(line)):
        return likeliest  # Reading it reports the line.
    text = excerpt(lines.split(b"\n")[int(line) - 1].decode(errors="replace"))
    raise InputError(path, int(line), f"{text} is a line of none of the formats {', '.join(FORMATS)}")


def doubt_about(chosen: Format, named: bool, head: bytes, whole: bool) -> str | None:
    """Returns a warning if the file may well have another format, in which it would read without a fault too."""
    if chosen.name in LAYOUTS and chosen.name not in (likely := likely_layouts(head, whole)):
        return f"its records look like those of {likely[0]}, and are read as {chosen.name} because of --format"
    if chosen.name == "ramulator-cpu" and not named:
        as_din, fault = _scanned(FORMATS["din"], _lines(head, whole))
        if fault == np.inf and not as_din.has_remarks:
            return "it is read as ramulator-cpu, but could be din with labels above 2; say which with --format"
    return None


def with_columns_known(path: str | Path, head: bytes, whole: bool) -> Format:
    """For gem5-ascii. Ticks never fall, and where that leaves doubt, gem5's probe always writes flags."""
    try:
        flags, pc = (TextScanner(name, "").scan(_lines(head, whole))["time"] for name in VARIANTS)
    except Malformed:
        return FORMATS["gem5-ascii"]  # Reading it reports that.
    if np.array_equal(flags, pc):
        return FORMATS["gem5-ascii"]
    rises = [bool((times[1:] >= times[:-1]).all()) for times in (flags, pc)]
    varies = [bool((times != times[0]).any()) for times in (flags, pc)]
    if rises[0] and (not varies[1] or (varies[0] and not rises[1])):
        return VARIANTS["gem5-ascii:flags"]
    if rises[1] and not (rises[0] and varies[0]):
        return VARIANTS["gem5-ascii:pc"]
    cause = "its lines may end in flags and a tick, or in a tick and a pc; say which with --format"
    raise InputError(path, None, f"{cause} {' or '.join(VARIANTS)}")


def _lines(head: bytes, whole: bool) -> bytes:
    text = "".join(decode_chunks([head])).replace("\N{NO-BREAK SPACE}", " ").encode()
    return (text if whole or b"\n" not in text else text.rpartition(b"\n")[0]) + b"\n"


def _is_champsim(head: bytes, binary: bool) -> bool:
    """Text in UTF-16 has zero bytes too. A file that is damaged after its first record is still ChampSim's."""
    try:
        ChampSimScanner().scan(head)
    except Malformed as fault:
        return binary and fault.position > 0
    return binary or len(head) >= INSTRUCTION.itemsize


def _champsim_format(path: str | Path, head: bytes, whole: bool) -> Format:
    likely = likely_layouts(head, whole)
    if len(likely) > 1:
        cause = "it reads as ChampSim's 64-byte records and as its 96-byte CloudSuite records, with different meanings"
        raise InputError(path, None, f"{cause}; say which with --format {' or '.join(likely)}")
    return FORMATS[likely[0]]


def _is_plain_din(lines: bytes) -> bool:
    scanner, _ = _scanned(FORMATS["din"], lines)
    return not (scanner.has_remarks or scanner.has_rare_labels)


def _scanned(known: Format, lines: bytes) -> tuple[TextScanner, float]:
    """Returns a scanner that has read as far as it can, and the line at which it failed, or infinity."""
    scanner = TextScanner(known.name, known.example)
    try:
        scanner.scan(lines)
    except Malformed as fault:
        return scanner, fault.position
    return scanner, np.inf


def _first_fault(known: Format, lines: bytes) -> float:
    return _scanned(known, lines)[1]


def _likeliest(lines: bytes, line: int) -> Format | None:
    """For a file whose first line fits no format: the one that the next lines fit, or whose example has its shape."""
    first, *following = lines.split(b"\n", line + _LOOK_AHEAD)[line - 1 : line + _LOOK_AHEAD]
    texts = [known for known in FORMATS.values() if known.example]
    votes = {known: sum(_first_fault(known, other + b"\n") == np.inf for other in following) for known in texts}
    best = [known for known in texts if votes[known] == max(votes.values())]
    if len(best) > 1:
        best = [known for known in best if _shape(known.example.encode()) == _shape(first)]
    return best[0] if len(best) == 1 else None


def _shape(line: bytes) -> tuple[bool, list[bool] | None]:
    line = line.replace(b";", b",")
    fields = line.replace(b",", b" ").split()
    return b"," in line, None if line.count(b",") >= 3 else [field[:1].isdigit() for field in fields]
