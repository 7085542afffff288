# The timing of a FlowNetwork.
#
# A *lane* is a fixed path with a weight, and carries one flow at a time. A flow *drains* out of its sender at its
# share of its lane's links, and *arrives* a latency after it has drained. sharing.pxd works out the shares.
#
# A lane that shares no link with any other is *private*. Its flows' ends are known at their start, so they skip the
# sharing. Most of a ring's lanes are private.
#
# The sharing leaves out the *slack* links, which slack.py finds. They still count bytes, and are traced.
#
# A lane may *stand in* for others, which then carry no flows. Their links count its bytes, and are traced with its own.
#
# Some lanes may be *paused*, while the others go on. Their flows then stand still, and no other flow may cross one of
# their links that the sharing includes.
#
# A lane is *dead* while one of its links is cut. A flow on it is *stalled*: it keeps its bytes, and is on no link.
#
# Two shortcuts make the sharing cheaper. docs/collectives.md gives their premises.
#
# *Folding*: flows of equal work and weight that start in the same tick on the same path have the same rate throughout.
# So the first is the *carrier*, which is shared with the weight of them all, and the others are its *riders*.
#
# *Putting off*: while flows only leave, the others keep their rates for a short while, and one solve serves many ends.

from libc.stdint cimport int64_t, uint32_t, uint64_t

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
    # The flow has left, so its lane is free. The sender may only take note, or call `delay_arrival`.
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
    double done_before  # The work that was done before `since`. That is 0 but for a restore, pause or fault.
    uint32_t mode       # OFF, DRAINING, LINGERING or STALLED. A rider is OFF, since its lane is not on its links.
    uint32_t listed     # Whether it is in the list of lingering flows.
    uint32_t carrier       # While it may be or is folded, the row of its carrier, which may be its own; otherwise 0.
    uint32_t next_rider    # The next row in the list that begins at its carrier.
    uint32_t riders        # Of a carrier, their number.
    uint32_t next_carrier  # The next row in the list of the carriers that have started in this tick.
    uint32_t paused


# A flow that has drained, and waits out its latency.
cdef struct Arrival:
    uint32_t next  # The next that arrives in the same tick.
    uint32_t tag
    uint64_t size


# The events that are scheduled, and what decides when the next solve is.
cdef struct Timers:
    Tick armed           # The tick of the event for the next shared flow to drain, or 0. Any other such event is stale.
    uint32_t solving     # Whether this tick's solve is scheduled.
    uint32_t lingering   # The first row in the list of the shared flows that have drained in this tick.
    uint32_t boarding    # The first row in the list of the carriers that have started in this tick.
    uint32_t quiet       # Whether flows have only left since the last solve.
    Tick quiet_since     # The tick of the last solve that followed a start.
    uint64_t effort_then  # The ledger's effort after that solve.
    Tick solve_by        # The tick until which a solve has been put off, or 0.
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
    cdef object is_used             # For each lane, whether it ever carries a flow.
    cdef unsigned char[::1] dead_lanes  # For each lane, whether it is dead.
    cdef bint has_dead_lanes
    # These two follow from the flows. A paused lane counts as one more user, so its links never become idle.
    cdef uint32_t[::1] users        # For each link, the shared lanes that are on it.
    cdef uint32_t[::1] pauses       # For each link, the paused lanes that cross it.
    cdef uint32_t[::1] twins        # For each lane, its number from twins.py; or NO_TWINS if folding is off.
    cdef uint32_t* last_carriers    # By that number, the row of the last carrier to start, or 0.
    cdef double tolerance           # A solve may be put off for this share of the time since a flow last started.
    # Lane n stands in for the lanes stood_for[first_stood_for[n]:first_stood_for[n + 1]], usually only itself.
    cdef int64_t[::1] stood_for, first_stood_for
    cdef Pool arrivals
    cdef Timers* timers
    cdef LinkCounters* link_count
    cdef Counters* count
    cdef uint32_t on_due, on_private_end, on_cancelled, on_solve, on_put_off, on_arrival

    # Starts a flow on a lane whose last flow has drained. The sender must also call `count_sent`, at the latest when
    # the flow arrives.
    cdef int start(self, uint32_t lane, uint64_t size, uint64_t work, Tick latency, uint32_t tag) except -1 nogil


# Counts a flow of `size` bytes as sent, once for each lane that its own lane stands in for.
cdef inline void count_sent(Flows self, uint64_t size, uint32_t copies) noexcept nogil:
    self.count.flows += copies
    self.count.bytesSent += size * copies


# Has the flow that is just leaving a lane arrive so much later than its latency says.
cdef inline void delay_arrival(Flows self, uint32_t lane, Tick ticks) noexcept nogil:
    self.flows[lane + 1].latency += ticks


# Returns whether a flow on this lane is stalled.
cdef inline bint is_dead(Flows self, uint32_t lane) noexcept nogil:
    return self.has_dead_lanes and self.dead_lanes[lane]
