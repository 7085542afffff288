"""The controller of the schedulers that pick bursts, which works as gem5's does (Hansson et al., ISPASS 2014).

It decides on one burst at a time, and at once books that burst's precharge, activate and column command. It decides as
late as it can without leaving a gap on the data bus: tRP + tRCD before the bus is free. So later bursts never overtake
one that has been picked, and a rank that refreshes offers no burst until it has finished.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from archsim.core.bits cimport lowest_bit, unlikely
from archsim.core.component cimport now, schedule
from archsim.core.events cimport EventQueue
from archsim.core.table cimport Fifo, Pool, Table, give, pop, probe, push, struct_dtype, take
from archsim.core.timing cimport Tick, later
from archsim.mem.dram.channel cimport (
    MASK_WORDS,
    Ahead,
    Burst,
    DramChannel,
    answer_read,
    burst_at,
    close_row,
    follow_up,
    issue_hit,
    open_row,
    refresh_if_due,
    turn_bus,
)
from archsim.mem.dram.command_bus cimport book_command, first_room
from archsim.mem.dram.rules cimport READS, WRITES, Bank, Group, Rank, activate_time, bus_time, column_time
from archsim.mem.dram.scheduling.picker cimport Candidate, Deadline, Picker


# A burst whose commands are booked, and whose data may not yet have ended.
cdef struct Booked:
    uint32_t next
    uint32_t direction
    Tick start       # These two are as in a LastBurst.
    Tick end
    Tick data_ends   # A read keeps its entry of the read queue until then.
    uint64_t requested


cdef struct Decisions:
    uint64_t waiting[2][MASK_WORDS]  # For each direction, a bit for each bank that has a burst.
    Tick bus_free_at   # The earliest tick for the next column command, if it needs no gap.
    Tick next_at       # The earliest tick for the next decision.
    Tick event_at      # The tick of the decision event that counts. Any other is stale.
    Fifo booked
    uint32_t booked_reads
    uint32_t wants_read_entry  # A read has been refused, and no `room` event is scheduled for it yet.
    uint32_t awaits_room       # A `room` event is scheduled.


BOOKED = struct_dtype((<Booked*>probe())[0], sizeof(Booked))
DECISIONS = struct_dtype((<Decisions*>probe())[0], sizeof(Decisions))


cdef class BurstByBurst(DramChannel):
    """A controller that has its scheduler pick one burst at a time, and books all of that burst's commands."""

    cdef Picker picker
    cdef Table candidates  # Scratch space, with room for two per bank.
    cdef Pool booked
    cdef Decisions* decisions
    cdef Tick turn_gap[2]  # For each direction, the least gap that turning the bus to it costs.
    cdef uint32_t decide_event, room_event

    def __init__(self, EventQueue queue, **settings):
        DramChannel.__init__(self, queue, **settings)
        times = settings["times"]
        self.turn_gap = [min(times["tWTR"], times["tCS"]), min(times["tRTW"], times["tCS"])]
        self.candidates = Table("u1", 2 * self.bank_count * sizeof(Candidate))
        self.booked = self.add_pool("booked", BOOKED)
        self.decisions = <Decisions*>self.add_state("decisions", DECISIONS, 1)
        self.decisions.event_at = UINT64_MAX
        self.decide_event = self.add_handler("decide", on_decide, None)
        self.room_event = self.add_handler("room", on_room, None)

    def attach(self, decoder, closer, Picker picker not None):
        DramChannel.attach(self, decoder, closer, picker)
        self.picker = picker

    cdef int has_room_to_read(self) except -1 nogil:
        forget_ended(self)
        if self.plan.queued[READS] + self.decisions.booked_reads < self.entries[READS]:
            return True
        self.decisions.wants_read_entry = True
        await_room(self)
        return False

    cdef int burst_queued(self, uint32_t bank_id, uint32_t direction, bint is_the_hit) except -1 nogil:
        self.decisions.waiting[direction][bank_id // 64] |= 1ULL << (bank_id % 64)
        return 0

    cdef int reconsider(self) except -1 nogil:
        return decide_at(self, max(now(self), self.decisions.next_at)) if has_work(self) else 0

    cdef int refreshed(self) except -1 nogil:
        return 0

    cdef Ahead ahead(self) noexcept nogil:
        cdef Ahead issued = Ahead(0, 0, [0, 0])
        cdef uint32_t number = self.decisions.booked.head
        cdef const Booked* burst
        cdef Tick ticks
        while number:
            burst = booked_at(self, number)
            if burst.end > now(self):
                ticks = burst.end - max(burst.start, now(self))
                issued.ticks += ticks
                issued.bursts += <double>ticks / (burst.end - burst.start)
                issued.requested[burst.direction] += <double>ticks / (burst.end - burst.start) * burst.requested
            number = burst.next
        return issued


# The bursts that have been booked.

cdef inline Booked* booked_at(BurstByBurst self, uint32_t number) noexcept nogil:
    return <Booked*>self.booked.data + number


cdef inline int remember(BurstByBurst self, Tick data_ends) except -1 nogil:
    """Adds the last burst to those that are booked."""
    cdef uint32_t number = take(self.booked)
    booked_at(self, number)[0] = Booked(
        0, self.last.direction, self.last.start, self.last.end, max(data_ends, self.last.end), self.last.requested
    )
    push(self.booked, &self.decisions.booked, number)
    self.decisions.booked_reads += self.last.direction == READS
    return 0


cdef inline void forget_ended(BurstByBurst self) noexcept nogil:
    """Lets go of the bursts whose data has ended."""
    cdef Fifo* booked = &self.decisions.booked
    while booked.head and booked_at(self, booked.head).data_ends <= now(self):
        self.decisions.booked_reads -= booked_at(self, booked.head).direction == READS
        give(self.booked, pop(self.booked, booked))


cdef inline int await_room(BurstByBurst self) except -1 nogil:
    """Schedules a `room` event for when the next read frees its entry. It waits for a later call if none is booked."""
    cdef uint32_t number = self.decisions.booked.head
    if self.decisions.awaits_room or not self.decisions.booked_reads:
        return 0
    while booked_at(self, number).direction != READS:
        number = booked_at(self, number).next
    self.decisions.awaits_room = True
    return schedule(self, max(now(self), booked_at(self, number).data_ends), self.room_event, 0)


cdef int on_room(PyObject* owner, uint32_t _) except -1 nogil:
    (<BurstByBurst>owner).decisions.awaits_room = False
    (<BurstByBurst>owner).decisions.wants_read_entry = False
    return (<BurstByBurst>owner).resume()


# Reads or writes.

cdef inline uint32_t writes_to_start_a_drain(BurstByBurst self) noexcept nogil:
    """Returns how many writes must wait for the bus to turn to them while no read waits."""
    return 1 if self.plan.draining else self.low_writes


cdef inline bint has_work(BurstByBurst self) noexcept nogil:
    cdef const uint32_t* queued = self.plan.queued
    return queued[READS] or self.plan.bus == WRITES or queued[WRITES] >= writes_to_start_a_drain(self)


cdef inline bint turns_after_burst(BurstByBurst self) noexcept nogil:
    """Applies the policy for draining writes, once a burst has been booked."""
    cdef uint32_t reads = self.plan.queued[READS]
    cdef uint32_t writes = self.plan.queued[WRITES]
    if self.plan.bus == READS:
        return writes >= self.high_writes and (self.plan.served >= self.min_reads or reads == 0)
    if reads and self.plan.served >= self.min_writes:
        return True
    return writes == 0 or writes + self.min_writes < writes_to_start_a_drain(self)


# Decisions.

cdef inline int decide_at(BurstByBurst self, Tick tick) except -1 nogil:
    """Schedules a decision, unless there will be one by then."""
    if tick >= self.decisions.event_at:
        return 0
    self.decisions.event_at = tick
    return schedule(self, tick, self.decide_event, 0)


cdef int on_decide(PyObject* owner, uint32_t _) except -1 nogil:
    return decide(<BurstByBurst>owner) if (<BurstByBurst>owner).decisions.event_at == now(<BurstByBurst>owner) else 0


cdef inline int decide(BurstByBurst self) except -1 nogil:
    """Books bursts until the bus has work for long enough, or none is left that can be served."""
    cdef uint32_t count
    refresh_if_due(self)
    forget_ended(self)
    while has_work(self) and self.decisions.next_at <= now(self):
        if self.plan.bus == READS and not self.plan.queued[READS]:
            turn_bus(self, WRITES)
        count = list_candidates(self)
        if unlikely(count == 0):
            self.decisions.event_at = UINT64_MAX
            return decide_at(self, end_of_next_refresh(self))
        serve(self, (<Candidate*>self.candidates.data)[pick(self, count)])
    self.decisions.event_at = UINT64_MAX
    return self.reconsider()


cdef Tick end_of_next_refresh(BurstByBurst self) noexcept nogil:
    """Returns the tick at which the first of the ranks that are refreshing has finished."""
    cdef Tick end = UINT64_MAX
    cdef uint32_t rank
    for rank in range(self.rank_count):
        if self.ranks[rank].refreshed_at > now(self):
            end = min(end, self.ranks[rank].refreshed_at)
    return end


cdef inline uint32_t list_candidates(BurstByBurst self) noexcept nogil:
    """Fills `candidates` with the bursts that could go next in the bus's direction, and returns how many there are."""
    cdef Candidate* first = <Candidate*>self.candidates.data
    cdef Candidate* end = first
    cdef uint64_t bits
    cdef uint32_t word
    for word in range(self.mask_words):
        bits = self.decisions.waiting[self.plan.bus][word]
        while bits:
            end = add_candidates(self, 64 * word + lowest_bit(bits), end)
            bits &= bits - 1
    return end - first


cdef inline Candidate* add_candidates(BurstByBurst self, uint32_t bank_id, Candidate* end) noexcept nogil:
    """Writes a bank's candidates from `end` on, and returns the new end."""
    cdef uint32_t direction = self.plan.bus
    cdef const Bank* bank = self.banks + bank_id
    cdef const Group* group = self.groups + bank.group
    cdef const Rank* rank = self.ranks + bank.rank
    cdef uint32_t hit = bank.hit[direction]
    cdef uint32_t miss = bank.queue[direction].head
    cdef Tick opens, column_at
    if unlikely(rank.refreshed_at > now(self)):
        return end
    if hit:
        column_at = column_time(&self.times, bank, group, rank, direction, now(self))
        end[0] = Candidate(burst_at(self, hit).age, 0, column_at, hit, bank_id, hit=True)
        end += 1
        while miss and burst_at(self, miss).row == bank.row:
            miss = burst_at(self, miss).next
        if not miss:
            return end
    if bank.open:
        opens = later(max(now(self), bank.precharge_at), self.times.tRP)
    else:
        opens = max(now(self), activate_time(bank, group, rank))
    column_at = later(opens, self.times.tRCD - self.times.rcd_lead[direction])
    column_at = bus_time(&self.times, group, rank, direction, column_at)
    end[0] = Candidate(burst_at(self, miss).age, opens, column_at, miss, bank_id, hit=False)
    return end + 1


cdef inline int pick(BurstByBurst self, uint32_t count) except -1 nogil:
    """Returns the position of the candidate that the scheduler picks."""
    cdef uint32_t direction = self.plan.bus
    cdef Tick gap = self.turn_gap[direction] if self.plan.served == 0 else 0
    cdef Tick column_at = max(now(self), later(self.decisions.bus_free_at, gap))
    cdef Tick row_to_column = self.times.tRCD - self.times.rcd_lead[direction]
    cdef Tick activate_at = max(now(self), column_at - min(column_at, row_to_column))
    return self.picker.pick(<Candidate*>self.candidates.data, count, Deadline(column_at, activate_at))


cdef inline int serve(BurstByBurst self, Candidate chosen) except -1 nogil:
    """Books the commands of a burst, answers its request if it is a read, and takes in what it makes room for."""
    cdef uint32_t direction = self.plan.bus
    cdef Bank* bank = self.banks + chosen.bank
    cdef Burst burst
    cdef Tick end
    if not chosen.hit:
        prepare_row(self, chosen)
    cdef Tick tick = book_column(self, bank)
    issue_hit(self, chosen.bank, direction, tick, &burst, &end)
    if not bank.queue[direction].head:
        self.decisions.waiting[direction][chosen.bank // 64] &= ~(1ULL << (chosen.bank % 64))
    remember(self, end)
    cdef Tick lookahead = self.times.tRP + self.times.tRCD
    self.decisions.bus_free_at = self.ranks[bank.rank].weave_at or later(tick, self.times.tBURST)
    self.decisions.next_at = self.decisions.bus_free_at - min(self.decisions.bus_free_at, lookahead)
    follow_up(self, chosen.bank, &burst, direction, end)
    if turns_after_burst(self):
        turn_bus(self, 1 - direction)
    if direction == READS:
        answer_read(self, &burst, end)
    return await_room(self) if self.decisions.wants_read_entry else self.resume()


cdef inline int prepare_row(BurstByBurst self, Candidate chosen) except -1 nogil:
    """Books the precharge, if the bank needs one, and the activate of a burst's row."""
    cdef Bank* bank = self.banks + chosen.bank
    if bank.open:
        close_row(self, chosen.bank, book_command(&self.command_bus, max(now(self), bank.precharge_at), 1))
    cdef Tick tick = max(now(self), activate_time(bank, self.groups + bank.group, self.ranks + bank.rank))
    tick = book_command(&self.command_bus, tick, self.activate_cycles)
    return open_row(self, chosen.bank, self.plan.bus, chosen.burst, tick)


cdef inline Tick book_column(BurstByBurst self, const Bank* bank) noexcept nogil:
    """Books a bank's column command at the first tick that the rules and the command bus allow, and returns that."""
    cdef const Group* group = self.groups + bank.group
    cdef const Rank* rank = self.ranks + bank.rank
    cdef Tick tick = column_time(&self.times, bank, group, rank, self.plan.bus, now(self))
    cdef Tick room
    if self.command_bus.windows == NULL:
        return tick
    room = first_room(&self.command_bus, tick)
    while room != tick:
        tick = bus_time(&self.times, group, rank, self.plan.bus, room)
        room = first_room(&self.command_bus, tick)
    return book_command(&self.command_bus, tick, 1)
