"""The timing of a MemCtrl: which command to issue, and when. rules.pxd says when it may be.

Each bank prepares a row for its oldest burst, with an event for each wait. One more event picks the next column
command among the banks that have a hit. `rows_for` is the direction for which banks open rows, and `bus` that of the
column commands. The bus follows once every row that was opened for its old direction has been used, so the new
direction's rows open while the old one's last bursts move.

Refresh has no events, so that idle time costs nothing. Whoever next looks at the banks first carries out the
refreshes that have come due, at the ticks at which they did: no command was issued to the rank since.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, UINT64_MAX, int64_t, uint32_t, uint64_t

from archsim.core.bits cimport lowest_bit, unlikely
from archsim.core.component cimport Command, Packet, now, schedule, trace
from archsim.core.events cimport EventQueue
from archsim.core.table cimport Fifo, Pool, give, probe, push, struct_dtype, take
from archsim.core.timing cimport Tick, later
from archsim.mem.dram.rules cimport (
    READS,
    WRITES,
    Bank,
    Group,
    Rank,
    Times,
    activate,
    activate_time,
    column,
    column_time,
    precharge,
)
from archsim.mem.requests cimport RequestCounters, count_request
from archsim.mem.splitter cimport Splitter, piece_done, request_at

cdef enum:  # In the order of interface.PAGE_POLICIES.
    OPEN
    OPEN_ADAPTIVE
    CLOSE

cdef enum:  # MemCtrl.trace_points. READS and WRITES are the first two.
    TRACE_ACTIVATE = 2
    TRACE_PRECHARGE
    TRACE_REFRESH

cdef enum:
    MASK_WORDS = 4  # Words of 64 bits, for a bit per bank.
    NO_BANK = 0xFFFF


# A read or a write of one burst that waits in its bank's queue.
cdef struct Burst:
    uint32_t next
    uint32_t request  # The request that a read answers. A write's request has been answered already.
    uint64_t start    # The addresses of the first and the last byte that were asked for.
    uint64_t last
    uint64_t age      # Lower is older.
    Tick arrived


# The scheduler's state, beyond that of the banks. A "hit" is a queued burst in its bank's open row.
cdef struct Plan:
    uint64_t hits[2][MASK_WORDS]  # For each direction, a bit for each bank that has a hit.
    uint64_t bursts               # Bursts queued so far, which gives each its age.
    Tick refresh_at               # When the next refresh of any rank is due.
    Tick column_at                # When `choice` can issue.
    Tick column_event_at          # The tick of the column event that counts. Any other is stale.
    uint64_t refreshes_counted    # Refreshes that are due and counted, but not yet carried out.
    uint32_t choice               # The bank whose hit is next, or NO_BANK.
    uint32_t queued[2]            # Queued bursts for each direction.
    uint32_t unused[2]            # Rows that were opened for each direction and have had no access.
    uint32_t atomics              # Queued reads that have reserved an entry of the write queue.
    uint32_t rows_for             # The direction for which banks open rows.
    uint32_t bus                  # The direction of the column commands.
    uint32_t served               # Bursts issued since the bus last turned.
    uint32_t draining             # `drain_writes` has asked for the write queue to be emptied.
    Tick written_at               # When the last write's data ends.


# For the statistics, a burst moves during the tBURST that follows its command. Commands are at least that far apart,
# so only the last burst can have moved in part.
cdef struct LastBurst:
    Tick start
    Tick end
    Tick unsettled      # Its ticks that have been taken out of `busyTicks`, because they lay ahead.
    uint32_t direction
    uint32_t requested  # The bytes of it that were asked for.


cdef struct Counters:
    uint64_t readBursts  # These two pairs are in the order of the directions.
    uint64_t writeBursts
    uint64_t readRowHits
    uint64_t writeRowHits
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


BANK = struct_dtype((<Bank*>probe())[0], sizeof(Bank))
GROUP = struct_dtype((<Group*>probe())[0], sizeof(Group))
RANK = struct_dtype((<Rank*>probe())[0], sizeof(Rank))
BURST = struct_dtype((<Burst*>probe())[0], sizeof(Burst))
PLAN = struct_dtype((<Plan*>probe())[0], sizeof(Plan))
LAST_BURST = struct_dtype((<LastBurst*>probe())[0], sizeof(LastBurst))
REQUEST_COUNTERS = struct_dtype((<RequestCounters*>probe())[0], sizeof(RequestCounters))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Scheduler(Splitter):
    """A first-ready, first-come-first-served controller of one DRAM channel."""

    cdef Times times
    cdef Bank* banks
    cdef Group* groups
    cdef Rank* ranks
    cdef Pool bursts
    cdef Plan* plan
    cdef LastBurst* last
    cdef readonly list drain_listeners
    cdef Counters* count
    cdef RequestCounters* request_counts
    cdef uint64_t* activates
    cdef Tick frontend, backend
    cdef uint32_t bank_shift, row_shift, bank_count, rank_count, banks_per_rank, mask_words
    cdef uint32_t activation_limit, page_policy, max_accesses, high_writes, low_writes, min_writes
    cdef uint32_t entries[2]  # The size of each direction's queue.
    cdef uint32_t bank_event, column_event

    def __init__(
        self, EventQueue queue, *, times, burst_bytes, row_bytes, ranks, banks_per_rank, groups_per_rank,
        activation_limit, page_policy, max_accesses, entries, high_writes, low_writes, min_writes, frontend, backend,
    ):
        Splitter.__init__(self, queue, burst_bytes)
        self.times = times
        self.times.tRTW = max(0, times["tRTW"] + times["tCWL"] - times["tCL"])  # As a gap on the bus.
        self.drain_listeners = []
        self.rank_count = ranks
        self.banks_per_rank = banks_per_rank
        self.bank_count = ranks * banks_per_rank
        self.mask_words = (self.bank_count + 63) // 64
        self.bank_shift = lowest_bit(row_bytes)
        self.row_shift = self.bank_shift + lowest_bit(self.bank_count)
        self.activation_limit = activation_limit
        self.page_policy = page_policy
        self.max_accesses = max_accesses
        self.entries = entries
        self.high_writes = high_writes
        self.low_writes = low_writes
        self.min_writes = min_writes
        self.frontend = frontend
        self.backend = backend
        self.banks = <Bank*>self.add_state("banks", BANK, self.bank_count)
        self.groups = <Group*>self.add_state("groups", GROUP, ranks * groups_per_rank)
        self.ranks = <Rank*>self.add_state("ranks", RANK, ranks)
        self.bursts = self.add_pool("bursts", BURST)
        self.plan = <Plan*>self.add_state("plan", PLAN, 1)
        self.last = <LastBurst*>self.add_state("last_burst", LAST_BURST, 1)
        self.request_counts = <RequestCounters*>self.add_counters(REQUEST_COUNTERS, 1)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.activates = <uint64_t*>self.add_counters([("activates", "u8")], self.bank_count)
        self.bank_event = self.add_handler("bank", on_bank, None)
        self.column_event = self.add_handler("column", on_column, None)
        for bank_id in range(self.bank_count):
            self.banks[bank_id].rank = bank_id // banks_per_rank
            self.banks[bank_id].group = bank_id // banks_per_rank * groups_per_rank + bank_id % groups_per_rank
        for rank in range(ranks):  # The ranks take turns.
            self.ranks[rank].refresh_at = self.times.tREFI * (rank + 1) // ranks
        self.plan.refresh_at = self.ranks[0].refresh_at
        self.plan.choice = NO_BANK
        self.plan.column_at = self.plan.column_event_at = UINT64_MAX

    def reset_counters(self):
        Splitter.reset_counters(self)
        self.count.bytesCarriedOver = share_ahead(self) * self.block_bytes

    def drain_writes(self):
        """Returns True if every write has been written. Otherwise it starts a drain, and returns False."""
        if self.plan.queued[WRITES]:
            self.plan.draining = True
            refresh_if_due(self)
            update_direction(self)
            return False
        if self.plan.written_at > now(self):
            announce_drained(self)
            return False
        return True

    def bytes_waiting(self):
        """Returns the bytes of the reads and of the writes that it has taken and has not yet moved."""
        cdef uint32_t bank_id, direction, row
        cdef double[2] waiting = [0, 0]
        for bank_id in range(self.bank_count):
            for direction in (READS, WRITES):
                row = self.banks[bank_id].queue[direction].head
                while row:
                    waiting[direction] += burst_at(self, row).last - burst_at(self, row).start + 1
                    row = burst_at(self, row).next
        if self.intake.held:
            direction = WRITES if request_at(self, self.intake.held).packet.command == Command.WRITE else READS
            waiting[direction] += self.intake.size
        waiting[self.last.direction] += share_ahead(self) * self.last.requested
        return waiting[READS], waiting[WRITES]

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef Packet taken = packet[0]
        if not Splitter.recv_request(self, port, packet):
            return False
        count_request(self, self.request_counts, &taken)
        return True

    cdef int take_piece(self, uint32_t row, uint64_t address, uint64_t size) except -1 nogil:
        cdef uint32_t command = request_at(self, row).packet.command
        cdef uint32_t bank_id = bank_of(self, address)
        cdef uint64_t last = address + size - 1
        cdef bint reads = command == Command.READ or command == Command.ATOMIC
        cdef bint writes = command == Command.WRITE or command == Command.ATOMIC
        if reads and self.plan.queued[READS] >= self.entries[READS]:
            return False
        refresh_if_due(self)
        if writes and self.plan.queued[WRITES] + self.plan.atomics >= self.entries[WRITES]:
            update_direction(self)  # A restore may have made the queue shorter, so that no drain has begun.
            return False
        if reads and not in_write_queue(self, bank_id, address, last):
            self.plan.atomics += writes
            add_burst(self, bank_id, READS, row, address, last)
            update_direction(self)
            return True
        self.count.servicedByWrQ += reads
        if writes:
            add_write(self, bank_id, address, last)
            update_direction(self)
        piece_done(self, row, later(now(self), self.frontend))
        return True

    cdef void settle(self) noexcept nogil:
        cdef uint64_t rank
        cdef uint64_t due = 0
        for rank in range(self.rank_count):
            if now(self) >= self.ranks[rank].refresh_at:
                due += (now(self) - self.ranks[rank].refresh_at) // self.times.tREFI + 1
        self.count.refreshes += due - self.plan.refreshes_counted
        self.plan.refreshes_counted = due
        self.count.queuedWrites = self.plan.queued[WRITES]
        self.count.busyTicks += self.last.unsettled - ticks_ahead(self)
        self.last.unsettled = ticks_ahead(self)
        self.count.bytesAhead = share_ahead(self) * self.block_bytes


cdef inline Tick ticks_ahead(Scheduler self) noexcept nogil:
    """Returns the ticks until the last burst has moved, or 0."""
    return self.last.end - now(self) if self.last.end > now(self) else 0


cdef inline double share_ahead(Scheduler self) noexcept nogil:
    """Returns the share of the last burst that has yet to move."""
    return <double>ticks_ahead(self) / (self.last.end - self.last.start) if ticks_ahead(self) else 0


cdef int announce_drained(Scheduler self) except -1 nogil:
    """Ends a drain, and tells its listeners when the last write's data ends."""
    self.plan.draining = False
    with gil:
        for listener in self.drain_listeners:
            listener(self.plan.written_at)
    return 0


# The queues.

cdef inline Burst* burst_at(Scheduler self, uint32_t row) noexcept nogil:
    return <Burst*>self.bursts.data + row


cdef inline uint32_t bank_of(Scheduler self, uint64_t address) noexcept nogil:
    return (address >> self.bank_shift) & (self.bank_count - 1)


cdef inline bint in_write_queue(Scheduler self, uint32_t bank_id, uint64_t start, uint64_t last) noexcept nogil:
    """Returns whether one of the bank's queued writes covers all the bytes from `start` to `last`."""
    cdef uint32_t row = self.banks[bank_id].queue[WRITES].head
    while row and not (burst_at(self, row).start <= start) & (last <= burst_at(self, row).last):
        row = burst_at(self, row).next
    return row != 0


cdef inline int add_write(Scheduler self, uint32_t bank_id, uint64_t start, uint64_t last) except -1 nogil:
    """Queues a write, or merges it with a queued write whose bytes it overlaps or adjoins within the burst."""
    cdef uint32_t row = self.banks[bank_id].queue[WRITES].head
    cdef Burst* other
    cdef bint same_burst
    while row:
        other = burst_at(self, row)
        same_burst = (other.start ^ start) < self.block_bytes
        if same_burst and <int64_t>(max(other.start, start) - min(other.last, last)) <= 1:
            other.start = min(other.start, start)
            other.last = max(other.last, last)
            self.count.mergedWrBursts += 1
            return 0
        row = other.next
    return add_burst(self, bank_id, WRITES, 0, start, last)


cdef inline int add_burst(
    Scheduler self, uint32_t bank_id, uint32_t direction, uint32_t request, uint64_t start, uint64_t last
) except -1 nogil:
    """Queues a burst at its bank, and offers it for a column command or prepares its row, as it needs."""
    cdef uint32_t row = take(self.bursts)
    cdef Bank* bank = self.banks + bank_id
    burst_at(self, row)[0] = Burst(0, request, start, last, age=self.plan.bursts, arrived=now(self))
    push(self.bursts, bank.queue + direction, row)
    self.plan.bursts += 1
    self.plan.queued[direction] += 1
    if bank.open and bank.row == start >> self.row_shift and not bank.hit[direction]:
        set_hit(self, bank_id, direction, row)
        return offer_hit(self, bank_id) if direction == self.plan.bus else 0
    return prepare_row(self, bank_id) if direction == self.plan.rows_for else 0


cdef inline void remove_burst(Scheduler self, Fifo* queue, uint32_t row) noexcept nogil:
    """Takes a burst out of a bank's queue, wherever in the queue it is, and frees its row of the pool."""
    cdef uint32_t before = 0
    cdef uint32_t* link = &queue.head
    while link[0] != row:
        before = link[0]
        link = &burst_at(self, before).next
    link[0] = burst_at(self, row).next
    queue.tail = before if queue.tail == row else queue.tail
    give(self.bursts, row)


cdef inline uint32_t first_in_row(Scheduler self, uint32_t burst, uint64_t row) noexcept nogil:
    """Returns the first burst of a queue, from `burst` on, that lies in this DRAM row, or 0."""
    while burst and burst_at(self, burst).start >> self.row_shift != row:
        burst = burst_at(self, burst).next
    return burst


cdef inline void set_hit(Scheduler self, uint32_t bank_id, uint32_t direction, uint32_t burst) noexcept nogil:
    """Makes a burst, or none if it is 0, the bank's hit for a direction, and keeps the bank's bit of `hits` in step."""
    cdef uint64_t* word = &self.plan.hits[direction][bank_id // 64]
    cdef uint32_t bit = bank_id % 64
    self.banks[bank_id].hit[direction] = burst
    word[0] = (word[0] & ~(1ULL << bit)) | (<uint64_t>(burst != 0) << bit)


# Reads or writes.

cdef inline int update_direction(Scheduler self) except -1 nogil:
    """Applies the policy for draining writes, after the queues or the open rows have changed."""
    cdef Plan* plan = self.plan
    cdef uint32_t unopened, drain
    cdef uint32_t reads = plan.queued[READS]
    cdef uint32_t writes = plan.queued[WRITES]
    cdef uint32_t low_writes = 1 if plan.draining else self.low_writes
    # `drain` is 1 or 0, which as a direction is WRITES or READS.
    if plan.bus == WRITES:  # A drain goes on for `min_writes`, and beyond that only while no read waits.
        unopened = writes - plan.unused[WRITES]
        drain = unopened != 0 and (
            plan.served + plan.unused[WRITES] < self.min_writes
            or (reads == 0 and unopened + self.min_writes >= low_writes)
        )
    elif reads:  # A stream of writes must not starve the reads.
        drain = plan.rows_for == WRITES or (writes >= self.high_writes and plan.served + plan.unused[READS] != 0)
    else:
        drain = plan.rows_for == WRITES or writes >= low_writes
    if unlikely(drain != plan.rows_for or (plan.bus != drain and plan.unused[plan.bus] == 0)):
        return set_direction(self, drain)
    return 0


cdef int set_direction(Scheduler self, uint32_t direction) except -1 nogil:
    """Has the banks open rows for a direction, and turns the bus too once its own opened rows have been used."""
    self.plan.rows_for = direction
    if self.plan.bus != direction and self.plan.unused[self.plan.bus] == 0:
        self.plan.bus = direction
        self.plan.served = 0
        self.count.turnarounds += 1
    replan(self)
    return update_direction(self)


cdef int replan(Scheduler self) except -1 nogil:
    """Prepares every bank's row, and chooses the next column command anew."""
    cdef uint32_t bank_id
    for bank_id in range(self.bank_count):
        prepare_row(self, bank_id)
    return choose_column(self)


# Rows.

cdef int on_bank(PyObject* owner, uint32_t bank_id) except -1 nogil:
    """Goes on with a bank whose wait for a precharge or an activate is over."""
    (<Scheduler>owner).banks[bank_id].waking = False
    refresh_if_due(<Scheduler>owner)
    prepare_row(<Scheduler>owner, bank_id)
    return update_direction(<Scheduler>owner)


cdef inline int prepare_row(Scheduler self, uint32_t bank_id) except -1 nogil:
    """Takes a bank's next step towards a row for its oldest burst."""
    cdef Bank* bank = self.banks + bank_id
    cdef uint32_t direction = self.plan.rows_for
    if bank.waking or bank.hit[direction] or not bank.queue[direction].head:
        return 0
    if bank.open:
        if bank.accesses == 0 and bank.opened_for == self.plan.bus:  # The open row gets its first access first.
            return 0
        if bank.precharge_at > now(self):
            return wake_bank(self, bank_id, bank.precharge_at)
        close_row(self, bank_id, now(self))
        if unlikely(self.plan.choice == bank_id):
            choose_column(self)
    return wake_bank(self, bank_id, bank.activate_at) if bank.activate_at > now(self) else open_row(self, bank_id)


cdef inline int wake_bank(Scheduler self, uint32_t bank_id, Tick tick) except -1 nogil:
    """Schedules the bank's event. The bank takes no step until then."""
    self.banks[bank_id].waking = True
    return schedule(self, tick, self.bank_event, bank_id)


cdef int open_row(Scheduler self, uint32_t bank_id) except -1 nogil:
    """Activates the row of a bank's oldest burst, unless a refresh comes first.

    Banks that are ready book their activates first come, first served, ahead of time if the rank's limits say so.
    """
    cdef Bank* bank = self.banks + bank_id
    cdef Rank* rank = self.ranks + bank.rank
    cdef uint32_t direction = self.plan.rows_for
    cdef uint32_t oldest = bank.queue[direction].head
    cdef Tick tick = max(now(self), activate_time(bank, self.groups + bank.group, rank))
    if unlikely(tick >= rank.refresh_at):
        return wake_bank(self, bank_id, tick)
    activate(&self.times, bank, self.groups + bank.group, rank, self.activation_limit, tick)
    bank.row = burst_at(self, oldest).start >> self.row_shift
    bank.opened_for = direction
    trace(self, TRACE_ACTIVATE, bank_id, bank.row, tick, 0)
    self.activates[bank_id] += 1
    self.plan.unused[direction] += 1
    set_hit(self, bank_id, direction, oldest)
    set_hit(self, bank_id, 1 - direction, first_in_row(self, bank.queue[1 - direction].head, bank.row))
    return offer_hit(self, bank_id)


cdef inline int close_row(Scheduler self, uint32_t bank_id, Tick tick) except -1 nogil:
    """Precharges a bank at `tick`."""
    cdef Bank* bank = self.banks + bank_id
    self.plan.unused[bank.opened_for] -= bank.accesses == 0
    precharge(&self.times, bank, tick)
    set_hit(self, bank_id, READS, 0)
    set_hit(self, bank_id, WRITES, 0)
    return trace(self, TRACE_PRECHARGE, bank_id, bank.row, tick, 0)


cdef inline int refresh_if_due(Scheduler self) except -1 nogil:
    return refresh(self) if unlikely(now(self) >= self.plan.refresh_at) else 0


cdef int refresh(Scheduler self) except -1 nogil:
    """Carries out the refreshes that have come due in all ranks, and plans anew."""
    cdef uint32_t rank
    self.settle()
    self.plan.refreshes_counted = 0
    self.plan.refresh_at = UINT64_MAX
    for rank in range(self.rank_count):
        while now(self) >= self.ranks[rank].refresh_at:
            refresh_rank(self, rank)
        self.plan.refresh_at = min(self.plan.refresh_at, self.ranks[rank].refresh_at)
    replan(self)
    return update_direction(self)


cdef int refresh_rank(Scheduler self, uint32_t rank_id) except -1 nogil:
    """Carries out a rank's next refresh: closes its rows, and blocks its banks for tRFC."""
    cdef Rank* rank = self.ranks + rank_id
    cdef Tick start = rank.refresh_at
    cdef uint32_t bank_id
    cdef uint32_t first = rank_id * self.banks_per_rank
    for bank_id in range(first, first + self.banks_per_rank):
        if self.banks[bank_id].open:
            close_row(self, bank_id, max(rank.refresh_at, self.banks[bank_id].precharge_at))
        start = max(start, self.banks[bank_id].activate_at)
    # The rank was idle and this one is on time, so all that have come due since are, and only the last one shows.
    if start == rank.refresh_at and not self.traced & (1ULL << TRACE_REFRESH):
        start = rank.refresh_at = now(self) - (now(self) - start) % self.times.tREFI
    trace(self, TRACE_REFRESH, first, 0, start, later(start, self.times.tRFC))
    for bank_id in range(first, first + self.banks_per_rank):
        self.banks[bank_id].activate_at = later(start, self.times.tRFC)
    rank.refresh_at = later(rank.refresh_at, self.times.tREFI)
    return 0


# Column commands.

cdef inline bint consider_bank(Scheduler self, uint32_t bank_id) noexcept nogil:
    """Makes a bank's hit the choice if it can issue earlier, or as early and is older. Returns whether it did."""
    cdef Plan* plan = self.plan
    cdef const Bank* bank = self.banks + bank_id
    cdef uint32_t bus = plan.bus
    if unlikely(bus != plan.rows_for) and (bank.accesses or bank.opened_for != bus):
        return False  # Before the bus turns, it only serves the rows that were opened for it and are still unused.
    cdef Tick tick = max(now(self), column_time(bank, self.groups + bank.group, self.ranks + bank.rank, bus))
    if tick > plan.column_at:
        return False
    if tick == plan.column_at and plan.choice != NO_BANK:
        if burst_at(self, bank.hit[bus]).age > burst_at(self, self.banks[plan.choice].hit[bus]).age:
            return False
    plan.choice = bank_id
    plan.column_at = tick
    return True


cdef inline int offer_hit(Scheduler self, uint32_t bank_id) except -1 nogil:
    """Lets a bank's new hit compete with the chosen column command."""
    return schedule_column(self) if self.banks[bank_id].hit[self.plan.bus] and consider_bank(self, bank_id) else 0


cdef int choose_column(Scheduler self) except -1 nogil:
    """Chooses the next column command among all the banks that have a hit for the bus's direction."""
    cdef uint64_t bits
    cdef uint32_t word
    self.plan.choice = NO_BANK
    self.plan.column_at = UINT64_MAX
    for word in range(self.mask_words):
        bits = self.plan.hits[self.plan.bus][word]
        while bits:
            consider_bank(self, 64 * word + lowest_bit(bits))
            bits &= bits - 1
    return schedule_column(self)


cdef inline int schedule_column(Scheduler self) except -1 nogil:
    """Schedules a column event for the chosen command, unless there is no choice or it has its event."""
    if self.plan.choice == NO_BANK or self.plan.column_at == self.plan.column_event_at:
        return 0
    self.plan.column_event_at = self.plan.column_at
    return schedule(self, self.plan.column_at, self.column_event, 0)


cdef int on_column(PyObject* owner, uint32_t _) except -1 nogil:
    """Issues the chosen column command, unless this event is stale or a refresh has changed the choice."""
    if (<Scheduler>owner).plan.column_event_at != now(<Scheduler>owner):
        return 0
    refresh_if_due(<Scheduler>owner)
    if (<Scheduler>owner).plan.column_at != now(<Scheduler>owner):
        if (<Scheduler>owner).plan.choice == NO_BANK:
            (<Scheduler>owner).plan.column_event_at = UINT64_MAX
        return 0
    return issue_column(<Scheduler>owner, (<Scheduler>owner).plan.choice, (<Scheduler>owner).plan.bus)


cdef inline int issue_column(Scheduler self, uint32_t bank_id, uint32_t direction) except -1 nogil:
    """Issues the column command for a bank's hit, chooses the next one, and answers the request if it is a read."""
    cdef Plan* plan = self.plan
    cdef Bank* bank = self.banks + bank_id
    cdef Burst burst = burst_at(self, bank.hit[direction])[0]
    (&self.count.readBursts)[direction] += 1
    (&self.count.readRowHits)[direction] += bank.accesses != 0
    plan.unused[bank.opened_for] -= bank.accesses == 0
    cdef Group* group = self.groups + bank.group
    cdef Tick end = column(&self.times, bank, group, self.ranks, self.rank_count, direction, now(self))
    trace(self, direction, bank_id, burst.start, now(self), end)
    count_bus_use(self, &burst, direction)
    plan.queued[direction] -= 1
    plan.served += plan.served < INT32_MAX  # The count saturates.
    plan.column_event_at = UINT64_MAX
    remove_burst(self, bank.queue + direction, bank.hit[direction])
    set_hit(self, bank_id, direction, first_in_row(self, burst.next, bank.row))
    if closes_row(self, bank, direction):
        close_row(self, bank_id, bank.precharge_at)
    choose_column(self)
    prepare_row(self, bank_id)
    if direction == READS:
        self.count.totQLat += now(self) - burst.arrived
        if unlikely(request_at(self, burst.request).packet.command == Command.ATOMIC):
            plan.atomics -= 1
            add_write(self, bank_id, burst.start, burst.last)
    else:
        plan.written_at = end
        if unlikely(plan.draining != 0) and not plan.queued[WRITES]:
            announce_drained(self)
    update_direction(self)
    if direction == READS:
        piece_done(self, burst.request, later(end, self.frontend + self.backend))
    return self.resume()


cdef inline bint closes_row(Scheduler self, const Bank* bank, uint32_t direction) noexcept nogil:
    """Returns whether the access that was just issued precharges its bank, under the page policy."""
    if self.page_policy == CLOSE or (self.max_accesses and bank.accesses >= self.max_accesses):
        return True
    return self.page_policy == OPEN_ADAPTIVE and not bank.hit[direction] and bank.queue[direction].head


cdef inline void count_bus_use(Scheduler self, const Burst* burst, uint32_t direction) noexcept nogil:
    """Counts the bytes and the time of a burst whose command is issued now, and makes it the last burst."""
    self.count.bytesMoved += self.block_bytes
    self.count.busyTicks += self.times.tBURST
    self.last.start = now(self)
    self.last.end = later(now(self), self.times.tBURST)
    self.last.direction = direction
    self.last.requested = burst.last - burst.start + 1
