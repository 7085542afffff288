"""What the command and the flags of a gem5 packet mean for a replay, by v24's packet.cc and request.hh.

A caveat names something that the packet asks for and that the replay does not do.
"""

from typing import NamedTuple

from archsim.formats.memtrace.record import Kind

# The flags of a request, with gem5's names.
INST_FETCH = 0x100
UNCACHEABLE = 0x400
STRICT_ORDER = 0x800
ACQUIRE = 0x20000
RELEASE = 0x40000
NO_ACCESS = 0x80000
PREFETCH = 0x1000000
PF_EXCLUSIVE = 0x2000000
EVICT_NEXT = 0x4000000
SECURE = 0x10000000
FLAG_CAVEATS = {  # The flags of swaps and locks are left out, since the packet's command says the same.
    UNCACHEABLE: "requests flagged UNCACHEABLE are replayed as any other, so a cache keeps their lines",
    STRICT_ORDER | ACQUIRE | RELEASE: "requests flagged STRICT_ORDER, ACQUIRE or RELEASE may be overtaken as any other",
    PREFETCH | PF_EXCLUSIVE: "requests flagged PREFETCH or PF_EXCLUSIVE are replayed as demands",
    EVICT_NEXT: "requests flagged EVICT_NEXT are replayed as any other, so their lines are not evicted first",
    SECURE: "requests flagged SECURE are replayed in the same address space as the others",
}


class Request(NamedTuple):
    """One of gem5's commands that has the attribute IsRequest, and how a replay treats it."""

    name: str
    kind: Kind  # It follows from IsRead and IsWrite. MODIFY_LOAD stands for a command that has both.
    caveat: str = ""  # It completes a sentence that starts with the command's name.


_PREFETCH_CAVEAT = "is replayed as a demand read"
_FENCE_CAVEAT = "is skipped, so it orders nothing"
_MAINTENANCE_CAVEAT = "is skipped, so no cache writes back or drops its line"
_TRANSACTION_CAVEAT = "is replayed as a read, and transactions are not modelled"
REQUESTS = {  # By the command's number.
    1: Request("ReadReq", Kind.LOAD),
    4: Request("WriteReq", Kind.STORE),
    7: Request("WritebackDirty", Kind.STORE),
    8: Request("WritebackClean", Kind.STORE, "is replayed as a write, so a cache marks its line dirty"),
    9: Request("WriteClean", Kind.STORE),
    10: Request("CleanEvict", Kind.NO_DATA),
    11: Request("SoftPFReq", Kind.LOAD, _PREFETCH_CAVEAT),
    12: Request("SoftPFExReq", Kind.LOAD, _PREFETCH_CAVEAT),
    13: Request("HardPFReq", Kind.LOAD, _PREFETCH_CAVEAT),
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
    38: Request("MemFenceReq", Kind.NO_DATA, _FENCE_CAVEAT),
    39: Request("MemSyncReq", Kind.NO_DATA, _FENCE_CAVEAT),
    42: Request("CleanSharedReq", Kind.NO_DATA, _MAINTENANCE_CAVEAT),
    44: Request("CleanInvalidReq", Kind.NO_DATA, _MAINTENANCE_CAVEAT),
    52: Request("PrintReq", Kind.NO_DATA),
    53: Request("FlushReq", Kind.NO_DATA, _MAINTENANCE_CAVEAT),
    54: Request("InvalidateReq", Kind.NO_DATA, _MAINTENANCE_CAVEAT),
    56: Request("HTMReq", Kind.LOAD, _TRANSACTION_CAVEAT),
    58: Request("HTMAbort", Kind.LOAD, _TRANSACTION_CAVEAT),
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
