from archsim.mem.replacement.base import ReplacementPolicy

from libc.stdint cimport uint32_t, uint64_t

from archsim.mem.replacement.fifo cimport Fifo, stamp


class LRURP(ReplacementPolicy):
    """Evicts the line that was used least recently."""

    def create(self, simulation):
        return Lru(self)


cdef class Lru(Fifo):
    """A Fifo in which a line that is used goes to the back of the queue."""

    cdef int touch(self, uint64_t set, uint32_t way) except -1 nogil:
        return stamp(self, set, way)
