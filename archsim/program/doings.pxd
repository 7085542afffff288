# Sums the time that threads spend in each of several states, such as their activities or their phases.

from libc.stdint cimport int64_t, uint32_t

from archsim.core.timing cimport Tick


# The time that all threads have spent in one state.
# It is `ticks` + `threads` * now, so a change needs no thread's own clock. It can pass 2^64.
cdef struct Doing:
    double ticks
    int64_t threads


# Notes that at `tick` one thread stops doing `before` and starts doing `after`.
cdef inline void shift(Doing* doings, uint32_t before, uint32_t after, Tick tick) noexcept nogil:
    cdef double time = tick
    doings[before].ticks += time
    doings[before].threads -= 1
    doings[after].ticks -= time
    doings[after].threads += 1


# Returns the time in one state since the last call. `early` of it has been reported, but lies after `tick`.
cdef inline double settle_doing(Doing* doing, Tick tick, double early) noexcept nogil:
    cdef double open_ticks = <double>doing.threads * tick - early
    cdef double ticks = doing.ticks + open_ticks
    doing.ticks = -open_ticks
    return ticks
