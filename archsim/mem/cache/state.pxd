# What a MemSideCache consists of: its tags, queues and counters. controller.pyx serves requests with these, with the
# help of transfers.pxd for the memory's side and of sharing.pxd for other caches.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.component cimport Packet, now
from archsim.core.table cimport Fifo, Pool, Table
from archsim.core.timing cimport Rate, Server, Tick, book, duration
from archsim.mem.commands cimport CACHE_COMMANDS
from archsim.mem.prefetch.predictor cimport Predictor
from archsim.mem.replacement.ranking cimport Ranking
from archsim.mem.routes cimport Routes
from archsim.mem.splitter cimport Splitter
from archsim.mem.tags cimport Tags

cdef enum:
    CPU_SIDE = 0
    MEM_SIDE = 1
    NO_SLOT = -1


# One of the cache's requests to the memory: a fill, which is an MSHR; a write-back, which is an entry of the write
# buffer; a claim, which is an MSHR too; or a flush. The request's tag is this row's number.
cdef struct Transfer:
    uint32_t next
    uint32_t then  # The transfer that is sent right after this one, or 0.
    int64_t slot   # The slot that a fill goes to, or NO_SLOT.
    Fifo targets   # The pieces of requests that wait for this transfer.
    uint64_t sent  # The memory has taken it, and has not yet answered.
    uint64_t target_count
    Packet packet


# A piece of a request that waits for a transfer.
cdef struct Target:
    uint32_t next
    uint32_t request  # Its row of the Splitter's `requests`.
    Tick arrived
    Tick earliest  # When it would have been done as a hit.
    uint64_t missed  # It counts towards the misses' mean latency.


cdef struct Queues:
    Server lookups
    Fifo backlog    # Transfers that wait for the memory's retry.
    uint64_t fills   # MSHRs in use.
    uint64_t writes  # Write-backs that have not been answered.
    Tick fills_changed
    uint64_t added  # A restore added the cache, so the memory may hold requests that did not come through here.
    uint64_t draining  # `drain_writes` waits for the write-backs' answers.

    # Under the classic protocol, the write buffer holds evictions of both kinds, and only until they are sent.
    Fifo evictions     # Those that are ready to be sent. They are not in `backlog`.
    uint64_t buffered  # Entries in use.
    uint64_t refused   # The memory owes a retry.


cdef struct DemandCounters:  # A row for each of READ, WRITE and ATOMIC.
    uint64_t demandAccesses
    uint64_t demandHits
    uint64_t demandMisses
    uint64_t demandMshrHits
    uint64_t demandLate
    uint64_t missesServed
    double demandMissLatency


# The same for the requests of the caches in front that are no demands: a row for PREFETCH, and one for WRITE_BACK.
cdef struct OtherCounters:
    uint64_t otherAccesses
    uint64_t otherHits
    uint64_t otherMisses
    uint64_t otherMshrHits
    uint64_t otherLate
    uint64_t otherMissesServed
    double otherMissLatency


cdef struct Counters:
    uint64_t fills
    uint64_t replacements
    uint64_t flushes
    uint64_t dirtyLines
    uint64_t lookupTicks
    uint64_t sharedWrittenLines
    uint64_t fillsTaken  # The demands that are fills of the caches in front.
    double mshrTicks
    double mshrTicksOnOffer  # A restore may lower their number, and then those in use stay until their fills end.


cdef class CacheState(Splitter):
    cdef Tags tags
    cdef uint32_t* fill_of  # For each pending slot, its transfer.
    cdef int64_t* dirtied_by  # For each dirty slot, the account that pays for its write-back.
    cdef Table allowed  # Keeps alive the scratch space of `tags`.
    cdef Ranking ranking
    cdef Predictor predictor
    cdef Pool transfers, targets
    cdef Queues* queues
    cdef DemandCounters* demands[CACHE_COMMANDS]  # The row in which each command that uses a line counts.
    cdef uint64_t* writebacks
    cdef Counters* count
    cdef Rate lookup_interval
    cdef Tick tag_latency, response_latency
    cdef Tick hit_latency[3]  # For a READ, a WRITE and an ATOMIC.
    cdef uint32_t line_bits, partitions, mshrs, targets_per_mshr, write_buffers, send_event, done_event
    cdef bint fetch_on_full_write
    cdef bint classic_protocol
    cdef bint commands_known  # What lies behind it takes the commands of commands.pxd.
    cdef Routes held_behind  # The addresses that it may prefetch, or None for all.
    cdef Table rivals  # A pointer to each CacheState that can hold the same lines without this one knowing.
    cdef object on_sharing  # Is called when `sharedWrittenLines` counts its first.
    cdef readonly list drain_listeners


cdef inline Transfer* transfer_at(CacheState self, uint32_t row) noexcept nogil:
    return <Transfer*>self.transfers.data + row


# Books the next lookup, and returns the tick at which it starts.
cdef inline Tick start_lookup(CacheState self) noexcept nogil:
    cdef Tick busy = duration(&self.lookup_interval, 1, &self.queues.lookups.carry)
    return book(&self.queues.lookups, now(self), busy) - busy


# Changes the number of MSHRs in use, after adding the time since the last change to their counters.
cdef inline void add_fills(CacheState self, int change) noexcept nogil:
    cdef double elapsed = now(self) - self.queues.fills_changed
    self.count.mshrTicks += elapsed * <int64_t>self.queues.fills
    self.count.mshrTicksOnOffer += elapsed * <int64_t>max(self.mshrs, self.queues.fills)
    self.queues.fills_changed = now(self)
    self.queues.fills += change
