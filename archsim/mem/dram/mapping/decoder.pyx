"""The base of compiled address mappings, and the bridge to those in Python. decoder.pxd is the interface."""

from archsim.core.errors import ConfigError, excerpt

from archsim.core.bits cimport lowest_bit


cdef class Decoder(Component):
    """The compiled half of an AddressMapping. A subclass defines `locate`."""

    def __init__(self, mapping):
        Component.__init__(self, mapping.simulation.queue)
        self.column_bits = lowest_bit(mapping.dram.row_size)
        self.bank_bits = lowest_bit(mapping.dram.banks())
        self.bank_mask = mapping.dram.banks() - 1

    cdef int locate(self, uint64_t address, Location* location) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} defines no locate()")


cdef class ScriptedDecoder(Decoder):
    """Hands each address to an AddressMapping that is written in Python."""

    cdef object mapping

    def __init__(self, mapping):
        Decoder.__init__(self, mapping)
        self.mapping = mapping

    cdef int locate(self, uint64_t address, Location* location) except -1 nogil:
        with gil:
            found = self.mapping.locate(address)
            is_pair = isinstance(found, tuple) and len(found) == 2 and all(hasattr(n, "__index__") for n in found)
            if not (is_pair and 0 <= found[0] <= self.bank_mask and 0 <= found[1] < 2**64):
                wanted = f"a bank from 0 to {self.bank_mask} and a row"
                raise ConfigError(f"{self.mapping}: locate() must return {wanted}, not {excerpt(found)}")
            location.bank = found[0]
            location.row = found[1]
        return 0
