from archsim.mem.dram.mapping.base import AddressMapping

from libc.stdint cimport uint64_t

from archsim.mem.dram.mapping.decoder cimport Decoder, Location


class XorMapping(AddressMapping):
    """Is RoRaBaCoCh with each row's banks in another order, so that a large stride does not stay in one bank.

    This is the permutation of Zhang, Zhu and Zhang (MICRO 2000), with the row's low bits as its key.
    """

    stateless = True

    def create(self, simulation):
        return Xor(self)


cdef class Xor(Decoder):
    """The compiled half of XorMapping."""

    cdef int locate(self, uint64_t address, Location* location) except -1 nogil:
        location.row = address >> (self.column_bits + self.bank_bits)
        location.bank = ((address >> self.column_bits) ^ location.row) & self.bank_mask
        return 0
