# A nodelet's cores: which thread has a slot on which, and when its instructions issue.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.table cimport Fifo
from archsim.core.timing cimport Rate, Server, Tick, book, duration, later


cdef struct Core:
    Server issue             # Its issue cycles.
    uint64_t pipeline_carry  # The remainder of the clock for `pipeline_depth`'s delays.
    uint32_t resident        # The threads that have a slot on it.


# The thread slots of all of a nodelet's cores, and the threads that wait for one.
cdef struct Slots:
    Fifo run_queue   # Not empty only while every slot is taken.
    uint32_t taken
    Tick changed     # When `taken` last changed, or the counters were settled.
    double integral  # `taken` integrated over the ticks since the counters were settled. It can pass 2^64.


# Adds the time since the last change to the integral of the slots in use.
cdef inline void update_integral(Slots* slots, Tick now) noexcept nogil:
    slots.integral += <double>(now - slots.changed) * <int>slots.taken
    slots.changed = now


# Takes a slot on the core with the fewest threads, and returns that core. One must be free.
cdef inline uint32_t take_slot(Slots* slots, Core* cores, uint32_t count, Tick now) noexcept nogil:
    cdef uint32_t core
    cdef uint32_t best = 0
    for core in range(1, count):
        if cores[core].resident < cores[best].resident:
            best = core
    update_integral(slots, now)
    slots.taken += 1
    cores[best].resident += 1
    return best


# Gives back a slot of a core.
cdef inline void free_slot(Slots* slots, Core* core, Tick now) noexcept nogil:
    update_integral(slots, now)
    slots.taken -= 1
    core.resident -= 1


# Books a run of one thread's instructions, and returns when it ends. Each takes an issue cycle, first come,
# first served. A thread has one instruction in flight, so the run also takes `depth` cycles an instruction,
# during which the core issues for others.
cdef inline Tick issue_run(
    Core* core, const Rate* cycle, uint64_t depth, uint64_t instructions, Tick now
) noexcept nogil:
    cdef Tick issued = book(&core.issue, now, duration(cycle, instructions, &core.issue.carry))
    return max(issued, later(now, duration(cycle, instructions * depth, &core.pipeline_carry)))
