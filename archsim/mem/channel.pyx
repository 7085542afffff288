"""The timing of a SimpleMemory. channel.pxd is the interface."""

from archsim.core.component cimport Command, now, respond, trace
from archsim.core.events cimport EventQueue
from archsim.core.table cimport probe, struct_dtype
from archsim.core.timing cimport later, settle_busy, span_of
from archsim.mem.requests cimport RequestCounters, count_request, transfers_of

SERVER = struct_dtype((<Server*>probe())[0], sizeof(Server))
COUNTERS = struct_dtype((<ChannelCounters*>probe())[0], sizeof(ChannelCounters))


cdef class Channel(Component):
    """A bus that moves one request's bytes at a time, followed by a fixed latency."""

    def __init__(self, EventQueue queue, Rate byte_time, intervals, latencies):
        cdef Span word
        Component.__init__(self, queue)
        self.byte_time = byte_time
        for command, (interval, latency) in enumerate(zip(intervals, latencies, strict=True)):
            word = span_of(&byte_time, transfers_of(command) * SERVED_WORD_BYTES)
            self.services[command] = Service(interval, latency, word)
        self.bus = <Server*>self.add_state("bus", SERVER, 1)
        self.count = <ChannelCounters*>self.add_counters(COUNTERS, 1)
        self.word_tally = <uint64_t*>self.add_state("word_tally", "u8", COMMANDS)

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
        respond(self, port, packet, later(Channel.move(self, packet), self.services[packet.command].latency))
        return True

    cdef Tick move(self, const Packet* packet) except? 0 nogil:
        cdef uint64_t moved_bytes = count_request(self, <RequestCounters*>self.count, packet) * packet.size
        count_bytes(self, packet.command, moved_bytes)
        cdef Transfers transfers = book_bus(self, packet.command, span_of(&self.byte_time, moved_bytes), now(self))
        trace(self, 0, packet.command, packet.address, transfers.start, transfers.end)
        return transfers.end

    cdef void settle(self) noexcept nogil:
        count_tallied_words(self)
        self.count.busyTicks += settle_busy(self.bus, now(self))
        self.count.bytesAhead = share_ahead(self) * (self.count.bytesMoved + self.count.bytesCarriedOver)


cdef inline void count_bytes(Channel self, uint32_t command, uint64_t moved_bytes) noexcept nogil:
    self.count.bytesMoved += moved_bytes
    self.count.bytesWritten += moved_bytes if command == Command.WRITE else 0


cdef inline void count_tallied_words(Channel self) noexcept nogil:
    """Moves the requests that `serve_word` has tallied into the counters."""
    cdef int command
    cdef uint64_t transfers
    for command in range(COMMANDS):
        transfers = self.word_tally[command] * transfers_of(command)
        (&self.count.readReqs)[command] += self.word_tally[command]
        self.count.transfers += transfers
        count_bytes(self, command, transfers * SERVED_WORD_BYTES)
        self.word_tally[command] = 0


cdef inline double share_ahead(Channel self) noexcept nogil:
    """Returns the share of the window's bookings that lies in the future, once the busy ticks have been settled.

    A channel keeps no list of its requests, so a window's bytes are taken to move evenly over its bookings.
    """
    cdef Tick ahead = self.bus.unsettled
    return <double>ahead / (self.count.busyTicks + ahead) if ahead else 0
