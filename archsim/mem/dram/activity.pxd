# The time for which a rank has at least one row open, in which it draws more current than when all are closed.
#
# Activates come in the order of their ticks, but precharges do not, and both may lie ahead. A rank is taken to stay
# active up to an activate that is booked while a row is open, even if that row closes first.

from libc.stdint cimport uint64_t

from archsim.core.timing cimport Tick


cdef struct Activity:
    uint64_t open_banks  # Those whose precharge is not yet booked.
    Tick counted_to      # The present stretch of activity has been counted, or put in `owed`, up to here.
    Tick closes_at       # The latest precharge that is booked.
    Tick owed            # Ticks of earlier stretches that no statistic has counted yet.
    Tick settled_at


# Notes an activate at `tick`.
cdef inline void note_activate(Activity* rank, Tick tick) noexcept nogil:
    if rank.open_banks == 0 and tick > rank.closes_at:
        rank.owed += rank.closes_at - min(rank.counted_to, rank.closes_at)
        rank.counted_to = tick
    rank.open_banks += 1


# Notes a precharge at `tick`.
cdef inline void note_precharge(Activity* rank, Tick tick) noexcept nogil:
    rank.open_banks -= 1
    rank.closes_at = max(rank.closes_at, tick)


# Returns the active ticks between the last call and now. The rows that are still open will close at `rows_close_at`,
# if that is before now.
cdef inline Tick settle_activity(Activity* rank, Tick now, Tick rows_close_at) noexcept nogil:
    cdef Tick end = min(now, max(rank.closes_at, rows_close_at) if rank.open_banks else rank.closes_at)
    if end > rank.counted_to:
        rank.owed += end - rank.counted_to
        rank.counted_to = end
    cdef Tick active = min(rank.owed, now - rank.settled_at)
    rank.owed -= active
    rank.settled_at = now
    return active
