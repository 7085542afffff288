# What every memory counts of the requests that it takes.

from libc.stdint cimport uint32_t, uint64_t


cdef struct RequestCounters:
    uint64_t readReqs  # These four are in the order of Command.
    uint64_t writeReqs
    uint64_t atomicReqs
    uint64_t flushReqs
    uint64_t transfers


# Returns its transfers. An atomic makes three, as Kogge's study of SGD on migrating threads counts them.
cdef inline uint64_t count_request(RequestCounters* count, uint32_t command) noexcept nogil:
    cdef uint64_t transfers = 0x0311 >> 4 * command & 0xF  # A hex digit for each Command.
    (&count.readReqs)[command] += 1
    count.transfers += transfers
    return transfers
