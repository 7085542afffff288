# What every source of traffic has: a limited number of requests in flight, their statistics, and a place in a trace.
# A subclass defines `feed`, which decides what to send and when.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport (
    Command,
    Component,
    Packet,
    RequestPacket,
    now,
    pack_request,
    request,
    schedule,
    trace,
)
from archsim.core.histogram cimport Histogram
from archsim.core.table cimport Pool, Table, give, take
from archsim.core.timing cimport Tick
from archsim.formats.memtrace.record cimport Kind, Record
from archsim.mem.cache.sharing cimport is_shared
from archsim.mem.routes cimport NO_WIRE, Routes, route


# A request that has been sent and has not completed. Its tag is this row's number.
cdef struct Flight:
    uint32_t next
    uint32_t writes
    uint64_t size
    Tick offered  # Its latency counts from here.
    uint64_t note  # The subclass's own.


cdef struct Progress:
    uint64_t position   # Records that have been sent or skipped. A restore reads the trace up to there again.
    uint64_t sent
    uint64_t in_flight
    Tick refused_at     # When the next request was first offered, if it was `refused`.
    uint32_t refused
    uint32_t blocked    # It waits for a retry.
    uint32_t asleep     # It waits for a tick, or for a drain.
    uint32_t warm
    uint32_t draining   # It waits to be told when the writes that were answered early have been written.
    uint32_t ended
    Tick idle_from      # Once it has ended: the tick from which `idleTicks` has yet to be counted.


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
    uint64_t idleTicks  # The time since it ended, while others went on.
    uint64_t sharedWrittenLines
    Histogram readLatency


cdef class Requester(Component):
    cdef object host     # Has `drain_writes()`, `ended(requests)`, `refuse_address(address)` and `warn_of_sharing()`.
    cdef object batches  # An iterator over arrays of records.
    cdef object batch    # Keeps alive what `next_record` points to.
    cdef const Record* next_record
    cdef const Record* batch_end
    cdef uint64_t loaded  # Records up to `batch_end`.
    cdef Progress* progress
    cdef Counters* count
    cdef Pool flights
    cdef Routes held  # The addresses that it may send, or None if they are for others to check.
    cdef Table rivals  # A pointer to each cache that can hold its lines, although its requests do not pass that cache.
    cdef uint32_t write_command  # The command with which the next write goes out.
    cdef uint64_t outstanding
    cdef uint32_t wake_event, complete_event

    # Sends requests until it must wait. It is called again after a completion, a retry, a sleep or a drain.
    cdef int feed(self) except -1 nogil
    # Hears that the request with this note has completed, and then feeds.
    cdef int completed(self, uint64_t note) except -1 nogil
    # Returns whether every request that was sent has been carried out. If not, `feed` will be called again.
    cdef int all_done(self) except -1 nogil
    # Ends its work if `all_done`.
    cdef int end_if_done(self) except -1 nogil
    # Reads batches until `next_record` is the record at `position`. Returns False if the trace ends first.
    cdef int load_batch(self) except -1 nogil


# Returns whether there is a `next_record`, reading on in the trace if need be.
cdef inline int has_record(Requester self) except -1 nogil:
    return self.load_batch() if unlikely(self.next_record == self.batch_end) else 1


cdef inline void pass_record(Requester self) noexcept nogil:
    self.next_record += 1
    self.progress.position += 1


# Stops sending until a tick.
cdef inline int sleep_until(Requester self, Tick tick) except -1 nogil:
    self.progress.asleep = True
    return schedule(self, tick, self.wake_event, 0)


# Offers an access as a request, and returns whether the port took it. `due` is the earliest tick for it.
cdef inline int offer(Requester self, const Record* access, Tick due, Tick offered, uint64_t note) except -1 nogil:
    cdef Progress* progress = self.progress
    cdef uint32_t row = take(self.flights)
    cdef uint32_t writes = access.kind & 1  # The odd Kinds write.
    cdef uint32_t command = self.write_command if writes else Command.READ
    cdef Packet packet = pack_request(RequestPacket(
        address=access.address, account=0, pc=access.pc, tag=row, size=access.size, command=command, thread=0
    ))
    if unlikely(self.held is not None) and route(self.held, access.address, 1).wire == NO_WIRE:
        with gil:
            self.host.refuse_address(access.address)
    (<Flight*>self.flights.data)[row] = Flight(next=0, writes=writes, size=access.size, offered=offered, note=note)
    if unlikely(not request(self, 0, &packet)):
        give(self.flights, row)
        progress.refused_at = offered
        progress.refused = True
        progress.blocked = True
        self.count.numRetries += 1
        return False
    trace(self, 0, writes, packet.address, packet.size, due)  # As a Command, 0 is READ and 1 is WRITE.
    if unlikely(self.rivals.rows != 0) and is_shared(self.rivals, packet.address, writes):
        self.count.sharedWrittenLines += 1
        if self.count.sharedWrittenLines == 1:
            with gil:
                self.host.warn_of_sharing()
    progress.refused = False
    progress.in_flight += 1
    progress.sent += 1
    self.count.numPackets += 1
    self.count.numFetches += access.kind == Kind.FETCH
    self.count.numDelayed += (due != 0) & (due < now(self))
    return True


# Returns the tick at which the next request was first offered, which is now unless it has been refused.
cdef inline Tick first_offered(Requester self) noexcept nogil:
    return self.progress.refused_at if self.progress.refused else now(self)
