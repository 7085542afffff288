# The compiled half of a prefetcher. Its constructor takes the Prefetcher. A subclass defines `observe`, and calls
# `propose` from it. The cache empties the queue, and keeps the counters.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.component cimport Component
from archsim.core.table cimport Fifo, Pool


# What a demand found.
cpdef enum Outcome:
    HIT
    MISS       # It takes an MSHR.
    JOINED     # It joins another demand's miss.
    FIRST_USE  # It is the first to use a prefetched line, which may be still on its way.


# One line of a demand, as a prefetcher sees it.
cdef struct Access:
    uint64_t address
    uint64_t pc      # 0 if unknown, as is the thread.
    uint32_t thread
    uint32_t piece   # Which of its request's lines it is, from 0.
    uint32_t command
    Outcome outcome


# A line that the prefetcher has named, with the thread and the account of the demand that caused it.
cdef struct Candidate:
    uint32_t next
    uint32_t thread
    uint64_t address
    int64_t account


# The queue of candidates.
cdef struct Waiting:
    Fifo candidates
    uint64_t length


cdef struct PrefetchCounters:
    uint64_t pfIdentified
    uint64_t pfIssued
    uint64_t pfDropped
    uint64_t pfUseful
    uint64_t pfLate
    uint64_t pfUnused
    uint64_t pfResidentUnused  # These two outlast a reset.
    uint64_t pfInFlight
    uint64_t pfCarriedOver
    uint64_t demandMisses


cdef class Predictor(Component):
    cdef int64_t line_bytes
    cdef int64_t degree
    cdef uint64_t queue_size
    cdef uint64_t page_bytes  # 0 if a prefetch may leave the demand's page.
    cdef uint64_t demanded    # The address of the demand that is being observed.
    cdef bint sees_hits
    cdef Component cache
    cdef uint32_t thread  # The thread and the account of the demand that is being observed.
    cdef int64_t account
    cdef Pool candidates
    cdef Waiting* waiting
    cdef PrefetchCounters* count

    # Sees each demand, a line at a time, after the cache has taken it.
    cdef int observe(self, const Access* access) except -1 nogil
    # Queues the line that holds `address + offset`, unless that is outside the address space or the page.
    cdef int propose(self, uint64_t address, int64_t offset) except -1 nogil
    # Takes the oldest candidate off the queue. The caller counts it as issued or dropped.
    cdef void identify(self) noexcept nogil
    # Returns whether the word at an address is in the cache and has a known value, which it has not in a trace.
    cdef bint read(self, uint64_t address, int64_t* value) noexcept nogil
