"""Writes records in the formats of WRITABLE."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from archsim.formats.memtrace import champsim, gem5
from archsim.formats.memtrace.formats import FORMATS, PICOSECOND
from archsim.formats.memtrace.gem5_packet import INST_FETCH
from archsim.formats.memtrace.reader import Records
from archsim.formats.memtrace.record import Kind


def _gem5_line(address: int, time: int, pc: int, size: int, kind: int) -> str:
    """Flags and a pc are written together or not at all, because a line with only one of them is ambiguous."""
    request = f"{'rw'[kind & 1]},{address},{size}"
    flags = INST_FETCH if kind == Kind.FETCH else 0
    return f"{request},{flags},{time},{pc}" if flags or pc else f"{request},{time}"


_LINES: dict[str, Callable[[int, int, int, int, int], str]] = {
    "gem5-ascii": _gem5_line,
    "dramsim3": lambda address, time, _, __, kind: (
        f"0x{address:X} {'IFETCH' if kind == Kind.FETCH else ('READ', 'WRITE')[kind & 1]} {time}"
    ),
    "ramulator": lambda address, _, __, ___, kind: f"{address:#x} {'RW'[kind & 1]}",
    "ramulator2": lambda address, _, __, ___, kind: f"{('LD', 'ST')[kind & 1]} {address:#x}",
    "din": lambda address, _, __, size, kind: f"{'rwrwi'[kind]} {address:#x} {size:x}",
    "lackey": lambda address, _, __, size, kind: f"{(' L', ' S', ' L', ' S', 'I ')[kind]} {address:08x},{size}",
}
WRITABLE = ("gem5", *_LINES, "champsim")


class TraceEncoder:
    """`unit` is the seconds in a unit of the records' times. `lost` names what the format could not hold."""

    def __init__(self, name: str, unit: Fraction | None, cycle: Fraction | None = None) -> None:
        self._format = FORMATS[name]
        own = cycle if cycle and self._format.counts_cycles else self._format.unit
        self._scale = unit / own if unit and own else None
        self.lost: dict[str, None] = {}

    def start(self, source: str) -> bytes:
        """gem5 replays only traces that have its own tick, a picosecond."""
        return gem5.header(source.encode(errors="replace"), int(1 / PICOSECOND)) if self._format.name == "gem5" else b""

    def encode(self, records: Records) -> bytes:
        """Raises ValueError for a record that cannot be written."""
        moving = records[records["kind"] != Kind.NO_DATA]
        block, name = self._format.block, self._format.name
        self._note("records that move no data", len(moving) < len(records))
        self._note("times", not self._scale and moving["time"].any())
        self._note("sizes", bool(block) and ((moving["size"] != block) | (moving["address"] % (block or 1) != 0)).any())
        fetches = (moving["kind"] == Kind.FETCH).any()
        self._note("pcs", moving["pc"].any() and not (self._format.has_pcs and (name != "lackey" or fetches)))
        self._note("which reads are fetches", fetches and not self._format.marks_fetches)
        if self._scale not in (None, 1):
            self._rescale(moving)
        if name in _LINES:
            return "".join(f"{_LINES[name](*fields)}\n" for fields in moving.tolist()).encode()
        return gem5.packets(moving) if name == "gem5" else champsim.instructions(moving)

    def _rescale(self, records: Records) -> None:
        assert self._scale
        exact = records["time"].astype(object) * self._scale.numerator
        times = exact // self._scale.denominator
        if len(times) and times.max() >= 2**64:
            raise ValueError("a time does not fit in 64 bits")
        self._note("fractions of a cycle", self._format.counts_cycles and np.any(exact % self._scale.denominator))
        records["time"] = times

    def _note(self, what: str, happened: object) -> None:
        if happened:
            self.lost[what] = None
