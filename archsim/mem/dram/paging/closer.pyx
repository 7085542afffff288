"""The base of compiled page policies, and the bridge to those in Python. closer.pxd is the interface."""

from collections import namedtuple

Row = namedtuple("Row", "bank accesses hit_waits burst_waits")  # What `closes` gets in Python.


cdef class Closer(Component):
    """The compiled half of a PagePolicy. A subclass defines `closes`."""

    def __init__(self, policy):
        Component.__init__(self, policy.simulation.queue)

    cdef int closes(self, OpenRow row) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} defines no closes()")


cdef class ScriptedCloser(Closer):
    """Hands each access to a PagePolicy that is written in Python."""

    cdef object policy

    def __init__(self, policy):
        Closer.__init__(self, policy)
        self.policy = policy

    cdef int closes(self, OpenRow row) except -1 nogil:
        with gil:
            return bool(self.policy.closes(Row(row.bank, row.accesses, row.hit_waits, row.burst_waits)))
