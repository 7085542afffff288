"""The controller of the `first-ready` scheduler.

Each bank prepares a row for its oldest burst, with an event for each wait. One more event picks the next column
command among the banks that have a hit. `rows_for` is the direction for which banks open rows, and `bus` that of the
column commands. The bus follows once every row that was opened for its old direction has been used, so the new
direction's rows open while the old one's last bursts move.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from archsim.core.bits cimport lowest_bit, unlikely
from archsim.core.component cimport now, schedule
from archsim.core.events cimport EventQueue
from archsim.core.timing cimport Tick
from archsim.mem.dram.channel cimport (
    Ahead,
    Burst,
    DramChannel,
    Plan,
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
from archsim.mem.dram.rules cimport READS, WRITES, Bank, Rank, activate_time, column_time, postpone

cdef enum:
    NO_BANK = 0xFFFF


cdef class BankByBank(DramChannel):
    """A controller in which every bank prepares its own next row, and the first column command that is ready issues."""

    cdef uint32_t bank_event, column_event

    def __init__(self, EventQueue queue, **settings):
        DramChannel.__init__(self, queue, **settings)
        self.bank_event = self.add_handler("bank", on_bank, None)
        self.column_event = self.add_handler("column", on_column, None)
        self.plan.choice = NO_BANK
        self.plan.column_at = self.plan.column_event_at = UINT64_MAX

    cdef int has_room_to_read(self) except -1 nogil:
        return self.plan.queued[READS] < self.entries[READS]

    cdef int burst_queued(self, uint32_t bank_id, uint32_t direction, bint is_the_hit) except -1 nogil:
        if is_the_hit:
            return offer_hit(self, bank_id) if direction == self.plan.bus else 0
        return prepare_row(self, bank_id) if direction == self.plan.rows_for else 0

    cdef int reconsider(self) except -1 nogil:
        return update_direction(self)

    cdef int refreshed(self) except -1 nogil:
        replan(self)
        return update_direction(self)

    cdef Ahead ahead(self) noexcept nogil:
        """Goes by the last burst alone, since a command issues no sooner than the burst before it begins to move."""
        cdef Ahead issued = Ahead(0, 0, [0, 0])
        if self.last.end > now(self):
            issued.ticks = self.last.end - now(self)
            issued.bursts = <double>issued.ticks / (self.last.end - self.last.start)
            issued.requested[self.last.direction] = issued.bursts * self.last.requested
        return issued


# Reads or writes.

cdef inline int update_direction(BankByBank self) except -1 nogil:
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
        drain = plan.rows_for == WRITES or (
            writes >= self.high_writes and plan.served + plan.unused[READS] >= self.min_reads
        )
    else:
        drain = plan.rows_for == WRITES or writes >= low_writes
    if unlikely(drain != plan.rows_for or (plan.bus != drain and plan.unused[plan.bus] == 0)):
        return set_direction(self, drain)
    return 0


cdef int set_direction(BankByBank self, uint32_t direction) except -1 nogil:
    """Has the banks open rows for a direction, and turns the bus too once its own opened rows have been used."""
    self.plan.rows_for = direction
    if self.plan.bus != direction and self.plan.unused[self.plan.bus] == 0:
        turn_bus(self, direction)
    replan(self)
    return update_direction(self)


cdef int replan(BankByBank self) except -1 nogil:
    """Prepares every bank's row, and chooses the next column command anew."""
    cdef uint32_t bank_id
    for bank_id in range(self.bank_count):
        prepare_row(self, bank_id)
    return choose_column(self)


# Rows.

cdef int on_bank(PyObject* owner, uint32_t bank_id) except -1 nogil:
    """Goes on with a bank whose wait for a precharge or an activate is over."""
    (<BankByBank>owner).banks[bank_id].waking = False
    refresh_if_due(<BankByBank>owner)
    prepare_row(<BankByBank>owner, bank_id)
    return update_direction(<BankByBank>owner)


cdef inline int prepare_row(BankByBank self, uint32_t bank_id) except -1 nogil:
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
        close_row(self, bank_id, book_command(&self.command_bus, now(self), 1))
        if unlikely(self.plan.choice == bank_id):
            choose_column(self)
    if bank.activate_at > now(self):
        return wake_bank(self, bank_id, bank.activate_at)
    return open_oldest(self, bank_id)


cdef inline int wake_bank(BankByBank self, uint32_t bank_id, Tick tick) except -1 nogil:
    """Schedules the bank's event. The bank takes no step until then."""
    self.banks[bank_id].waking = True
    return schedule(self, tick, self.bank_event, bank_id)


cdef int open_oldest(BankByBank self, uint32_t bank_id) except -1 nogil:
    """Activates the row of a bank's oldest burst, unless a refresh comes first.

    Banks that are ready book their activates first come, first served, ahead of time if the rank's limits say so.
    """
    cdef Bank* bank = self.banks + bank_id
    cdef Rank* rank = self.ranks + bank.rank
    cdef uint32_t direction = self.plan.rows_for
    cdef Tick tick = max(now(self), activate_time(bank, self.groups + bank.group, rank))
    if unlikely(tick >= rank.refresh_at):
        return wake_bank(self, bank_id, tick)
    tick = book_command(&self.command_bus, tick, self.activate_cycles)
    open_row(self, bank_id, direction, bank.queue[direction].head, tick)
    return offer_hit(self, bank_id)


# Column commands.

cdef inline bint consider_bank(BankByBank self, uint32_t bank_id) noexcept nogil:
    """Makes a bank's hit the choice if it can issue earlier, or as early and is older. Returns whether it did."""
    cdef Plan* plan = self.plan
    cdef const Bank* bank = self.banks + bank_id
    cdef uint32_t bus = plan.bus
    if unlikely(bus != plan.rows_for) and (bank.accesses or bank.opened_for != bus):
        return False  # Before the bus turns, it only serves the rows that were opened for it and are still unused.
    cdef Tick tick = column_time(&self.times, bank, self.groups + bank.group, self.ranks + bank.rank, bus, now(self))
    if tick > plan.column_at:
        return False
    if tick == plan.column_at and plan.choice != NO_BANK:
        if burst_at(self, bank.hit[bus]).age > burst_at(self, self.banks[plan.choice].hit[bus]).age:
            return False
    plan.choice = bank_id
    plan.column_at = tick
    return True


cdef inline int offer_hit(BankByBank self, uint32_t bank_id) except -1 nogil:
    """Lets a bank's new hit compete with the chosen column command."""
    return schedule_column(self) if self.banks[bank_id].hit[self.plan.bus] and consider_bank(self, bank_id) else 0


cdef int choose_column(BankByBank self) except -1 nogil:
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


cdef inline int schedule_column(BankByBank self) except -1 nogil:
    """Schedules a column event for the chosen command, unless there is no choice or it has its event."""
    if self.plan.choice == NO_BANK or self.plan.column_at == self.plan.column_event_at:
        return 0
    self.plan.column_event_at = self.plan.column_at
    return schedule(self, self.plan.column_at, self.column_event, 0)


cdef int on_column(PyObject* owner, uint32_t _) except -1 nogil:
    """Issues the chosen column command, unless this event is stale or a refresh has changed the choice."""
    if (<BankByBank>owner).plan.column_event_at != now(<BankByBank>owner):
        return 0
    refresh_if_due(<BankByBank>owner)
    if (<BankByBank>owner).plan.column_at != now(<BankByBank>owner):
        if (<BankByBank>owner).plan.choice == NO_BANK:
            (<BankByBank>owner).plan.column_event_at = UINT64_MAX
        return 0
    if unlikely((<BankByBank>owner).command_bus.windows != NULL) and not take_command_bus(<BankByBank>owner):
        return choose_column(<BankByBank>owner)
    return issue_column(<BankByBank>owner, (<BankByBank>owner).plan.choice, (<BankByBank>owner).plan.bus)


cdef bint take_command_bus(BankByBank self) noexcept nogil:
    """Books the command bus for a column command now. If it is taken, all column commands wait until it is free."""
    cdef Tick free = first_room(&self.command_bus, now(self))
    cdef uint32_t rank
    if free == now(self):
        book_command(&self.command_bus, free, 1)
        return True
    for rank in range(self.rank_count):
        postpone(&self.ranks[rank].column_at[self.plan.bus], free)
    self.plan.column_event_at = UINT64_MAX
    return False


cdef inline int issue_column(BankByBank self, uint32_t bank_id, uint32_t direction) except -1 nogil:
    """Issues the column command for a bank's hit, chooses the next one, and answers the request if it is a read."""
    cdef Burst burst
    cdef Tick end
    self.plan.column_event_at = UINT64_MAX
    issue_hit(self, bank_id, direction, now(self), &burst, &end)
    choose_column(self)
    prepare_row(self, bank_id)
    follow_up(self, bank_id, &burst, direction, end)
    update_direction(self)
    if direction == READS:
        answer_read(self, &burst, end)
    return self.resume()
