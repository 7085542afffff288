from archsim.mem.dram.paging.base import PagePolicy

from archsim.mem.dram.paging.closer cimport Closer, OpenRow


class OpenAdaptivePagePolicy(PagePolicy):
    """Closes a row as soon as only bursts for the bank's other rows wait."""

    stateless = True

    def create(self, simulation):
        return OpenAdaptive(self)


cdef class OpenAdaptive(Closer):
    """The compiled half of OpenAdaptivePagePolicy."""

    cdef int closes(self, OpenRow row) except -1 nogil:
        return row.burst_waits and not row.hit_waits
