# A core's loads and stores: where their lines are, which of them may overlap, and its prefetcher.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.table cimport Pool
from archsim.core.timing cimport Tick
from archsim.multicore.protocol cimport Protocol
from archsim.program.interpreter cimport Interpreter, Thread
from archsim.program.process cimport Process

cdef enum:
    LOADS = 32  # The loads whose dependences the compiler tells apart, as in dependence.py.


# A hardware thread. Core c has those from c * `threads_per_core` on.
cdef struct Context:
    uint32_t thread   # 0 if it is free.
    uint32_t stalled  # It waits until a line comes to its core.
    uint64_t issued   # The memory operations that it has issued.
    uint64_t open     # Bit n: the load n operations back has missed, and is not yet back.
    Tick drained      # When the other loads so far are back.
    Tick ready[LOADS]       # When the last run of each load is back; UINT64_MAX while it is open.
    uint64_t latest[LOADS]  # Which operation that was.


# How the operation before a pc depends on loads.
cdef struct Step:
    uint32_t needs  # A bit for each load whose value its address or its operand comes from.
    uint32_t load   # Which of the LOADS it is itself.

# Where an array lies in the multicore's address space.
cdef struct Mapping:
    uint64_t base  # The address of its first word, in words.
    uint64_t copy  # Words from one copy to the next, or 0 if it is not replicated.


cdef struct Counters:  # A row for each core.
    uint64_t insts
    uint64_t loads
    uint64_t stores
    uint64_t atomics
    uint64_t failedCompareAndSwaps
    uint64_t l1Misses
    uint64_t l2Misses
    uint64_t spawns
    uint64_t steals
    uint64_t coreBusyTicks


cdef class Accesses(Protocol):
    cdef Process process
    cdef Interpreter interpreter
    cdef Context* contexts
    cdef Step* steps        # For each pc.
    cdef Mapping* mappings  # For each array.
    cdef Counters* count
    cdef Pool loads
    cdef uint32_t threads_per_core, mshrs, window
    cdef Tick l1_latency, l2_latency, atomic_latency

    # Carries out the thread's operation on a word, or returns False if it must wait for a line. `until` is when it may
    # go on. An operation that waits for a known tick leaves that there instead, and it is otherwise now.
    cdef int access(self, uint32_t context, Thread* thread, Tick* until) except -1 nogil
    # Has the host prefetch what the thread's next operation will look at.
    cdef void prefetch_operation(self, uint32_t context, const Thread* thread) noexcept nogil
    # Tells a subclass that a stalled context may try again.
    cdef int retry_context(self, uint32_t context) except -1 nogil
