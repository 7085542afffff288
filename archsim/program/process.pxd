# A running program: its threads' lives, and what their operations do to values. It has no notion of time.
# A machine calls these at the tick at which the operation takes effect.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Charge, Component
from archsim.core.table cimport Fifo, Table
from archsim.program.bytecode cimport Modify, Word
from archsim.program.interpreter cimport Interpreter, Thread, frame_of
from archsim.program.layout cimport modify

cdef enum:
    WAIT_BUCKETS = 1024


# The seldom used part of a thread, in the row of the same number.
cdef struct Family:
    uint64_t serial    # From 1, in order of birth. 0 in a row that no thread uses.
    uint32_t parent    # 0 for the main thread. A parent outlives its children.
    uint32_t children  # Those whose end it has not yet heard of.
    uint32_t word      # While it is blocked: the word's position in its array's `words`.
    Fifo wakes         # The threads that its unlock or barrier has freed, for the machine to wake.


cdef struct Census:
    uint64_t born
    uint64_t alive
    uint64_t earlier_operations  # Memory operations before the last reset of the counters.


cdef struct PhaseCounters:
    uint64_t phaseMemOps
    uint64_t phaseMigrations


cdef class Process(Component):
    cdef readonly Interpreter interpreter
    cdef object host          # Has `notified(value)` and `main_ended(result bits)`.
    cdef uint64_t max_threads
    cdef Table families
    cdef Table starts         # For each function, a Start.
    cdef Table templates      # For each function, the frame with which it starts.
    cdef Table arguments      # The spawns' argument registers, as uint16_t.
    cdef Census* census
    cdef Fifo* waiters        # Blocked threads, in order of arrival, hashed by the word that they wait on.
    cdef PhaseCounters* phases
    cdef uint64_t* cache_misses  # For each phase.

    # Returns a new thread, not yet placed. Tables may move.
    cdef uint32_t create(self, uint32_t function, uint32_t parent, uint64_t stream) except 0 nogil
    # The same, for the pending spawn of `parent`.
    cdef uint32_t spawn(self, uint32_t parent) except 0 nogil
    # Frees a thread that has reached END. The machine tells its parent.
    cdef int finish(self, uint32_t id) except -1 nogil
    # Carries out a LOCK, UNLOCK or BARRIER, which may set the thread's `blocked` or fill its `wakes`.
    cdef int synchronize(self, uint32_t id, Word* word) except -1 nogil
    cdef void release(self, uint32_t id, Fifo* bucket, bint everyone) noexcept nogil
    cdef int notify(self, uint32_t id) except -1 nogil


cdef inline Family* family_of(Process self, uint32_t id) noexcept nogil:
    return <Family*>self.families.data + id


cdef inline void count_operation(Process self, uint32_t phase) noexcept nogil:
    self.phases[phase].phaseMemOps += 1


cdef inline void count_migration(Process self, uint32_t phase) noexcept nogil:
    self.phases[phase].phaseMigrations += 1


cdef inline void count_charge(Process self, uint64_t phase, Charge what) noexcept nogil:
    self.cache_misses[phase] += 1


# Carries out an ATOMIC.
cdef inline void exchange(Interpreter interpreter, Thread* thread, Word* word) noexcept nogil:
    cdef Word* frame = frame_of(thread)
    cdef Word old = word[0]
    if thread.how != Modify.COMPARE_AND_SET:
        modify(word, thread.how, (<Word*>&thread.value)[0])
    elif old.i == thread.value:
        word[0] = frame[interpreter.code[thread.pc - 1].e]
    frame[thread.result] = old
