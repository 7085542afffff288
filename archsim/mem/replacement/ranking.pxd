# The compiled half of a replacement policy. Its constructor takes the ReplacementPolicy.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.core.component cimport Component


cdef class Ranking(Component):
    cdef uint64_t sets
    cdef uint32_t ways

    # Notes that a line has been placed in a way, in place of whatever was there.
    cdef int insert(self, uint64_t set, uint32_t way) except -1 nogil
    # Notes that a demand has found the line in a way.
    cdef int touch(self, uint64_t set, uint32_t way) except -1 nogil
    # Returns the way to evict, for which `allowed` must not be 0. At least one is allowed, and none of those is empty.
    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil
