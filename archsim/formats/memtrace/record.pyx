"""The numpy type of a memory trace's records, and the scanners' exception. record.pxd defines a record."""

from archsim.core.table cimport probe, struct_dtype

RECORD = struct_dtype((<Record*>probe())[0], sizeof(Record))


class Malformed(Exception):
    """A scanner has met something that its format does not allow. `position` is a line, or an offset in bytes."""

    def __init__(self, position, cause):
        super().__init__(cause)
        self.position = position
