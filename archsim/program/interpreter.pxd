# Runs threads' bytecode. It knows no machine: `step` runs a thread up to its next operation and leaves that
# operation in the thread, and the machine decides when it takes effect and when to call `step` again.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from archsim.core.table cimport Pool, Table
from archsim.core.timing cimport Tick
from archsim.program.bytecode cimport Instruction, Word
from archsim.program.layout cimport Layout

cdef enum:
    # A step also ends at the first jump after this many machine instructions, so that a loop without
    # operations neither holds a core for long nor keeps the host from noticing Ctrl-C.
    BURST = 64


# One host cache line: what every operation touches. The rest of a thread is in its Family (process.pxd).
cdef struct Thread:
    uint32_t next       # For whichever queue it waits in.
    uint32_t pc         # The next instruction. The pending operation is the one before.

    # The pending operation.
    int64_t value       # The bits of its operand.
    uint32_t array
    uint32_t index      # Checked against the array's length.
    uint16_t result     # The register that gets its result.
    uint16_t live       # Registers that the thread needs for it and after it.
    uint8_t op          # An Op.
    uint8_t how         # A Modify.

    uint8_t phase
    uint8_t blocked     # Whether it waits at a lock or a barrier for another thread to wake it.
    uint64_t stream     # Its random stream.

    # These belong to the machine, which gives them their meaning. The interpreter only reads `place`, for HERE.
    Tick since
    uint32_t place
    uint32_t posted
    uint32_t core
    uint16_t status
    uint16_t in_step


# The counters of one phase.
cdef struct Work:
    uint64_t phaseEntries       # Calls of `phase` with its name.
    uint64_t phaseAdds          # Additions and subtractions of floats.
    uint64_t phaseMultiplies    # Multiplications of floats.
    uint64_t phaseSpawns
    uint64_t phaseContextBytes  # Bytes of thread contexts sent to other places.
    uint64_t phasePostedBytes   # Bytes of posted writes and updates, with their acknowledgements.
    double phaseTicks           # The threads' time.


# Lets the host look in, in no simulated time, when a phase has been entered so many times.
cdef struct Watch:
    uint64_t entries  # How often the watched phase has been entered.
    uint64_t until    # `on_watch` is called when `entries` reaches this.


# Tells a process that one of its threads is about to enter a phase.
ctypedef void (*PhaseHook)(PyObject* process, Thread* thread, uint32_t phase) noexcept nogil


cdef class Interpreter:
    cdef readonly object program   # The compiler's Program.
    cdef readonly list arrays      # The SimArrays, which keep `layouts[i].words` alive.
    cdef readonly Pool threads     # A row is a Thread and then its registers.
    cdef bint is_subclass
    cdef Table code_table
    cdef Table layout_table
    cdef Instruction* code
    cdef Layout* layouts
    cdef readonly dict state       # Tables for checkpoints, besides `threads`.
    cdef Table work_table
    cdef Work* work
    cdef PhaseHook on_phase        # The process sets both.
    cdef PyObject* process
    cdef Watch* watch
    cdef public uint32_t watched   # The number of the watched phase.
    cdef public object on_watch    # Returns the next `until`.

    # Runs a thread up to its next operation.
    # Returns the machine instructions run, the operation's included. `costs` has one entry for each Cost.
    cdef int step(self, Thread* thread, const uint32_t* costs) except -1 nogil
    # Does as `step`, and adds the number of bytecodes of each Cost to `tally`.
    cdef int tallied_step(self, Thread* thread, const uint32_t* costs, uint32_t* tally) except -1 nogil
    # A hook for subclasses: a thread has been created by the pending spawn of `parent`, or by the host if that is 0.
    cdef int born(self, uint32_t row, uint32_t parent) except -1 nogil
    # Counts an entry into the watched phase, and calls the host if that is the entry that it waits for.
    cdef int enter_watched(self) except -1 nogil
    # Computes `a` for the instruction before `pc`, which is one of those that can fault.
    cdef int checked_arithmetic(self, uint32_t pc, Word* a, Word b, Word c) except -1 nogil
    # Raises KernelFault for the instruction before `pc`. `cause` may have {} for `number`.
    cdef int fault(self, uint32_t pc, const char* cause, int64_t number) except -1 nogil
    # Raises KernelFault for an index outside its array.
    cdef int out_of_range(self, uint32_t pc, int64_t array, int64_t index) except -1 nogil
    # Raises KernelFault for an index outside a row or a local array.
    cdef int beyond_length(self, uint32_t pc, int64_t index, int64_t length) except -1 nogil


# Returns the thread in a row. The pointer is good until the next thread is created.
cdef inline Thread* thread_of(Interpreter self, uint32_t id) noexcept nogil:
    return <Thread*>(self.threads.data + id * self.threads.itemsize)


# Moves a thread into a phase.
cdef inline void enter_phase(Interpreter self, Thread* thread, uint32_t phase) noexcept nogil:
    self.on_phase(self.process, thread, phase)
    thread.phase = <uint8_t>phase


# Returns a thread's registers, which follow it in its row.
cdef inline Word* frame_of(Thread* thread) noexcept nogil:
    return <Word*>(thread + 1)
