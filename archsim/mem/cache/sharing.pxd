# Notices when two requesters' caches hold one line that either has written, which coherent caches would not allow.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from archsim.mem.cache.state cimport CacheState
from archsim.mem.tags cimport DIRTY, KIND, find, set_of


# Counts a line that the cache takes in or writes, if a rival holds it too and one of the two has written it.
cdef inline int look_for_sharing(CacheState self, uint64_t line, bint written) except -1 nogil:
    cdef size_t position
    for position in range(self.rivals.rows):
        if holds(<CacheState>(<PyObject**>self.rivals.data)[position], line << self.line_bits, not written):
            self.count.sharedWrittenLines += 1
            if self.count.sharedWrittenLines == 1:
                with gil:
                    self.on_sharing()
            break
    return 0


cdef inline bint holds(CacheState self, uint64_t address, bint only_dirty) noexcept nogil:
    if only_dirty and not self.count.dirtyLines:
        return False
    cdef uint64_t set = set_of(&self.tags, address >> self.line_bits)
    cdef int64_t way = find(&self.tags, set, address >> self.line_bits)
    return way >= 0 and (not only_dirty or self.tags.words[set * self.tags.ways + way] & KIND == DIRTY)
