# The timing of a TracePlayer. A request goes out, in order, once its time has come and a slot is free.

from libc.stdint cimport uint64_t

from archsim.core.timing cimport Rate, Tick
from archsim.mem.traffic.requester cimport Requester


cdef class Feeder(Requester):
    cdef Rate unit  # The ticks per unit of the trace's times.
    cdef uint64_t warmup, most
    cdef bint fetches

    # Returns the tick of one of the trace's times, counted from `start`. Raises an error if it does not fit in a tick.
    cdef Tick tick_of(self, uint64_t time, Tick start) except? 1 nogil
    # Resets the statistics and returns True, if the warm-up's requests are all done.
    cdef int end_warmup(self) except -1 nogil
