from archsim.mem.dram.paging.base import PagePolicy

from archsim.mem.dram.paging.closer cimport Closer, OpenRow


class OpenPagePolicy(PagePolicy):
    """Leaves a row open until its bank needs another."""

    stateless = True

    def create(self, simulation):
        return Open(self)


cdef class Open(Closer):
    """The compiled half of OpenPagePolicy."""

    cdef int closes(self, OpenRow row) except -1 nogil:
        return False
