# One access of a memory trace, in whichever format.

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t


# The odd ones write.
cpdef enum Kind:
    LOAD = 0
    STORE = 1
    MODIFY_LOAD = 2  # The two halves of one line or packet of the trace.
    MODIFY_STORE = 3
    FETCH = 4        # Of an instruction.
    NO_DATA = 6      # It is not replayed: a clean eviction, an upgrade or a fence, for example.


cpdef enum Limit:
    MAX_SIZE = 1048576


cdef struct Record:
    uint64_t address
    uint64_t time  # In the format's own unit; 0 if it has none.
    uint64_t pc    # 0 if unknown.
    uint32_t size
    uint32_t kind


# Why an access cannot be replayed, or NULL.
cdef inline const char* fault_of(uint64_t address, uint64_t size) noexcept nogil:
    if not 1 <= size <= Limit.MAX_SIZE:
        return "a request has from 1 to 1,048,576 bytes"
    if size - 1 > UINT64_MAX - address:
        return "the request runs past the last 64-bit address"
    return NULL
