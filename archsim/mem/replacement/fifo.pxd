# The FIFO policy's interface, on which LRU builds.

from libc.stdint cimport uint32_t, uint64_t

from archsim.mem.replacement.ranking cimport Ranking


cdef class Fifo(Ranking):
    cdef uint64_t* stamps  # For each line, when it was inserted.
    cdef uint64_t* clock   # Counts insertions: ticks would tie.


# Makes a line the newest of its set.
cdef inline int stamp(Fifo self, uint64_t set, uint32_t way) noexcept nogil:
    self.clock[0] += 1
    self.stamps[set * self.ways + way] = self.clock[0]
    return 0
