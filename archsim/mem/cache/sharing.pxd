# Notices when a cache holds a line that another requester uses too, and either has written it.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from archsim.core.table cimport Table
from archsim.mem.cache.state cimport CacheState
from archsim.mem.tags cimport DIRTY, KIND, find, set_of


# Counts a line that the cache takes in or writes, if a rival holds it too and one of the two has written it.
cdef inline int look_for_sharing(CacheState self, uint64_t line, bint written) except -1 nogil:
    if is_shared(self.rivals, line << self.line_bits, written):
        self.count.sharedWrittenLines += 1
        if self.count.sharedWrittenLines == 1:
            with gil:
                self.on_sharing()
    return 0


# Returns whether one of some caches, given as a table of pointers, holds an address that is or has been written.
cdef inline bint is_shared(Table rivals, uint64_t address, bint written) noexcept nogil:
    cdef size_t position
    for position in range(rivals.rows):
        if holds(<CacheState>(<PyObject**>rivals.data)[position], address, only_dirty=not written):
            return True
    return False


# Returns a table of pointers to some caches, which must outlive it.
cdef inline Table pointers_to(caches):
    cdef Table table = Table("uintp", len(caches))
    for position, cache in enumerate(caches):
        (<PyObject**>table.data)[position] = <PyObject*><CacheState?>cache
    return table


cdef inline bint holds(CacheState self, uint64_t address, bint only_dirty) noexcept nogil:
    if only_dirty and not self.count.dirtyLines:
        return False
    cdef uint64_t set = set_of(&self.tags, address >> self.line_bits)
    cdef int64_t way = find(&self.tags, set, address >> self.line_bits)
    return way >= 0 and (not only_dirty or self.tags.words[set * self.tags.ways + way] & KIND == DIRTY)
