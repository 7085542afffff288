"""The multicore's threads: which runs where, and when its next operation is due. An operation is one event.

A thread is queued at the core of its spawn, and stays there unless an idle core steals it.

If events are merged, a thread that has a core to itself *runs ahead*: one event carries out its loads and stores for
as long as a snoop takes. No other core can take a line from it sooner, unless that core's miss is in service, and then
the access waits for its own tick.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from archsim.core.component cimport now, schedule, trace
from archsim.core.table cimport Fifo, next_of, pop, probe, push, struct_dtype
from archsim.core.timing cimport Rate, Server, Tick, book, duration, later, settle_busy
from archsim.multicore.accesses cimport CARRIED_OUT, NEEDS_LINE, Accesses, Context, earliest_issue, hold_up, is_locked
from archsim.multicore.caches cimport TRACE_DROP
from archsim.program.bytecode cimport COST_CLASSES, Op
from archsim.program.doings cimport shift
from archsim.program.interpreter cimport Thread, frame_of, thread_of
from archsim.program.layout cimport home_of
from archsim.program.process cimport (
    AWAITING_MEMORY,
    NOWHERE,
    QUEUEING,
    RUNNING,
    SYNCHRONIZING,
    begin_join,
    end_join,
    family_of,
    will_issue_and_resume,
)
from archsim.program.steps cimport step

cdef enum:  # A thread's `status`. Its `core` is a context while it has one, and otherwise a core.
    QUEUED
    ISSUING   # Its instructions run.
    WAITING   # Its operation has been tried.
    YIELDING  # Its operation is done, and it gives up its context once its loads are back.
    DONE      # An atomic has taken effect, and its latency is passing.
    PARKED

cdef enum:
    TRACE_RUN = TRACE_DROP + 1  # The last of Multicore.trace_points.
    NO_CORE = -1


# A core's scheduler.
cdef struct Core:
    Server issue      # The time that it spends issuing instructions.
    Fifo queue        # The threads that wait for one of its contexts.
    uint32_t running  # Its contexts in use.
    uint32_t urgent   # A thread that was woken waits here, so one that runs gives way.


# The state of work stealing.
cdef struct Balance:
    uint64_t queued     # The threads in all cores' queues.
    uint32_t scheduled  # A balance event is pending.


CORE = struct_dtype((<Core*>probe())[0], sizeof(Core))
BALANCE = struct_dtype((<Balance*>probe())[0], sizeof(Balance))


cdef class Engine(Accesses):
    """Adds to the cores' accesses their threads: instructions, spawns, waits and scheduling."""

    cdef Core* units  # For each core.
    cdef Balance* balance
    cdef Rate instruction_time
    cdef Tick time_slice, switch_time, steal_time
    cdef uint32_t due_event, balance_event, launch_event
    cdef uint32_t costs[COST_CLASSES]

    def __init__(self, *parts, instruction_time, time_slice, switch_time, steal_time, costs, **accesses):
        Accesses.__init__(self, *parts, **accesses)
        self.instruction_time = instruction_time
        self.costs = costs
        self.time_slice = time_slice
        self.switch_time = switch_time
        self.steal_time = steal_time
        self.units = <Core*>self.add_state("units", CORE, self.core_count)
        self.balance = <Balance*>self.add_state("balance", BALANCE, 1)
        self.due_event = self.add_handler("due", on_due, self.state["contexts"])
        self.balance_event = self.add_handler("balance", on_balance, None)
        self.launch_event = self.add_handler("launch", on_launch, None)

    def launch(self, uint32_t thread_id, uint32_t core):
        """Starts a main thread on a core, at the current tick."""
        thread_of(self.interpreter, thread_id).place = thread_of(self.interpreter, thread_id).core = core
        shift(self.process.doings, NOWHERE, QUEUEING, now(self))
        schedule(self, now(self), self.launch_event, thread_id)

    cdef int retry_context(self, uint32_t context) except -1 nogil:
        self.contexts[context].stalled = False
        cdef Tick issues = self.units[self.core_of[context]].issue.free
        if self.threads_per_core == 1 and issues > now(self):  # It stalled while running ahead.
            return schedule(self, issues, self.due_event, context)
        return on_due(<PyObject*>self, context)

    cdef void settle(self) noexcept nogil:
        cdef uint32_t core
        for core in range(self.core_count):
            self.count[core].coreBusyTicks += settle_busy(&self.units[core].issue, now(self))


cdef inline uint32_t core_of(Engine self, uint32_t context_id) noexcept nogil:
    return self.core_of[context_id]


cdef int on_launch(PyObject* self, uint32_t thread_id) except -1 nogil:
    return admit(<Engine>self, thread_id, QUEUEING)


cdef int on_due(PyObject* self, uint32_t context_id) except -1 nogil:
    return advance(<Engine>self, context_id)


cdef inline int advance(Engine self, uint32_t context_id) except -1 nogil:
    """Takes the next step of a context's thread, whose instructions have run or whose wait may be over."""
    cdef Context* context = self.contexts + context_id
    cdef Thread* thread = thread_of(self.interpreter, context.thread)
    if thread.status == ISSUING:
        thread.status = WAITING
        shift(self.process.doings, RUNNING, AWAITING_MEMORY, now(self))
    elif thread.status == DONE:
        return after_operation(self, context_id, thread)
    if thread.op <= Op.BARRIER and thread.status == WAITING:  # The Ops up to BARRIER access a word.
        return try_access(self, context_id, thread)
    if thread.op == Op.COMPUTE and thread.status == WAITING:
        return proceed(self, context_id, thread)
    if context.open or context.drained > now(self):  # The rest waits until the thread's loads are back.
        return wait_until(self, context_id, UINT64_MAX if context.open else context.drained)
    if thread.status == YIELDING:
        return give_way(self, context_id, thread)
    return issue_control(self, context_id, thread)


cdef inline int try_access(Engine self, uint32_t context_id, Thread* thread) except -1 nogil:
    """Carries out a thread's operation on a word and lets the thread go on, or else has the thread wait."""
    cdef Tick ready = earliest_issue(self, self.contexts + context_id, thread)
    if ready > now(self):
        return wait_until(self, context_id, ready)
    if self.access(context_id, thread, now(self)) != CARRIED_OUT:
        return wait_until(self, context_id, UINT64_MAX)
    cdef Tick resumes = later(now(self), hold_up(self, thread))
    cdef bint has_core_to_itself = self.threads_per_core == 1 and not self.units[context_id].queue.head
    if self.merges and has_core_to_itself and thread.op < Op.LOCK:
        return run_ahead(self, context_id, thread, resumes)
    if resumes == now(self):
        return after_operation(self, context_id, thread)
    thread.status = DONE
    return schedule(self, resumes, self.due_event, context_id)


cdef inline int run_ahead(Engine self, uint32_t core, Thread* thread, Tick resumes) except -1 nogil:
    """Runs a core's only thread as from the tick `resumes`, up to the first operation that needs an event."""
    cdef Server* issue = &self.units[core].issue
    cdef Tick horizon = later(now(self), self.snoop_latency)
    cdef Tick running = 0
    cdef Tick issues, ticks
    cdef uint32_t instructions
    cdef int result
    while True:
        instructions = step(self.interpreter, thread, self.costs)
        self.count[core].insts += instructions
        ticks = duration(&self.instruction_time, instructions, &issue.carry)
        running += ticks
        issues = resumes = book(issue, resumes, ticks)
        if thread.op > Op.BARRIER:
            break
        resumes = max(issues, earliest_issue(self, self.contexts + core, thread))
        if is_locked(thread) or resumes >= horizon:
            self.prefetch_operation(core, thread)
            break
        result = self.access(core, thread, resumes)
        if result != CARRIED_OUT:
            resumes = UINT64_MAX if result == NEEDS_LINE else resumes
            break
    if issues == UINT64_MAX:  # Time has run out, which the queue will report. It must not pass for a stall.
        return schedule(self, issues, self.due_event, core)
    # The thread's runs of instructions count as one, which ends at its last issue.
    will_issue_and_resume(self.process, self.contexts[core].thread, issues, resumes=issues - running)
    return wait_until(self, core, resumes)


cdef inline int wait_until(Engine self, uint32_t context_id, Tick until) except -1 nogil:
    """Has a context try again at the tick `until` or, if that is UINT64_MAX, when a line comes to its core."""
    self.contexts[context_id].stalled = until == UINT64_MAX
    return 0 if until == UINT64_MAX else schedule(self, until, self.due_event, context_id)


cdef inline int after_operation(Engine self, uint32_t context_id, Thread* thread) except -1 nogil:
    """Lets a thread go on after an access. After a lock, an unlock or a barrier, it first wakes those that it freed."""
    if thread.op < Op.LOCK:
        return proceed(self, context_id, thread)
    cdef Fifo* wakes = &family_of(self.process, self.contexts[context_id].thread).wakes
    cdef uint32_t thread_id
    while wakes.head:
        thread_id = pop(self.interpreter.threads, wakes)
        thread_of(self.interpreter, thread_id).blocked = False
        if thread_of(self.interpreter, thread_id).status == PARKED:  # Otherwise its own atomic has yet to end.
            admit(self, thread_id, SYNCHRONIZING)
    return park(self, context_id, thread) if thread.blocked else proceed(self, context_id, thread)


cdef inline int proceed(Engine self, uint32_t context_id, Thread* thread) except -1 nogil:
    """Runs a thread whose operation is complete, unless it must yield to one that waits for its core."""
    cdef Core* core = self.units + core_of(self, context_id)
    if core.queue.head and (core.urgent or now(self) - thread.since >= self.time_slice):
        thread.status = YIELDING
        return on_due(<PyObject*>self, context_id)
    shift(self.process.doings, AWAITING_MEMORY, RUNNING, now(self))
    return run_instructions(self, context_id, thread, 0)


cdef inline int run_instructions(Engine self, uint32_t context_id, Thread* thread, Tick delay) except -1 nogil:
    """Runs a thread to its next operation, and books the core for those instructions and `delay` more ticks."""
    cdef Server* issue = &self.units[core_of(self, context_id)].issue
    cdef uint64_t instructions = self.interpreter.step(thread, self.costs)
    self.count[core_of(self, context_id)].insts += instructions
    thread.status = ISSUING
    if thread.op <= Op.BARRIER:
        self.prefetch_operation(context_id, thread)
    delay = later(delay, duration(&self.instruction_time, instructions, &issue.carry))
    return schedule(self, book(issue, now(self), delay), self.due_event, context_id)


cdef int issue_control(Engine self, uint32_t context_id, Thread* thread) except -1 nogil:
    """Carries out an operation that is not an access, once the thread's loads are back."""
    cdef uint32_t thread_id = self.contexts[context_id].thread
    if thread.op == Op.SPAWN or thread.op == Op.SPAWN_AT:
        spawn(self, context_id, thread_id)
        thread = thread_of(self.interpreter, thread_id)  # The spawn may have moved the table.
    elif thread.op == Op.END:
        return end_thread(self, context_id, thread)
    elif thread.op == Op.SYNC and family_of(self.process, thread_id).children:
        park(self, context_id, thread)
        begin_join(self.process, thread_id, now(self))
        return 0
    elif thread.op == Op.CLOCK:
        frame_of(thread)[thread.result].i = now(self)
    elif thread.op == Op.NOTIFY:
        self.process.notify(thread_id)
    return proceed(self, context_id, thread)


cdef int spawn(Engine self, uint32_t context_id, uint32_t parent_id) except -1 nogil:
    """Creates a thread's child, at the parent's core or, for a SPAWN_AT, at the core of the word that it names."""
    cdef uint32_t child_id = self.process.spawn(parent_id)
    cdef Thread* parent = thread_of(self.interpreter, parent_id)
    cdef Thread* child = thread_of(self.interpreter, child_id)
    child.place = parent.place
    child.core = core_of(self, context_id)
    if parent.op == Op.SPAWN_AT:
        child.place = child.core = home_of(self.interpreter.layouts + parent.array, parent.index, parent.place)
    self.count[core_of(self, context_id)].spawns += 1
    return admit(self, child_id, NOWHERE)


cdef int end_thread(Engine self, uint32_t context_id, Thread* thread) except -1 nogil:
    """Frees a thread that has ended, and wakes its parent if that waits for this last child."""
    cdef uint32_t thread_id = self.contexts[context_id].thread
    cdef uint32_t parent_id = family_of(self.process, thread_id).parent
    vacate(self, context_id, thread, NOWHERE)
    self.process.finish(thread_id)
    if parent_id == 0:  # It is a main thread.
        return 0
    family_of(self.process, parent_id).children -= 1
    cdef Thread* parent = thread_of(self.interpreter, parent_id)
    if parent.status == PARKED and parent.op == Op.SYNC and not family_of(self.process, parent_id).children:
        end_join(self.process, parent_id, now(self))
        admit(self, parent_id, SYNCHRONIZING)
    return 0


# The scheduler.

cdef int admit(Engine self, uint32_t thread_id, uint32_t doing) except -1 nogil:
    """Gives a thread a context of its core, or queues it there. A thread that was woken goes to the queue's front.

    `doing` is the activity to which the thread's time has been counted until now.
    """
    cdef Thread* thread = thread_of(self.interpreter, thread_id)
    cdef Core* core = self.units + thread.core
    if core.running < self.threads_per_core:
        return seat(self, thread_id, thread.core, doing)
    shift(self.process.doings, doing, QUEUEING, now(self))
    thread.status = QUEUED
    thread.since = now(self)
    if doing == SYNCHRONIZING and core.queue.head:
        next_of(self.interpreter.threads, thread_id)[0] = core.queue.head
        core.queue.head = thread_id
    else:
        push(self.interpreter.threads, &core.queue, thread_id)
    core.urgent |= doing == SYNCHRONIZING
    self.balance.queued += 1
    return balance_later(self)


cdef int seat(Engine self, uint32_t thread_id, uint32_t core, uint32_t doing) except -1 nogil:
    """Starts a thread in a core's first free context. There must be one."""
    cdef Thread* thread = thread_of(self.interpreter, thread_id)
    cdef uint32_t context_id = core * self.threads_per_core
    while self.contexts[context_id].thread:
        context_id += 1
    self.contexts[context_id].thread = thread_id
    thread.core = context_id
    thread.since = now(self)
    self.units[core].running += 1
    shift(self.process.doings, doing, RUNNING, now(self))
    return run_instructions(self, context_id, thread, self.switch_time)


cdef int seat_first(Engine self, uint32_t source, uint32_t core) except -1 nogil:
    """Starts the first thread of the queue of the core `source` on `core`."""
    self.balance.queued -= 1
    self.units[source].urgent = False
    return seat(self, pop(self.interpreter.threads, &self.units[source].queue), core, QUEUEING)


cdef int vacate(Engine self, uint32_t context_id, Thread* thread, uint32_t doing) except -1 nogil:
    """Frees a thread's context, and gives it to the first thread of the core's queue."""
    cdef uint32_t core = core_of(self, context_id)
    trace(self, TRACE_RUN, self.contexts[context_id].thread, context_id, thread.since, now(self))
    shift(self.process.doings, AWAITING_MEMORY, doing, now(self))
    self.contexts[context_id].thread = 0
    thread.core = core
    self.units[core].running -= 1
    return seat_first(self, core, core) if self.units[core].queue.head else balance_later(self)


cdef int park(Engine self, uint32_t context_id, Thread* thread) except -1 nogil:
    """Takes its context from a thread that waits for a lock, a barrier or its children."""
    thread.status = PARKED
    return vacate(self, context_id, thread, SYNCHRONIZING)


cdef int give_way(Engine self, uint32_t context_id, Thread* thread) except -1 nogil:
    """Hands a thread's context to the first thread of the queue, and queues the thread itself."""
    cdef uint32_t thread_id = self.contexts[context_id].thread
    vacate(self, context_id, thread, QUEUEING)
    return admit(self, thread_id, QUEUEING)


cdef inline int balance_later(Engine self) except -1 nogil:
    """Schedules a round of work stealing, unless one is pending or no thread is queued."""
    if self.balance.scheduled or not self.balance.queued:
        return 0
    self.balance.scheduled = True
    return schedule(self, later(now(self), self.steal_time), self.balance_event, 0)


cdef int on_balance(PyObject* self, uint32_t _) except -1 nogil:
    return steal_all(<Engine>self)


cdef inline int steal_all(Engine self) except -1 nogil:
    """Moves the queued threads that have waited long enough to cores with a free context."""
    cdef uint32_t source
    cdef int thief
    cdef bint too_young = False
    self.balance.scheduled = False
    for source in range(self.core_count):
        while self.units[source].queue.head:
            thief = emptiest_core(self, source)
            if thief == NO_CORE:
                return 0
            if now(self) - thread_of(self.interpreter, self.units[source].queue.head).since < self.steal_time:
                too_young = True
                break
            self.count[thief].steals += 1
            seat_first(self, source, thief)
    return balance_later(self) if too_young else 0


cdef inline int emptiest_core(Engine self, uint32_t source) noexcept nogil:
    """Returns the core with the fewest threads, or NO_CORE if all are full.

    Among equals it takes the next core after `source` in the same socket, or else the next elsewhere.
    """
    cdef uint32_t distance, core, cost
    cdef uint32_t least_cost = 2 * self.threads_per_core  # That of a full core.
    cdef int best = NO_CORE
    for distance in range(self.core_count):
        core = (source + distance) % self.core_count
        cost = 2 * self.units[core].running + (self.cores[core].socket != self.cores[source].socket)
        if cost < least_cost:
            best = core
            least_cost = cost
    return best
