# The timing of a SimpleMemory: a bus that moves one request's bytes at a time, followed by a fixed latency.
# It knows when a request will end as it arrives, so it has no events.
#
# A requester that is wired straight to a Channel may call `serve_word` in place of `request`, unless the Channel is
# traced. The time and the statistics are the same, but there is no packet and no virtual call, and the requester
# charges its own account.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Component, Packet
from archsim.core.timing cimport Rate, Server, Span, Tick, book, later, whole_ticks

cdef enum:
    COMMANDS = 4
    SERVED_WORD_BYTES = 8


cdef struct ChannelCounters:
    uint64_t readReqs  # The first five fields have the layout of a RequestCounters.
    uint64_t writeReqs
    uint64_t atomicReqs
    uint64_t flushReqs
    uint64_t transfers
    uint64_t bytesMoved
    uint64_t busyTicks
    uint64_t bytesWritten    # The part of `bytesMoved` that belongs to plain writes.
    double bytesAhead        # The part of `bytesMoved` and `bytesCarriedOver` that has yet to move.
    double bytesCarriedOver  # What `bytesAhead` was at the last reset.
    double writtenCarriedOver  # The part of `bytesCarriedOver` that belongs to plain writes.


# How a channel serves the requests of one Command.
cdef struct Service:
    Tick interval  # The least time for which a request occupies the bus.
    Tick latency   # The time from the end of the transfers to the response.
    Span word      # The time of the transfers for one word.


# The time for which a request occupies the bus.
cdef struct Transfers:
    Tick start
    Tick end


cdef class Channel(Component):
    cdef Rate byte_time
    cdef Service services[COMMANDS]
    cdef Server* bus
    cdef ChannelCounters* count
    cdef uint64_t* word_tally  # For each Command, the calls of `serve_word` that `count` does not have yet.

    # Counts a request and books the bus for it. Returns the tick at which its transfers end.
    cdef Tick move(self, const Packet* packet) except? 0 nogil


# Books the bus at the tick `now` for a request whose transfers take `span`, and returns when they start and end.
cdef inline Transfers book_bus(Channel self, uint32_t command, Span span, Tick now) noexcept nogil:
    cdef Tick busy = max(whole_ticks(span, &self.bus.carry), self.services[command].interval)
    cdef Tick end = book(self.bus, now, busy)
    return Transfers(end - busy, end)


# Takes a request for one word at the tick `now`, and returns the tick of its response. It is not traced.
cdef inline Tick serve_word(Channel self, uint32_t command, Tick now) noexcept nogil:
    cdef const Service* service = self.services + command
    self.word_tally[command] += 1
    return later(book_bus(self, command, service.word, now).end, service.latency)
