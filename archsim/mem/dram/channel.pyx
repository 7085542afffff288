"""What every DRAM controller has. channel.pxd is the interface."""

from libc.math cimport NAN
from libc.stdint cimport UINT64_MAX, int64_t

from archsim.core.component cimport Packet
from archsim.core.events cimport EventQueue
from archsim.core.table cimport probe, push, struct_dtype, take
from archsim.mem.dram.activity cimport settle_activity
from archsim.mem.dram.command_bus cimport WINDOWS, Window
from archsim.mem.dram.mapping.decoder cimport Location
from archsim.mem.requests cimport count_request

COMMAND_WINDOWS = WINDOWS

BANK = struct_dtype((<Bank*>probe())[0], sizeof(Bank))
GROUP = struct_dtype((<Group*>probe())[0], sizeof(Group))
RANK = struct_dtype((<Rank*>probe())[0], sizeof(Rank))
ACTIVITY = struct_dtype((<Activity*>probe())[0], sizeof(Activity))
WINDOW = struct_dtype((<Window*>probe())[0], sizeof(Window))
BURST = struct_dtype((<Burst*>probe())[0], sizeof(Burst))
PLAN = struct_dtype((<Plan*>probe())[0], sizeof(Plan))
LAST_BURST = struct_dtype((<LastBurst*>probe())[0], sizeof(LastBurst))
REQUEST_COUNTERS = struct_dtype((<RequestCounters*>probe())[0], sizeof(RequestCounters))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))
BANK_COUNTERS = struct_dtype((<BankCounters*>probe())[0], sizeof(BankCounters))
RANK_COUNTERS = struct_dtype((<RankCounters*>probe())[0], sizeof(RankCounters))


cdef class DramChannel(Splitter):
    """The queues, the banks and the statistics of one DRAM channel."""

    def __init__(
        self, EventQueue queue, *, times, bus_ticks, burst_bytes, ranks, banks_per_rank, groups_per_rank,
        activation_limit, activate_cycles, max_accesses, command_window, staggers_refresh, entries, high_writes,
        low_writes, min_writes, min_reads, frontend, backend,
    ):
        Splitter.__init__(self, queue, burst_bytes)
        self.times = in_the_terms_of_the_rules(times)
        self.bus_ticks = bus_ticks
        self.drain_listeners = []
        self.rank_count = ranks
        self.banks_per_rank = banks_per_rank
        self.bank_count = ranks * banks_per_rank
        self.mask_words = (self.bank_count + 63) // 64
        self.activation_limit = activation_limit
        self.activate_cycles = activate_cycles
        self.max_accesses = max_accesses
        self.entries = entries
        self.high_writes = high_writes
        self.low_writes = low_writes
        self.min_writes = min_writes
        self.min_reads = min_reads
        self.frontend = frontend
        self.backend = backend
        self.banks = <Bank*>self.add_state("banks", BANK, self.bank_count)
        self.groups = <Group*>self.add_state("groups", GROUP, ranks * groups_per_rank)
        self.ranks = <Rank*>self.add_state("ranks", RANK, ranks)
        self.activity = <Activity*>self.add_state("activity", ACTIVITY, ranks)
        self.refreshes_counted = <uint64_t*>self.add_state("refreshes_counted", "u8", ranks)
        self.bursts = self.add_pool("bursts", BURST)
        self.plan = <Plan*>self.add_state("plan", PLAN, 1)
        self.last = <LastBurst*>self.add_state("last_burst", LAST_BURST, 1)
        if command_window:
            windows = <Window*>self.add_state("command_bus", WINDOW, WINDOWS)
            self.command_bus = CommandBus(windows, command_window, command_window // self.times.tCK)
        self.request_counts = <RequestCounters*>self.add_counters(REQUEST_COUNTERS, 1)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.bank_counts = <BankCounters*>self.add_counters(BANK_COUNTERS, self.bank_count)
        self.rank_counts = <RankCounters*>self.add_counters(RANK_COUNTERS, ranks)
        for bank_id in range(self.bank_count):
            self.banks[bank_id].rank = bank_id // banks_per_rank
            self.banks[bank_id].group = bank_id // banks_per_rank * groups_per_rank + bank_id % groups_per_rank
        for rank in range(ranks):
            self.ranks[rank].refresh_at = self.times.tREFI * (rank + 1 if staggers_refresh else ranks) // ranks
            self.rank_counts[rank].activeTicks = NAN
        self.plan.refresh_at = self.ranks[0].refresh_at

    def attach(self, Decoder decoder not None, Closer closer not None, picker):
        """Gives the controller the components of its address mapping, its page policy and its scheduler."""
        self.decoder = decoder
        self.closer = closer

    def start(self):
        """Begins a run from tick 0."""
        for rank in range(self.rank_count):
            self.rank_counts[rank].activeTicks = 0

    def restored(self):
        """Works out what a checkpoint of an earlier release lacks: each burst's row, and each rank's open banks."""
        cdef Location location
        cdef uint32_t bank_id, direction, burst
        self.state["activity"].array["open_banks"] = 0
        for bank_id in range(self.bank_count):
            self.activity[self.banks[bank_id].rank].open_banks += self.banks[bank_id].open
            for direction in (READS, WRITES):
                burst = self.banks[bank_id].queue[direction].head
                while burst:
                    if burst_at(self, burst).row == 0:
                        self.decoder.locate(burst_at(self, burst).start, &location)
                        burst_at(self, burst).row = location.row
                    burst = burst_at(self, burst).next

    def reset_counters(self):
        Splitter.reset_counters(self)
        self.count.bytesCarriedOver = self.ahead().bursts * self.block_bytes

    def drain_writes(self):
        """Returns True if every write has been written. Otherwise it starts a drain, and returns False."""
        if self.plan.queued[WRITES]:
            self.plan.draining = True
            refresh_if_due(self)
            self.reconsider()
            return False
        if self.plan.written_at > now(self):
            self.announce_drained()
            return False
        return True

    def bytes_waiting(self):
        """Returns the bytes of the reads and of the writes that it has taken and has not yet moved."""
        cdef uint32_t bank_id, direction, burst
        cdef Ahead issued = self.ahead()
        cdef double[2] waiting = [0, 0]
        for bank_id in range(self.bank_count):
            for direction in (READS, WRITES):
                burst = self.banks[bank_id].queue[direction].head
                while burst:
                    waiting[direction] += burst_at(self, burst).last - burst_at(self, burst).start + 1
                    burst = burst_at(self, burst).next
        if self.intake.held:
            direction = WRITES if request_at(self, self.intake.held).packet.command == Command.WRITE else READS
            waiting[direction] += self.intake.size
        return waiting[READS] + issued.requested[READS], waiting[WRITES] + issued.requested[WRITES]

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef Packet taken = packet[0]
        if not Splitter.recv_request(self, port, packet):
            return False
        count_request(self, self.request_counts, &taken)
        return True

    cdef int take_piece(self, uint32_t row, uint64_t address, uint64_t size) except -1 nogil:
        cdef uint32_t command = request_at(self, row).packet.command
        cdef uint64_t last = address + size - 1
        cdef bint reads = command == Command.READ or command == Command.ATOMIC
        cdef bint writes = command == Command.WRITE or command == Command.ATOMIC
        cdef Location location
        if reads and not self.has_room_to_read():
            return False
        refresh_if_due(self)
        if writes and self.plan.queued[WRITES] + self.plan.atomics >= self.entries[WRITES]:
            self.reconsider()  # A restore may have made the queue shorter, so that no drain has begun.
            return False
        self.decoder.locate(address, &location)
        self.count.readBurstsTaken += reads
        self.count.writeBurstsTaken += writes
        self.count.bytesOfReads += reads * size
        self.count.bytesOfWrites += writes * size
        if reads and not in_write_queue(self, location.bank, address, last):
            self.plan.atomics += writes
            add_burst(self, location.bank, READS, Burst(0, row, address, last, 0, 0, location.row))
            self.reconsider()
            return True
        self.count.servicedByWrQ += reads
        if writes:
            self.add_write(location.bank, location.row, address, last)
            self.reconsider()
        piece_done(self, row, later(now(self), self.frontend))
        return True

    cdef void settle(self) noexcept nogil:
        cdef uint32_t rank
        cdef Ahead issued = self.ahead()
        count_refreshes(self)
        for rank in range(self.rank_count):
            self.rank_counts[rank].activeTicks += settle_activity(
                self.activity + rank, now(self), rows_close_at(self, rank)
            )
        self.count.queuedWrites = self.plan.queued[WRITES]
        self.count.busyTicks += self.last.unsettled - issued.ticks
        self.last.unsettled = issued.ticks
        self.count.bytesAhead = issued.bursts * self.block_bytes

    cdef int has_room_to_read(self) except -1 nogil:
        return undefined()

    cdef int burst_queued(self, uint32_t bank_id, uint32_t direction, bint is_the_hit) except -1 nogil:
        return undefined()

    cdef int reconsider(self) except -1 nogil:
        return undefined()

    cdef int refreshed(self) except -1 nogil:
        return undefined()

    cdef Ahead ahead(self) noexcept nogil:
        return Ahead(0, 0, [0, 0])

    cdef int refresh(self) except -1 nogil:
        cdef uint32_t rank
        count_refreshes(self)
        self.plan.refreshes_counted = 0
        self.plan.refresh_at = UINT64_MAX
        for rank in range(self.rank_count):
            self.refreshes_counted[rank] = 0
            while now(self) >= self.ranks[rank].refresh_at:
                refresh_rank(self, rank)
            self.plan.refresh_at = min(self.plan.refresh_at, self.ranks[rank].refresh_at)
        return self.refreshed()

    cdef int add_write(self, uint32_t bank_id, uint64_t row, uint64_t start, uint64_t last) except -1 nogil:
        cdef uint32_t burst = self.banks[bank_id].queue[WRITES].head
        cdef Burst* other
        cdef bint same_burst
        while burst:
            other = burst_at(self, burst)
            same_burst = (other.start ^ start) < self.block_bytes
            if same_burst and <int64_t>(max(other.start, start) - min(other.last, last)) <= 1:
                other.start = min(other.start, start)
                other.last = max(other.last, last)
                self.count.mergedWrBursts += 1
                return 0
            burst = other.next
        return add_burst(self, bank_id, WRITES, Burst(0, 0, start, last, 0, 0, row))

    cdef int announce_drained(self) except -1 nogil:
        self.plan.draining = False
        with gil:
            for listener in self.drain_listeners:
                listener(self.plan.written_at)
        return 0


cdef int undefined() except -1 nogil:
    with gil:
        raise NotImplementedError("a DramChannel needs a subclass that issues its commands")


cdef Times in_the_terms_of_the_rules(dict times):
    """Returns DRAMInterface's times, given in ticks, as rules.pxd wants them."""
    longer = max(times["tRCD"], times["tRCD_WR"])
    return times | {
        "tRTW": max(0, times["tRTW"] + times["tCWL"] - times["tCL"]),
        "tRCD": longer,
        "rcd_lead": [longer - times["tRCD"], longer - times["tRCD_WR"]],
    }


# The queues.

cdef inline bint in_write_queue(DramChannel self, uint32_t bank_id, uint64_t start, uint64_t last) noexcept nogil:
    """Returns whether one of the bank's queued writes covers all the bytes from `start` to `last`."""
    cdef uint32_t burst = self.banks[bank_id].queue[WRITES].head
    while burst and not (burst_at(self, burst).start <= start) & (last <= burst_at(self, burst).last):
        burst = burst_at(self, burst).next
    return burst != 0


cdef inline int add_burst(DramChannel self, uint32_t bank_id, uint32_t direction, Burst burst) except -1 nogil:
    """Gives a burst its age and its time of arrival, and queues it at its bank."""
    cdef uint32_t number = take(self.bursts)
    cdef Bank* bank = self.banks + bank_id
    cdef bint is_the_hit = bank.open and bank.row == burst.row and not bank.hit[direction]
    burst.age = self.plan.bursts
    burst.arrived = now(self)
    burst_at(self, number)[0] = burst
    push(self.bursts, bank.queue + direction, number)
    self.plan.bursts += 1
    self.plan.queued[direction] += 1
    if is_the_hit:
        set_hit(self, bank_id, direction, number)
    return self.burst_queued(bank_id, direction, is_the_hit)


# Refresh.

cdef void count_refreshes(DramChannel self) noexcept nogil:
    """Counts the refreshes that have come due since the last call, whether or not they have been carried out."""
    cdef uint32_t rank
    cdef uint64_t due, due_in_all = 0
    for rank in range(self.rank_count):
        if now(self) >= self.ranks[rank].refresh_at:
            due = (now(self) - self.ranks[rank].refresh_at) // self.times.tREFI + 1
            self.rank_counts[rank].rankRefreshes += due - self.refreshes_counted[rank]
            self.refreshes_counted[rank] = due
            due_in_all += due
    self.count.refreshes += due_in_all - self.plan.refreshes_counted
    self.plan.refreshes_counted = due_in_all


cdef Tick rows_close_at(DramChannel self, uint32_t rank_id) noexcept nogil:
    """Returns the tick by which the rank's next refresh will have closed the rows that are open now."""
    cdef Tick tick = self.ranks[rank_id].refresh_at
    cdef uint32_t bank_id
    for bank_id in range(rank_id * self.banks_per_rank, (rank_id + 1) * self.banks_per_rank):
        if self.banks[bank_id].open:
            tick = max(tick, self.banks[bank_id].precharge_at)
    return tick


cdef int refresh_rank(DramChannel self, uint32_t rank_id) except -1 nogil:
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
    rank.refreshed_at = later(start, self.times.tRFC)
    trace(self, TRACE_REFRESH, first, 0, start, rank.refreshed_at)
    for bank_id in range(first, first + self.banks_per_rank):
        self.banks[bank_id].activate_at = rank.refreshed_at
    rank.refresh_at = later(rank.refresh_at, self.times.tREFI)
    return 0
