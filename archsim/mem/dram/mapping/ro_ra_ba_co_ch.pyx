from archsim.mem.dram.mapping.base import AddressMapping

from libc.stdint cimport uint64_t

from archsim.mem.dram.mapping.decoder cimport Decoder, Location


class RoRaBaCoChMapping(AddressMapping):
    """Fills a row before it goes on to the next bank, which suits open rows."""

    stateless = True

    def create(self, simulation):
        return RoRaBaCoCh(self)


class RoRaBaChCoMapping(RoRaBaCoChMapping):
    """Is gem5's name for the same mapping when channels take turns by whole rows, which the crossbar sees to."""

    stateless = True


cdef class RoRaBaCoCh(Decoder):
    """The compiled half of RoRaBaCoChMapping."""

    cdef int locate(self, uint64_t address, Location* location) except -1 nogil:
        location.bank = (address >> self.column_bits) & self.bank_mask
        location.row = address >> (self.column_bits + self.bank_bits)
        return 0
