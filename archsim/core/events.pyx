"""The event queue. events.pxd is the interface and explains the wheel."""

import numpy as np

from archsim.core.errors import SimulationError
from archsim.core.table import FIFO

from archsim.core.bits cimport lowest_bit
from archsim.core.table cimport give, probe, struct_dtype

EVENT = struct_dtype((<Event*>probe())[0], sizeof(Event))
WHEEL = struct_dtype((<Wheel*>probe())[0], sizeof(Wheel))

LAST_TICK = UINT64_MAX - 1


cdef inline uint32_t first_slot(Wheel* wheel, uint32_t level) noexcept nogil:
    cdef uint32_t word = lowest_bit(wheel.summary[level])
    return word * 64 + lowest_bit(wheel.occupied[level * 64 + word])


cdef inline void vacate(Wheel* wheel, uint32_t level, uint32_t slot, uint64_t is_empty) noexcept nogil:
    # No branches: whether a slot has run empty is close to a coin toss.
    cdef uint64_t* word = &wheel.occupied[level * 64 + (slot >> 6)]
    word[0] &= ~(is_empty << (slot & 63))
    wheel.summary[level] &= ~(<uint64_t>(word[0] == 0) << (slot >> 6))


cdef class Handler:
    cdef int handle(self, uint32_t kind, uint32_t argument) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} handles no events")


cdef class EventQueue:
    def __init__(self):
        cdef Table wheel = Table(WHEEL)
        cdef Table slots = Table(FIFO, LEVELS * SLOTS)
        self.events = Pool(EVENT)
        self.state = {"wheel": wheel, "slots": slots, "events": self.events}
        self.wheel = <Wheel*>wheel.data
        self.slots = <Fifo*>slots.data
        self.handlers = []
        self.dispatch = Table(np.uintp)

    @property
    def now(self):
        return self.wheel.now

    @property
    def executed(self):
        return self.wheel.executed

    @property
    def empty(self):
        return not any(self.wheel.summary)

    def register(self, Handler handler not None):
        handler.id = len(self.handlers)
        self.handlers.append(handler)
        if handler.id == self.dispatch.rows:
            self.dispatch.resize(2 * handler.id)
        (<PyObject**>self.dispatch.data)[handler.id] = <PyObject*>handler

    def stop(self):
        """Makes `run` return after the current event."""
        self.stop_at = 0

    def run(self, Tick limit, uint64_t most):
        """Runs at most `most` events. Returns whether it stopped because none is left up to `limit`."""
        cdef Wheel* wheel = self.wheel
        cdef Event* event
        cdef Fifo* fifo
        cdef uint32_t row, slot
        cdef bint dry = False
        self.stop_at = wheel.executed + most
        with nogil:
            while wheel.executed < self.stop_at:
                if unlikely(wheel.summary[0] == 0) and not self.descend(limit):
                    dry = True
                    break
                slot = first_slot(wheel, 0)
                fifo = self.slots + slot
                row = fifo.head
                event = <Event*>self.events.data + row
                if event.tick > limit:
                    dry = True
                    break
                fifo.head = event.next
                vacate(wheel, 0, slot, event.next == 0)
                give(self.events, row)
                wheel.now = event.tick
                wheel.executed += 1
                (<Handler>handler_of(self, event.handler)).handle(event.kind, event.argument)
        return dry

    def idle_until(self, Tick tick):
        """Moves the clock on, after `run` has found no event up to `tick`."""
        self.wheel.now = max(self.wheel.now, tick)

    cdef bint descend(self, Tick limit) noexcept nogil:
        """Refills level 0, unless no event is left or the cursor would pass `limit`."""
        cdef Wheel* wheel = self.wheel
        cdef uint32_t level, slot, shift, row, following
        cdef Tick start
        while wheel.summary[0] == 0:
            level = 1
            while level < LEVELS and wheel.summary[level] == 0:
                level += 1
            if level == LEVELS:
                return False
            slot = first_slot(wheel, level)
            shift = GRAIN + level * SLOT_BITS
            start = (wheel.cursor >> shift >> SLOT_BITS << SLOT_BITS | slot) << shift
            if start > limit:
                return False
            wheel.cursor = start
            row = self.slots[level * SLOTS + slot].head
            self.slots[level * SLOTS + slot].head = 0
            vacate(wheel, level, slot, True)
            while row:
                following = (<Event*>self.events.data)[row].next
                file_event(self, row)
                row = following
        return True

    cdef int refuse(self, Tick tick) except -1 nogil:
        with gil:
            if tick == UINT64_MAX:
                raise SimulationError(
                    f"simulated time overflows 64 bits after tick {self.wheel.now}; "
                    "choose a coarser tick, such as Root(tick='1ns')"
                )
            raise SimulationError(f"an event for tick {tick} was scheduled in the past, at {self.wheel.now}")
