# A running program: its threads' lives, and what their operations do to values. It has no notion of time.
# A machine calls these at the tick at which the operation takes effect.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.component cimport Charge, Component
from archsim.core.table cimport Fifo, Table
from archsim.core.timing cimport Tick
from archsim.program.bytecode cimport Modify, Op, Word
from archsim.program.doings cimport Doing, shift
from archsim.program.interpreter cimport Interpreter, Thread, Work, frame_of, thread_of
from archsim.program.layout cimport Layout, modify

cdef enum:
    WAIT_BUCKETS = 1024


# The seldom used part of a thread, in the row of the same number.
cdef struct Family:
    uint64_t serial    # From 1, in order of birth. 0 in a row that no thread uses.
    uint32_t parent    # 0 for the main thread. A parent outlives its children.
    uint32_t children  # The number of its children whose end it has not yet heard of.
    uint32_t word      # While it is blocked: the word's position in its array's `words`.
    Fifo wakes         # The threads that its unlock or barrier has freed, for the machine to wake.
    uint32_t joining   # Whether it is parked until its children end.
    uint64_t posts_merged   # Whether its last posted operation was sent with its route merged.
    Tick changes_phase      # When it last changed its phase, which may lie ahead as an Outlook's ticks do,
    uint64_t earlier_phase  # and the phase that it was in until then.


# Counts of threads and operations that no reset of the statistics zeroes.
cdef struct Census:
    uint64_t born
    uint64_t alive
    uint64_t earlier_operations  # Memory operations before the last reset of the counters.
    uint64_t times_phases        # False only in a checkpoint from before the phases' times were kept.


cdef struct PhaseCounters:
    uint64_t phaseMemOps
    uint64_t phaseMigrations


# The kinds of operation on a word. A posted operation's kind is its plain kind + POSTED_KINDS.
cdef enum:
    READS
    WRITES
    INTEGER_ATOMICS
    FLOAT_ATOMICS
    POSTED_KINDS = 4
    KINDS = 8
    ROLES = 4  # The roles that an array can have.


# There is an account for each phase, role and kind. A request names it by its row + 1.
cdef struct Account:
    uint64_t accountOps
    uint64_t accountTransfers
    uint64_t accountBytes
    uint64_t accountMisses


# The operations of an account that a machine has tallied, and that the counters do not have yet.
cdef struct Tally:
    uint64_t operations
    uint64_t transfers  # Each moves one word.


# What a thread is doing. The machine says so with `shift`.
cdef enum:
    RUNNING
    AWAITING_MEMORY
    MIGRATING
    QUEUEING
    SYNCHRONIZING
    NOWHERE  # Before its birth, after its end, and while it waits for its children.
    ALIVE    # Kept by the process itself: a thread's whole life, which the other states must sum to.
    DOINGS   # The number of these.


# A machine that merges events knows a thread's next changes of state before they happen, and reports them at once.
# These are their ticks, so that a reading of the counters can leave out what still lies ahead.
cdef struct Outlook:
    Tick issues    # From RUNNING to AWAITING_MEMORY.
    Tick resumes   # From AWAITING_MEMORY to RUNNING.
    Tick departs   # From RUNNING to MIGRATING.


cdef class Process(Component):
    cdef readonly Interpreter interpreter
    cdef object host          # A ProcessHost of process.pyi.
    cdef uint64_t max_threads
    cdef Table families
    cdef Table outlooks       # An Outlook for each thread.
    cdef Table starts         # For each function, a Start.
    cdef Table templates      # For each function, the frame with which it starts.
    cdef Table arguments      # The spawns' argument registers, as uint16_t.
    cdef Census* census
    cdef Fifo* waiters        # Blocked threads, in order of arrival, hashed by the word that they wait on.
    cdef PhaseCounters* phases
    cdef Account* accounts
    cdef Tally* tallies  # For each account.
    cdef uint64_t account_count
    cdef Doing* doings
    cdef Doing* phase_doings  # The threads' time in each phase, and then in `no_phase`.
    cdef uint32_t no_phase    # That of a thread before its birth, after its end, and while it only joins.
    cdef double* thread_ticks
    cdef double* peak_threads  # It is nan for a window that began in a release that did not count it.
    cdef uint64_t* source_migrations  # Migrations, by the pc after the instruction that caused them.
    cdef Work* work  # The interpreter's.

    # Creates a thread that has no place yet, and returns its row. Tables may move.
    cdef uint32_t create(self, uint32_t function, uint32_t parent, uint64_t stream) except 0 nogil
    # Creates the thread that the pending spawn of `parent` asks for, with its arguments, and returns its row.
    cdef uint32_t spawn(self, uint32_t parent) except 0 nogil
    # Frees a thread that has reached END. The machine tells its parent.
    cdef int finish(self, uint32_t id) except -1 nogil
    # Carries out a LOCK, UNLOCK or BARRIER, which may set the thread's `blocked` or fill its `wakes`.
    cdef int synchronize(self, uint32_t id, Word* word) except -1 nogil
    # Moves the first thread, or every one, that waits on the same word as `id` into the `wakes` of `id`.
    cdef void release(self, uint32_t id, Fifo* bucket, bint everyone) noexcept nogil
    # Carries out a NOTIFY, by calling the host.
    cdef int notify(self, uint32_t id) except -1 nogil


# Returns the Family of the thread in a row. The pointer is good until the next thread is created.
cdef inline Family* family_of(Process self, uint32_t id) noexcept nogil:
    return <Family*>self.families.data + id


cdef inline uint32_t kind_of(uint32_t op, uint32_t how) noexcept nogil:
    """Returns the kind of a STORE, an ATOMIC or an UPDATE: WRITES, INTEGER_ATOMICS or FLOAT_ATOMICS."""
    return WRITES if op == Op.STORE else INTEGER_ATOMICS + (how >= Modify.ADD_FLOAT)


# Returns the number of the account for a phase, an array's role and a kind of operation. 0 stands for no account.
cdef inline int64_t account_of(uint32_t phase, const Layout* layout, uint32_t kind) noexcept nogil:
    return (phase * ROLES + layout.role) * KINDS + kind + 1


# Counts one memory operation, and returns the account that its request must carry.
cdef inline int64_t count_operation(Process self, uint32_t phase, const Layout* layout, uint32_t kind) noexcept nogil:
    cdef int64_t account = account_of(phase, layout, kind)
    self.phases[phase].phaseMemOps += 1
    self.accounts[account - 1].accountOps += 1
    return account


# Does what `count_operation` and then `count_charge` would, for an operation whose transfers each move a word.
cdef inline void tally_operation(Process self, int64_t account, uint64_t transfers) noexcept nogil:
    self.tallies[account - 1].operations += 1
    self.tallies[account - 1].transfers += transfers


# Counts a migration for the thread's phase, and for its line of the kernel.
cdef inline void count_migration(Process self, const Thread* thread) noexcept nogil:
    self.phases[thread.phase].phaseMigrations += 1
    self.source_migrations[thread.pc] += 1


cdef inline Outlook* outlook_of(Process self, uint32_t id) noexcept nogil:
    return <Outlook*>self.outlooks.data + id


# The next four do as `shift`, but for ticks that may lie ahead.

cdef inline void will_issue(Process self, uint32_t id, Tick tick) noexcept nogil:
    outlook_of(self, id).issues = tick
    shift(self.doings, RUNNING, AWAITING_MEMORY, tick)


cdef inline void will_resume(Process self, uint32_t id, Tick tick) noexcept nogil:
    outlook_of(self, id).resumes = tick
    shift(self.doings, AWAITING_MEMORY, RUNNING, tick)


cdef inline void will_issue_and_resume(Process self, uint32_t id, Tick issues, Tick resumes) noexcept nogil:
    cdef Outlook* outlook = outlook_of(self, id)
    cdef double wait = <int64_t>(resumes - issues)  # It is negative if the thread resumes first.
    outlook.issues = issues
    outlook.resumes = resumes
    self.doings[RUNNING].ticks -= wait
    self.doings[AWAITING_MEMORY].ticks += wait


cdef inline void will_depart(Process self, uint32_t id, Tick tick) noexcept nogil:
    outlook_of(self, id).departs = tick
    shift(self.doings, RUNNING, MIGRATING, tick)


# Makes a thread's time count, from `tick` on, as its life and for its phase.
cdef inline void start_counting(Process self, uint32_t id, Tick tick) noexcept nogil:
    shift(self.doings, NOWHERE, ALIVE, tick)
    shift(self.phase_doings, self.no_phase, thread_of(self.interpreter, id).phase, tick)


# Undoes `start_counting`.
cdef inline void stop_counting(Process self, uint32_t id, Tick tick) noexcept nogil:
    shift(self.doings, ALIVE, NOWHERE, tick)
    shift(self.phase_doings, thread_of(self.interpreter, id).phase, self.no_phase, tick)


# A parent that only waits for its children is no worker, so that wait is no part of any thread's time. The machine
# calls the first of these once such a thread is SYNCHRONIZING, and the second before it wakes the thread.

cdef inline void begin_join(Process self, uint32_t id, Tick tick) noexcept nogil:
    family_of(self, id).joining = True
    shift(self.doings, SYNCHRONIZING, NOWHERE, tick)
    stop_counting(self, id, tick)


cdef inline void end_join(Process self, uint32_t id, Tick tick) noexcept nogil:
    if family_of(self, id).joining:  # A checkpoint from before this field has its parents counted as synchronizing.
        family_of(self, id).joining = False
        shift(self.doings, NOWHERE, SYNCHRONIZING, tick)
        start_counting(self, id, tick)


# Counts the bytes of a thread's context that is sent to another place.
cdef inline void count_context(Process self, uint32_t phase, uint32_t size) noexcept nogil:
    self.work[phase].phaseContextBytes += size


# Counts the bytes of a posted write or update that is sent to another place.
cdef inline void count_posted(Process self, uint32_t phase, uint32_t size) noexcept nogil:
    self.work[phase].phasePostedBytes += size


# Adds the misses, transfers and bytes that a memory has charged to an account.
cdef inline void count_charge(Process self, int64_t account, Charge what) noexcept nogil:
    if <uint64_t>(account - 1) >= self.account_count:  # A model on the way may have made up the request.
        return
    self.accounts[account - 1].accountMisses += what.misses
    self.accounts[account - 1].accountTransfers += what.transfers
    self.accounts[account - 1].accountBytes += what.bytes


# Carries out a thread's pending ATOMIC on a word, and puts the old value into its result register.
cdef inline void exchange(Interpreter interpreter, Thread* thread, Word* word) noexcept nogil:
    cdef Word* frame = frame_of(thread)
    cdef Word old = word[0]
    if thread.how != Modify.COMPARE_AND_SET:
        modify(word, thread.how, (<Word*>&thread.value)[0])
    elif old.i == thread.value:
        word[0] = frame[interpreter.code[thread.pc - 1].e]
    frame[thread.result] = old
