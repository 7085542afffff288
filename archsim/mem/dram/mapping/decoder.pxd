# The compiled half of an address mapping. Its constructor takes the AddressMapping.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Component


cdef struct Location:
    uint64_t row
    uint32_t bank  # Its number within the channel: rank * banks_per_rank + its number within the rank.


cdef class Decoder(Component):
    cdef uint32_t column_bits  # A row has 2^column_bits bytes.
    cdef uint32_t bank_bits    # The channel has 2^bank_bits banks, over all its ranks.
    cdef uint64_t bank_mask    # 2^bank_bits - 1.

    # Finds the bank and the row of an address. All the addresses of one burst must have the same.
    cdef int locate(self, uint64_t address, Location* location) except -1 nogil
