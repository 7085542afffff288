# The event queue: a hierarchical timing wheel that runs events by (tick, priority, insertion).
#
# An event is in one of three places.
#   due   A short sorted list of the events up to `horizon`, which `run` takes from.
#   near  A slot for each 2^grain ticks of the current window, unsorted and newest first. When `due` runs dry,
#         the first few occupied slots are sorted into it. Each window's length and grain follow from how many
#         events the last one had, so that few share a slot and the slots in use stay in the host's cache.
#         If a burst crowds the slots all the same, the rest of the window gets finer ones.
#   far   Beyond the window: at the level of the highest bit in which its tick differs from the window's, oldest
#         first. When `near` runs dry, the window jumps to the first occupied far slot, whose events are refiled.
#         In a busy run, a slot has several lists, or *strands*, so that the host's cache misses along them overlap.
#
# Every move is stable, so insertion order needs no sequence number. Bitmaps find the first occupied slot, so
# idle time costs nothing. Taking events in batches means that the next one never depends on what the last one
# scheduled, so the host overlaps them: that measured a quarter faster than searching the wheel for each.

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.table cimport Fifo, Pool, Table
from archsim.core.timing cimport Tick


cdef enum:
    NEAR_WORDS = 1024  # Words in the bitmap of `near`, for 64 slots each: enough for the finest grain.
    FAR_BITS = 6       # Bits of the tick that each level of `far` tells apart.
    FAR_LEVELS = 8
    FAR_STRANDS = 8    # Lists per slot of `far`.


cdef struct Event:
    uint32_t next
    uint32_t argument  # The handler's own: usually a row of one of its owner's pools.
    Tick tick
    uint32_t handler   # A row of the queue's `handlers`.
    int32_t priority   # Lower runs first within a tick.


cdef struct Wheel:
    Tick now
    Tick horizon                          # The last tick that `due` takes. It is at least `now`.
    Tick window_end                       # The last tick that `near` takes.
    uint64_t executed                     # Events run so far.
    uint64_t executed_before_window       # `executed` when the current window began.
    uint64_t searched                     # Steps that sorting into `due` has taken since then.
    uint64_t window_bits                  # A window is 2^window_bits ticks long.
    uint64_t most_window_bits             # The limit on `window_bits`.
    uint64_t window_mask                  # 2^window_bits - 1.
    uint64_t grain                        # A slot of `near` is 2^grain ticks long.
    uint64_t strands                      # The lists in use in each slot of `far`: 1 or FAR_STRANDS.
    Fifo due
    uint64_t far_bits[FAR_LEVELS]         # One bit for each occupied slot.
    uint64_t near_bits[NEAR_WORDS]


# `owner` is the object that was given with the function, which casts it back: nogil code holds no references.
ctypedef int (*Callback)(PyObject* owner, uint32_t argument) except -1 nogil


# One kind of event of one object. A function for each kind, in place of one that branches on the kind, leaves
# the host one branch an event to mispredict.
cdef struct Handler:
    Callback callback
    PyObject* owner
    char** rows      # The `data` of the table whose rows the arguments are. They are prefetched an event ahead,
    size_t itemsize  # because thousands of threads do not fit the host's nearer caches.


cdef class EventQueue:
    cdef Wheel* wheel
    cdef Pool events
    cdef uint32_t* near       # The first event of each slot, or 0.
    cdef uint32_t no_event    # Always 0.
    cdef Fifo* far            # 64 slots a level, and FAR_STRANDS lists a slot.
    cdef Table handlers
    cdef uint64_t stop_at     # `run` returns when `wheel.executed` reaches this.
    cdef list referenced      # Keeps alive what `handlers` points to.
    cdef tuple tables         # Keeps alive `wheel`, `near` and `far`.

    # Registers a kind of event, and returns its handler's number. `rows` (see Handler) may be None.
    cdef uint32_t add_handler(self, owner, Callback callback, Table rows) except? 0
    # Schedules an event at any tick. `enqueue` calls this for whatever its short path does not cover.
    cdef int enqueue_anywhere(self, Tick tick, int32_t priority, uint32_t handler, uint32_t argument) except -1 nogil


# Puts an event of the current window at the front of its slot in `near`.
cdef inline void file_near(EventQueue queue, Event* event, uint32_t row, Tick tick) noexcept nogil:
    cdef Wheel* wheel = queue.wheel
    cdef size_t slot = (tick & wheel.window_mask) >> wheel.grain
    cdef uint64_t bit = 1ULL << (slot & 63)
    # Most slots are empty, and far from the host's cache. So for an empty slot this reads a zero that is near.
    cdef const uint32_t* first = queue.near + slot if wheel.near_bits[slot >> 6] & bit else &queue.no_event
    event.next = first[0]
    queue.near[slot] = row
    wheel.near_bits[slot >> 6] |= bit


# Schedules a call of `handler` with `argument`. The short path takes an event that belongs in `near`.
cdef inline int enqueue(
    EventQueue queue, Tick tick, int32_t priority, uint32_t handler, uint32_t argument
) except -1 nogil:
    cdef Event* events = <Event*>queue.events.data
    cdef uint32_t row = events.next  # The pool's free list.
    if unlikely(tick <= queue.wheel.horizon or tick > queue.wheel.window_end or row == 0):
        return queue.enqueue_anywhere(tick, priority, handler, argument)
    cdef Event* event = events + row
    events.next = event.next
    event.argument = argument
    event.tick = tick
    event.handler = handler
    event.priority = priority
    file_near(queue, event, row, tick)
    return 0
