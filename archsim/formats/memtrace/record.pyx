"""Records as numpy sees them. record.pxd is the interface."""

from archsim.core.table cimport probe, struct_dtype

RECORD = struct_dtype((<Record*>probe())[0], sizeof(Record))


class Malformed(Exception):
    """A scanner has met something that its format does not allow, at a line or at an offset in bytes."""

    def __init__(self, position, cause):
        super().__init__(cause)
        self.position = position
