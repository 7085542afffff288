from archsim.mem.dram.paging.base import PagePolicy

from archsim.mem.dram.paging.closer cimport Closer, OpenRow


class CloseAdaptivePagePolicy(PagePolicy):
    """Closes a row as soon as no burst waits for it."""

    stateless = True

    def create(self, simulation):
        return CloseAdaptive(self)


cdef class CloseAdaptive(Closer):
    """The compiled half of CloseAdaptivePagePolicy."""

    cdef int closes(self, OpenRow row) except -1 nogil:
        return not row.hit_waits
