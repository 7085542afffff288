"""Reads and writes ChampSim's traces, which have 64 bytes per instruction, or 96 in the CloudSuite traces.

An instruction has a few slots for the addresses of its loads and its stores. An unused slot holds 0.
"""

import numpy as np
from numpy.typing import NDArray

from archsim.core.arrays import Bools, Rows
from archsim.formats.memtrace.record import RECORD, Kind, Malformed

_COMMON_FIELDS = [("ip", "<u8"), ("branch", "u1", 2)]  # `branch` is two flags: is a branch, and is taken.
INSTRUCTION = np.dtype([*_COMMON_FIELDS, ("registers", "u1", 6), ("stores", "<u8", 2), ("loads", "<u8", 4)])
_CLOUDSUITE_INSTRUCTION = np.dtype(
    [*_COMMON_FIELDS, ("registers", "u1", 8), ("stores", "<u8", 4), ("loads", "<u8", 4), ("address_space", "<u2")],
    align=True,
)
LAYOUTS = {"champsim": INSTRUCTION, "champsim-cloudsuite": _CLOUDSUITE_INSTRUCTION}
# A layout is ruled out if it shows this many more oddities per instruction than the other.
_CLEAR_MARGIN = 0.25


class ChampSimScanner:
    """Turns the chunks of a ChampSim trace into records. `name` is one of LAYOUTS.

    With `numbered`, a record's time is the number of instructions before its own. Otherwise it is 0.
    """

    def __init__(self, name: str = "champsim", numbered: bool = False) -> None:
        self.instructions = 0  # Those scanned so far.
        self.offset = 0  # In the file, of the first byte that has not been scanned.
        self.rest = b""  # The start of an instruction that has not yet come whole.
        self.caveats: dict[str, int] = {}  # What the replay does not obey, each with its first offset.
        self._layout = LAYOUTS[name]
        self._numbered = numbered
        self._address_space: int | None = None  # That of the first instruction with an access.

    def scan(self, chunk: bytes) -> Rows:
        """Returns a record for each access in the file's next bytes. An instruction's loads come before its stores."""
        data = self.rest + chunk
        instructions = _whole_instructions(data, self._layout)
        self._refuse_bad_flags(instructions)
        load_slots = instructions["loads"].shape[1]
        addresses = np.hstack((instructions["loads"], instructions["stores"]))
        rows, slots = np.nonzero(addresses)
        if self._layout is _CLOUDSUITE_INSTRUCTION and len(rows):
            self._note_address_spaces(instructions["address_space"][rows], rows)
        self.offset += instructions.nbytes
        self.rest = data[instructions.nbytes :]
        records = np.zeros(len(rows), RECORD)
        records["address"] = addresses[rows, slots]
        records["pc"] = instructions["ip"][rows]
        records["kind"] = np.where(slots < load_slots, Kind.LOAD, Kind.STORE)
        if self._numbered:
            records["time"] = self.instructions + rows
        self.instructions += len(instructions)
        return records

    def _refuse_bad_flags(self, instructions: Rows) -> None:
        """Raises Malformed at the first instruction whose branch flags are not booleans."""
        bad_rows = np.flatnonzero(_has_bad_flags(instructions))
        if len(bad_rows):
            size = self._layout.itemsize
            cause = f"the branch flags are not 0 or 1, so this is not one of ChampSim's {size}-byte records"
            raise Malformed(self.offset + int(bad_rows[0]) * size, cause)

    def _note_address_spaces(self, spaces: NDArray[np.uint16], rows: NDArray[np.intp]) -> None:
        """Adds a caveat at the first access in a second address space. Both arguments have an entry per access."""
        if self._address_space is None:
            self._address_space = int(spaces[0])
        rows_in_other_spaces = rows[spaces != self._address_space]
        if len(rows_in_other_spaces):
            caveat = "the trace has several address-space ids, and all are replayed in one address space"
            self.caveats.setdefault(caveat, self.offset + int(rows_in_other_spaces[0]) * self._layout.itemsize)


def likely_layouts(head: bytes, is_whole_file: bool) -> list[str]:
    """Returns the names of the layouts that a file may have, judging by its first bytes.

    The files have no header, and most of a record is zeros, so a file usually reads without a fault in both layouts.
    """
    oddities = {
        name: _oddities_per_instruction(_whole_instructions(head, layout))
        for name, layout in LAYOUTS.items()
        if len(head) >= layout.itemsize
    }
    if not oddities:
        return ["champsim"]
    fewest = min(oddities.values())
    likely = [name for name, count in oddities.items() if count < fewest + _CLEAR_MARGIN]
    if is_whole_file and (exact_fits := [name for name in likely if len(head) % LAYOUTS[name].itemsize == 0]):
        return exact_fits
    return likely


def encode_instructions(records: Rows) -> bytes:
    """Returns a 64-byte instruction for each record. Raises ValueError if one cannot be written."""
    if not records["address"].all():
        raise ValueError("it has the address 0, which in a champsim trace means no access")
    instructions = np.zeros(len(records), INSTRUCTION)
    instructions["ip"] = records["pc"]
    is_write = (records["kind"] == Kind.STORE) | (records["kind"] == Kind.MODIFY_STORE)
    instructions["stores"][:, 0] = np.where(is_write, records["address"], 0)
    instructions["loads"][:, 0] = np.where(is_write, 0, records["address"])
    return instructions.tobytes()


def _whole_instructions(data: bytes, layout: np.dtype[np.void]) -> Rows:
    """Views bytes as instructions of a layout, leaving out an incomplete one at the end."""
    return np.frombuffer(data, layout, len(data) // layout.itemsize)


def _has_bad_flags(instructions: Rows) -> Bools:
    """Returns for each instruction whether one of its branch flags is neither 0 nor 1."""
    return np.asarray(instructions["branch"].max(axis=1) > 1)


def _oddities_per_instruction(instructions: Rows) -> float:
    """Returns how often instructions show what ChampSim's tracer never writes, but a wrong layout produces."""
    count = np.count_nonzero(_has_bad_flags(instructions))
    for slots in (instructions["stores"], instructions["loads"]):
        unused_before_used = (slots[:, :-1] == 0) & (slots[:, 1:] != 0)
        count += np.count_nonzero(unused_before_used.any(axis=1))
    if instructions["ip"].any():  # A trace that was converted from a format without pcs has none at all.
        count += np.count_nonzero(instructions["ip"] == 0)
    return int(count) / len(instructions)
