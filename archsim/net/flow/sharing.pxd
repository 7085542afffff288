# Weighted max-min sharing of links, kept up to date as flows come and go.
#
# A *lane* is a fixed path with a weight, and carries one flow at a time. Each flow belongs to the *group* of its
# bottleneck link, and moves at its weight times that link's *level*. For example, two flows of weights 1 and 3 that
# fill a link of 8 bytes per tick give it the level 2, and move at 2 and 6 bytes per tick.
#
# A link counts the *service* that a unit of weight has had, so a new level is one store, however many flows it slows.
# A group is a heap by the service at which each flow ends, and the links are a heap by the tick at which their first
# flow does.
#
# `solve` is progressive filling: all flows' levels rise together, and whenever a link becomes full, it is *settled*
# and the flows that cross it stop rising. It does this over only what can have changed. It *opens* the links that
# gained or lost a flow, and then every link that an opened group crosses. All other flows keep their rates, and count
# as a fixed load. If a link fills below the level of such a flow, that flow's group is opened too, and the filling
# goes on: nothing that has been settled depends on that flow, since all of that is lower.
#
# Links that can never be overfilled may be *left out*. A lane's *hops* are the rest of its path.

from libc.stdint cimport UINT64_MAX, int64_t, uint32_t, uint64_t

from archsim.core.component cimport Component
from archsim.core.table cimport Table
from archsim.core.timing cimport Tick, later

cdef enum:
    EARLIEST = 1  # The top of the heap `dues`, whose row 0 is not used.


cdef struct Lane:
    double weight
    uint32_t first  # Its links are hops[first:end], or for a whole path, path_links[first:end].
    uint32_t end


# Where a lane's flow is: the cell cells[links[link].first + position].
cdef struct Seat:
    uint32_t link      # The flow's bottleneck.
    uint32_t position  # In that link's group.
    uint32_t copies    # The equal flows that it stands for. It has the weight of them all.


# A flow in a group. It repeats its lane's fields, so that a pass over a group reads one array.
cdef struct Cell:
    double finish  # The value of its link's `served` at which it has drained.
    double weight  # Of all its copies.
    uint32_t first
    uint32_t end
    uint32_t lane


# A flow that crosses a link, whether or not that link is its bottleneck.
cdef struct Member:
    uint32_t lane
    uint32_t hop  # The position in `hops` at which the lane names the link.


cdef struct Link:
    double load          # Bytes per tick. During a solve, only of the flows that are not open.
    double open_weight   # During a solve, the total weight of the open flows that cross it.
    uint32_t open_count  # The number of those flows.
    uint32_t opened      # Flows across it that this solve has opened, whether or not they are still open.
    uint64_t stamp       # The last round of opening that touched it.
    double level         # Bytes per tick for a unit of weight. 0 unless it is a bottleneck.
    double capacity      # Bytes per tick.
    uint32_t phase       # IDLE, MARKED, OPEN or SETTLED.
    uint32_t size        # Flows in its group.
    uint32_t count       # Flows that cross it.
    uint32_t first       # Where its group starts in `cells`, and where all its flows start in `members`.
    double ceiling       # No flow that crosses it has a higher level.
    double served        # Bytes that a unit of weight in its group has had, as of `updated`.
    Tick updated
    Tick busy_since      # For timelines.
    uint32_t rank        # Its position in `dues`, or 0 if it is not there.


# The tick at which the first flow of a link's group will have drained.
cdef struct Due:
    Tick tick
    uint32_t link


# An open link that may be the next to fill.
cdef struct Candidate:
    double level  # At most the level at which the link fills.
    uint32_t link


# The counts that belong to no single link.
cdef struct Ledger:
    uint64_t stamp    # The number of the current round of opening.
    uint64_t effort   # Flows and links that all solves have visited.
    uint32_t dues     # Entries of `dues`.
    uint32_t changed  # Entries of `changed`.


cdef class Sharing(Component):
    cdef Link* links
    cdef Lane* lanes
    cdef uint32_t* hops         # The links of all lanes that are not left out, lane after lane.
    cdef Lane* paths            # These two are like `lanes` and `hops`, with no link left out.
    cdef uint32_t* path_links
    cdef Seat* seats            # For each lane.
    cdef Cell* cells            # The groups of all links.
    cdef Member* members        # The flows that cross each link.
    cdef uint32_t* places       # For each hop, its position among its link's members.
    cdef Due* dues              # A heap by tick.
    cdef uint32_t* changed      # The links that the next solve starts from, and during it, all that it has opened.
    cdef Ledger* ledger
    # These three are used only within a solve.
    cdef uint32_t* touched      # The links that the current round of opening has reached.
    cdef Candidate* candidates  # A heap by level.
    cdef uint32_t candidate_count
    # These own the arrays above that are not state.
    cdef Table lane_table, hop_table, path_table, path_link_table, touched_table, candidate_table

    # Puts a lane on its links, to carry so many copies of a flow. `add_flow` must follow.
    cdef void join(self, uint32_t lane, uint32_t copies) noexcept nogil
    # Gives a flow of `work` bytes per copy to a lane that has joined, and has no flow.
    cdef void add_flow(self, uint32_t lane, double work) noexcept nogil
    # Takes a lane that has no flow off its links.
    cdef void leave(self, uint32_t lane) noexcept nogil
    # Ends a flow that has drained by now, and returns its lane + 1, or 0 if there is none. The lane keeps its share.
    cdef uint32_t take_due(self) noexcept nogil
    # Returns the work that each copy of a lane's flow has yet to do.
    cdef double remaining(self, uint32_t lane) noexcept nogil
    # Returns the largest share that a lane on its links has of a full link which other flows cross too, or 0.
    cdef double largest_share(self, uint32_t lane) noexcept nogil
    # Has the next solve start from a link.
    cdef void mark(self, uint32_t link) noexcept nogil
    # Works out the levels anew, when every lane that has joined has a flow. After a join it must run before time
    # moves on. After a leave it may wait, since the other flows keep rates that fit.
    cdef void solve(self) noexcept nogil
    # Moves the ticks of a link that has a group by `shift`, so that its flows are as far at now + shift as now.
    cdef void shift_group(self, uint32_t link, int64_t shift) noexcept nogil


# Returns the nearest tick to `ticks` after `tick`. It saturates where that does not fit in 64 bits (1.8e19).
cdef inline Tick after(Tick tick, double ticks) noexcept nogil:
    return later(tick, <Tick>max(ticks + 0.5, 0.0)) if ticks < 1.8e19 else UINT64_MAX
