"""ChampSim's traces: 64 bytes an instruction, with up to four loads and two stores."""

import numpy as np
from numpy.typing import NDArray

from archsim.formats.memtrace.record import RECORD, Kind, Malformed

INSTRUCTION = np.dtype([("ip", "<u8"), ("branch", "u1", 2), ("registers", "u1", 6), ("memory", "<u8", 6)])
_STORES = 2  # They come first in `memory`.


class ChampSimScanner:
    def __init__(self) -> None:
        self.offset = 0
        self.rest = b""  # The start of an instruction that has not yet come whole.

    def scan(self, chunk: bytes) -> NDArray[np.void]:
        """An instruction's loads come before its stores."""
        data = self.rest + chunk
        instructions = np.frombuffer(data, INSTRUCTION, len(data) // INSTRUCTION.itemsize)
        for wrong in np.flatnonzero(instructions["branch"].max(axis=1) > 1)[:1].tolist():
            cause = "the branch flags are not 0 or 1, so this is not one of ChampSim's 64-byte records"
            raise Malformed(self.offset + wrong * INSTRUCTION.itemsize, cause)
        self.offset += instructions.nbytes
        self.rest = data[instructions.nbytes :]
        addresses = np.roll(instructions["memory"], -_STORES, axis=1)
        rows, columns = np.nonzero(addresses)
        records = np.zeros(len(rows), RECORD)
        records["address"], records["pc"] = addresses[rows, columns], instructions["ip"][rows]
        records["kind"] = np.where(columns < addresses.shape[1] - _STORES, Kind.LOAD, Kind.STORE)
        return records


def instructions(records: NDArray[np.void]) -> bytes:
    """An instruction for each record. Raises ValueError if one cannot be written."""
    if not records["address"].all():
        raise ValueError("it has the address 0, which in a champsim trace means no access")
    made = np.zeros(len(records), INSTRUCTION)
    made["ip"] = records["pc"]
    made["memory"][np.arange(len(records)), np.where(records["kind"] & 1, 0, _STORES)] = records["address"]
    return made.tobytes()
