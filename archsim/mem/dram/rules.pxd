# DRAM's timing rules. Each command moves on the earliest ticks of the commands that may follow it. Which command to
# issue is the business of bank_by_bank.pyx or burst_by_burst.pyx.

from libc.stdint cimport UINT32_MAX, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.table cimport Fifo
from archsim.core.timing cimport Tick, later

cdef enum:  # Directions.
    READS
    WRITES

cdef enum:
    MAX_ACTIVATION_LIMIT = 16


# The timing parameters in ticks, none but tREFI above 2^41. DRAMInterface describes them, except that tRTW is here the
# gap on the bus between a read's data and a write's, and tRCD the longer of the times for a read and for a write.
cdef struct Times:
    Tick tCK, tBURST, tCCD_L, tRCD, tCL, tCWL, tRP, tRAS, tRRD, tRRD_L, tXAW, tWR, tWTR, tWTR_L, tRTP, tRTW, tCS
    Tick tRFC, tREFI, tBURST_MIN
    Tick rcd_lead[2]  # For each direction, how much less than tRCD it needs.


cdef struct Bank:
    Tick column_at  # The earliest tick for each kind of command, as far as this bank's own history goes.
    Tick precharge_at
    Tick activate_at
    uint64_t row
    uint32_t open
    uint32_t accesses  # Column commands since the row was opened.

    # The rest is the controller's.
    Fifo queue[2]      # For each direction, its bursts, oldest first.
    uint32_t hit[2]    # For each direction, the oldest queued burst in the open row, or 0.
    uint32_t opened_for  # The direction for which the row was opened.
    uint32_t rank
    uint32_t group     # Its bank group's number within the whole channel.
    uint32_t waking    # A bank event is scheduled for it.


# The earliest ticks for commands to a bank group. `column_at` is by direction.
cdef struct Group:
    Tick column_at[2]
    Tick activate_at


# The earliest ticks for commands to a rank. `column_at` is by direction.
cdef struct Rank:
    Tick column_at[2]
    Tick activate_at
    Tick refresh_at                    # When its next refresh is due. From then on, the refresh comes first.
    Tick window[MAX_ACTIVATION_LIMIT]  # A ring: tXAW after each of the last activates.
    uint64_t oldest                    # The position in `window` of the oldest of those activates.
    Tick refreshed_at                  # When its last refresh ends.
    Tick weave_at                      # If bursts interleave: the one tick at which a second can join the last.


# Returns the earliest tick from `tick` on for a read or a write command, leaving out the wait for its own row.
cdef inline Tick bus_time(
    const Times* times, const Group* group, const Rank* rank, uint32_t direction, Tick tick
) noexcept nogil:
    tick = max(tick, group.column_at[direction], rank.column_at[direction])
    if unlikely(rank.weave_at != 0) and tick > rank.weave_at:
        return max(tick, later(rank.weave_at, times.tBURST - times.tBURST_MIN))
    return tick


# Returns the earliest tick from `tick` on for a read or a write command to a bank's open row.
cdef inline Tick column_time(
    const Times* times, const Bank* bank, const Group* group, const Rank* rank, uint32_t direction, Tick tick
) noexcept nogil:
    return bus_time(times, group, rank, direction, max(tick, bank.column_at - times.rcd_lead[direction]))


# Returns the earliest tick for an activate of a bank.
cdef inline Tick activate_time(const Bank* bank, const Group* group, const Rank* rank) noexcept nogil:
    return max(bank.activate_at, group.activate_at, rank.activate_at, rank.window[rank.oldest])


# Applies an activate at `tick`, which opens a row.
cdef inline void activate(
    const Times* times, Bank* bank, Group* group, Rank* rank, uint32_t activation_limit, Tick tick
) noexcept nogil:
    bank.open = True
    bank.accesses = 0
    bank.column_at = later(tick, times.tRCD)
    bank.precharge_at = later(tick, times.tRAS)
    group.activate_at = later(tick, times.tRRD_L)
    rank.activate_at = later(tick, times.tRRD)
    rank.window[rank.oldest] = later(tick, times.tXAW)
    rank.oldest = 0 if rank.oldest + 1 == activation_limit else rank.oldest + 1


# Applies a precharge at `tick`, which closes the bank's row.
cdef inline void precharge(const Times* times, Bank* bank, Tick tick) noexcept nogil:
    bank.open = False
    bank.activate_at = later(tick, times.tRP)


# Applies a read or a write command at `tick`, and returns the tick at which its data ends.
cdef inline Tick column(
    const Times* times, Bank* bank, Group* group, Rank* ranks, uint32_t rank_count, uint32_t direction, Tick tick
) noexcept nogil:
    cdef Tick end = later(tick, (times.tCWL if direction == WRITES else times.tCL) + times.tBURST)
    cdef Tick gap_before_read, gap_before_write, read_data, write_data
    cdef uint32_t rank
    for rank in range(rank_count):
        gap_before_read = 0 if rank == bank.rank else times.tCS
        gap_before_write = times.tRTW if rank == bank.rank and direction == READS else gap_before_read
        # The next command's data follows this one's after the gap, and the commands are at least tBURST apart.
        read_data = max(later(end, gap_before_read), later(tick, times.tBURST + times.tCL))
        write_data = max(later(end, gap_before_write), later(tick, times.tBURST + times.tCWL))
        postpone(&ranks[rank].column_at[READS], read_data - times.tCL)
        postpone(&ranks[rank].column_at[WRITES], write_data - times.tCWL)
    if unlikely(times.tBURST_MIN != times.tBURST):
        leave_room_to_weave(times, ranks + bank.rank, direction, tick)
    postpone(&group.column_at[READS], later(tick, times.tCCD_L))
    postpone(&group.column_at[WRITES], later(tick, times.tCCD_L))
    if direction == WRITES:
        postpone(&ranks[bank.rank].column_at[READS], later(end, times.tWTR))
        postpone(&group.column_at[READS], later(end, times.tWTR_L))
    postpone(&bank.precharge_at, later(end, times.tWR) if direction == WRITES else later(tick, times.tRTP))
    bank.accesses += bank.accesses < UINT32_MAX  # The count saturates.
    return end


# Lets the rank's next burst in the same direction fill the gap in the burst at `tick`, unless that one has itself
# filled a gap. LPDDR5 sends a long burst in two halves, between which half of another bank group's burst fits.
cdef inline void leave_room_to_weave(const Times* times, Rank* rank, uint32_t direction, Tick tick) noexcept nogil:
    if tick == rank.weave_at:
        rank.weave_at = 0
    else:
        rank.weave_at = later(tick, times.tBURST_MIN)
        rank.column_at[direction] = rank.weave_at


# Moves an earliest tick on to `tick`, unless it is later already.
cdef inline void postpone(Tick* earliest, Tick tick) noexcept nogil:
    earliest[0] = max(earliest[0], tick)
