# The time that a miss takes. The misses of a line are served one at a time, in order of arrival. A miss finds who must
# answer when its turn comes, and changes the caches' state all at once when the last answer is in.
#
# In the general case, each of a miss's messages is an event when it arrives, and another when it is answered. If events
# are *merged*, all the messages are worked out when the miss's turn comes, on links that are booked at the current
# tick. Only a read of the memory, and the miss's end, are then events.
#
# The ports are each socket's wire to the network, and then each socket's channels.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.table cimport Fifo, Pool
from archsim.core.timing cimport Tick
from archsim.mem.interleaving cimport Interleaving
from archsim.multicore.caches cimport Caches, Demand
from archsim.net.message.fabric cimport Fabric

cdef enum:
    BUCKETS = 4096  # The size of the hash table of the lines in service.


# A core's miss of a line, from its start until the core has the line.
cdef struct Miss:
    uint32_t next
    uint32_t chain     # The next line in service with the same hash.
    uint32_t sibling   # The core's next miss.
    uint32_t answers   # The answers that are still to come.
    uint32_t serving   # It is the line's miss in service, and so is in `in_service`.
    uint32_t prefetch  # It is a prefetch that no demand has joined.
    Fifo followers     # The line's later misses.
    Fifo loads         # The loads that wait for the line, which the subclass keeps.
    Demand demand
    Tick answered      # When the latest of its answers so far arrives.


# A core's outstanding misses, as a list through their `sibling`.
cdef struct Misses:
    uint32_t first
    uint32_t count


cdef struct TrafficCounters:
    uint64_t lastLevelMisses
    uint64_t cacheTransfers
    uint64_t coherenceBytesWithin
    uint64_t coherenceBytesBetween
    uint64_t lineWaits


cdef class Protocol(Caches):
    cdef Pool misses
    cdef Pool refused
    cdef Misses* outstanding  # For each core.
    cdef uint32_t* in_service  # For each bucket, its first miss; the others follow through `chain`.
    cdef Fifo* backlogs  # For each channel, the requests that wait for its retry.
    cdef TrafficCounters* traffic
    cdef Interleaving channels  # Those of one socket.
    cdef Tick llc_latency, snoop_latency
    cdef bint merges
    cdef Fabric fabric  # The network if events are merged, and otherwise None.
    cdef uint32_t arrival_event, answer_event, fetch_event, read_event, end_event

    # Starts a miss, and returns its row. The miss reaches the last level `llc_latency` after `start`.
    cdef uint32_t begin_miss(self, const Demand* demand, Tick start) except 0 nogil
    # Returns whether a core has a line, or its prefetch would take the line from a writer or wait for another miss.
    cdef bint is_held_or_contended(self, uint32_t core, uint64_t line) noexcept nogil
    # Tells a subclass that a miss has ended, with the line in the L2's `slot`. The miss's row is already free.
    cdef int filled(self, const Miss* miss, uint32_t slot) except -1 nogil
    # Tells a subclass that a miss goes beyond its socket's last level.
    cdef void missed_socket(self, const Demand* demand) noexcept nogil


cdef inline Miss* miss_at(Protocol self, uint32_t row) noexcept nogil:
    return <Miss*>self.misses.data + row


# Returns the link in the hash table that holds the line's miss in service, or else the 0 that ends its bucket.
cdef inline uint32_t* service_link(Protocol self, uint64_t line) noexcept nogil:
    cdef uint32_t* link = self.in_service + line % BUCKETS
    while link[0] and miss_at(self, link[0]).demand.line != line:
        link = &miss_at(self, link[0]).chain
    return link


# Returns the core's miss of a line, or 0.
cdef inline uint32_t miss_of(Protocol self, uint32_t core, uint64_t line) noexcept nogil:
    cdef uint32_t row = self.outstanding[core].first
    while row and miss_at(self, row).demand.line != line:
        row = miss_at(self, row).sibling
    return row
