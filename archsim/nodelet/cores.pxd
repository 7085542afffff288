# A nodelet's cores: which thread has a slot on which, and when its instructions issue.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.table cimport Fifo
from archsim.core.timing cimport Rate, Server, Tick, book, duration, later


cdef struct Core:
    Server issue
    uint64_t pipeline_carry  # The remainder of the clock for `pipeline_depth`'s delays.
    uint32_t resident


cdef struct Slots:
    Fifo run_queue   # Not empty only while every slot is taken.
    uint32_t taken
    Tick changed     # When `taken` last changed, or the counters were settled.
    double integral  # Of `taken` over time, since the counters were settled. It can pass 2^64.


cdef inline void update_integral(Slots* slots, Tick now) noexcept nogil:
    slots.integral += <double>(now - slots.changed) * <int>slots.taken
    slots.changed = now


# Takes a slot on the core with the fewest threads, and returns that core. One must be free.
cdef inline uint32_t take_slot(Slots* slots, Core* cores, uint32_t count, Tick now) noexcept nogil:
    cdef uint32_t core, best = 0
    for core in range(1, count):
        if cores[core].resident < cores[best].resident:
            best = core
    update_integral(slots, now)
    slots.taken += 1
    cores[best].resident += 1
    return best


cdef inline void free_slot(Slots* slots, Core* core, Tick now) noexcept nogil:
    update_integral(slots, now)
    slots.taken -= 1
    core.resident -= 1


# When a run of one thread's instructions ends. Each takes an issue cycle, and runs are booked first come,
# first served. A thread has one instruction in flight, so the run also takes `depth` cycles an instruction,
# during which the core issues for others.
cdef inline Tick issue_run(
    Core* core, const Rate* cycle, uint64_t depth, uint64_t instructions, Tick now
) noexcept nogil:
    cdef Tick issued = book(&core.issue, now, duration(cycle, instructions, &core.issue.carry))
    return max(issued, later(now, duration(cycle, instructions * depth, &core.pipeline_carry)))
