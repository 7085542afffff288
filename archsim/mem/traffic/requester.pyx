"""What every source of traffic has. requester.pxd is the interface."""

from archsim.core.errors import SimulationError

from cpython.ref cimport PyObject
from libc.stdint cimport uint8_t

from archsim.core.events cimport EventQueue
from archsim.core.histogram cimport sample
from archsim.core.table cimport probe, struct_dtype
from archsim.mem.cache.sharing cimport pointers_to

FLIGHT = struct_dtype((<Flight*>probe())[0], sizeof(Flight))
PROGRESS = struct_dtype((<Progress*>probe())[0], sizeof(Progress))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Requester(Component):
    """Sends requests, with a limited number in flight, and counts them."""

    def __init__(self, EventQueue queue, host, *, outstanding, held):
        Component.__init__(self, queue)
        self.host = host
        self.outstanding = outstanding
        self.held = held
        self.rivals = pointers_to([])
        self.write_command = Command.WRITE
        self.progress = <Progress*>self.add_state("progress", PROGRESS, 1)
        self.flights = self.add_pool("flights", FLIGHT)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.wake_event = self.add_handler("wake", on_wake, None)
        self.complete_event = self.add_handler("complete", on_complete, None)

    def watch(self, rivals):
        """Has it count the written lines that it shares with these caches."""
        self.rivals = pointers_to(rivals)

    def start(self):
        """Schedules the first request."""
        schedule(self, now(self), self.wake_event, 0)

    def drained(self, Tick tick):
        """Says that a write buffer that is being drained will be empty at this tick."""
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
    def sent(self):
        """The requests sent so far, whatever the resets of the statistics."""
        return self.progress.sent

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return schedule(self, done, self.complete_event, packet.tag)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        if not self.progress.blocked:
            return 0
        self.progress.blocked = False
        return self.feed()

    cdef void settle(self) noexcept nogil:
        if self.progress.ended:
            self.count.idleTicks += now(self) - self.progress.idle_from
            self.progress.idle_from = now(self)

    cdef int feed(self) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} defines no feed()")

    cdef int completed(self, uint64_t note) except -1 nogil:
        return self.feed()

    cdef int all_done(self) except -1 nogil:
        if self.progress.in_flight:
            return False
        self.progress.asleep = self.progress.draining = True
        with gil:
            if not self.host.drain_writes():
                return False
        self.progress.asleep = self.progress.draining = False
        return True

    cdef int end_if_done(self) except -1 nogil:
        if not self.progress.ended and self.all_done():
            self.progress.ended = True
            self.progress.idle_from = now(self)
            with gil:
                self.host.ended(self.progress.sent)
        return 0

    cdef int load_batch(self) except -1 nogil:
        with gil:
            return next_batch(self)


cdef int on_wake(PyObject* owner, uint32_t _) except -1 nogil:
    (<Requester>owner).progress.asleep = False
    return (<Requester>owner).feed()


cdef int on_complete(PyObject* owner, uint32_t row) except -1 nogil:
    return complete(<Requester>owner, row)


cdef inline int complete(Requester self, uint32_t row) except -1 nogil:
    """Counts a request that has completed, and frees its slot."""
    cdef const Flight* flight = <Flight*>self.flights.data + row
    cdef Tick latency = now(self) - flight.offered
    (&self.count.totalReads)[flight.writes] += 1
    (&self.count.bytesRead)[flight.writes] += flight.size
    (&self.count.totalReadLatency)[flight.writes] += latency
    if not flight.writes:
        sample(&self.count.readLatency, latency)
    give(self.flights, row)
    self.progress.in_flight -= 1
    return self.completed(flight.note)


cdef int next_batch(Requester self) except -1:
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
