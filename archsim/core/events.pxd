# The event queue: a hierarchical timing wheel that runs events by (tick, priority, insertion).
#
# An event is in one of three places.
#   due   A short sorted list of the events up to `horizon`, which `run` takes from.
#   near  A slot for each 2^grain ticks of the current window, unsorted and newest first. When `due` runs dry,
#         the first few occupied slots are sorted into it. Each window's grain follows from how many events the
#         last one had, so that few share a slot and the slots in use stay in the host's cache.
#   far   Beyond the window: at the level of the highest bit in which its tick differs from the window's, oldest
#         first. When `near` runs dry, the window jumps to the first occupied far slot, whose events are refiled.
#
# Every move is stable, so insertion order needs no sequence number. Bitmaps find the first occupied slot, so
# idle time costs nothing. Taking events in batches means that the next one never depends on what the last one
# scheduled, so the host overlaps them: that measured a quarter faster than searching the wheel for each.

from cpython.ref cimport PyObject
from libc.stdint cimport int16_t, uint16_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.table cimport Fifo, Pool, Table
from archsim.core.timing cimport Tick


cdef enum:
    WINDOW_BITS = 24
    NEAR_WORDS = 1024  # Of 64 slots: enough for the finest grain.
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
    uint64_t executed_before_window
    uint64_t grain
    Fifo due
    uint64_t far_bits[FAR_LEVELS]         # One bit for each occupied slot.
    uint64_t near_bits[NEAR_WORDS]


# What `run` needs of a handler. Its events' arguments are usually rows of one table, which are
# prefetched an event ahead: with thousands of threads they no longer fit the host's nearer caches.
cdef struct Dispatch:
    PyObject* handler  # nogil code cannot hold a reference.
    char** rows        # Where that table keeps its `data`.
    size_t itemsize
    size_t padding


cdef class Handler:
    cdef readonly uint32_t id  # Its row in the queue's table of handlers.

    cdef int handle(self, uint32_t kind, uint32_t argument) except -1 nogil


cdef class EventQueue:
    cdef Wheel* wheel
    cdef Pool events
    cdef uint32_t* near
    cdef Fifo* far            # 64 slots a level.
    cdef Table dispatch       # A Dispatch for each handler.
    cdef uint64_t stop_at     # `run` returns when `wheel.executed` reaches this.
    cdef list handlers        # Keeps alive what `dispatch` points to.
    cdef readonly dict state  # Name -> Table.

    # Says that a handler's arguments are rows of this table, which it keeps alive. It only affects speed.
    cdef void expect_rows(self, uint32_t handler, Table table) noexcept
    # `enqueue`, for whatever its short path does not cover.
    cdef int enqueue_anywhere(
        self, Tick tick, int16_t priority, uint32_t handler, uint16_t kind, uint32_t argument
    ) except -1 nogil


cdef inline void file_near(EventQueue queue, Event* event, uint32_t row, Tick tick) noexcept nogil:
    cdef Wheel* wheel = queue.wheel
    cdef size_t slot = (tick & ((1 << WINDOW_BITS) - 1)) >> wheel.grain
    event.next = queue.near[slot]
    queue.near[slot] = row
    wheel.near_bits[slot >> 6] |= 1ULL << (slot & 63)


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
