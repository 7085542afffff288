# What every DRAM controller has: queues of bursts, the commands that serve them, refresh, and the statistics.
# A subclass decides which command to issue and when, and rules.pxd says when each may be.
#
# Refresh has no events, so that idle time costs nothing. Whoever next looks at the banks first carries out the
# refreshes that have come due, at the ticks at which they did: no command was booked for the rank since.

from libc.stdint cimport INT32_MAX, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport Command, now, trace
from archsim.core.table cimport Fifo, Pool, give
from archsim.core.timing cimport Tick, later
from archsim.mem.dram.activity cimport Activity, note_activate, note_precharge
from archsim.mem.dram.command_bus cimport CommandBus
from archsim.mem.dram.mapping.decoder cimport Decoder
from archsim.mem.dram.paging.closer cimport Closer, OpenRow
from archsim.mem.dram.rules cimport READS, WRITES, Bank, Group, Rank, Times, activate, column, precharge
from archsim.mem.requests cimport RequestCounters
from archsim.mem.splitter cimport Splitter, piece_done, request_at

cdef enum:  # MemCtrl.trace_points. READS and WRITES are the first two.
    TRACE_ACTIVATE = 2
    TRACE_PRECHARGE
    TRACE_REFRESH

cdef enum:
    MASK_WORDS = 4  # Words of 64 bits, for a bit per bank.


# A read or a write of one burst that waits in its bank's queue.
cdef struct Burst:
    uint32_t next
    uint32_t request  # The request that a read answers. A write's request has been answered already.
    uint64_t start    # The addresses of the first and the last byte that were asked for.
    uint64_t last
    uint64_t age      # Lower is older.
    Tick arrived
    uint64_t row      # Its row of the bank.


# The controller's state, beyond that of the banks. A "hit" is a queued burst in its bank's open row.
cdef struct Plan:
    uint64_t hits[2][MASK_WORDS]  # For each direction, a bit for each bank that has a hit.
    uint64_t bursts               # Bursts queued so far, which gives each its age.
    Tick refresh_at               # When the next refresh of any rank is due.
    uint64_t refreshes_counted    # Refreshes that are due and counted, but not yet carried out.
    uint32_t queued[2]            # Queued bursts for each direction.
    uint32_t unused[2]            # Rows that were opened for each direction and have had no access.
    uint32_t atomics              # Queued reads that have reserved an entry of the write queue.
    uint32_t bus                  # The direction of the column commands.
    uint32_t served               # Bursts issued since the bus last turned.
    uint32_t draining             # `drain_writes` has asked for the write queue to be emptied.
    Tick written_at               # When the last write's data ends.

    # The rest is for bank_by_bank.pyx alone. Released checkpoints have it in this table.
    Tick column_at                # When `choice` can issue.
    Tick column_event_at          # The tick of the column event that counts. Any other is stale.
    uint32_t choice               # The bank whose hit is next, or NO_BANK.
    uint32_t rows_for             # The direction for which banks open rows.


# For the statistics, a burst moves during the `bus_ticks` that follow its command, or that follow the burst before it.
cdef struct LastBurst:
    Tick start
    Tick end
    Tick unsettled      # The ticks that have been taken out of `busyTicks`, because they lay ahead.
    uint32_t direction
    uint32_t requested  # The bytes of it that were asked for.


# What has been counted as moved, and has yet to move.
cdef struct Ahead:
    Tick ticks
    double bursts
    double requested[2]  # For each direction, the bytes that were asked for.


cdef struct Counters:
    uint64_t readBursts  # These four pairs are in the order of the directions.
    uint64_t writeBursts
    uint64_t readRowHits
    uint64_t writeRowHits
    uint64_t bytesOfReads
    uint64_t bytesOfWrites
    uint64_t readBurstsTaken
    uint64_t writeBurstsTaken
    uint64_t servicedByWrQ
    uint64_t mergedWrBursts
    uint64_t queuedWrites
    uint64_t bytesMoved
    uint64_t busyTicks
    uint64_t refreshes
    uint64_t turnarounds
    double totQLat
    double bytesAhead        # The part of `bytesMoved` that has yet to move.
    double bytesCarriedOver  # What `bytesAhead` was at the last reset.


cdef struct BankCounters:
    uint64_t activates
    uint64_t bankReads  # These two are in the order of the directions.
    uint64_t bankWrites


cdef struct RankCounters:
    double activeTicks  # It is nan after a restore of a release that did not count it.
    uint64_t rankRefreshes


cdef class DramChannel(Splitter):
    cdef Times times
    cdef Bank* banks
    cdef Group* groups
    cdef Rank* ranks
    cdef Activity* activity  # For each rank.
    cdef uint64_t* refreshes_counted  # For each rank, as in the Plan.
    cdef CommandBus command_bus
    cdef Pool bursts
    cdef Plan* plan
    cdef LastBurst* last
    cdef Decoder decoder
    cdef Closer closer
    cdef readonly list drain_listeners
    cdef Counters* count
    cdef RequestCounters* request_counts
    cdef BankCounters* bank_counts
    cdef RankCounters* rank_counts
    cdef Tick frontend, backend
    cdef Tick bus_ticks  # The time for which a burst's data is on the bus.
    cdef uint32_t bank_count, rank_count, banks_per_rank, mask_words
    cdef uint32_t activation_limit, activate_cycles, max_accesses, high_writes, low_writes, min_writes, min_reads
    cdef uint32_t entries[2]  # The size of each direction's queue.

    # A subclass defines the next five.
    # Returns whether the read queue has room for one more burst. If not, the subclass calls `resume` once it has.
    cdef int has_room_to_read(self) except -1 nogil
    # Hears that a bank has queued a burst, which may have become its hit for that direction.
    cdef int burst_queued(self, uint32_t bank_id, uint32_t direction, bint is_the_hit) except -1 nogil
    # Decides what to do after the queues have changed, or a drain has been asked for.
    cdef int reconsider(self) except -1 nogil
    # Decides anew after a refresh has closed rows.
    cdef int refreshed(self) except -1 nogil
    # Returns the part of the issued bursts that has yet to move.
    cdef Ahead ahead(self) noexcept nogil

    # Carries out the refreshes that have come due in all ranks.
    cdef int refresh(self) except -1 nogil
    # Queues the write of a burst, or merges it with a queued write whose bytes it overlaps or adjoins.
    cdef int add_write(self, uint32_t bank_id, uint64_t row, uint64_t start, uint64_t last) except -1 nogil
    # Ends a drain, and tells its listeners when the last write's data ends.
    cdef int announce_drained(self) except -1 nogil


cdef inline Burst* burst_at(DramChannel self, uint32_t number) noexcept nogil:
    return <Burst*>self.bursts.data + number


# Returns the first burst of a queue, from `burst` on, that lies in this DRAM row, or 0.
cdef inline uint32_t first_in_row(DramChannel self, uint32_t burst, uint64_t row) noexcept nogil:
    while burst and burst_at(self, burst).row != row:
        burst = burst_at(self, burst).next
    return burst


# Makes a burst, or none if it is 0, the bank's hit for a direction, and keeps the bank's bit of `hits` in step.
cdef inline void set_hit(DramChannel self, uint32_t bank_id, uint32_t direction, uint32_t burst) noexcept nogil:
    cdef uint64_t* word = &self.plan.hits[direction][bank_id // 64]
    cdef uint32_t bit = bank_id % 64
    self.banks[bank_id].hit[direction] = burst
    word[0] = (word[0] & ~(1ULL << bit)) | (<uint64_t>(burst != 0) << bit)


cdef inline int refresh_if_due(DramChannel self) except -1 nogil:
    return self.refresh() if unlikely(now(self) >= self.plan.refresh_at) else 0


cdef inline void turn_bus(DramChannel self, uint32_t direction) noexcept nogil:
    self.plan.bus = direction
    self.plan.served = 0
    self.count.turnarounds += 1


# Activates a bank at `tick`. `burst` is its oldest burst of this direction in the row to open.
cdef inline int open_row(
    DramChannel self, uint32_t bank_id, uint32_t direction, uint32_t burst, Tick tick
) except -1 nogil:
    cdef Bank* bank = self.banks + bank_id
    activate(&self.times, bank, self.groups + bank.group, self.ranks + bank.rank, self.activation_limit, tick)
    note_activate(self.activity + bank.rank, tick)
    bank.row = burst_at(self, burst).row
    bank.opened_for = direction
    self.bank_counts[bank_id].activates += 1
    self.plan.unused[direction] += 1
    set_hit(self, bank_id, direction, burst)
    set_hit(self, bank_id, 1 - direction, first_in_row(self, bank.queue[1 - direction].head, bank.row))
    return trace(self, TRACE_ACTIVATE, bank_id, bank.row, tick, 0)


# Precharges a bank at `tick`.
cdef inline int close_row(DramChannel self, uint32_t bank_id, Tick tick) except -1 nogil:
    cdef Bank* bank = self.banks + bank_id
    self.plan.unused[bank.opened_for] -= bank.accesses == 0
    precharge(&self.times, bank, tick)
    note_precharge(self.activity + bank.rank, tick)
    set_hit(self, bank_id, READS, 0)
    set_hit(self, bank_id, WRITES, 0)
    return trace(self, TRACE_PRECHARGE, bank_id, bank.row, tick, 0)


# Issues at `tick` the column command for a bank's hit, and closes the row if the page policy says so. Puts the burst,
# which leaves its queue, in `burst`, and the tick at which its data ends in `end`.
cdef inline int issue_hit(
    DramChannel self, uint32_t bank_id, uint32_t direction, Tick tick, Burst* burst, Tick* end
) except -1 nogil:
    cdef Bank* bank = self.banks + bank_id
    burst[0] = burst_at(self, bank.hit[direction])[0]
    count_burst(self, bank_id, burst, direction, tick)
    self.plan.unused[bank.opened_for] -= bank.accesses == 0
    end[0] = column(&self.times, bank, self.groups + bank.group, self.ranks, self.rank_count, direction, tick)
    trace(self, direction, bank_id, burst.start, tick, end[0])
    self.plan.queued[direction] -= 1
    self.plan.served += self.plan.served < INT32_MAX  # The count saturates.
    remove_burst(self, bank.queue + direction, bank.hit[direction])
    set_hit(self, bank_id, direction, first_in_row(self, burst.next, bank.row))
    if closes_row(self, bank_id, direction):
        close_row(self, bank_id, bank.precharge_at)
    return 0


# Does what follows from a burst that `issue_hit` has issued: an atomic's read queues its write, and a drain may end.
cdef inline int follow_up(
    DramChannel self, uint32_t bank_id, const Burst* burst, uint32_t direction, Tick end
) except -1 nogil:
    if direction == WRITES:
        self.plan.written_at = end
        if unlikely(self.plan.draining != 0) and not self.plan.queued[WRITES]:
            self.announce_drained()
    elif unlikely(request_at(self, burst.request).packet.command == Command.ATOMIC):
        self.plan.atomics -= 1
        self.add_write(bank_id, burst.row, burst.start, burst.last)
    return 0


# Completes a read burst whose data ends at the tick `end`.
cdef inline int answer_read(DramChannel self, const Burst* burst, Tick end) except -1 nogil:
    return piece_done(self, burst.request, later(end, self.frontend + self.backend))


# Takes a burst out of a bank's queue, wherever in the queue it is, and frees its row of the pool.
cdef inline void remove_burst(DramChannel self, Fifo* queue, uint32_t burst) noexcept nogil:
    cdef uint32_t before = 0
    cdef uint32_t* link = &queue.head
    while link[0] != burst:
        before = link[0]
        link = &burst_at(self, before).next
    link[0] = burst_at(self, burst).next
    queue.tail = before if queue.tail == burst else queue.tail
    give(self.bursts, burst)


# Returns whether the access that was just issued precharges its bank.
cdef inline int closes_row(DramChannel self, uint32_t bank_id, uint32_t direction) except -1 nogil:
    cdef const Bank* bank = self.banks + bank_id
    if self.max_accesses and bank.accesses >= self.max_accesses:
        return True
    return self.closer.closes(OpenRow(
        bank_id, bank.accesses, hit_waits=bank.hit[direction] != 0, burst_waits=bank.queue[direction].head != 0
    ))


# Counts a burst whose command is issued at `tick`, and makes it the last burst.
cdef inline void count_burst(
    DramChannel self, uint32_t bank_id, const Burst* burst, uint32_t direction, Tick tick
) noexcept nogil:
    (&self.count.readBursts)[direction] += 1
    (&self.count.readRowHits)[direction] += self.banks[bank_id].accesses != 0
    (&self.bank_counts[bank_id].bankReads)[direction] += 1
    if direction == READS:
        self.count.totQLat += tick - burst.arrived
    self.count.bytesMoved += self.block_bytes
    self.count.busyTicks += self.bus_ticks
    self.last.start = max(tick, self.last.end)
    self.last.end = later(self.last.start, self.bus_ticks)
    self.last.direction = direction
    self.last.requested = burst.last - burst.start + 1
