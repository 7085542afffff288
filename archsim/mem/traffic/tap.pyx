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
from archsim.core.table cimport Table, probe, struct_dtype
from archsim.core.timing cimport Tick
from archsim.formats.memtrace.record cimport Kind, Record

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


COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Tap(Component):
    """Passes requests on at once, and hands their records to `write` in batches."""

    cdef object write  # Takes an array of records, whose times are ticks.
    cdef Table records
    cdef size_t kept  # The rows of `records` that are in use.
    cdef Counters* count

    def __init__(self, EventQueue queue, write):
        Component.__init__(self, queue)
        self.write = write
        self.records = Table(RECORD, BATCH)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)

    def hand_over(self):
        """Passes the records that it has kept so far to `write`."""
        self.write(self.records.array[:self.kept])
        self.kept = 0

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef Packet seen = packet[0]
        if not request(self, MEM_SIDE, packet):
            return False
        (&self.count.readReqs)[seen.command] += 1
        if seen.command in (Command.READ, Command.ATOMIC):
            self.count.bytesRead += seen.size
            keep(self, &seen, Kind.LOAD)
        if seen.command in (Command.WRITE, Command.ATOMIC):
            self.count.bytesWritten += seen.size
            keep(self, &seen, Kind.STORE)
        return True

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return respond(self, CPU_SIDE, packet, done)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        return retry(self, CPU_SIDE)

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        return peek(self, CPU_SIDE, address, value)

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        charge(self, CPU_SIDE, account, what)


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
