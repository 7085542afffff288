from archsim.mem.prefetch.base import Prefetcher

from archsim.mem.prefetch.predictor cimport Access, Outcome, Predictor


class NextLinePrefetcher(Prefetcher):
    """On a miss, fetches the lines that follow."""

    def create(self, simulation):
        return NextLine(self)


cdef class NextLine(Predictor):
    """The compiled half of NextLinePrefetcher."""

    cdef int observe(self, const Access* access) except -1 nogil:
        cdef int ahead
        if access.outcome == Outcome.MISS:
            for ahead in range(1, self.degree + 1):
                self.propose(access.address, ahead * self.line_bytes)
        return 0
