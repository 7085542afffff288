# The stride prefetcher's interface, for prefetchers that build on it.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.mem.prefetch.predictor cimport Access, Predictor


# A run of accesses that may have a constant stride.
cdef struct Stream:
    uint64_t owner    # The pc; without one, when it was last used. 0 in an unused entry.
    uint64_t address  # The address of its last access.
    int64_t stride
    uint32_t source   # The thread and the piece.
    uint32_t repeats  # How often the stride has recurred since it was first seen.


cdef class Stride(Predictor):
    cdef Stream* by_pc       # A hash table, for accesses with a pc.
    cdef Stream* by_address  # A list, for accesses without one.
    cdef uint64_t* clock     # Counts the accesses without a pc, to find the stalest stream.
    cdef uint64_t table_entries, streams, window
    cdef uint32_t confidence

    # Learns from an access, proposes what follows it, and returns its stream.
    cdef Stream* follow(self, const Access* access) except NULL nogil
