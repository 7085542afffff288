# The record of one access, which every format of memory trace is read into.

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t


# What an access does. The kinds with odd numbers write.
cpdef enum Kind:
    LOAD = 0
    STORE = 1
    MODIFY_LOAD = 2  # A read-modify-write in the trace becomes a MODIFY_LOAD and then a MODIFY_STORE.
    MODIFY_STORE = 3
    FETCH = 4        # A read of an instruction.
    NO_DATA = 6      # It is not replayed: a clean eviction, an upgrade or a fence, for example.


cpdef enum Limit:
    MAX_SIZE = 1048576  # Bytes per request.


cdef struct Record:
    uint64_t address
    uint64_t time  # In the format's own unit; 0 if it has none.
    uint64_t pc    # The address of the instruction that makes the access; 0 if unknown.
    uint32_t size  # Bytes.
    uint32_t kind  # A Kind.


# Returns why an access cannot be replayed, or NULL if it can.
cdef inline const char* fault_of(uint64_t address, uint64_t size) noexcept nogil:
    if not 1 <= size <= Limit.MAX_SIZE:
        return "a request has from 1 to 1,048,576 bytes"
    if size - 1 > UINT64_MAX - address:
        return "the request runs past the last 64-bit address"
    return NULL
