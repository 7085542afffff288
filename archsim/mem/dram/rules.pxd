# DRAM's timing rules. Each command moves on the earliest ticks of the commands that may follow it. Which command to
# issue is scheduler.pyx's business.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.table cimport Fifo
from archsim.core.timing cimport Tick, later

cdef enum:  # Directions.
    READS
    WRITES

cdef enum:
    MAX_ACTIVATION_LIMIT = 16


# DRAMInterface says what each is, but tRTW is here the gap that it leaves on the bus between a read's data and a
# write's. None is above 2^41 ticks.
cdef struct Times:
    Tick tCK, tBURST, tCCD_L, tRCD, tCL, tCWL, tRP, tRAS, tRRD, tRRD_L, tXAW, tWR, tWTR, tWTR_L, tRTP, tRTW, tCS
    Tick tRFC, tREFI


cdef struct Bank:
    Tick column_at  # The earliest tick for each kind of command, as far as this bank's own history goes.
    Tick precharge_at
    Tick activate_at
    uint64_t row
    uint32_t open
    uint32_t accesses  # Since it was opened.

    # The scheduler's.
    Fifo queue[2]      # For each direction, its bursts, oldest first.
    uint32_t hit[2]    # The oldest of those that are in the open row, or 0.
    uint32_t opened_for
    uint32_t rank
    uint32_t group     # Over the whole channel.
    uint32_t waking    # An event is on its way.


cdef struct Group:
    Tick column_at[2]
    Tick activate_at


cdef struct Rank:
    Tick column_at[2]
    Tick activate_at
    Tick refresh_at                    # When its next refresh is due. From then on, that comes first.
    Tick window[MAX_ACTIVATION_LIMIT]  # A ring: tXAW after each of the last activates.
    uint64_t oldest


cdef inline Tick column_time(const Bank* bank, const Group* group, const Rank* rank, uint32_t direction) noexcept nogil:
    return max(bank.column_at, group.column_at[direction], rank.column_at[direction])


cdef inline Tick activate_time(const Bank* bank, const Group* group, const Rank* rank) noexcept nogil:
    return max(bank.activate_at, group.activate_at, rank.activate_at, rank.window[rank.oldest])


cdef inline void activate(
    const Times* t, Bank* bank, Group* group, Rank* rank, uint32_t activation_limit, Tick tick
) noexcept nogil:
    bank.open, bank.accesses = True, 0
    bank.column_at = later(tick, t.tRCD)
    bank.precharge_at = later(tick, t.tRAS)
    group.activate_at = later(tick, t.tRRD_L)
    rank.activate_at = later(tick, t.tRRD)
    rank.window[rank.oldest] = later(tick, t.tXAW)
    rank.oldest = 0 if rank.oldest + 1 == activation_limit else rank.oldest + 1


cdef inline void precharge(const Times* t, Bank* bank, Tick tick) noexcept nogil:
    bank.open = False
    bank.activate_at = later(tick, t.tRP)


# A read or a write. Returns the end of its data.
cdef inline Tick column(
    const Times* t, Bank* bank, Group* group, Rank* ranks, uint32_t rank_count, uint32_t direction, Tick tick
) noexcept nogil:
    cdef Tick end = later(tick, (t.tCWL if direction == WRITES else t.tCL) + t.tBURST)
    cdef Tick gap, turn
    cdef uint32_t n
    for n in range(rank_count):
        gap = 0 if n == bank.rank else t.tCS
        turn = t.tRTW if n == bank.rank and direction == READS else gap
        postpone(&ranks[n].column_at[READS], max(later(end, gap), later(tick, t.tBURST + t.tCL)) - t.tCL)
        postpone(&ranks[n].column_at[WRITES], max(later(end, turn), later(tick, t.tBURST + t.tCWL)) - t.tCWL)
    postpone(&group.column_at[READS], later(tick, t.tCCD_L))
    postpone(&group.column_at[WRITES], later(tick, t.tCCD_L))
    if direction == WRITES:
        postpone(&ranks[bank.rank].column_at[READS], later(end, t.tWTR))
        postpone(&group.column_at[READS], later(end, t.tWTR_L))
    postpone(&bank.precharge_at, later(end, t.tWR) if direction == WRITES else later(tick, t.tRTP))
    bank.accesses += bank.accesses < 0xFFFFFFFFU
    return end


cdef inline void postpone(Tick* earliest, Tick tick) noexcept nogil:
    earliest[0] = max(earliest[0], tick)
