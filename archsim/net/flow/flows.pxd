# The timing of a FlowNetwork.
#
# A *lane* is a fixed path with a weight, and carries one flow at a time. A flow *drains* out of its sender at its
# share of its lane's links, and *arrives* a latency after it has drained. sharing.pxd works out the shares.
#
# A lane that shares no link with any other is *private*. Its flows' ends are known at their start, so they skip the
# sharing. Most of a ring's lanes are private.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.agenda cimport Agenda
from archsim.core.component cimport Component
from archsim.core.table cimport Pool, Table
from archsim.core.timing cimport Tick
from archsim.net.flow.sharing cimport Sharing

# Shares are worked out once per tick, after everything that may start a flow in that tick.
cdef enum:
    SOLVE_PRIORITY = 2


# Whoever starts flows. `tag` is the one that it gave to `start`.
cdef class Sender(Component):
    # The flow has left, so its lane is free. The sender may only take note.
    cdef int drained(self, uint32_t tag) except -1 nogil
    # The flow has reached its target. The sender may only take note.
    cdef int arrived(self, uint32_t tag) except -1 nogil
    # Follows a batch of the calls above. The sender may now start more flows.
    cdef int proceed(self) except -1 nogil


# A lane's current or last flow. Lane n has row n + 1, since row 0 ends a list.
cdef struct Flow:
    uint32_t next       # The next row in the list of lingering flows, or of private flows that end in the same tick.
    uint32_t tag
    uint64_t size       # Bytes.
    uint64_t work       # The bytes for which it occupies its links: `size`, over its protocol's efficiency.
    uint64_t owed_size  # The bytes of all the lane's flows so far that its links' counters do not have yet.
    uint64_t owed_work  # Likewise, their work.
    Tick latency
    Tick since          # On a private lane, the tick from which it has drained at the lane's current rate.
    double done_before  # The work that was done before `since`. That is 0 unless a restore changed the rate.
    uint32_t mode       # OFF, DRAINING or LINGERING.
    uint32_t listed     # Whether it is in the list of lingering flows.


# A flow that has drained, and waits out its latency.
cdef struct Arrival:
    uint32_t next  # The next that arrives in the same tick.
    uint32_t tag
    uint64_t size


# The events that are scheduled.
cdef struct Timers:
    Tick armed           # The tick of the event for the next shared flow to drain, or 0. Any other such event is stale.
    uint32_t solving     # Whether this tick's solve is scheduled.
    uint32_t lingering   # The first row in the list of the shared flows that have drained in this tick.
    Agenda arrivals
    Agenda private_ends


cdef struct LinkCounters:
    uint64_t linkBytes
    uint64_t linkWork  # Divided by the link's bandwidth, this is its busy time.


cdef struct Counters:
    uint64_t flows
    uint64_t bytesSent
    uint64_t bytesReceived


cdef class Flows(Sharing):
    cdef Sender sender
    cdef Flow* flows
    cdef Table flow_table           # Holds `flows`.
    cdef double[::1] private_rates  # For a private lane, its slowest link's bytes per tick; for any other, 0.
    cdef Pool arrivals
    cdef Timers* timers
    cdef LinkCounters* link_count
    cdef Counters* count
    cdef uint32_t on_due, on_private_end, on_cancelled, on_solve, on_arrival

    # Starts a flow on a lane whose last flow has drained. The sender must also call `count_sent`, at the latest when
    # the flow arrives.
    cdef int start(self, uint32_t lane, uint64_t size, uint64_t work, Tick latency, uint32_t tag) except -1 nogil


# Counts one flow of `size` bytes as sent.
cdef inline void count_sent(Flows self, uint64_t size) noexcept nogil:
    self.count.flows += 1
    self.count.bytesSent += size
