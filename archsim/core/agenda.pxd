# Lets the rows of a table that are due at the same tick share one event, as a list through their `next`.
# Thousands of transfers in lockstep would otherwise crowd one slot of the wheel, which is sorted by insertion.

from libc.stdint cimport uint32_t

from archsim.core.component cimport Component, now, schedule
from archsim.core.table cimport Table
from archsim.core.timing cimport Tick


# The lists that can still be joined, by a hash of their tick: for each, its tick and its last row.
cdef struct Agenda:
    Tick tick[64]
    uint32_t tail[64]


# Has `handler` run for `row` at `tick`, by adding the row to that tick's list or by scheduling a new list.
# The rows' first field must be `uint32_t next`, and row 0 ends a list. The handler gets a list's first row.
cdef inline int defer(
    Component self, Agenda* agenda, Table rows, Tick tick, uint32_t handler, uint32_t row
) except -1 nogil:
    cdef uint32_t slot = tick * 0x9E3779B97F4A7C15ULL >> 58  # Fibonacci hashing, to six bits.
    (<uint32_t*>(rows.data + row * rows.itemsize))[0] = 0
    if agenda.tick[slot] == tick and tick > now(self):
        (<uint32_t*>(rows.data + agenda.tail[slot] * rows.itemsize))[0] = row
    else:
        schedule(self, tick, handler, row)
    agenda.tick[slot] = tick
    agenda.tail[slot] = row
    return 0
