# The compiled half of a page policy. Its constructor takes the PagePolicy.

from libc.stdint cimport uint32_t

from archsim.core.component cimport Component


# A bank's open row, just after an access. Only the queue of that access's direction counts as waiting.
cdef struct OpenRow:
    uint32_t bank      # Its number within the channel.
    uint32_t accesses  # Bursts since the row was opened, this one included.
    bint hit_waits     # A burst waits for this row.
    bint burst_waits   # A burst waits for this bank, in any row.


cdef class Closer(Component):
    # Returns whether the access precharges its bank. A row that stays open closes when the bank needs another.
    cdef int closes(self, OpenRow row) except -1 nogil
