"""Writes the records of a memory trace in one of the formats of WRITABLE."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from archsim.formats.memtrace import champsim, gem5
from archsim.formats.memtrace.formats import FORMATS, PICOSECOND
from archsim.formats.memtrace.gem5_packet import INST_FETCH
from archsim.formats.memtrace.reader import Records
from archsim.formats.memtrace.record import Kind

_FETCH = int(Kind.FETCH)


def _commands(read: str, write: str, fetch: str) -> dict[int, str]:
    """Returns a text format's command for each kind of record that moves data."""
    commands = {Kind.LOAD: read, Kind.MODIFY_LOAD: read, Kind.STORE: write, Kind.MODIFY_STORE: write, Kind.FETCH: fetch}
    return {int(kind): command for kind, command in commands.items()}


_GEM5_COMMANDS = _commands(read="r", write="w", fetch="r")
_DRAMSIM3_COMMANDS = _commands(read="READ", write="WRITE", fetch="IFETCH")
_RAMULATOR_COMMANDS = _commands(read="R", write="W", fetch="R")
_RAMULATOR2_COMMANDS = _commands(read="LD", write="ST", fetch="LD")
_DIN_COMMANDS = _commands(read="r", write="w", fetch="i")
_LACKEY_COMMANDS = _commands(read=" L", write=" S", fetch="I ")


# Each of these functions takes the fields of one record, and returns its line.


def _gem5_line(address: int, time: int, pc: int, size: int, kind: int) -> str:
    request = f"{_GEM5_COMMANDS[kind]},{address},{size}"
    flags = INST_FETCH if kind == _FETCH else 0
    # Flags and a pc are written together or not at all, because a line with only one of them is ambiguous.
    return f"{request},{flags},{time},{pc}\n" if flags or pc else f"{request},{time}\n"


def _dramsim3_line(address: int, time: int, pc: int, size: int, kind: int) -> str:
    return f"0x{address:X} {_DRAMSIM3_COMMANDS[kind]} {time}\n"


def _ramulator_line(address: int, time: int, pc: int, size: int, kind: int) -> str:
    return f"{address:#x} {_RAMULATOR_COMMANDS[kind]}\n"


def _ramulator2_line(address: int, time: int, pc: int, size: int, kind: int) -> str:
    return f"{_RAMULATOR2_COMMANDS[kind]} {address:#x}\n"


def _din_line(address: int, time: int, pc: int, size: int, kind: int) -> str:
    return f"{_DIN_COMMANDS[kind]} {address:#x} {size:x}\n"


def _lackey_line(address: int, time: int, pc: int, size: int, kind: int) -> str:
    return f"{_LACKEY_COMMANDS[kind]} {address:08x},{size}\n"


_LINE_WRITERS: dict[str, Callable[[int, int, int, int, int], str]] = {
    "gem5-ascii": _gem5_line,
    "dramsim3": _dramsim3_line,
    "ramulator": _ramulator_line,
    "ramulator2": _ramulator2_line,
    "din": _din_line,
    "lackey": _lackey_line,
}
WRITABLE = ("gem5", *_LINE_WRITERS, "champsim")


class TraceEncoder:
    """Turns batches of records into the bytes of a trace in the format `name`.

    `unit` is the seconds per unit of the records' times, or None if they have none. `cycle` is the seconds per cycle
    of an output that counts cycles. The keys of `lost` name what the format could not hold, in the order found.
    """

    def __init__(self, name: str, unit: Fraction | None, cycle: Fraction | None = None) -> None:
        self._format = FORMATS[name]
        output_unit = cycle if cycle and self._format.counts_cycles else self._format.unit
        self._time_scale = unit / output_unit if unit and output_unit else None  # None if either side has no times.
        self.lost: dict[str, None] = {}

    def start(self, source: str) -> bytes:
        """Returns the bytes that start the file. Only gem5's binary format has any: a header that names `source`."""
        if self._format.name != "gem5":
            return b""
        ticks_per_second = int(1 / PICOSECOND)  # gem5 replays only traces that have its own tick.
        return gem5.encode_header(source.encode(errors="replace"), ticks_per_second)

    def encode(self, records: Records) -> bytes:
        """Returns the bytes of the next records. Raises ValueError for a record that cannot be written."""
        requests = records[records["kind"] != Kind.NO_DATA]  # A copy, so its times can be rescaled in place.
        if len(requests) < len(records):
            self._note_loss("records that move no data")
        self._note_fields_lost(requests)
        if self._time_scale is not None and self._time_scale != 1:
            self._rescale_times(requests, self._time_scale)
        if self._format.name == "gem5":
            return gem5.encode_packets(requests)
        if self._format.name == "champsim":
            return champsim.encode_instructions(requests)
        write_line = _LINE_WRITERS[self._format.name]
        return "".join(write_line(*fields) for fields in requests.tolist()).encode()

    def _note_fields_lost(self, requests: Records) -> None:
        """Adds to `lost` each field that these requests use and that the format cannot hold."""
        block = self._format.block
        has_fetches = (requests["kind"] == Kind.FETCH).any()
        # In lackey's format an access has the pc of the fetch before it.
        keeps_pcs = has_fetches if self._format.name == "lackey" else self._format.has_pcs
        if self._time_scale is None and requests["time"].any():
            self._note_loss("times")
        if block and ((requests["size"] != block) | (requests["address"] % block != 0)).any():
            self._note_loss("sizes")
        if not keeps_pcs and requests["pc"].any():
            self._note_loss("pcs")
        if has_fetches and not self._format.marks_fetches:
            self._note_loss("which reads are fetches")

    def _rescale_times(self, requests: Records, scale: Fraction) -> None:
        """Converts the requests' times to the output's unit, in place and rounding down."""
        numerators = requests["time"].astype(object) * scale.numerator  # Python's integers cannot overflow.
        times = numerators // scale.denominator
        if len(times) and times.max() >= 2**64:
            raise ValueError("a time does not fit in 64 bits")
        if self._format.counts_cycles and np.any(numerators % scale.denominator):
            self._note_loss("fractions of a cycle")
        requests["time"] = times

    def _note_loss(self, what: str) -> None:
        self.lost[what] = None
