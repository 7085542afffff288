# A core's loads and stores: where their lines are, which of them may overlap, and its prefetcher.

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from archsim.core.bits cimport lowest_bit
from archsim.core.table cimport Pool
from archsim.core.timing cimport Tick
from archsim.multicore.protocol cimport Protocol
from archsim.program.bytecode cimport Op
from archsim.program.interpreter cimport Interpreter, Thread
from archsim.program.process cimport Process

cdef enum:
    LOADS = 32  # The loads whose dependences the compiler tells apart, as in dependence.py.

cdef enum:  # An AccessResult.
    CARRIED_OUT
    NEEDS_LINE  # It must wait until a line comes to its core.
    TOO_EARLY   # A miss may take its line away before it is issued, so it must wait for that tick.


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
    cdef uint32_t* core_of  # For each context.
    cdef Step* steps        # For each pc.
    cdef Mapping* mappings  # For each array.
    cdef Counters* count
    cdef Pool loads
    cdef uint32_t threads_per_core, mshrs, window
    cdef Tick l1_latency, l2_latency, atomic_latency

    # Carries out the thread's operation on a word, and returns an AccessResult. The thread issues it at the tick
    # `issues`, which is at least its `earliest_issue`. If that lies ahead, the operation still takes effect now.
    cdef int access(self, uint32_t context, Thread* thread, Tick issues) except -1 nogil
    # Has the host prefetch what the thread's next operation will look at.
    cdef void prefetch_operation(self, uint32_t context, const Thread* thread) noexcept nogil
    # Tells a subclass that a stalled context may try again.
    cdef int retry_context(self, uint32_t context) except -1 nogil


# Returns whether a thread's operation waits for all loads before it, and then holds up the thread, as on x86.
cdef inline bint is_locked(const Thread* thread) noexcept nogil:
    return thread.op > Op.STORE


# Returns the first tick at which the loads before it let a thread's operation on a word issue.
# That is UINT64_MAX while it needs an open load's value, or an open load holds the window.
cdef inline Tick earliest_issue(Accesses self, const Context* context, const Thread* thread) noexcept nogil:
    cdef uint32_t needs = self.steps[thread.pc].needs
    cdef Tick ready = context.drained if is_locked(thread) else 0
    while needs:
        ready = max(ready, context.ready[lowest_bit(needs)])
        needs = needs & (needs - 1)
    cdef uint64_t blocking_loads = context.open if is_locked(thread) else context.open >> (self.window - 1)
    return UINT64_MAX if blocking_loads else ready


# Returns the time for which an operation on a word holds up its thread, once it has been carried out.
cdef inline Tick hold_up(Accesses self, const Thread* thread) noexcept nogil:
    if thread.op == Op.FLUSH_WORD:
        return self.l2_latency + self.llc_latency
    return self.atomic_latency if is_locked(thread) else 0
