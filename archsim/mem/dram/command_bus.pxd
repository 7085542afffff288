# A DRAM channel's command bus. Time is cut into equal windows, each of which has room for a fixed number of command
# cycles. With a window of tCK, that is one command per clock.
#
# Commands are booked ahead and out of order, so a ring holds the count of each window that is near the present.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.timing cimport Tick, later


cdef enum:
    WINDOWS = 2048  # No command is booked this many windows ahead, which MemCtrl checks.


cdef struct Window:
    uint64_t number  # Its first tick, over the length of a window.
    uint64_t cycles  # Those that are booked.


cdef struct CommandBus:
    Window* windows  # NULL if the bus is not modelled.
    Tick window_ticks
    uint64_t cycles_per_window


# Returns the first tick from `tick` on at which a command finds room.
cdef inline Tick first_room(const CommandBus* bus, Tick tick) noexcept nogil:
    cdef uint64_t number = tick // bus.window_ticks
    cdef const Window* window = bus.windows + number % WINDOWS
    while window.number == number and window.cycles >= bus.cycles_per_window:
        tick = later(number * bus.window_ticks, bus.window_ticks)
        number += 1
        window = bus.windows + number % WINDOWS
    return tick


# Books a command of some cycles at `tick`, or as soon after it as there is room. Returns the tick of its last cycle.
cdef inline Tick book_command(CommandBus* bus, Tick tick, uint32_t cycles) noexcept nogil:
    cdef uint64_t number
    cdef Window* window
    if bus.windows == NULL:
        return tick
    for _ in range(cycles):
        tick = first_room(bus, tick)
        number = tick // bus.window_ticks
        window = bus.windows + number % WINDOWS
        window[0] = Window(number, window.cycles + 1 if window.number == number else 1)
    return tick
