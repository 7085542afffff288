from archsim.config.param import Param
from archsim.mem.replacement.base import ReplacementPolicy

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.mem.replacement.ranking cimport Ranking


class SRRIPRP(ReplacementPolicy):
    """Static re-reference interval prediction: a line that has hit outlasts a scan."""

    num_bits = Param.Int(2, "Bits of a line's predicted distance to its next use", minimum=1, maximum=7)
    hit_priority = Param.Bool(True, "Whether a hit predicts the nearest distance, and not just one step nearer")

    def create(self, simulation):
        return Srrip(self)


cdef class Srrip(Ranking):
    """Predicts the distance to each line's next use, and ages a set's lines until one is at the farthest distance."""

    cdef uint8_t* distances
    cdef uint8_t farthest
    cdef uint8_t gain_of_a_hit

    def __init__(self, policy):
        Ranking.__init__(self, policy)
        self.distances = <uint8_t*>self.add_state("distances", "u1", self.sets * self.ways)
        self.farthest = 2**policy.num_bits - 1
        self.gain_of_a_hit = self.farthest if policy.hit_priority else 1

    cdef int insert(self, uint64_t set, uint32_t way) except -1 nogil:
        self.distances[set * self.ways + way] = self.farthest - 1
        return 0

    cdef int touch(self, uint64_t set, uint32_t way) except -1 nogil:
        cdef uint8_t* distance = self.distances + set * self.ways + way
        distance[0] -= min(distance[0], self.gain_of_a_hit)
        return 0

    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil:
        cdef uint8_t* distances = self.distances + set * self.ways
        cdef uint32_t way
        while True:
            for way in range(self.ways):
                if allowed[way] and distances[way] == self.farthest:
                    return way
            for way in range(self.ways):
                distances[way] += allowed[way] != 0
