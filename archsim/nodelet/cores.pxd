# A nodelet's cores: which thread has a slot on which, and when its instructions issue.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.table cimport Fifo
from archsim.core.timing cimport Rate, Server, Span, Tick, book, span_of, whole_ticks

cdef enum:
    SHORT_RUNS = 32  # The times of runs of fewer instructions are looked up.


cdef struct Core:
    Server issue             # Its issue cycles.
    uint64_t pipeline_carry  # The remainder of the clock for `pipeline_depth`'s delays.
    uint32_t resident        # The threads that have a slot on it.


# The time of a run of one thread's instructions.
cdef struct Run:
    Span issuing   # For which it occupies the core.
    Span pipeline  # From its first instruction's issue to its last one's end, if it never waits.


# The timing of a nodelet's cores. A thread has one instruction in flight, which takes `depth` cycles.
cdef struct Pipeline:
    Rate cycle
    uint64_t depth
    Run short_runs[SHORT_RUNS]


# The thread slots of all of a nodelet's cores, and the threads that wait for one.
cdef struct Slots:
    Fifo run_queue   # Not empty only while every slot is taken.
    uint32_t taken
    Tick changed     # When `taken` last changed, or the counters were settled.
    double integral  # `taken` integrated over the ticks since the counters were settled. It can pass 2^64.


# The slot of a thread whose migration has been merged. The thread leaves at `tick`, with no event.
cdef struct Departure:
    Tick tick
    uint32_t core


cdef struct Departures:
    uint32_t first
    uint32_t count


# The slots that count as taken although their threads have left, or are about to, in the order of their booking.
# They are freed only when a later thread could tell the difference. There are none while the run queue has a thread.
cdef struct Ring:
    Departure* entries
    Departures* used
    uint32_t rows  # A power of two.


# Adds the time since the last change to the integral of the slots in use.
cdef inline void update_integral(Slots* slots, Tick now) noexcept nogil:
    slots.integral += <double>(now - slots.changed) * <int>slots.taken
    slots.changed = now


# Takes a slot on the core with the fewest threads, and returns that core. One must be free.
cdef inline uint32_t take_slot(Slots* slots, Core* cores, uint32_t count, Tick now) noexcept nogil:
    cdef uint32_t core
    cdef uint32_t best = 0
    for core in range(1, count):
        if cores[core].resident < cores[best].resident:
            best = core
    update_integral(slots, now)
    slots.taken += 1
    cores[best].resident += 1
    return best


# Gives back a slot of a core.
cdef inline void free_slot(Slots* slots, Core* core, Tick now) noexcept nogil:
    update_integral(slots, now)
    slots.taken -= 1
    core.resident -= 1


# Returns the departure that is `position` places after the oldest.
cdef inline Departure* departure_at(const Ring* ring, uint32_t position) noexcept nogil:
    return ring.entries + ((ring.used.first + position) & (ring.rows - 1))


# Adds a departure to a ring that is not full.
cdef inline void add_departure(Ring* ring, Departure departure) noexcept nogil:
    departure_at(ring, ring.used.count)[0] = departure
    ring.used.count += 1


# Takes out of the integral the time for which a slot has counted as taken since its thread left.
cdef inline void discount(Slots* slots, Departure* departure, Tick now) noexcept nogil:
    if departure.tick < now:
        slots.integral -= <double>(now - departure.tick)
        departure.tick = now


# Removes the oldest departure from the ring, and returns it. The caller sees to its slot.
cdef inline Departure forget_oldest(Slots* slots, Ring* ring, Tick now) noexcept nogil:
    cdef Departure* oldest = departure_at(ring, 0)
    discount(slots, oldest, now)
    ring.used.first += 1
    ring.used.count -= 1
    return oldest[0]


# Frees the slots of the oldest departures, as far as their threads have left.
cdef inline void free_departed(Slots* slots, Core* cores, Ring* ring, Tick now) noexcept nogil:
    update_integral(slots, now)
    while ring.used.count and departure_at(ring, 0).tick <= now:
        cores[forget_oldest(slots, ring, now).core].resident -= 1
        slots.taken -= 1


# Returns the integral of the slots in use since the last call. It frees none, so that a reading changes no result.
cdef inline double settle_slots(Slots* slots, Ring* ring, Tick now) noexcept nogil:
    cdef uint32_t position
    for position in range(ring.used.count):
        discount(slots, departure_at(ring, position), now)
    update_integral(slots, now)
    cdef double integral = slots.integral
    slots.integral = 0
    return integral


cdef inline Run run_of(const Pipeline* pipeline, uint64_t instructions) noexcept nogil:
    return Run(span_of(&pipeline.cycle, instructions), span_of(&pipeline.cycle, instructions * pipeline.depth))


# Books a run of one thread's instructions, and returns how long it takes. Each takes an issue cycle, first come,
# first served. The run takes at least the pipeline's depth per instruction, during which the core issues for others.
cdef inline Tick issue_run(Core* core, const Pipeline* pipeline, uint64_t instructions, Tick now) noexcept nogil:
    cdef Run run
    if unlikely(instructions >= SHORT_RUNS):
        run = run_of(pipeline, instructions)
    else:
        run = pipeline.short_runs[instructions]
    cdef Tick issued = book(&core.issue, now, whole_ticks(run.issuing, &core.issue.carry))
    return max(issued - now, whole_ticks(run.pipeline, &core.pipeline_carry))
