from archsim.mem.dram.mapping.base import AddressMapping

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.bits cimport leading_zeros
from archsim.mem.dram.mapping.decoder cimport Decoder, Location


class RoCoRaBaChMapping(AddressMapping):
    """Sends consecutive bursts to consecutive banks, which suits closed rows.

    If the memory's own `range` is interleaved, each of its stripes stays in one bank, as in gem5.
    """

    stateless = True

    def create(self, simulation):
        return RoCoRaBaCh(self)


cdef class RoCoRaBaCh(Decoder):
    """The compiled half of RoCoRaBaChMapping."""

    cdef uint32_t run_bits  # 2^run_bits consecutive bytes lie in one bank.

    def __init__(self, mapping):
        Decoder.__init__(self, mapping)
        dram = mapping.dram
        self.run_bits = 63 - leading_zeros(min(max(dram.burst_size, dram.stripe_bytes()), dram.row_size))

    cdef int locate(self, uint64_t address, Location* location) except -1 nogil:
        location.bank = (address >> self.run_bits) & self.bank_mask
        location.row = address >> (self.column_bits + self.bank_bits)
        return 0
