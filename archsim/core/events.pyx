"""The event queue. events.pxd is the interface and explains the wheel."""

import numpy as np

from archsim.core.errors import SimulationError
from archsim.core.table import FIFO

from libc.stdint cimport UINT64_MAX

from archsim.core.bits cimport leading_zeros, lowest_bit, prefetch
from archsim.core.table cimport probe, push, struct_dtype, take

EVENT = struct_dtype((<Event*>probe())[0], sizeof(Event))
WHEEL = struct_dtype((<Wheel*>probe())[0], sizeof(Wheel))

LAST_TICK = UINT64_MAX - 1
cdef uint64_t TICK_MIXER = 0x9E3779B97F4A7C15ULL  # Multiplying by it spreads ticks that are multiples of a period.

cdef enum:
    # The longest window is 2^this ticks of 1 ps. In a longer one, a sudden burst would crowd a slot.
    MAX_WINDOW_BITS = 27
    # If a window has fewer events, too many are filed twice, so the next window is twice as long.
    FEW_EVENTS = 1 << 12
    # If a window has more events, its slots overflow the host's cache, so the next window is half as long.
    MANY_EVENTS = 1 << 15
    # A window has from 2^MIN_SLOT_BITS to 2^MAX_SLOT_BITS slots. NEAR_WORDS sets the upper limit.
    MIN_SLOT_BITS = 10
    MAX_SLOT_BITS = 16
    # Slots sorted into `due` at once. More would lengthen the search for an event that is scheduled into `due`.
    SLOTS_PER_BATCH = 10
    # Crowded slots are each split into 2^this.
    SPLIT_BITS = 3


cdef class EventQueue:
    """Runs events in the order of their tick, their priority and their insertion."""

    def __init__(self, int coarseness=0):
        """Makes an empty queue. `coarseness` is about log2 of a tick in picoseconds, and affects only speed."""
        cdef Table wheel = Table(WHEEL)
        cdef Table near = Table(np.uint32, NEAR_WORDS * 64)
        cdef Table far = Table(FIFO, FAR_LEVELS * 64 * FAR_STRANDS)
        self.events = Pool(EVENT)
        self.tables = wheel, near, far
        self.wheel = <Wheel*>wheel.data
        self.wheel.most_window_bits = max(MAX_WINDOW_BITS - max(coarseness, 0), <int>MAX_SLOT_BITS)
        self.wheel.window_bits = max(self.wheel.most_window_bits - 3, <uint64_t>MAX_SLOT_BITS)
        self.wheel.window_mask = (1ULL << self.wheel.window_bits) - 1
        self.wheel.window_end = self.wheel.window_mask
        self.wheel.grain = self.wheel.window_bits - MAX_SLOT_BITS
        self.wheel.strands = 1
        self.near = <uint32_t*>near.data
        self.far = <Fifo*>far.data
        self.handlers = Table(np.dtype((np.void, sizeof(Handler))))
        self.referenced = []

    @property
    def now(self):
        """The current tick."""
        return self.wheel.now

    @property
    def executed(self):
        """The number of events run so far."""
        return self.wheel.executed

    @property
    def empty(self):
        """Whether no event is waiting."""
        return not (self.wheel.due.head or any(self.wheel.near_bits) or any(self.wheel.far_bits))

    cdef uint32_t add_handler(self, owner, Callback callback, Table rows) except? 0:
        cdef uint32_t number = len(self.referenced)
        if rows is None:
            rows = Table(np.uint8)  # Prefetching beyond it is harmless, and saves `run` a branch.
        if number == self.handlers.rows:
            self.handlers.resize(2 * number)
        (<Handler*>self.handlers.data)[number] = Handler(callback, <PyObject*>owner, &rows.data, rows.itemsize)
        self.referenced.append((owner, rows))
        return number

    def stop(self):
        """Makes `run` return after the current event."""
        self.stop_at = 0

    def run(self, Tick limit, uint64_t most):
        """Runs at most `most` events. Returns whether it stopped because none is left up to the tick `limit`."""
        cdef Wheel* wheel = self.wheel
        cdef Event* events
        cdef Event* event
        cdef Handler* handlers
        cdef uint32_t row
        cdef bint drained = False
        self.stop_at = wheel.executed + most
        with nogil:
            while wheel.executed < self.stop_at:
                if unlikely(wheel.due.head == 0) and not refill_due(self, limit):
                    drained = True
                    break
                events = <Event*>self.events.data
                row = wheel.due.head
                event = events + row
                if unlikely(event.tick > limit):
                    drained = True
                    break
                wheel.due.head = event.next
                handlers = <Handler*>self.handlers.data
                prefetch_row(handlers, events + event.next)
                event.next = events.next  # Gives the row back to the pool, whose free list starts in row 0.
                events.next = row
                wheel.now = event.tick
                wheel.executed += 1
                handlers[event.handler].callback(handlers[event.handler].owner, event.argument)
        return drained

    def idle_until(self, Tick tick):
        """Moves the clock on, after `run` has found no event up to `tick`."""
        self.wheel.now = max(self.wheel.now, tick)
        self.wheel.horizon = max(self.wheel.horizon, tick)

    def pending(self):
        """Returns a copy of the waiting events, in the order in which they will run."""
        _, near, far = self.tables
        rows = self.linked_rows(self.wheel.due.head)
        for head in near.array[near.array != 0].tolist():
            rows += reversed(self.linked_rows(head))
        for head in far.array["head"].tolist():
            rows += self.linked_rows(head)
        events = self.events.array[np.array(rows, np.intp)]
        events["next"] = 0
        return events[np.lexsort((events["priority"], events["tick"]))]

    def redirect(self, uint32_t old, uint32_t new):
        """Hands all waiting events of the handler `old` over to the handler `new`."""
        handlers = self.events.array["handler"]
        handlers[handlers == old] = new

    def linked_rows(self, uint32_t row):
        """Returns the rows of the list of events that starts at `row`."""
        rows = []
        while row:
            rows.append(row)
            row = (<Event*>self.events.data)[row].next
        return rows

    def resume(self, Tick tick, events):
        """Starts an empty queue at `tick`, with the events that `pending` returned then."""
        if not self.empty:
            raise SimulationError("a model scheduled an event in create() or init(); that belongs in startup()")
        self.idle_until(tick)
        for when, priority, handler, argument in events[["tick", "priority", "handler", "argument"]].tolist():
            self.enqueue_anywhere(when, priority, handler, argument)

    cdef int enqueue_anywhere(self, Tick tick, int32_t priority, uint32_t handler, uint32_t argument) except -1 nogil:
        if tick < self.wheel.now or tick == UINT64_MAX:
            refuse_tick(tick, self.wheel.now)
        cdef uint32_t row = take(self.events)
        cdef Event* events = <Event*>self.events.data
        cdef Fifo* due = &self.wheel.due
        cdef uint32_t* link = &due.head
        events[row] = Event(0, argument, tick, handler, priority)
        if tick > self.wheel.horizon:
            file_event(self, events, row)
        elif due.head == 0 or not runs_before(events + row, events + due.tail):
            push(self.events, due, row)
        else:  # It goes into `due` before the first event that runs later.
            while not runs_before(events + row, events + link[0]):
                link = &events[link[0]].next
                self.wheel.searched += 1
            events[row].next = link[0]
            link[0] = row
        return 0


cdef inline void prefetch_row(const Handler* handlers, const Event* event) noexcept nogil:
    """Fetches into the host's cache the first four lines of the row that an event's argument names."""
    cdef const Handler* handler = handlers + event.handler
    cdef const char* row = handler.rows[0] + event.argument * handler.itemsize
    prefetch(row)
    prefetch(row + 64)
    prefetch(row + 128)
    prefetch(row + 192)


cdef inline bint runs_before(const Event* a, const Event* b) noexcept nogil:
    return a.tick < b.tick or (a.tick == b.tick and a.priority < b.priority)


cdef inline Fifo* far_slot(EventQueue self, uint32_t level, uint32_t slot) noexcept nogil:
    """Returns the first strand of a slot of `far`."""
    return self.far + (level * 64 + slot) * FAR_STRANDS


cdef inline void file_event(EventQueue self, Event* events, uint32_t row) noexcept nogil:
    """Puts an event that is beyond the horizon into its slot of `near` or `far`."""
    cdef Wheel* wheel = self.wheel
    cdef Tick tick = events[row].tick
    if tick <= wheel.window_end:
        file_near(self, events + row, row, tick)
        return
    cdef uint64_t differing_bits = (tick ^ wheel.window_end) >> wheel.window_bits
    cdef uint32_t level = (63 - leading_zeros(differing_bits)) // FAR_BITS
    cdef uint32_t slot = (tick >> (wheel.window_bits + level * FAR_BITS)) & 63
    cdef uint32_t strand = (tick * TICK_MIXER >> 32) & (wheel.strands - 1)  # The events of one tick share a strand.
    push(self.events, far_slot(self, level, slot) + strand, row)
    wheel.far_bits[level] |= 1ULL << slot


cdef inline bint refill_due(EventQueue self, Tick limit) noexcept nogil:
    """Sorts the first few occupied slots into the empty `due`. Returns False if none is within `limit`."""
    cdef Wheel* wheel = self.wheel
    cdef size_t slot
    cdef size_t word = 0
    # Finds the first word of the bitmap with an occupied slot. If the horizon is in this window, none is before it.
    if wheel.horizon >> wheel.window_bits == wheel.window_end >> wheel.window_bits:
        word = (wheel.horizon & wheel.window_mask) >> (wheel.grain + 6)
    while wheel.near_bits[word] == 0:
        word += 1
        if unlikely(word >> (wheel.window_bits - 6 - wheel.grain) != 0):  # Beyond the window's last slot.
            if not advance_window(self, limit):
                return False
            word = 0
    cdef Event* events = <Event*>self.events.data
    cdef uint64_t bits = wheel.near_bits[word]
    cdef uint32_t last
    cdef uint32_t slots_left = SLOTS_PER_BATCH
    cdef uint32_t* link = &wheel.due.head
    while True:  # Appends each occupied slot of that word to `due`.
        slot = word * 64 + lowest_bit(bits)
        last = self.near[slot]
        link[0] = last
        self.near[slot] = 0
        if events[last].next:
            last = sort_slot(wheel, events, link)
        link = &events[last].next
        bits &= bits - 1
        slots_left -= 1
        if bits == 0 or slots_left == 0:
            break
    wheel.due.tail = last
    wheel.near_bits[word] = bits
    wheel.horizon = events[last].tick
    # Splitting files every event anew, so it waits until the searches have cost as much.
    if unlikely(wheel.searched > self.events.rows + wheel.executed - wheel.executed_before_window):
        split_slots(self)
    return True


cdef inline uint32_t sort_slot(Wheel* wheel, Event* events, uint32_t* head) noexcept nogil:
    """Sorts a list that is newest first, by insertion, and returns its last row. Events of one tick take no search."""
    cdef uint32_t last = head[0]
    cdef uint32_t row = events[last].next
    cdef uint32_t following
    cdef uint32_t* link
    events[last].next = 0
    while row:
        following = events[row].next
        link = head
        if runs_before(events + last, events + row):
            link = &events[last].next
            last = row
        else:
            while runs_before(events + link[0], events + row):
                link = &events[link[0]].next
                wheel.searched += 1
        events[row].next = link[0]
        link[0] = row
        row = following
    return last


cdef void split_slots(EventQueue self) noexcept nogil:
    """Gives the window, in which the horizon lies, finer slots. If they would be too many, it shortens the window."""
    cdef Wheel* wheel = self.wheel
    cdef uint64_t grain = wheel.grain - min(wheel.grain, <uint64_t>SPLIT_BITS)
    wheel.searched = 0
    wheel.executed_before_window = wheel.executed
    if grain < wheel.grain and is_resizable(wheel):
        reshape_window(self, wheel.horizon, min(wheel.window_bits, grain + MAX_SLOT_BITS), grain)


cdef inline bint is_resizable(const Wheel* wheel) noexcept nogil:
    """Returns whether the window may change its length. Near the end of time, a new window's end could overflow."""
    return wheel.window_end >> 63 == 0


cdef void reshape_window(EventQueue self, Tick within, uint64_t bits, uint64_t grain) noexcept nogil:
    """Makes the window the 2^bits ticks around the tick `within`, with this grain, and files all events anew.

    The events of one tick share a slot, so they keep their order.
    """
    cdef Event* events = <Event*>self.events.data
    cdef uint32_t following
    cdef uint32_t row = empty_near(self, empty_far(self))
    self.wheel.grain = grain
    self.wheel.window_bits = bits
    self.wheel.window_mask = (1ULL << bits) - 1
    self.wheel.window_end = within | self.wheel.window_mask
    self.wheel.strands = FAR_STRANDS if bits < self.wheel.most_window_bits else 1
    while row:
        following = events[row].next
        file_event(self, events, row)
        row = following


cdef uint32_t empty_far(EventQueue self) noexcept nogil:
    """Empties `far`, and returns the head of one list of its events."""
    cdef Event* events = <Event*>self.events.data
    cdef Fifo* strands
    cdef uint32_t level, strand
    cdef uint32_t head = 0
    for level in range(FAR_LEVELS):
        while self.wheel.far_bits[level]:
            strands = far_slot(self, level, lowest_bit(self.wheel.far_bits[level]))
            self.wheel.far_bits[level] &= self.wheel.far_bits[level] - 1
            for strand in range(self.wheel.strands):
                if strands[strand].head:
                    events[strands[strand].tail].next = head
                    head = strands[strand].head
                    strands[strand].head = 0
    return head


cdef uint32_t empty_near(EventQueue self, uint32_t head) noexcept nogil:
    """Moves the events of `near` to the front of a list, each slot's oldest first, and returns the new head."""
    cdef Event* events = <Event*>self.events.data
    cdef Wheel* wheel = self.wheel
    cdef size_t word, slot
    cdef uint32_t row
    for word in range(1ULL << (wheel.window_bits - wheel.grain - 6)):
        while wheel.near_bits[word]:
            slot = word * 64 + lowest_bit(wheel.near_bits[word])
            wheel.near_bits[word] &= wheel.near_bits[word] - 1
            while self.near[slot]:
                row = self.near[slot]
                self.near[slot] = events[row].next
                events[row].next = head
                head = row
    return head


cdef bint advance_window(EventQueue self, Tick limit) noexcept nogil:
    """Moves the window to the first occupied far slot. Returns False if there is none that starts by `limit`.

    It first halves a window that had many events. One that had few is doubled in place of being moved.
    """
    cdef Wheel* wheel = self.wheel
    cdef Event* events = <Event*>self.events.data
    cdef uint32_t level = 0
    cdef uint64_t executed = wheel.executed - wheel.executed_before_window
    # Shrinking gives up the window's first half, so no event may be possible there any more.
    cdef bint in_second_half = (wheel.now ^ wheel.window_end) >> (wheel.window_bits - 1) == 0
    wheel.searched = 0
    # Either way, the number of slots stays the same.
    if executed > MANY_EVENTS and in_second_half and wheel.window_bits > MAX_SLOT_BITS and is_resizable(wheel):
        reshape_window(self, wheel.window_end, wheel.window_bits - 1, wheel.grain - 1)
    elif 0 < executed < FEW_EVENTS and wheel.window_bits < wheel.most_window_bits and is_resizable(wheel):
        reshape_window(self, wheel.window_end, wheel.window_bits + 1, wheel.grain + 1)
        wheel.executed_before_window = wheel.executed
        return True
    while wheel.far_bits[level] == 0:
        level += 1
        if level == FAR_LEVELS:
            return False
    cdef Fifo* strands = far_slot(self, level, lowest_bit(wheel.far_bits[level]))
    cdef uint32_t shift = wheel.window_bits + level * FAR_BITS
    # A slot with one event, as when little happens, takes the window straight to it.
    cdef Fifo* strand = strands
    while strand.head == 0:
        strand += 1
    cdef Tick first = events[strand.head].tick
    cdef Tick start = first if wheel.strands == 1 and strand.head == strand.tail else (first >> shift) << shift
    if start > limit:
        return False
    wheel.window_end = min(start | wheel.window_mask, UINT64_MAX - 1)
    wheel.horizon = max(wheel.horizon, (start & ~wheel.window_mask) - 1)
    # The new window gets four to eight slots for each event of the last one.
    cdef int event_bits = 64 - leading_zeros(executed | 1)
    wheel.grain = wheel.window_bits - min(max(event_bits + 2, <int>MIN_SLOT_BITS), <int>MAX_SLOT_BITS)
    wheel.executed_before_window = wheel.executed
    wheel.far_bits[level] &= wheel.far_bits[level] - 1
    refile_strands(self, strands)
    return True


cdef inline void refile_strands(EventQueue self, Fifo* strands) noexcept nogil:
    """Files anew the events of a slot of `far` that the window has entered, taking one from each strand in turn."""
    cdef Event* events = <Event*>self.events.data
    cdef uint32_t strand, row
    cdef bint any_left = True
    while any_left:
        any_left = False
        for strand in range(self.wheel.strands):
            row = strands[strand].head
            if row:
                strands[strand].head = events[row].next
                prefetch(events + events[row].next)
                any_left |= events[row].next != 0
                file_event(self, events, row)


cdef int refuse_tick(Tick tick, Tick now) except -1 nogil:
    """Raises SimulationError for a tick that has overflowed or is in the past."""
    with gil:
        if tick == UINT64_MAX:
            raise SimulationError(
                f"simulated time overflows 64 bits after tick {now}; choose a coarser tick, as in -P tick=1ns"
            )
        raise SimulationError(f"an event for tick {tick} was scheduled in the past, at tick {now}")
