# The event queue: a hierarchical timing wheel that runs events by (tick, priority, insertion).
#
# An event is in one of three places.
#   due   A short sorted list of the events up to `horizon`, which `run` takes from.
#   near  A slot for each 2^GRAIN ticks of the current window, unsorted and newest first. When `due` runs dry,
#         the first few occupied slots are sorted into it.
#   far   Beyond the window: at the level of the highest bit in which its tick differs from the window's, oldest
#         first. When `near` runs dry, the window jumps to the first occupied far slot, whose events are refiled.
#
# Every move is stable, so insertion order needs no sequence number. Bitmaps find the first occupied slot, so
# idle time costs nothing. Taking events in batches means that the next one never depends on what the last one
# scheduled, so the host overlaps them: that measured a quarter faster than searching the wheel for each.

from libc.stdint cimport int16_t, uint16_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.table cimport Fifo, Pool, Table
from archsim.core.timing cimport Tick


cdef enum:
    GRAIN = 10
    NEAR_BITS = 16
    NEAR_SLOTS = 65536
    NEAR_GROUPS = 16  # Of 64 words, of 64 slots.
    FAR_BITS = 6
    FAR_LEVELS = 7


cdef struct Event:
    uint32_t next
    uint32_t argument  # The handler's own: usually a row of one of its pools.
    Tick tick
    uint32_t handler
    uint16_t kind      # The handler's own: which of its events this is.
    int16_t priority   # Lower runs first within a tick.


cdef struct Wheel:
    Tick now
    Tick horizon                          # At least `now`.
    Tick window_end                       # The last tick that `near` takes.
    uint64_t executed                     # Events run so far.
    Fifo due
    uint64_t far_bits[FAR_LEVELS]         # One bit for each occupied slot.
    uint64_t near_words[NEAR_GROUPS]  # One bit for each word of `near_bits` that is not zero.
    uint64_t near_bits[NEAR_GROUPS * 64]


cdef class Handler:
    cdef readonly uint32_t id  # Its row in the queue's table of handlers.

    cdef int handle(self, uint32_t kind, uint32_t argument) except -1 nogil


cdef class EventQueue:
    cdef Wheel* wheel
    cdef Pool events
    cdef uint32_t* near
    cdef Fifo* far            # 64 slots a level.
    cdef Table dispatch       # A PyObject* a handler, since nogil code cannot hold references.
    cdef uint64_t stop_at     # `run` returns when `wheel.executed` reaches this.
    cdef list handlers        # Keeps alive what `dispatch` points to.
    cdef readonly dict state  # Name -> Table.

    # `enqueue`, for whatever its short path does not cover.
    cdef int enqueue_anywhere(
        self, Tick tick, int16_t priority, uint32_t handler, uint16_t kind, uint32_t argument
    ) except -1 nogil


cdef inline void file_near(EventQueue queue, Event* event, uint32_t row, Tick tick) noexcept nogil:
    cdef Wheel* wheel = queue.wheel
    cdef size_t slot = (tick >> GRAIN) & (NEAR_SLOTS - 1)
    event.next = queue.near[slot]
    queue.near[slot] = row
    wheel.near_bits[slot >> 6] |= 1ULL << (slot & 63)
    wheel.near_words[slot >> 12] |= 1ULL << (slot >> 6 & 63)


cdef inline int enqueue(
    EventQueue queue, Tick tick, int16_t priority, uint32_t handler, uint16_t kind, uint32_t argument
) except -1 nogil:
    cdef Event* events = <Event*>queue.events.data
    cdef uint32_t row = events.next  # The pool's free list.
    if unlikely(tick <= queue.wheel.horizon or tick > queue.wheel.window_end or row == 0):
        return queue.enqueue_anywhere(tick, priority, handler, kind, argument)
    cdef Event* event = events + row
    events.next = event.next
    event.argument = argument
    event.tick = tick
    event.handler = handler
    event.kind = kind
    event.priority = priority
    file_near(queue, event, row, tick)
    return 0
