"""The base of compiled replacement policies, and the bridge to those in Python. ranking.pxd is the interface."""

from archsim.core.errors import ConfigError, excerpt


cdef class Ranking(Component):
    """The compiled half of a ReplacementPolicy. A subclass defines at least `victim`."""

    def __init__(self, policy):
        Component.__init__(self, policy.simulation.queue)
        self.sets = policy.cache.sets()
        self.ways = policy.cache.assoc

    cdef int insert(self, uint64_t set, uint32_t way) except -1 nogil:
        return 0

    cdef int touch(self, uint64_t set, uint32_t way) except -1 nogil:
        return 0

    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} defines no victim()")


cdef class ScriptedRanking(Ranking):
    """Hands each call to a ReplacementPolicy that is written in Python."""

    cdef object policy

    def __init__(self, policy):
        Ranking.__init__(self, policy)
        self.policy = policy

    cdef int insert(self, uint64_t set, uint32_t way) except -1 nogil:
        with gil:
            self.policy.insert(set, way)
        return 0

    cdef int touch(self, uint64_t set, uint32_t way) except -1 nogil:
        with gil:
            self.policy.touch(set, way)
        return 0

    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil:
        with gil:
            ways = tuple([way for way in range(self.ways) if allowed[way]])
            chosen = self.policy.victim(set, ways)
            if chosen not in ways:
                raise ConfigError(f"{self.policy}: victim() must return one of {excerpt(ways)}, not {excerpt(chosen)}")
            return chosen
