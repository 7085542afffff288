# The event queue: a hierarchical timing wheel that runs events by (tick, priority, insertion).
#
# Level 0 has a slot for each 2^GRAIN ticks of the window that holds `cursor`, and keeps each slot sorted.
# An event outside that window waits, unsorted, at the level of the highest bit in which its tick differs from
# `cursor`. When level 0 runs dry, the cursor jumps to the first occupied slot above and deals its events
# downwards. Every move is stable, so insertion order needs no sequence number, and bitmaps find the first
# occupied slot, so idle time costs nothing.

from cpython.ref cimport PyObject
from libc.stdint cimport UINT64_MAX, int16_t, uint16_t, uint32_t, uint64_t

from archsim.core.bits cimport leading_zeros, unlikely
from archsim.core.table cimport Fifo, Pool, Table, take
from archsim.core.timing cimport Tick


cdef enum:
    GRAIN = 10
    SLOT_BITS = 12
    SLOTS = 4096
    LEVELS = 5


cdef struct Event:
    uint32_t next
    uint32_t argument  # The handler's own: usually a row of one of its pools.
    Tick tick
    uint32_t handler
    uint16_t kind      # The handler's own: which of its events this is.
    int16_t priority   # Lower runs first within a tick.


cdef struct Wheel:
    Tick now
    Tick cursor                     # At most `now`.
    uint64_t executed               # Events run so far.
    uint64_t summary[LEVELS]        # Bit w: word w of the level's part of `occupied` is not zero.
    uint64_t occupied[LEVELS * 64]  # One bit a slot.


cdef class Handler:
    cdef readonly uint32_t id  # Its row in the queue's table of handlers.

    cdef int handle(self, uint32_t kind, uint32_t argument) except -1 nogil


cdef class EventQueue:
    cdef readonly dict state  # Name -> Table.
    cdef Pool events
    cdef Wheel* wheel
    cdef Fifo* slots          # LEVELS * SLOTS queues of events.
    cdef list handlers        # Keeps alive what `dispatch` points to.
    cdef Table dispatch       # A PyObject* a handler, since nogil code cannot hold references.
    cdef uint64_t stop_at     # `run` returns when `wheel.executed` reaches this.

    cdef bint descend(self, Tick limit) noexcept nogil
    cdef int refuse(self, Tick tick) except -1 nogil


cdef inline bint runs_before(const Event* a, const Event* b) noexcept nogil:
    return a.tick < b.tick or (a.tick == b.tick and a.priority < b.priority)


cdef inline void file_event(EventQueue queue, uint32_t row) noexcept nogil:
    cdef Event* events = <Event*>queue.events.data
    cdef Event* event = events + row
    cdef Wheel* wheel = queue.wheel
    cdef uint64_t distance = (event.tick ^ wheel.cursor) >> GRAIN
    cdef uint32_t level = <uint32_t>(63 - leading_zeros(distance | 1)) // SLOT_BITS
    cdef uint32_t slot = (event.tick >> (GRAIN + level * SLOT_BITS)) & (SLOTS - 1)
    cdef Fifo* fifo = queue.slots + level * SLOTS + slot
    cdef uint32_t* link
    event.next = 0
    if fifo.head == 0:
        fifo.head = fifo.tail = row
        wheel.occupied[level * 64 + (slot >> 6)] |= 1ULL << (slot & 63)
        wheel.summary[level] |= 1ULL << (slot >> 6)
    elif level or not runs_before(event, events + fifo.tail):
        events[fifo.tail].next = row
        fifo.tail = row
    else:
        link = &fifo.head
        while not runs_before(event, events + link[0]):
            link = &events[link[0]].next
        event.next = link[0]
        link[0] = row


cdef inline int enqueue(
    EventQueue queue, Tick tick, int16_t priority, uint32_t handler, uint16_t kind, uint32_t argument
) except -1 nogil:
    if unlikely(tick < queue.wheel.now or tick == UINT64_MAX):
        queue.refuse(tick)
    cdef uint32_t row = take(queue.events)
    cdef Event* event = <Event*>queue.events.data + row
    event.argument = argument
    event.tick = tick
    event.handler = handler
    event.kind = kind
    event.priority = priority
    file_event(queue, row)
    return 0


cdef inline PyObject* handler_of(EventQueue queue, uint32_t id) noexcept nogil:
    return (<PyObject**>queue.dispatch.data)[id]
