"""What the command and the flags of a gem5 packet mean for a replay, by v24's packet.cc and request.hh.

A caveat names something that the packet asks for and that the replay does not do.
"""

from typing import NamedTuple

from archsim.formats.memtrace.record import Kind

INST_FETCH = 0x100
NO_ACCESS = 0x80000
FLAG_CAVEATS = {  # The flags of swaps and locks are left out, since the packet's command says the same.
    0x400: "requests flagged UNCACHEABLE are replayed as any other, so a cache keeps their lines",
    0x800 | 0x20000 | 0x40000: "requests flagged STRICT_ORDER, ACQUIRE or RELEASE may be overtaken as any other",
    0x1000000 | 0x2000000: "requests flagged PREFETCH or PF_EXCLUSIVE are replayed as demands",
    0x4000000: "requests flagged EVICT_NEXT are replayed as any other, so their lines are not evicted first",
    0x10000000: "requests flagged SECURE are replayed in the same address space as the others",
}


class Request(NamedTuple):
    """A command with the attribute IsRequest. `kind` follows from IsRead and IsWrite; MODIFY_LOAD stands for both."""

    name: str
    kind: Kind
    caveat: str = ""


_PREFETCH = "is replayed as a demand read"
_FENCE = "is skipped, so it orders nothing"
_MAINTENANCE = "is skipped, so no cache writes back or drops its line"
_TRANSACTION = "is replayed as a read, and transactions are not modelled"
REQUESTS = {
    1: Request("ReadReq", Kind.LOAD),
    4: Request("WriteReq", Kind.STORE),
    7: Request("WritebackDirty", Kind.STORE),
    8: Request("WritebackClean", Kind.STORE, "is replayed as a write, so a cache marks its line dirty"),
    9: Request("WriteClean", Kind.STORE),
    10: Request("CleanEvict", Kind.NO_DATA),
    11: Request("SoftPFReq", Kind.LOAD, _PREFETCH),
    12: Request("SoftPFExReq", Kind.LOAD, _PREFETCH),
    13: Request("HardPFReq", Kind.LOAD, _PREFETCH),
    16: Request("WriteLineReq", Kind.STORE),
    17: Request("UpgradeReq", Kind.NO_DATA),
    18: Request("SCUpgradeReq", Kind.NO_DATA),
    20: Request("SCUpgradeFailReq", Kind.LOAD),
    22: Request("ReadExReq", Kind.LOAD),
    24: Request("ReadCleanReq", Kind.LOAD),
    25: Request("ReadSharedReq", Kind.LOAD),
    26: Request("LoadLockedReq", Kind.LOAD),
    27: Request("StoreCondReq", Kind.STORE),
    28: Request("StoreCondFailReq", Kind.STORE),
    30: Request("LockedRMWReadReq", Kind.LOAD),
    32: Request("LockedRMWWriteReq", Kind.STORE),
    34: Request("SwapReq", Kind.MODIFY_LOAD),
    38: Request("MemFenceReq", Kind.NO_DATA, _FENCE),
    39: Request("MemSyncReq", Kind.NO_DATA, _FENCE),
    42: Request("CleanSharedReq", Kind.NO_DATA, _MAINTENANCE),
    44: Request("CleanInvalidReq", Kind.NO_DATA, _MAINTENANCE),
    52: Request("PrintReq", Kind.NO_DATA),
    53: Request("FlushReq", Kind.NO_DATA, _MAINTENANCE),
    54: Request("InvalidateReq", Kind.NO_DATA, _MAINTENANCE),
    56: Request("HTMReq", Kind.LOAD, _TRANSACTION),
    58: Request("HTMAbort", Kind.LOAD, _TRANSACTION),
    59: Request("TlbiExtSync", Kind.NO_DATA),
}
_RESPONSES = {2, 3, 5, 6, 14, 15, 19, 21, 23, 29, 31, 33, 35, 40, 41, 43, 45, 46, 47, 48, 49, 50, 51, 55, 57}


def why_refused(command: int) -> str:
    """Returns the message for a command that is not one of REQUESTS."""
    if command in _RESPONSES:
        cause = "the probe recorded responses, or an older gem5 numbered its commands differently"
        return f"unknown command {command} for a request: in gem5 v24 it is a response, so {cause}"
    return f"unknown command {command}: gem5 v24 has no request with that number"


def flag_caveats(flags: int) -> list[str]:
    """Returns a caveat for each of a packet's flags that the replay does not obey."""
    return [caveat for flag, caveat in FLAG_CAVEATS.items() if flags & flag]
