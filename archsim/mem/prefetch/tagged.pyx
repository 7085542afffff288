from archsim.mem.prefetch.base import Prefetcher

from archsim.mem.prefetch.predictor cimport Access, Outcome, Predictor


class TaggedPrefetcher(Prefetcher):
    """On a miss, and on the first use of a prefetched line, fetches the lines that follow."""

    def create(self, simulation):
        return Tagged(self)


cdef class Tagged(Predictor):
    """The compiled half of TaggedPrefetcher."""

    cdef int observe(self, const Access* access) except -1 nogil:
        cdef int ahead
        if access.outcome in (Outcome.MISS, Outcome.FIRST_USE):
            for ahead in range(1, self.degree + 1):
                self.propose(access.address, ahead * self.line_bytes)
        return 0
