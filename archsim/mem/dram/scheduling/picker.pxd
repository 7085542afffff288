# The compiled half of a DRAM scheduler. Its constructor takes the DramScheduler.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Component
from archsim.core.timing cimport Tick


# A burst that could be served next. Each bank offers its oldest burst in its open row, and its oldest in another row.
cdef struct Candidate:
    uint64_t age      # Lower is older, and no two are equal.
    Tick activate_at  # When its row could be opened. It is 0 for a hit.
    Tick column_at    # When its read or write command could issue.
    uint32_t burst    # The controller's own number for it.
    uint32_t bank
    bint hit          # Its row is open.


# When the data bus needs its next burst.
cdef struct Deadline:
    Tick column_at    # A column command at this tick or before leaves no gap on the bus.
    Tick activate_at  # The same for the activate before such a command.


cdef class Picker(Component):
    # Returns the position of the candidate to serve. There is at least one. The controller then books its commands.
    cdef int pick(self, const Candidate* candidates, uint32_t count, Deadline deadline) except -1 nogil
