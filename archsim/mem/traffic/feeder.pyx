"""The timing of a TracePlayer. A request goes out, in order, once its time has come and a slot is free."""

from archsim.core.errors import SimulationError

from cpython.ref cimport PyObject
from libc.stdint cimport UINT64_MAX, uint8_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport Component, Packet, RequestPacket, now, pack_request, request, schedule, trace
from archsim.core.events cimport EventQueue
from archsim.core.histogram cimport Histogram, sample
from archsim.core.table cimport Pool, give, probe, struct_dtype, take
from archsim.core.timing cimport Rate, Tick, duration
from archsim.formats.memtrace.record cimport Kind, Record


# A request that has been sent and has not completed. Its tag is this row's number.
cdef struct Flight:
    uint32_t next
    uint32_t writes
    uint64_t size
    Tick offered  # When it was first offered to the port.


cdef struct Progress:
    uint64_t position   # Records that have been sent or skipped. A restore reads the trace up to there again.
    uint64_t sent
    uint64_t in_flight
    Tick refused_at     # When the next request was first offered, if it was `refused`.
    uint32_t refused
    uint32_t blocked    # It waits for a retry.
    uint32_t asleep     # It waits for the next request's time, or for a drain.
    uint32_t warm
    uint32_t draining   # It waits to be told when the writes that were answered early have been written.


cdef struct Counters:
    uint64_t totalReads  # The first three pairs are indexed by a Flight's `writes`.
    uint64_t totalWrites
    uint64_t bytesRead
    uint64_t bytesWritten
    double totalReadLatency
    double totalWriteLatency
    uint64_t numPackets
    uint64_t numFetches
    uint64_t numSkipped
    uint64_t numDelayed
    uint64_t numRetries
    Histogram readLatency


FLIGHT = struct_dtype((<Flight*>probe())[0], sizeof(Flight))
PROGRESS = struct_dtype((<Progress*>probe())[0], sizeof(Progress))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Feeder(Component):
    """Sends the records of a trace as requests, with a limited number in flight."""

    cdef object host     # Has `drain_writes()`, `warmed_up()`, `ended(requests)` and `too_late(request)`.
    cdef object batches  # An iterator over arrays of records.
    cdef object batch    # Keeps alive what `next_record` points to.
    cdef const Record* next_record
    cdef const Record* batch_end
    cdef uint64_t loaded  # Records up to `batch_end`.
    cdef Progress* progress
    cdef Counters* count
    cdef Pool flights
    cdef Rate unit  # The ticks per unit of the trace's times.
    cdef uint64_t outstanding, warmup, most
    cdef bint fetches
    cdef uint32_t wake_event, complete_event

    def __init__(self, EventQueue queue, host, batches, *, unit, outstanding, warmup, most, fetches):
        Component.__init__(self, queue)
        self.host = host
        self.batches = batches
        self.unit = unit
        self.outstanding = outstanding
        self.warmup = warmup
        self.most = most
        self.fetches = fetches
        self.progress = <Progress*>self.add_state("progress", PROGRESS, 1)
        self.flights = self.add_pool("flights", FLIGHT)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.wake_event = self.add_handler("wake", on_wake, None)
        self.complete_event = self.add_handler("complete", on_complete, None)

    def start(self):
        """Schedules the first request."""
        self.progress.warm = self.warmup == 0
        schedule(self, now(self), self.wake_event, 0)

    def drained(self, Tick tick):
        """Says that the write buffer that is being drained will be empty at this tick."""
        if self.progress.draining:
            self.progress.draining = False
            schedule(self, tick, self.wake_event, 0)

    def bytes_in_flight(self):
        """Returns the bytes of the reads and of the writes that have been sent and have not completed."""
        cdef const Flight* flights = <Flight*>self.flights.data
        cdef uint64_t[2] total = [0, 0]
        cdef size_t row
        for row in range(self.flights.rows):
            total[flights[row].writes] += flights[row].size
        row = flights[0].next
        while row:  # The free rows still hold their last requests.
            total[flights[row].writes] -= flights[row].size
            row = flights[row].next
        return total[0], total[1]

    @property
    def warm(self):
        """Whether the warm-up is over."""
        return bool(self.progress.warm)

    @property
    def sent(self):
        """The requests sent so far, those of the warm-up included."""
        return self.progress.sent

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return schedule(self, done, self.complete_event, packet.tag)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        if not self.progress.blocked:
            return 0
        self.progress.blocked = False
        return feed(self)


cdef int on_wake(PyObject* owner, uint32_t _) except -1 nogil:
    (<Feeder>owner).progress.asleep = False
    return feed(<Feeder>owner)


cdef int on_complete(PyObject* owner, uint32_t row) except -1 nogil:
    return complete(<Feeder>owner, row)


cdef inline int complete(Feeder self, uint32_t row) except -1 nogil:
    """Counts a request that has completed, frees its slot, and sends more."""
    cdef const Flight* flight = <Flight*>self.flights.data + row
    cdef Tick latency = now(self) - flight.offered
    (&self.count.totalReads)[flight.writes] += 1
    (&self.count.bytesRead)[flight.writes] += flight.size
    (&self.count.totalReadLatency)[flight.writes] += latency
    if not flight.writes:
        sample(&self.count.readLatency, latency)
    give(self.flights, row)
    self.progress.in_flight -= 1
    return feed(self)


cdef int feed(Feeder self) except -1 nogil:
    """Sends records until it must wait: for a slot, a retry, a record's time, or the end of the warm-up or the run."""
    cdef Progress* progress = self.progress
    cdef uint64_t carry
    cdef Tick due
    while progress.in_flight < self.outstanding and not (progress.blocked or progress.asleep):
        if unlikely(not progress.warm) and progress.sent == self.warmup:
            if not all_done(self):
                break
            progress.warm = True
            with gil:
                self.host.warmed_up()
        if unlikely(progress.sent == self.most or self.next_record == self.batch_end) and not load_batch(self):
            if all_done(self):
                with gil:
                    self.host.ended(progress.sent)
            break
        if is_skipped(self, self.next_record):
            self.count.numSkipped += 1
        else:
            carry = 0
            due = duration(&self.unit, self.next_record.time, &carry)
            if due > now(self):
                return sleep_until(self, due)
            if not send(self, due):
                break
        self.next_record += 1
        progress.position += 1
    return 0


cdef inline bint is_skipped(Feeder self, const Record* record) noexcept nogil:
    """Returns whether a record moves no data, or is an instruction fetch while those are not replayed."""
    return unlikely(record.kind >= Kind.FETCH) and (record.kind == Kind.NO_DATA or not self.fetches)


cdef int all_done(Feeder self) except -1 nogil:
    """Returns whether every request that was sent has been carried out. If not, `feed` will be called again."""
    if self.progress.in_flight:
        return False
    self.progress.asleep = self.progress.draining = True
    with gil:
        if not self.host.drain_writes():
            return False
    self.progress.asleep = self.progress.draining = False
    return True


cdef int sleep_until(Feeder self, Tick due) except -1 nogil:
    """Stops sending until the tick at which the next record is due."""
    if due == UINT64_MAX:
        with gil:
            self.host.too_late(self.progress.sent + 1)
    self.progress.asleep = True
    return schedule(self, due, self.wake_event, 0)


cdef inline int send(Feeder self, Tick due) except -1 nogil:
    """Offers the next record as a request, and returns whether the port took it."""
    cdef Progress* progress = self.progress
    cdef const Record* record = self.next_record
    cdef uint32_t row = take(self.flights)
    cdef Tick offered = progress.refused_at if progress.refused else now(self)
    cdef uint32_t writes = record.kind & 1  # The odd Kinds write. As a Command, 0 is READ and 1 is WRITE.
    cdef Packet packet = pack_request(RequestPacket(
        address=record.address, account=0, pc=record.pc, tag=row, size=record.size, command=writes, thread=0
    ))
    (<Flight*>self.flights.data)[row] = Flight(next=0, writes=writes, size=record.size, offered=offered)
    if unlikely(not request(self, 0, &packet)):
        give(self.flights, row)
        progress.refused_at = offered
        progress.refused = True
        progress.blocked = True
        self.count.numRetries += 1
        return False
    trace(self, 0, packet.command, packet.address, packet.size, due)
    progress.refused = False
    progress.in_flight += 1
    progress.sent += 1
    self.count.numPackets += 1
    self.count.numFetches += record.kind == Kind.FETCH
    self.count.numDelayed += (due != 0) & (due < now(self))
    return True


cdef int load_batch(Feeder self) except -1 nogil:
    """Moves on to the batch that holds `position`. Returns False at the end."""
    with gil:
        return self.progress.sent != self.most and next_batch(self)


cdef int next_batch(Feeder self) except -1:
    """Reads batches until one holds the record at `position`. Returns False if the trace ends first."""
    cdef const uint8_t[::1] raw
    for self.batch in self.batches:
        self.loaded += len(self.batch)
        if self.loaded > self.progress.position:
            raw = self.batch.view("u1")
            self.batch_end = <Record*>&raw[0] + len(self.batch)
            self.next_record = self.batch_end - (self.loaded - self.progress.position)
            return True
    if self.loaded < self.progress.position:
        raise SimulationError("the trace is shorter than it was at the checkpoint")
    return False
