from archsim.config.param import Param
from archsim.mem.prefetch.base import Prefetcher

from libc.stdint cimport int64_t, uint64_t

from archsim.mem.prefetch.predictor cimport Access, Outcome, Predictor

cdef enum:
    PAGE_BITS = 12


class StreamPrefetcher(Prefetcher):
    """From a page's second miss on, fetches the lines beyond, in the direction from the last one."""

    degree = 2
    pages = Param.Int(16, "Pages of 4 KiB that are followed; a new page replaces the oldest", minimum=1, maximum=1024)

    def create(self, simulation):
        return Stream(self)


cdef class Stream(Predictor):
    """The compiled half of StreamPrefetcher."""

    cdef uint64_t* last  # For each page, its last address + 1; and at the end, the count of pages seen so far.
    cdef uint64_t pages

    def __init__(self, prefetcher):
        Predictor.__init__(self, prefetcher)
        self.pages = prefetcher.pages
        self.last = <uint64_t*>self.add_state("last", "u8", self.pages + 1)

    cdef int observe(self, const Access* access) except -1 nogil:
        cdef uint64_t page
        cdef uint64_t found = self.pages
        cdef int64_t ahead, step
        cdef bint same_page
        if access.outcome not in (Outcome.MISS, Outcome.FIRST_USE):
            return 0
        for page in range(self.pages):
            same_page = ((self.last[page] - 1) ^ access.address) >> PAGE_BITS == 0
            found = page if same_page else found
        if found == self.pages:  # A new page takes the place of the oldest.
            found = self.last[self.pages] % self.pages
            self.last[self.pages] += 1
        else:
            step = self.line_bytes if access.address >= self.last[found] else -self.line_bytes
            for ahead in range(1, self.degree + 1):
                self.propose(access.address, ahead * step)
        self.last[found] = access.address + 1
        return 0
