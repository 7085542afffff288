"""The timing of a SimpleMemory. It knows when a request will end as it arrives, so it has no events."""

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Command, Component, Packet, now, respond, trace
from archsim.core.events cimport EventQueue
from archsim.core.table cimport probe, struct_dtype
from archsim.core.timing cimport Rate, Server, Tick, book, duration, later, settle_busy
from archsim.mem.requests cimport RequestCounters, count_request


cdef struct Counters:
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


SERVER = struct_dtype((<Server*>probe())[0], sizeof(Server))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Channel(Component):
    """A bus that moves one request's bytes at a time, followed by a fixed latency."""

    cdef Rate byte_time
    cdef Tick intervals[4]  # For each Command, the least time for which a request occupies the bus.
    cdef Tick latencies[4]  # For each Command, the time from the end of the transfers to the response.
    cdef Server* bus
    cdef Counters* count

    def __init__(self, EventQueue queue, Rate byte_time, intervals, latencies):
        Component.__init__(self, queue)
        self.byte_time = byte_time
        self.intervals = intervals
        self.latencies = latencies
        self.bus = <Server*>self.add_state("bus", SERVER, 1)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)

    def reset_counters(self):
        read, written = self.bytes_waiting()
        Component.reset_counters(self)
        self.count.bytesCarriedOver = read + written
        self.count.writtenCarriedOver = written

    def bytes_waiting(self):
        """Returns the bytes of the reads and of the writes that it has taken and has not yet moved."""
        self.settle()
        cdef double written = share_ahead(self) * (self.count.bytesWritten + self.count.writtenCarriedOver)
        return self.count.bytesAhead - written, written

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef uint64_t moved_bytes = count_request(self, <RequestCounters*>self.count, packet) * packet.size
        self.count.bytesMoved += moved_bytes
        self.count.bytesWritten += moved_bytes if packet.command == Command.WRITE else 0
        cdef Tick busy = max(duration(&self.byte_time, moved_bytes, &self.bus.carry), self.intervals[packet.command])
        cdef Tick transfers_end = book(self.bus, now(self), busy)
        trace(self, 0, packet.command, packet.address, transfers_end - busy, transfers_end)
        respond(self, port, packet, later(transfers_end, self.latencies[packet.command]))
        return True

    cdef void settle(self) noexcept nogil:
        self.count.busyTicks += settle_busy(self.bus, now(self))
        self.count.bytesAhead = share_ahead(self) * (self.count.bytesMoved + self.count.bytesCarriedOver)


cdef inline double share_ahead(Channel self) noexcept nogil:
    """Returns the share of the window's bookings that lies in the future, once the busy ticks have been settled.

    A channel keeps no list of its requests, so a window's bytes are taken to move evenly over its bookings.
    """
    cdef Tick ahead = self.bus.unsettled
    return <double>ahead / (self.count.busyTicks + ahead) if ahead else 0
