"""A CommMonitor's component. It passes everything on at once, and keeps a record of each request that is taken."""

from archsim.formats.memtrace.record import RECORD

from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.component cimport (
    Charge,
    Command,
    Component,
    Packet,
    as_request,
    charge,
    now,
    peek,
    request,
    respond,
    retry,
)
from archsim.core.events cimport EventQueue
from archsim.core.histogram cimport Histogram, sample
from archsim.core.table cimport Pool, Table, give, probe, struct_dtype, take
from archsim.core.timing cimport Tick
from archsim.formats.memtrace.record cimport Kind, Record
from archsim.mem.commands cimport CLAIM, EVICTION, plain

cdef enum:
    CPU_SIDE = 0
    MEM_SIDE = 1
    BATCH = 16384


cdef struct Counters:
    uint64_t readReqs  # These four are in the order of Command.
    uint64_t writeReqs
    uint64_t atomicReqs
    uint64_t flushReqs
    uint64_t bytesRead
    uint64_t bytesWritten


cdef struct Latencies:
    Histogram readLatencyHist
    Histogram writeLatencyHist


# A request whose latency is being measured. Behind the monitor, its tag is this row's number.
cdef struct Timed:
    uint32_t next
    uint32_t tag
    Tick taken


LATENCIES = struct_dtype((<Latencies*>probe())[0], sizeof(Latencies))
TIMED = struct_dtype((<Timed*>probe())[0], sizeof(Timed))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Tap(Component):
    """Passes requests on at once, and hands their records to `write` in batches."""

    cdef object write  # Takes an array of records, whose times are ticks. It is None if no trace is wanted.
    cdef Table records
    cdef size_t kept  # The rows of `records` that are in use.
    cdef Counters* count
    cdef Pool timed  # None unless it measures latencies.
    cdef Latencies* latencies

    def __init__(self, EventQueue queue, write, measures_latencies):
        Component.__init__(self, queue)
        self.write = write
        self.records = Table(RECORD, BATCH)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        if measures_latencies:
            self.timed = self.add_pool("timed", TIMED)
            self.latencies = <Latencies*>self.add_counters(LATENCIES, 1)

    def hand_over(self):
        """Passes the records that it has kept so far to `write`."""
        if self.write:
            self.write(self.records.array[:self.kept])
        self.kept = 0

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef Packet seen = packet[0]
        if seen.command == EVICTION:
            return request(self, MEM_SIDE, packet)
        if not (request(self, MEM_SIDE, packet) if self.timed is None else request_timed(self, seen)):
            return False
        seen.command = plain(seen.command)
        if seen.command != CLAIM:
            (&self.count.readReqs)[seen.command] += 1
        if seen.command in (Command.READ, Command.ATOMIC):
            self.count.bytesRead += seen.size
            keep(self, &seen, Kind.LOAD)
        if seen.command in (Command.WRITE, Command.ATOMIC):
            self.count.bytesWritten += seen.size
            keep(self, &seen, Kind.STORE)
        return True

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return respond(self, CPU_SIDE, packet, done) if self.timed is None else respond_timed(self, packet[0], done)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        return retry(self, CPU_SIDE)

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        return peek(self, CPU_SIDE, address, value)

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        charge(self, CPU_SIDE, account, what)


cdef int request_timed(Tap self, Packet packet) except -1 nogil:
    """Passes a request on under a tag of the monitor's own, and returns whether it was taken."""
    cdef uint32_t row = take(self.timed)
    (<Timed*>self.timed.data)[row] = Timed(0, packet.tag, now(self))
    packet.tag = row
    if request(self, MEM_SIDE, &packet):
        return True
    give(self.timed, row)
    return False


cdef int respond_timed(Tap self, Packet packet, Tick done) except -1 nogil:
    """Counts a request's latency, and passes its response on under the requester's tag."""
    cdef Timed timed = (<Timed*>self.timed.data)[packet.tag]
    give(self.timed, packet.tag)
    packet.tag = timed.tag
    if plain(packet.command) == Command.READ:
        sample(&self.latencies.readLatencyHist, done - timed.taken)
    elif plain(packet.command) == Command.WRITE:
        sample(&self.latencies.writeLatencyHist, done - timed.taken)
    return respond(self, CPU_SIDE, &packet, done)


cdef int keep(Tap self, const Packet* packet, uint32_t kind) except -1 nogil:
    """Records a request at the current tick, and hands the batch over if it is full."""
    (<Record*>self.records.data)[self.kept] = Record(
        address=packet.address, time=now(self), pc=as_request(packet).pc, size=packet.size, kind=kind
    )
    self.kept += 1
    if self.kept == BATCH:
        with gil:
            self.hand_over()
    return 0
