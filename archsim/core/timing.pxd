# Ticks, exact rates, and resources with a fixed service time.

from libc.stdint cimport UINT64_MAX, uint64_t

from archsim.core.bits cimport add_overflows, uint128_t, unlikely

# Arithmetic on ticks saturates at UINT64_MAX, which the event queue refuses, so time never wraps silently.
ctypedef uint64_t Tick


# Ticks per unit of work (a cycle, a byte): whole + fraction / 2^64. The fraction is rounded up, which makes
# the running total floor(units * p/q) exactly, for the first 2^64 / q units. `Simulation.rate` makes one.
cdef struct Rate:
    uint64_t whole
    uint64_t fraction
    uint64_t most_units  # More might not fit in a Tick.


# The time of a fixed amount of work at a Rate, worked out beforehand: whole + fraction / 2^64 ticks.
cdef struct Span:
    uint64_t whole
    uint64_t fraction


# A resource that serves first come, first served. Whatever is booked beyond the current tick counts as one
# unbroken stretch that ends at `free`, which is exact if all work is booked at the current tick.
cdef struct Server:
    Tick free        # When the last booking ends.
    Tick unsettled   # Booked ticks that no statistic has counted yet.
    uint64_t carry   # The part of a tick that earlier bookings left over, in 2^-64.


# Returns tick + delay, saturating.
cdef inline Tick later(Tick tick, Tick delay) noexcept nogil:
    cdef Tick total
    if unlikely(add_overflows(tick, delay, &total)):
        return UINT64_MAX
    return total


# Returns the time that `units` of work take at a rate, saturating.
cdef inline Span span_of(const Rate* rate, uint64_t units) noexcept nogil:
    if unlikely(units > rate.most_units):
        return Span(UINT64_MAX, 0)
    cdef uint128_t product = <uint128_t>units * rate.fraction
    return Span(units * rate.whole + <uint64_t>(product >> 64), <uint64_t>product)


# Returns a span in whole ticks. `carry` takes the fraction of a tick on to the next call.
cdef inline Tick whole_ticks(Span span, uint64_t* carry) noexcept nogil:
    return span.whole + <uint64_t>add_overflows(carry[0], span.fraction, carry)


# Returns the whole ticks that `units` of work take at a rate, with a `carry` as in `whole_ticks`.
cdef inline Tick duration(const Rate* rate, uint64_t units, uint64_t* carry) noexcept nogil:
    return whole_ticks(span_of(rate, units), carry)


# Books `ticks` of service and returns when they end.
cdef inline Tick book(Server* server, Tick now, Tick ticks) noexcept nogil:
    cdef Tick end = later(max(server.free, now), ticks)
    server.free = end
    server.unsettled += ticks
    return end


# Returns the busy ticks between the last call and now. Those booked ahead are left for a later call.
cdef inline Tick settle_busy(Server* server, Tick now) noexcept nogil:
    cdef Tick ahead = min(server.free - now, server.unsettled) if server.free > now else 0
    cdef Tick busy = server.unsettled - ahead
    server.unsettled = ahead
    return busy
