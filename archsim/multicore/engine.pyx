"""The multicore's threads: which runs where, and when its next operation is due. An operation is one event.

A thread is queued at the core of its spawn, and stays there unless an idle core steals it.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport now, schedule, trace
from archsim.core.table cimport Fifo, next_of, pop, probe, push, struct_dtype
from archsim.core.timing cimport Rate, Server, Tick, book, duration, later, settle_busy
from archsim.multicore.accesses cimport Accesses, Context
from archsim.multicore.caches cimport TRACE_DROP
from archsim.program.bytecode cimport COST_CLASSES, Op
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
    shift,
)

cdef enum:  # A thread's `status`. Its `core` is a context while it has one, and otherwise a core.
    QUEUED
    ISSUING   # Its instructions run.
    WAITING   # Its operation has been tried.
    YIELDING  # Its operation is done, and it gives up its context once its loads are back.
    DONE      # An atomic has taken effect, and its latency is passing.
    PARKED

cdef enum:
    TRACE_RUN = TRACE_DROP + 1


cdef struct Core:
    Server issue
    Fifo queue
    uint32_t running
    uint32_t urgent  # A thread that was woken waits here, so one that runs gives way.


cdef struct Balance:
    uint64_t queued
    uint32_t scheduled


CORE = struct_dtype((<Core*>probe())[0], sizeof(Core))
BALANCE = struct_dtype((<Balance*>probe())[0], sizeof(Balance))


cdef class Engine(Accesses):
    cdef Core* units
    cdef Balance* balance
    cdef Rate instruction_time
    cdef Tick time_slice, switch_time, steal_time
    cdef uint32_t on_due, on_balance, on_launch
    cdef uint32_t costs[COST_CLASSES]

    def __init__(self, *parts, instruction_time, time_slice, switch_time, steal_time, costs, **more):
        Accesses.__init__(self, *parts, **more)
        self.instruction_time, self.costs = instruction_time, costs
        self.time_slice, self.switch_time, self.steal_time = time_slice, switch_time, steal_time
        self.units = <Core*>self.add_state("units", CORE, self.core_count)
        self.balance = <Balance*>self.add_state("balance", BALANCE, 1)
        self.on_due = self.add_handler("due", due, self.state["contexts"])
        self.on_balance = self.add_handler("balance", steal, None)
        self.on_launch = self.add_handler("launch", launched, None)

    def launch(self, uint32_t id, uint32_t core):
        thread_of(self.interpreter, id).place = thread_of(self.interpreter, id).core = core
        shift(self.process.doings, NOWHERE, QUEUEING, now(self))
        schedule(self, now(self), self.on_launch, id)

    cdef int retry_context(self, uint32_t context) except -1 nogil:
        self.contexts[context].stalled = False
        return due(<PyObject*>self, context)

    cdef void settle(self) noexcept nogil:
        cdef uint32_t core
        for core in range(self.core_count):
            self.count[core].coreBusyTicks += settle_busy(&self.units[core].issue, now(self))


cdef int launched(PyObject* self, uint32_t id) except -1 nogil:
    return admit(<Engine>self, id, QUEUEING)


cdef int due(PyObject* self, uint32_t number) except -1 nogil:
    return advance(<Engine>self, number)


cdef inline int advance(Engine self, uint32_t number) except -1 nogil:
    cdef Context* context = self.contexts + number
    cdef Thread* thread = thread_of(self.interpreter, context.thread)
    cdef Tick until
    if thread.status == ISSUING:
        thread.status = WAITING
        shift(self.process.doings, RUNNING, AWAITING_MEMORY, now(self))
    elif thread.status == DONE:
        return after_operation(self, number, thread)
    if thread.op <= Op.BARRIER and thread.status == WAITING:
        if not self.access(number, thread, &until):
            return wait(self, number, until)
        if until == now(self):
            return after_operation(self, number, thread)
        thread.status = DONE
        return schedule(self, until, self.on_due, number)
    if thread.op == Op.COMPUTE and thread.status == WAITING:
        return proceed(self, number, thread)
    if context.open or context.drained > now(self):
        return wait(self, number, now(self) if context.open else context.drained)
    if thread.status == YIELDING:
        return give_way(self, number, thread)
    return control(self, number, thread)


cdef inline int wait(Engine self, uint32_t number, Tick until) except -1 nogil:
    self.contexts[number].stalled = until == now(self)
    return 0 if until == now(self) else schedule(self, until, self.on_due, number)


cdef inline int after_operation(Engine self, uint32_t number, Thread* thread) except -1 nogil:
    if thread.op < Op.LOCK:
        return proceed(self, number, thread)
    cdef Fifo* wakes = &family_of(self.process, self.contexts[number].thread).wakes
    cdef uint32_t id
    while wakes.head:
        id = pop(self.interpreter.threads, wakes)
        thread_of(self.interpreter, id).blocked = False
        if thread_of(self.interpreter, id).status == PARKED:  # Otherwise its own atomic has yet to end.
            admit(self, id, SYNCHRONIZING)
    return park(self, number, thread) if thread.blocked else proceed(self, number, thread)


cdef inline int proceed(Engine self, uint32_t number, Thread* thread) except -1 nogil:
    cdef Core* core = self.units + number // self.width
    if core.queue.head and (core.urgent or now(self) - thread.since >= self.time_slice):
        thread.status = YIELDING
        return due(<PyObject*>self, number)
    shift(self.process.doings, AWAITING_MEMORY, RUNNING, now(self))
    return run(self, number, thread, 0)


cdef inline int run(Engine self, uint32_t number, Thread* thread, Tick delay) except -1 nogil:
    cdef Server* issue = &self.units[number // self.width].issue
    cdef uint64_t instructions = self.interpreter.step(thread, self.costs)
    self.count[number // self.width].insts += instructions
    thread.status = ISSUING
    if thread.op <= Op.BARRIER:
        self.expect(number, thread)
    delay = later(delay, duration(&self.instruction_time, instructions, &issue.carry))
    return schedule(self, book(issue, now(self), delay), self.on_due, number)


cdef int control(Engine self, uint32_t number, Thread* thread) except -1 nogil:
    cdef uint32_t id = self.contexts[number].thread, parent
    cdef Thread* other
    if thread.op == Op.SPAWN or thread.op == Op.SPAWN_AT:
        parent, id = id, self.process.spawn(id)
        thread, other = thread_of(self.interpreter, parent), thread_of(self.interpreter, id)
        other.place, other.core = thread.place, number // self.width
        if thread.op == Op.SPAWN_AT:
            other.place = other.core = home_of(self.interpreter.layouts + thread.array, thread.index, thread.place)
        self.count[number // self.width].spawns += 1
        admit(self, id, NOWHERE)
    elif thread.op == Op.END:
        parent = family_of(self.process, id).parent
        vacate(self, number, thread, NOWHERE)
        self.process.finish(id)
        family_of(self.process, parent).children -= parent != 0
        other = thread_of(self.interpreter, parent)
        if other.status == PARKED and other.op == Op.SYNC and not family_of(self.process, parent).children:
            end_join(self.process, parent, now(self))
            admit(self, parent, SYNCHRONIZING)
        return 0
    elif thread.op == Op.SYNC and family_of(self.process, id).children:
        park(self, number, thread)
        begin_join(self.process, id, now(self))
        return 0
    elif thread.op == Op.CLOCK:
        frame_of(thread)[thread.result].i = now(self)
    elif thread.op == Op.NOTIFY:
        self.process.notify(id)
    return proceed(self, number, thread)


# The scheduler.

cdef int admit(Engine self, uint32_t id, uint32_t doing) except -1 nogil:
    cdef Thread* thread = thread_of(self.interpreter, id)
    cdef Core* core = self.units + thread.core
    if core.running < self.width:
        return seat(self, id, thread.core, doing)
    shift(self.process.doings, doing, QUEUEING, now(self))
    thread.status, thread.since = QUEUED, now(self)
    if doing == SYNCHRONIZING and core.queue.head:
        next_of(self.interpreter.threads, id)[0], core.queue.head = core.queue.head, id
    else:
        push(self.interpreter.threads, &core.queue, id)
    core.urgent |= doing == SYNCHRONIZING
    self.balance.queued += 1
    return balance_later(self)


cdef int seat(Engine self, uint32_t id, uint32_t core, uint32_t doing) except -1 nogil:
    cdef Thread* thread = thread_of(self.interpreter, id)
    cdef uint32_t number = core * self.width
    while self.contexts[number].thread:
        number += 1
    self.contexts[number].thread, thread.core, thread.since = id, number, now(self)
    self.units[core].running += 1
    shift(self.process.doings, doing, RUNNING, now(self))
    return run(self, number, thread, self.switch_time)


cdef int seat_first(Engine self, uint32_t source, uint32_t core) except -1 nogil:
    self.balance.queued -= 1
    self.units[source].urgent = False
    return seat(self, pop(self.interpreter.threads, &self.units[source].queue), core, QUEUEING)


cdef int vacate(Engine self, uint32_t number, Thread* thread, uint32_t doing) except -1 nogil:
    cdef uint32_t core = number // self.width
    trace(self, TRACE_RUN, self.contexts[number].thread, number, thread.since, now(self))
    shift(self.process.doings, AWAITING_MEMORY, doing, now(self))
    self.contexts[number].thread, thread.core = 0, core
    self.units[core].running -= 1
    return seat_first(self, core, core) if self.units[core].queue.head else balance_later(self)


cdef int park(Engine self, uint32_t number, Thread* thread) except -1 nogil:
    thread.status = PARKED
    return vacate(self, number, thread, SYNCHRONIZING)


cdef int give_way(Engine self, uint32_t number, Thread* thread) except -1 nogil:
    cdef uint32_t id = self.contexts[number].thread
    vacate(self, number, thread, QUEUEING)
    return admit(self, id, QUEUEING)


cdef inline int balance_later(Engine self) except -1 nogil:
    if self.balance.scheduled or not self.balance.queued:
        return 0
    self.balance.scheduled = True
    return schedule(self, later(now(self), self.steal_time), self.on_balance, 0)


cdef int steal(PyObject* self, uint32_t _) except -1 nogil:
    return steal_all(<Engine>self)


cdef inline int steal_all(Engine self) except -1 nogil:
    """Takes threads that have waited long enough to the emptiest core: the next in their socket, or else elsewhere."""
    cdef uint32_t source, step, core, rank, least, best = 0
    cdef bint too_young = False
    self.balance.scheduled = False
    for source in range(self.core_count):
        while self.units[source].queue.head:
            least = 2 * self.width
            for step in range(self.core_count):
                core = (source + step) % self.core_count
                rank = 2 * self.units[core].running + (self.cores[core].socket != self.cores[source].socket)
                if rank < least:
                    best, least = core, rank
            if least == 2 * self.width:
                return 0
            if now(self) - thread_of(self.interpreter, self.units[source].queue.head).since < self.steal_time:
                too_young = True
                break
            self.count[best].steals += 1
            seat_first(self, source, best)
    return balance_later(self) if too_young else 0
