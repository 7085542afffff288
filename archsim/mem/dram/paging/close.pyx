from archsim.mem.dram.paging.base import PagePolicy

from archsim.mem.dram.paging.closer cimport Closer, OpenRow


class ClosePagePolicy(PagePolicy):
    """Closes a row with every access."""

    stateless = True

    def create(self, simulation):
        return Close(self)


cdef class Close(Closer):
    """The compiled half of ClosePagePolicy."""

    cdef int closes(self, OpenRow row) except -1 nogil:
        return True
