# Ticks, exact rates, and resources with a fixed service time.

from libc.stdint cimport UINT64_MAX, uint64_t

from archsim.core.bits cimport uint128_t, unlikely

# Arithmetic on ticks saturates at UINT64_MAX, which the event queue refuses, so time never wraps silently.
ctypedef uint64_t Tick


# Ticks per unit of work (a cycle, a byte): whole + fraction / 2^64. The fraction is rounded up, which makes
# the running total floor(units * p/q) exactly, for the first 2^64 / q units. `Simulation.rate` makes one.
cdef struct Rate:
    uint64_t whole
    uint64_t fraction
    uint64_t most_units  # More might not fit in a Tick.


# A resource that serves first come, first served. Work is always booked at the current tick, so whatever is
# booked beyond it is one unbroken stretch that ends at `free`.
cdef struct Server:
    Tick free        # When the last booking ends.
    Tick unsettled   # Booked ticks that no statistic has counted yet.
    uint64_t carry   # The part of a tick that earlier bookings left over, in 2^-64.


# Returns tick + delay, saturating.
cdef inline Tick later(Tick tick, Tick delay) noexcept nogil:
    cdef Tick total = tick + delay
    return total if total >= tick else UINT64_MAX


# Returns the whole ticks that `units` of work take at a rate. `carry` takes the fraction of a tick on to the next call.
cdef inline Tick duration(const Rate* rate, uint64_t units, uint64_t* carry) noexcept nogil:
    if unlikely(units > rate.most_units):
        return UINT64_MAX
    cdef uint128_t product = <uint128_t>units * rate.fraction
    cdef uint64_t rest = <uint64_t>product + carry[0]
    carry[0] = rest
    return units * rate.whole + <uint64_t>(product >> 64) + (rest < <uint64_t>product)  # 1 if `rest` overflowed.


# Books `ticks` of service and returns when they end.
cdef inline Tick book(Server* server, Tick now, Tick ticks) noexcept nogil:
    server.free = later(max(server.free, now), ticks)
    server.unsettled += ticks
    return server.free


# Returns the busy ticks between the last call and now. Those booked ahead are left for a later call.
cdef inline Tick settle_busy(Server* server, Tick now) noexcept nogil:
    cdef Tick ahead = server.free - now if server.free > now else 0
    cdef Tick busy = server.unsettled - ahead
    server.unsettled = ahead
    return busy
