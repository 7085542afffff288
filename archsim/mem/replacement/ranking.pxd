# The compiled half of a replacement policy. Its constructor takes the ReplacementPolicy.

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from archsim.core.component cimport Component


cdef class Ranking(Component):
    cdef uint64_t sets
    cdef uint32_t ways

    # A line has been placed in a way, in place of whatever was there.
    cdef int insert(self, uint64_t set, uint32_t way) except -1 nogil
    # A demand has found the line.
    cdef int touch(self, uint64_t set, uint32_t way) except -1 nogil
    # Returns a way for which `allowed` is not 0. There is one, and none of them is empty.
    cdef int victim(self, uint64_t set, const uint8_t* allowed) except -1 nogil
