from archsim.mem.replacement.base import ReplacementPolicy

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.core.random cimport random_below
from archsim.mem.replacement.ranking cimport Ranking


class RandomRP(ReplacementPolicy):
    """Evicts any line with equal chance."""

    uses_seed = True

    def create(self, simulation):
        return Random(self)


cdef class Random(Ranking):
    """Draws ways from its own random stream until one is allowed."""

    cdef uint64_t* stream

    def __init__(self, policy):
        Ranking.__init__(self, policy)
        self.stream = <uint64_t*>self.add_state("stream", "u8", 1)
        self.stream[0] = policy.simulation.stream(policy.path())

    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil:
        cdef uint32_t way
        while True:
            way = random_below(self.stream, self.ways)
            if allowed[way]:
                return way
