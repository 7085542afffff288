from archsim.mem.replacement.base import ReplacementPolicy

from libc.stdint cimport UINT64_MAX, uint8_t


class FIFORP(ReplacementPolicy):
    """Evicts the line that came in first."""

    def create(self, simulation):
        return Fifo(self)


cdef class Fifo(Ranking):
    """Stamps each line as it comes in, and evicts the line with the lowest stamp."""

    def __init__(self, policy):
        Ranking.__init__(self, policy)
        self.stamps = <uint64_t*>self.add_state("stamps", "u8", self.sets * self.ways)
        self.clock = <uint64_t*>self.add_state("clock", "u8", 1)

    cdef int insert(self, uint64_t set, uint32_t way) except -1 nogil:
        return stamp(self, set, way)

    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil:
        cdef uint64_t inserted
        cdef uint64_t oldest = UINT64_MAX
        cdef uint32_t way
        cdef uint32_t chosen = 0
        for way in range(self.ways):  # Written so that the host needs no branch, which it could not predict.
            inserted = self.stamps[set * self.ways + way] | -<uint64_t>(allowed[way] == 0)  # All ones if not allowed.
            chosen = way if inserted < oldest else chosen
            oldest = min(inserted, oldest)
        return chosen
