# Weighted max-min sharing of links, kept up to date as flows come and go.
#
# A lane is a fixed path with a weight, and carries one flow at a time. Each flow belongs to the *group* of its
# bottleneck link, and moves at its weight times that link's *level*. A link counts the service that a unit of
# weight has had, so a new level is one store, however many flows it slows. A group is a heap by the service at
# which each flow ends, and the links are a heap by the tick at which their first flow does.
#
# `solve` is progressive filling over only what can have changed. It *opens* the links that gained or lost a flow,
# then every link that an opened group crosses. All other flows keep their rates, and count as a fixed load. If a
# link fills below the level of such a flow, that flow's group is opened too, and the filling goes on: nothing
# that has been settled depends on it, since all of that is lower.

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from archsim.core.component cimport Component
from archsim.core.timing cimport Tick, later


cdef struct Lane:
    double weight
    uint32_t first  # Its links are hops[first:end].
    uint32_t end


# Where a lane's flow is.
cdef struct Seat:
    uint32_t link
    uint32_t position  # In that link's group.


# A flow in a group. It repeats its lane, so that a pass over a group reads one array.
cdef struct Cell:
    double finish
    double weight
    uint32_t first
    uint32_t end
    uint32_t lane


cdef struct Member:
    uint32_t lane
    uint32_t hop


cdef struct Link:
    double load         # Bytes a tick. During a solve, only of the flows that are not open.
    double open_weight
    uint32_t open_count
    uint32_t opened     # Flows that this solve has opened, whether or not they are still open.
    uint64_t stamp      # The last opening that reached it.
    double level        # Bytes a tick for a unit of weight. 0 unless it is a bottleneck.
    double capacity
    uint32_t phase
    uint32_t size       # Flows in its group.
    uint32_t count      # Flows that cross it.
    uint32_t first      # Where its group starts in `cells`, and all its flows in `members`.
    double ceiling      # No flow that crosses it has a higher level.
    double served       # For a unit of weight, as of `updated`.
    Tick updated
    Tick busy_since     # For timelines.
    uint32_t rank       # Its position in `dues`, from 1, or 0.


cdef struct Due:
    Tick tick
    uint32_t link


cdef struct Candidate:
    double level  # At most the level at which the link fills.
    uint32_t link


cdef struct Ledger:
    uint64_t stamp
    uint64_t effort   # Flows and links that solves have visited.
    uint32_t dues     # Rows in use, from 1.
    uint32_t changed  # Entries of `changed`.


cdef class Sharing(Component):
    cdef Link* links
    cdef Lane* lanes
    cdef uint32_t* hops
    cdef Seat* seats
    cdef Cell* cells
    cdef Member* members
    cdef uint32_t* places    # For each hop, its position among its link's members.
    cdef Due* dues
    cdef uint32_t* changed   # The links that the next solve starts from, and during it, all that it has opened.
    cdef Ledger* ledger
    cdef uint32_t* touched   # This and the next two are only used within a solve.
    cdef Candidate* candidates
    cdef uint32_t candidate_count
    cdef list constants      # Keeps alive the tables that are not state.

    # Puts a lane on its links. `load` must follow.
    cdef void join(self, uint32_t lane) noexcept nogil
    # Gives a lane that has joined, and has no flow, one of `work` bytes.
    cdef void load(self, uint32_t lane, double work) noexcept nogil
    # Takes a lane that has no flow off its links.
    cdef void leave(self, uint32_t lane) noexcept nogil
    # Ends a flow that is due, and returns its lane + 1, or 0 if there is none. The lane keeps its share.
    cdef uint32_t take_due(self) noexcept nogil
    cdef double remaining(self, uint32_t lane) noexcept nogil
    cdef void mark(self, uint32_t link) noexcept nogil
    # Must run before time moves on, when every lane that has joined has a flow.
    cdef void solve(self) noexcept nogil


# To the nearest tick.
cdef inline Tick after(Tick tick, double ticks) noexcept nogil:
    return later(tick, <Tick>max(ticks + 0.5, 0.0)) if ticks < 1.8e19 else UINT64_MAX
