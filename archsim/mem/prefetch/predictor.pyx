"""The base of compiled prefetchers, and the bridge to those in Python. predictor.pxd is the interface."""

from collections import namedtuple

from archsim.core.component import Command
from archsim.core.errors import ConfigError, excerpt

from archsim.core.table cimport give, pop, probe, push, struct_dtype, take

CANDIDATE = struct_dtype((<Candidate*>probe())[0], sizeof(Candidate))
WAITING = struct_dtype((<Waiting*>probe())[0], sizeof(Waiting))
COUNTERS = struct_dtype((<PrefetchCounters*>probe())[0], sizeof(PrefetchCounters))
Demand = namedtuple("Demand", "address pc thread command outcome")  # What `predict` gets in Python.


cdef class Predictor(Component):
    """The compiled half of a Prefetcher, which keeps the queue of the lines that it has named."""

    def __init__(self, prefetcher):
        Component.__init__(self, prefetcher.simulation.queue)
        self.line_bytes = prefetcher.cache.line_size
        self.degree = prefetcher.degree
        self.queue_size = prefetcher.queue_size
        self.page_bytes = prefetcher.page_bytes or 0
        self.sees_hits = prefetcher.prefetch_on_access
        self.candidates = self.add_pool("candidates", CANDIDATE)
        self.waiting = <Waiting*>self.add_state("waiting", WAITING, 1)
        self.count = <PrefetchCounters*>self.add_counters(COUNTERS, 1)

    def reset_counters(self):
        cdef uint64_t resident = self.count.pfResidentUnused
        cdef uint64_t in_flight = self.count.pfInFlight
        Component.reset_counters(self)
        self.count.pfResidentUnused = resident
        self.count.pfInFlight = in_flight
        self.count.pfCarriedOver = resident + in_flight

    cdef int observe(self, const Access* access) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} defines no observe()")

    cdef int propose(self, uint64_t address, int64_t offset) except -1 nogil:
        if (address + offset < address) != (offset < 0):  # The sum has wrapped around.
            return 0
        if self.page_bytes and (address + offset) // self.page_bytes != self.demanded // self.page_bytes:
            return 0
        if self.waiting.length == self.queue_size:
            self.identify()
            self.count.pfDropped += 1
        cdef uint32_t row = take(self.candidates)
        (<Candidate*>self.candidates.data)[row] = Candidate(0, self.thread, address + offset, self.account)
        push(self.candidates, &self.waiting.candidates, row)
        self.waiting.length += 1
        return 0

    cdef void identify(self) noexcept nogil:
        give(self.candidates, pop(self.candidates, &self.waiting.candidates))
        self.waiting.length -= 1
        self.count.pfIdentified += 1

    cdef bint read(self, uint64_t address, int64_t* value) noexcept nogil:
        return self.cache.recv_peek(0, address, value)


cdef class ScriptedPredictor(Predictor):
    """Hands each demand to the `predict` method of a Prefetcher that is written in Python."""

    cdef object prefetcher

    def __init__(self, prefetcher):
        Predictor.__init__(self, prefetcher)
        self.prefetcher = prefetcher

    cdef int observe(self, const Access* access) except -1 nogil:
        with gil:
            demand = Demand(access.address, access.pc, access.thread, Command(access.command), access.outcome)
            for address in self.prefetcher.predict(demand) or ():
                if not hasattr(address, "__index__"):
                    raise ConfigError(f"{self.prefetcher}: predict() must give whole addresses, not {excerpt(address)}")
                if 0 <= address < 2**64:
                    self.propose(address, 0)
        return 0
