# The timing of a FlowNetwork. A flow drains at its share of its lane's links, and arrives a latency later.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.agenda cimport Agenda
from archsim.core.component cimport Component
from archsim.core.table cimport Pool, Table
from archsim.core.timing cimport Tick
from archsim.net.flow.sharing cimport Sharing

# Shares are worked out once a tick, after everything that may start a flow in it.
cdef enum:
    SOLVE_PRIORITY = 2


# Whoever starts flows. It only takes note in the first two calls, and may start more in `proceed`.
cdef class Sender(Component):
    cdef int drained(self, uint32_t tag) except -1 nogil
    cdef int arrived(self, uint32_t tag) except -1 nogil
    cdef int proceed(self) except -1 nogil


# Lane n's is row n + 1.
cdef struct Flow:
    uint32_t next
    uint32_t tag
    uint64_t size
    uint64_t work       # The bytes for which it occupies its links: `size`, over its protocol's efficiency.
    uint64_t owed_size  # Of all the lane's flows so far, and not yet in its links' counters.
    uint64_t owed_work
    Tick latency
    Tick since          # On a private lane, it drains at the lane's rate from here,
    double done_before  # when this much of its work was done. That is 0 unless a restore changed the rate.
    uint32_t mode
    uint32_t listed


cdef struct Arrival:
    uint32_t next
    uint32_t tag
    uint64_t size


cdef struct Timers:
    Tick armed             # When the event for the next flow to end is, or 0. Any other such event is stale.
    uint32_t solving       # Whether this tick's solve is scheduled.
    uint32_t lingering     # A list of the flows that have drained in this tick.
    Agenda arrivals
    Agenda private_ends


cdef struct LinkCounters:
    uint64_t linkBytes
    uint64_t linkWork


cdef struct Counters:
    uint64_t flows
    uint64_t bytesSent
    uint64_t bytesReceived


cdef class Flows(Sharing):
    cdef Sender sender
    cdef Flow* flows
    cdef Table flow_table
    # For a lane that shares no link with any other, its least capacity, and otherwise 0. Its flows' times are then
    # known at their start, so they skip the sharing. Most of a ring's lanes are such.
    cdef double[::1] private_rates
    cdef Pool arrivals
    cdef Timers* timers
    cdef LinkCounters* link_count
    cdef Counters* count
    cdef uint32_t on_due, on_private_end, on_cancelled, on_solve, on_arrival

    # The lane's last flow must have drained. The sender also calls `count_sent`, at the latest when the flow arrives.
    cdef int start(self, uint32_t lane, uint64_t size, uint64_t work, Tick latency, uint32_t tag) except -1 nogil


cdef inline void count_sent(Flows self, uint64_t size) noexcept nogil:
    self.count.flows += 1
    self.count.bytesSent += size
