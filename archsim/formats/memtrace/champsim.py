"""ChampSim's traces, which have one record per instruction: 64 bytes, or 96 in the CloudSuite traces."""

import numpy as np
from numpy.typing import NDArray

from archsim.formats.memtrace.record import RECORD, Kind, Malformed

_START = [("ip", "<u8"), ("branch", "u1", 2)]
INSTRUCTION = np.dtype([*_START, ("registers", "u1", 6), ("stores", "<u8", 2), ("loads", "<u8", 4)])
_CLOUDSUITE_INSTRUCTION = np.dtype(
    [*_START, ("registers", "u1", 8), ("stores", "<u8", 4), ("loads", "<u8", 4), ("address_space", "<u2")], align=True
)
LAYOUTS = {"champsim": INSTRUCTION, "champsim-cloudsuite": _CLOUDSUITE_INSTRUCTION}
# A layout is ruled out if it shows this many more oddities per record than the other.
_CLEAR_MARGIN = 0.25


class ChampSimScanner:
    """Turns the chunks of a file into records. `name` is one of LAYOUTS."""

    def __init__(self, name: str = "champsim") -> None:
        self.offset = 0
        self.rest = b""  # The start of an instruction that has not yet come whole.
        self.caveats: dict[str, int] = {}  # What the replay does not obey, each with its first offset.
        self._layout = LAYOUTS[name]
        self._address_space: int | None = None  # That of the first instruction with an access.

    def scan(self, chunk: bytes) -> NDArray[np.void]:
        """Returns the accesses of the next bytes. An instruction's loads come before its stores."""
        data = self.rest + chunk
        size = self._layout.itemsize
        instructions = _whole_records(data, self._layout)
        for wrong in np.flatnonzero(_has_bad_flags(instructions))[:1].tolist():
            cause = f"the branch flags are not 0 or 1, so this is not one of ChampSim's {size}-byte records"
            raise Malformed(self.offset + wrong * size, cause)
        addresses = np.hstack((instructions["loads"], instructions["stores"]))
        rows, columns = np.nonzero(addresses)
        if self._layout is _CLOUDSUITE_INSTRUCTION and len(rows):
            self._note_address_spaces(instructions["address_space"][rows], rows)
        self.offset += instructions.nbytes
        self.rest = data[instructions.nbytes :]
        records = np.zeros(len(rows), RECORD)
        records["address"] = addresses[rows, columns]
        records["pc"] = instructions["ip"][rows]
        records["kind"] = np.where(columns < instructions["loads"].shape[1], Kind.LOAD, Kind.STORE)
        return records

    def _note_address_spaces(self, spaces: NDArray[np.uint16], rows: NDArray[np.intp]) -> None:
        if self._address_space is None:
            self._address_space = int(spaces[0])
        for row in rows[spaces != self._address_space][:1].tolist():
            caveat = "the trace has several address-space ids, and all are replayed in one address space"
            self.caveats.setdefault(caveat, self.offset + row * self._layout.itemsize)


def likely_layouts(head: bytes, whole: bool) -> list[str]:
    """Returns the names of the layouts that the start of a file may have. `whole` says that it is the whole file.

    The files have no header, and most of a record is zeros, so a file usually reads without a fault in both layouts.
    """
    oddities = {
        name: _oddities(_whole_records(head, layout))
        for name, layout in LAYOUTS.items()
        if len(head) >= layout.itemsize
    }
    likely = [name for name, count in oddities.items() if count < min(oddities.values()) + _CLEAR_MARGIN]
    filled = [name for name in likely if whole and len(head) % LAYOUTS[name].itemsize == 0]
    return filled or likely or ["champsim"]


def instructions(records: NDArray[np.void]) -> bytes:
    """Returns a 64-byte instruction for each record. Raises ValueError if one cannot be written."""
    if not records["address"].all():
        raise ValueError("it has the address 0, which in a champsim trace means no access")
    made = np.zeros(len(records), INSTRUCTION)
    made["ip"] = records["pc"]
    writes = records["kind"] & 1
    made["stores"][:, 0] = np.where(writes, records["address"], 0)
    made["loads"][:, 0] = np.where(writes, 0, records["address"])
    return made.tobytes()


def _whole_records(data: bytes, layout: np.dtype[np.void]) -> NDArray[np.void]:
    return np.frombuffer(data, layout, len(data) // layout.itemsize)


def _has_bad_flags(instructions: NDArray[np.void]) -> NDArray[np.bool_]:
    return np.asarray(instructions["branch"].max(axis=1) > 1)


def _oddities(instructions: NDArray[np.void]) -> float:
    """Counts, per record, what ChampSim's tracer does not write, and what reading in the wrong layout produces."""
    count = np.count_nonzero(_has_bad_flags(instructions))
    for slots in (instructions["stores"], instructions["loads"]):
        unused_before_used = (slots[:, :-1] == 0) & (slots[:, 1:] != 0)
        count += np.count_nonzero(unused_before_used.any(axis=1))
    if instructions["ip"].any():  # A trace that was converted from a format without pcs has none at all.
        count += np.count_nonzero(instructions["ip"] == 0)
    return int(count) / len(instructions)
