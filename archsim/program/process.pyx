"""Threads' births and ends, locks and barriers. process.pxd is the interface."""

import numpy as np

from archsim.core.table import FIFO

from cpython.ref cimport PyObject
from libc.math cimport NAN
from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memset

from archsim.core.component cimport now
from archsim.core.events cimport EventQueue
from archsim.core.random cimport random_bits
from archsim.core.table cimport give, pop, probe, push, struct_dtype, take
from archsim.program.bytecode cimport Instruction, Op
from archsim.program.doings cimport settle_doing
from archsim.program.interpreter cimport enter_phase
from archsim.program.layout cimport WORD_BYTES


cdef enum:
    MAIN_FUNCTION = 0
    NO_PARENT = 0
    MAX_PHASES = 256  # A thread's phase is one byte.


# Where a thread function starts, and how many registers its spawn fills in.
cdef struct Start:
    uint32_t pc
    uint32_t parameters


FAMILY = struct_dtype((<Family*>probe())[0], sizeof(Family))
CENSUS = struct_dtype((<Census*>probe())[0], sizeof(Census))
PHASE_COUNTERS = struct_dtype((<PhaseCounters*>probe())[0], sizeof(PhaseCounters))
ACCOUNT = struct_dtype((<Account*>probe())[0], sizeof(Account))
TALLY = struct_dtype((<Tally*>probe())[0], sizeof(Tally))
OUTLOOK = struct_dtype((<Outlook*>probe())[0], sizeof(Outlook))
DOING = struct_dtype((<Doing*>probe())[0], sizeof(Doing))
START = struct_dtype((<Start*>probe())[0], sizeof(Start))


cdef class Process(Component):
    """A running program: its threads' lives, and what their operations do to values."""

    def __init__(self, EventQueue queue, Interpreter interpreter not None, host, uint64_t max_threads):
        Component.__init__(self, queue)
        program = interpreter.program
        self.interpreter = interpreter
        interpreter.process = <PyObject*>self
        interpreter.on_phase = change_phase
        self.host = host
        self.max_threads = max_threads
        self.families = Table(FAMILY)
        self.outlooks = Table(OUTLOOK)
        self.state.update(threads=interpreter.threads, families=self.families, outlooks=self.outlooks)
        self.census = <Census*>self.add_state("census", CENSUS, 1)
        self.waiters = <Fifo*>self.add_state("waiters", FIFO, WAIT_BUCKETS)
        self.phases = <PhaseCounters*>self.add_counters(PHASE_COUNTERS, len(program.phases))
        self.account_count = len(program.phases) * ROLES * KINDS
        self.accounts = <Account*>self.add_counters(ACCOUNT, self.account_count)
        self.tallies = <Tally*>self.add_state("tallies", TALLY, self.account_count)
        self.work = interpreter.work
        self.counters.append(interpreter.work_table)
        self.doings = <Doing*>self.add_state("doings", DOING, DOINGS)
        self.no_phase = len(program.phases)
        self.phase_doings = <Doing*>self.add_state("phase_doings", DOING, self.no_phase + 1)
        self.thread_ticks = <double*>self.add_counters([("threadTicks", "f8")], DOINGS)
        self.peak_threads = <double*>self.add_counters([("peakThreads", "f8")], 1)
        self.source_migrations = <uint64_t*>self.add_counters([("sourceMigrations", "u8")], len(program.source) + 1)
        self.state.update(interpreter.state)
        self.starts = Table(START, len(program.functions))
        self.templates = Table((np.int64, (program.frame_size,)), len(program.functions))
        for number, function in enumerate(program.functions):
            self.starts.array[number] = function.pc, function.parameters
            self.templates.array[number, :len(function.frame)] = function.frame
        self.arguments = Table(np.uint16, len(program.arguments))
        self.arguments.array[:] = program.arguments

    @property
    def operations(self):
        """The memory operations since tick 0."""
        return self.census.earlier_operations + int(self.read_counters()["phaseMemOps"].sum())

    def reset_counters(self):
        self.census.earlier_operations = self.operations
        Component.reset_counters(self)
        self.peak_threads[0] = self.census.alive

    def fit_tables(self):
        """Gives each table with a row per thread as many rows as the pool of threads has."""
        self.families.resize(self.interpreter.threads.rows)
        self.outlooks.resize(self.interpreter.threads.rows)

    def complete_restore(self):
        """Makes up for the tables and counters that an older checkpoint lacks."""
        cdef size_t row
        self.fit_tables()
        if self.census.times_phases:
            return
        self.census.times_phases = True
        self.peak_threads[0] = NAN
        for row in range(self.no_phase):
            self.work[row].phaseTicks = NAN
        for row in range(self.families.rows):
            if family_of(self, row).serial and not family_of(self, row).joining:
                phase = thread_of(self.interpreter, row).phase
                shift(self.phase_doings, self.no_phase, phase, now(self))

    def start(self, words, uint64_t stream):
        """Creates a main thread, given the bits of its arguments and its random stream, and returns its row."""
        cdef uint32_t main = self.create(MAIN_FUNCTION, NO_PARENT, stream)
        self.interpreter.threads.array["registers"][main, :len(words)] = words
        self.census.times_phases = True
        self.interpreter.born(main, NO_PARENT)
        return main

    cdef void settle(self) noexcept nogil:
        count_tallies(self)
        count_thread_time(self)
        count_phase_time(self)

    cdef uint32_t create(self, uint32_t function, uint32_t parent, uint64_t stream) except 0 nogil:
        cdef uint32_t id = take(self.interpreter.threads)
        if id >= self.families.rows:
            with gil:
                self.fit_tables()
        cdef Thread* thread = thread_of(self.interpreter, id)
        cdef Family* family = family_of(self, id)
        cdef size_t frame_bytes = self.templates.itemsize
        outlook_of(self, id).departs = 0
        memset(thread, 0, sizeof(Thread))
        memset(family, 0, sizeof(Family))
        memcpy(frame_of(thread), self.templates.data + function * frame_bytes, frame_bytes)
        self.census.born += 1
        self.census.alive += 1
        if self.census.alive > self.peak_threads[0]:
            self.peak_threads[0] = self.census.alive
        start_counting(self, id, now(self))
        family.serial = self.census.born
        family.parent = parent
        thread.pc = (<Start*>self.starts.data)[function].pc
        thread.live = self.interpreter.code[thread.pc].live
        thread.stream = stream
        return id

    cdef uint32_t spawn(self, uint32_t parent) except 0 nogil:
        cdef Thread* thread = thread_of(self.interpreter, parent)
        cdef const Instruction* at = self.interpreter.code + thread.pc - 1
        if self.census.alive >= self.max_threads:
            self.interpreter.fault(thread.pc, "{} threads are alive, the workload's max_threads", self.census.alive)
        cdef uint32_t parameter
        cdef uint32_t child = self.create(at.variant, parent, random_bits(&thread.stream))
        cdef const uint16_t* registers = <uint16_t*>self.arguments.data + at.e
        cdef Thread* spawned = thread_of(self.interpreter, child)
        thread = thread_of(self.interpreter, parent)  # `create` may have moved the table.
        for parameter in range((<Start*>self.starts.data)[at.variant].parameters):
            frame_of(spawned)[parameter] = frame_of(thread)[registers[parameter]]
        enter_phase(self.interpreter, spawned, thread.phase)
        family_of(self, parent).children += 1
        self.work[thread.phase].phaseSpawns += 1
        self.interpreter.born(child, parent)
        return child

    cdef int finish(self, uint32_t id) except -1 nogil:
        family_of(self, id).serial = 0
        self.census.alive -= 1
        stop_counting(self, id, now(self))
        if family_of(self, id).parent == NO_PARENT:
            end_main(self, thread_of(self.interpreter, id).value)
        give(self.interpreter.threads, id)
        return 0

    cdef int synchronize(self, uint32_t id, Word* word) except -1 nogil:
        """Carries out a LOCK, an UNLOCK or a BARRIER on a word.

        A lock's word holds the serial number of its holder, or 0. A barrier's word counts the threads that wait.
        """
        cdef Thread* thread = thread_of(self.interpreter, id)
        cdef Family* family = family_of(self, id)
        family.word = word - self.interpreter.layouts[thread.array].words
        cdef Fifo* bucket = self.waiters + (family.word + 61 * awaited_array(self, id)) % WAIT_BUCKETS
        if thread.op == Op.UNLOCK:
            if word.i == 0:
                self.interpreter.fault(thread.pc, "unlock() of a lock that is not held", 0)
            self.release(id, bucket, False)
            word.i = family_of(self, family.wakes.head).serial  # If nobody waited, that is row 0's: 0.
        elif thread.op == Op.LOCK:
            thread.blocked = word.i != 0
            if not thread.blocked:
                word.i = family.serial
        else:
            if not 0 <= word.i < thread.value:
                self.interpreter.fault(thread.pc, "the barrier's word does not fit {} threads", thread.value)
            word.i += 1
            thread.blocked = word.i < thread.value
            if not thread.blocked:
                word.i = 0
                self.release(id, bucket, True)
        if thread.blocked:
            push(self.interpreter.threads, bucket, id)
        return 0

    cdef void release(self, uint32_t id, Fifo* bucket, bint everyone) noexcept nogil:
        """Moves the first thread, or every one, that waits on the same word as `id` into its `wakes`."""
        cdef Family* family = family_of(self, id)
        cdef uint32_t array = awaited_array(self, id)
        cdef uint32_t waiter
        cdef Fifo others = Fifo(0, 0)  # Threads that wait on other words of the same bucket.
        while bucket.head and (everyone or not family.wakes.head):
            waiter = pop(self.interpreter.threads, bucket)
            if awaited_array(self, waiter) == array and family_of(self, waiter).word == family.word:
                push(self.interpreter.threads, &family.wakes, waiter)
            else:
                push(self.interpreter.threads, &others, waiter)
        if others.head:  # They go back to the front of the bucket, in their order.
            thread_of(self.interpreter, others.tail).next = bucket.head
            bucket[0] = Fifo(others.head, bucket.tail if bucket.head else others.tail)

    cdef int notify(self, uint32_t id) except -1 nogil:
        cdef const Thread* thread = thread_of(self.interpreter, id)
        with gil:
            if thread.how:
                self.host.show_message(id)
            else:
                self.host.notified(thread.value)
        return 0


cdef void change_phase(PyObject* process, Thread* thread, uint32_t phase) noexcept nogil:
    cdef size_t offset = <char*>thread - (<Process>process).interpreter.threads.data
    count_phase_change(<Process>process, offset // (<Process>process).interpreter.threads.itemsize, phase)


cdef inline void count_phase_change(Process self, uint32_t id, uint32_t phase) noexcept nogil:
    """Counts a thread's time to another phase, from the start of its current run of instructions on."""
    cdef Family* family = family_of(self, id)
    cdef uint32_t before = thread_of(self.interpreter, id).phase
    cdef Tick tick = max(now(self), outlook_of(self, id).resumes)  # A thread that runs ahead has yet to resume.
    if family.changes_phase <= now(self):
        family.earlier_phase = before
    family.changes_phase = tick
    shift(self.phase_doings, before, phase, tick)


cdef inline uint32_t awaited_array(Process self, uint32_t id) noexcept nogil:
    """Returns the array of a thread's lock or barrier, which is the same through any view of its word."""
    return self.interpreter.layouts[thread_of(self.interpreter, id).array].original


cdef void count_tallies(Process self) noexcept nogil:
    """Moves the tallied operations into the counters of their accounts and their phases."""
    cdef uint64_t row
    cdef Tally tally
    for row in range(self.account_count):
        tally = self.tallies[row]
        self.phases[row // (ROLES * KINDS)].phaseMemOps += tally.operations
        self.accounts[row].accountOps += tally.operations
        self.accounts[row].accountTransfers += tally.transfers
        self.accounts[row].accountBytes += tally.transfers * WORD_BYTES
        self.tallies[row] = Tally(0, 0)


cdef void count_thread_time(Process self) noexcept nogil:
    """Adds the time that threads have spent in each state since the last call to the counter threadTicks."""
    cdef double early[DOINGS]  # What `doings` holds too much, because changes were reported before their ticks.
    cdef const Outlook* outlook
    cdef size_t id
    cdef uint32_t doing
    memset(early, 0, sizeof(early))
    for id in range(self.outlooks.rows):
        outlook = outlook_of(self, id)
        add_if_ahead(early, RUNNING, AWAITING_MEMORY, outlook.issues, now(self))
        add_if_ahead(early, AWAITING_MEMORY, RUNNING, outlook.resumes, now(self))
        add_if_ahead(early, RUNNING, MIGRATING, outlook.departs, now(self))
    for doing in range(DOINGS):
        self.thread_ticks[doing] += settle_doing(self.doings + doing, now(self), early[doing])


cdef void count_phase_time(Process self) noexcept nogil:
    """Does as `count_thread_time`, for the phases and the counter phaseTicks."""
    cdef double early[MAX_PHASES]
    cdef const Family* family
    cdef size_t id
    cdef uint32_t phase
    memset(early, 0, sizeof(early))
    for id in range(self.families.rows):
        family = family_of(self, id)
        phase = thread_of(self.interpreter, id).phase
        add_if_ahead(early, family.earlier_phase, phase, family.changes_phase, now(self))
    for phase in range(self.no_phase):
        self.work[phase].phaseTicks += settle_doing(self.phase_doings + phase, now(self), early[phase])


cdef inline void add_if_ahead(double* early, uint32_t before, uint32_t after, Tick change, Tick tick) noexcept nogil:
    """Adds to `early` the effect of a change of state that has been reported, if it comes after `tick`."""
    if change > tick:
        early[before] += change - tick
        early[after] -= change - tick


cdef int end_main(Process self, int64_t result) except -1 nogil:
    with gil:
        self.host.main_ended(result)
    return 0
