"""The timing of a Nodelet.

A thread with a slot alternates between two events. At *resume* the interpreter runs it to its next operation,
and a core is booked for those instructions. At *issue* that operation takes effect here, is posted, or makes
the thread migrate, to be issued again at the word's home.
"""

from archsim.core.table import FIFO

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.bits cimport prefetch, unlikely
from archsim.core.component cimport Charge, Command, Component, Packet, now, post, schedule, trace
from archsim.core.events cimport EventQueue
from archsim.core.table cimport Fifo, Pool, pop, probe, push, struct_dtype
from archsim.core.timing cimport Rate, Tick, duration, settle_busy
from archsim.mem.backlog cimport Refused, request_again, request_or_keep
from archsim.nodelet.cores cimport Core, Slots, free_slot, issue_run, take_slot, update_integral
from archsim.nodelet.direct cimport BURST_HEADER, JOB_BITS, READ_BURST, WRITE_BURST
from archsim.program.bytecode cimport COST_CLASSES, Op, Word
from archsim.program.interpreter cimport Interpreter, Thread, frame_of, thread_of
from archsim.program.layout cimport WORD_BYTES, Layout, Location, home_of, locate, modify, word_at
from archsim.program.process cimport (
    AWAITING_MEMORY,
    INTEGER_ATOMICS,
    MIGRATING,
    NOWHERE,
    POSTED_KINDS,
    QUEUEING,
    READS,
    RUNNING,
    SYNCHRONIZING,
    Doing,
    Family,
    Process,
    begin_join,
    count_charge,
    count_context,
    count_migration,
    count_operation,
    count_posted,
    end_join,
    exchange,
    family_of,
    kind_of,
    shift,
)

cdef enum:  # A thread's `status`.
    READY         # Nothing but a slot or its next event keeps it from running.
    MIGRATED      # The same, and its operation is to be issued again.
    AWAITING_ACK  # It keeps its slot, and each acknowledgement retries its operation.
    PARKED        # It has given up its slot to wait for a lock, a barrier or its children.

cdef enum:  # Messages. The tag is a thread. The low byte of `command` is one of these.
    MIGRANT
    CHILD
    POSTED        # `address` is array and index, and `command`'s other bytes are op, modify and phase.
    ACK
    CHILD_ENDED

cdef enum:  # Nodelet.trace_points.
    TRACE_OPERATION
    TRACE_MIGRATION
    TRACE_SLOT

cdef enum:  # Bytes of a message.
    CONTEXT_HEADER = 32
    POSTED_BYTES = 24  # Header, address and value.
    ACK_BYTES = 8

cdef enum:
    NET_PORT = 0
    FIRST_CHANNEL = 1
    POSTED_TAG = 0x40000000  # In a request's tag: the thread is elsewhere and wants an ACK.
    BURST_TAG = 0x20000000   # Beside it: the tag is the words that a Dma wants back, and its job.


# Where the host keeps what a cache will look at: `tables[k] + (address >> shift & mask) * strides[k]`.
cdef struct Lookahead:
    size_t tables[2]
    size_t strides[2]
    uint64_t shift
    uint64_t mask


cdef struct Counters:
    uint64_t insts
    uint64_t loads
    uint64_t stores
    uint64_t atomics
    uint64_t updates
    uint64_t posted
    uint64_t migrations
    uint64_t migrationBytes
    uint64_t spawns
    uint64_t queued
    uint64_t coreBusyTicks
    double slotTicks


CORE = struct_dtype((<Core*>probe())[0], sizeof(Core))
SLOTS = struct_dtype((<Slots*>probe())[0], sizeof(Slots))
REFUSED = struct_dtype((<Refused*>probe())[0], sizeof(Refused))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Engine(Component):
    cdef Process process
    cdef Interpreter interpreter
    cdef Core* cores
    cdef Slots* slots
    cdef Counters* count
    cdef uint64_t* migrations_to
    cdef Doing* doings  # The process's. From its issue on, an operation counts as AWAITING_MEMORY.
    cdef Fifo* backlogs  # For each channel, the requests that wait for its retry.
    cdef Pool refused
    cdef uint64_t* port_carry
    cdef Rate cycle
    cdef Tick time_slice
    cdef uint32_t place, core_count, slot_count, pipeline_depth, context_interval, register_interval, max_posted
    cdef uint32_t channels, interleave
    cdef bint plain  # It has one channel, and nothing there asks where a request comes from.
    cdef public Lookahead lookahead
    cdef uint32_t issue_event, resume_event, posted_served_event, launch_event  # The argument is a thread.
    cdef uint32_t burst_served_event
    cdef uint32_t nic  # The endpoint of a Dma, if there is one.
    cdef uint32_t costs[COST_CLASSES]

    def __init__(
        self, EventQueue queue, *, place, cycle, cores, threads_per_core, pipeline_depth, time_slice,
        context_interval, register_interval, max_posted, channels, interleave, watched, costs, endpoints,
    ):
        Component.__init__(self, queue)
        self.place = place
        self.cycle = cycle
        self.core_count = cores
        self.slot_count = cores * threads_per_core
        self.pipeline_depth = pipeline_depth
        self.time_slice = time_slice
        self.context_interval = context_interval
        self.register_interval = register_interval
        self.nic = endpoints - 1
        self.max_posted = max_posted
        self.channels = channels
        self.interleave = interleave
        self.plain = channels == 1 and not watched
        self.costs = costs
        self.cores = <Core*>self.add_state("cores", CORE, cores)
        self.slots = <Slots*>self.add_state("slots", SLOTS, 1)
        self.backlogs = <Fifo*>self.add_state("backlogs", FIFO, channels)
        self.refused = self.add_pool("refused", REFUSED)
        self.port_carry = <uint64_t*>self.add_state("port_carry", "u8", 1)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.migrations_to = <uint64_t*>self.add_counters([("migrationsTo", "u8")], endpoints)

    def attach(self, Process process not None):
        self.process = process
        self.doings = process.doings
        self.interpreter = process.interpreter
        self.issue_event = self.add_handler("issue", on_issue, self.interpreter.threads)
        self.resume_event = self.add_handler("resume", on_resume, self.interpreter.threads)
        self.posted_served_event = self.add_handler("posted_served", on_posted_served, self.interpreter.threads)
        self.launch_event = self.add_handler("launch", on_launch, self.interpreter.threads)
        self.burst_served_event = self.add_handler("burst_served", on_burst_served, None)

    def launch(self, uint32_t thread):
        thread_of(self.interpreter, thread).place = self.place
        shift(self.doings, NOWHERE, QUEUEING, now(self))
        schedule(self, now(self), self.launch_event, thread)

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        cdef uint32_t event = self.resume_event
        if unlikely(packet.tag & POSTED_TAG != 0):
            event = self.burst_served_event if packet.tag & BURST_TAG else self.posted_served_event
        return schedule(self, done, event, packet.tag & ~POSTED_TAG)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        return request_again(self, port, self.refused, self.backlogs + port - FIRST_CHANNEL)

    cdef int recv_message(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef uint32_t kind = packet.command & 0xFF
        cdef Thread* thread = thread_of(self.interpreter, packet.tag)
        if kind == MIGRANT:  # Its row is seldom in the host's cache, so the message says what `status` would.
            return seat(self, packet.tag, thread, True, MIGRATING)
        if kind == CHILD:
            return admit(self, packet.tag, thread, MIGRATING)
        if kind == POSTED:
            return serve_posted(self, packet)
        if kind >= READ_BURST:
            return serve_burst(self, packet)
        if kind == CHILD_ENDED:
            return child_ended(self, packet.tag, thread)
        thread.posted -= 1
        if thread.status == AWAITING_ACK:
            thread.status = READY
            trace(self, TRACE_OPERATION, packet.tag, 0, 0, 0)
            issue(self, packet.tag, thread)
        return 0

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        cdef uint64_t array, stripe = address // self.interleave
        cdef const Word* word
        address += (stripe * (self.channels - 1) + port - FIRST_CHANNEL) * self.interleave
        for array in range(self.interpreter.layout_table.rows):
            word = word_at(self.interpreter.layouts + array, address, self.place)
            if word != NULL:
                value[0] = word.i
                return True
        return False

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        count_charge(self.process, account, what)

    cdef void settle(self) noexcept nogil:
        cdef uint32_t core
        for core in range(self.core_count):
            self.count.coreBusyTicks += settle_busy(&self.cores[core].issue, now(self))
        update_integral(self.slots, now(self))
        self.count.slotTicks += self.slots.integral
        self.slots.integral = 0


# Events.

cdef int on_issue(PyObject* self, uint32_t id) except -1 nogil:
    trace(<Engine>self, TRACE_OPERATION, id, 0, 0, 0)
    shift((<Engine>self).doings, RUNNING, AWAITING_MEMORY, now(<Engine>self))
    return issue(<Engine>self, id, thread_of((<Engine>self).interpreter, id))


cdef int on_resume(PyObject* self, uint32_t id) except -1 nogil:
    cdef Thread* thread = thread_of((<Engine>self).interpreter, id)
    if unlikely(thread.op >= Op.LOCK):
        return resume_synchronized(<Engine>self, id, thread)
    return proceed(<Engine>self, id, thread)


cdef int on_posted_served(PyObject* self, uint32_t id) except -1 nogil:
    return signal(<Engine>self, ACK, id, thread_of((<Engine>self).interpreter, id).place)


cdef int on_burst_served(PyObject* self, uint32_t tag) except -1 nogil:
    cdef uint32_t size = BURST_HEADER + WORD_BYTES * ((tag & ~BURST_TAG) >> JOB_BITS)
    cdef Packet packet = Packet(0, 0, 0, tag & (1 << JOB_BITS) - 1, size, ACK, (<Engine>self).nic)
    return post(<Engine>self, NET_PORT, &packet)


cdef int on_launch(PyObject* self, uint32_t id) except -1 nogil:
    return admit(<Engine>self, id, thread_of((<Engine>self).interpreter, id), QUEUEING)


# Slots and the run queue.

cdef int admit(Engine self, uint32_t id, Thread* thread, uint32_t doing) except -1 nogil:
    """Gives a slot to a thread that has arrived, been spawned or been woken, or queues it."""
    return seat(self, id, thread, thread.status == MIGRATED, doing)


cdef inline int seat(Engine self, uint32_t id, Thread* thread, bint migrated, uint32_t doing) except -1 nogil:
    if unlikely(self.slots.taken == self.slot_count):
        self.count.queued += 1
        shift(self.doings, doing, QUEUEING, now(self))
        push(self.interpreter.threads, &self.slots.run_queue, id)
        return 0
    thread.core = take_slot(self.slots, self.cores, self.core_count, now(self))
    thread.since = now(self)
    shift(self.doings, doing, RUNNING, now(self))
    cdef int instructions = 1 if migrated else self.interpreter.step(thread, self.costs)
    thread.status = READY
    return execute(self, id, thread, instructions)


cdef inline int vacate(Engine self, uint32_t id, Thread* thread) except -1 nogil:
    cdef uint32_t first
    trace(self, TRACE_SLOT, id, thread.since, now(self), 0)
    free_slot(self.slots, self.cores + thread.core, now(self))
    if unlikely(self.slots.run_queue.head != 0):
        first = pop(self.interpreter.threads, &self.slots.run_queue)
        admit(self, first, thread_of(self.interpreter, first), QUEUEING)
    return 0


cdef inline int proceed(Engine self, uint32_t id, Thread* thread) except -1 nogil:
    """Runs a thread whose operation is complete, unless its time slice is over and another waits."""
    if unlikely(self.slots.run_queue.head != 0 and now(self) - thread.since >= self.time_slice):
        vacate(self, id, thread)
        return admit(self, id, thread, AWAITING_MEMORY)
    shift(self.doings, AWAITING_MEMORY, RUNNING, now(self))
    return execute(self, id, thread, self.interpreter.step(thread, self.costs))


cdef inline int execute(Engine self, uint32_t id, Thread* thread, uint64_t instructions) except -1 nogil:
    self.count.insts += instructions
    if self.lookahead.mask:
        look_ahead(self, thread)
    cdef Tick done = issue_run(self.cores + thread.core, &self.cycle, self.pipeline_depth, instructions, now(self))
    return schedule(self, done, self.issue_event, id)


cdef inline void look_ahead(Engine self, const Thread* thread) noexcept nogil:
    """Has the host fetch the set of an operation that is about to be issued. A branch here would cost as much."""
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint64_t set = locate(layout, thread.index, self.place).address >> self.lookahead.shift & self.lookahead.mask
    set *= home_of(layout, thread.index, self.place) == self.place
    prefetch(<char*>self.lookahead.tables[0] + set * self.lookahead.strides[0])
    prefetch(<char*>self.lookahead.tables[1] + set * self.lookahead.strides[1])


cdef int park(Engine self, uint32_t id, Thread* thread) except -1 nogil:
    thread.status = PARKED
    shift(self.doings, AWAITING_MEMORY, SYNCHRONIZING, now(self))
    return vacate(self, id, thread)


# Memory operations.

cdef inline int issue(Engine self, uint32_t id, Thread* thread) except -1 nogil:
    if unlikely(thread.op > Op.FLUSH_WORD):
        return issue_control(self, id, thread)
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint32_t home = home_of(layout, thread.index, self.place)
    if home != self.place:
        if unlikely(thread.op == Op.STORE or thread.op == Op.UPDATE):
            return post_remote(self, id, thread, home)
        return migrate(self, id, thread, home)
    cdef Location location = locate(layout, thread.index, self.place)
    cdef int64_t account
    if thread.op == Op.LOAD:
        frame_of(thread)[thread.result] = location.word[0]
        self.count.loads += 1
        account = count_operation(self.process, thread.phase, layout, READS)
        return access(self, Command.READ, location.address, id, account)
    if thread.op == Op.FLUSH_WORD:
        return access(self, Command.FLUSH, location.address, id, 0)
    if thread.op == Op.ATOMIC:
        exchange(self.interpreter, thread, location.word)
        self.count.atomics += 1
        account = count_operation(self.process, thread.phase, layout, kind_of(thread.op, thread.how))
        return access(self, Command.ATOMIC, location.address, id, account)
    return write(self, layout, &location, thread.op, thread.how, (<Word*>&thread.value)[0], thread.phase, id)


cdef inline int write(
    Engine self, const Layout* layout, Location* location, uint32_t op, uint32_t how, Word value, uint32_t phase,
    uint32_t tag,
) except -1 nogil:
    """A STORE or an UPDATE takes effect."""
    modify(location.word, how, value)
    self.count.stores += op == Op.STORE
    self.count.updates += op == Op.UPDATE
    cdef uint32_t kind = kind_of(op, how) + (POSTED_KINDS if tag & POSTED_TAG else 0)
    cdef int64_t account = count_operation(self.process, phase, layout, kind)
    return access(self, Command.WRITE if op == Op.STORE else Command.ATOMIC, location.address, tag, account)


cdef inline int access(Engine self, uint32_t command, uint64_t address, uint32_t tag, int64_t account) except -1 nogil:
    cdef Packet packet = Packet(address, account, 0, tag, WORD_BYTES, command, 0)
    return submit(self, &packet)


cdef int serve_burst(Engine self, const Packet* burst) except -1 nogil:
    cdef bint writes = burst.command == WRITE_BURST
    cdef uint32_t tag = POSTED_TAG | BURST_TAG | (0 if writes else burst.data // WORD_BYTES) << JOB_BITS | burst.tag
    cdef Packet packet = Packet(burst.address, 0, 0, tag, burst.data, Command.WRITE if writes else Command.READ, 0)
    return submit(self, &packet)


cdef inline int submit(Engine self, Packet* packet) except -1 nogil:
    cdef uint32_t channel = 0 if self.plain else route(self, packet)
    return request_or_keep(self, FIRST_CHANNEL + channel, packet, self.refused, self.backlogs + channel)


cdef uint32_t route(Engine self, Packet* packet) noexcept nogil:
    """Fills in a request's pc and thread, and returns its channel. A posted write has left its pc behind."""
    cdef uint32_t id = packet.tag & ~POSTED_TAG
    packet.hold = 0 if packet.tag & POSTED_TAG else thread_of(self.interpreter, id).pc
    packet.destination = 0 if id & BURST_TAG else family_of(self.process, id).serial
    if self.channels == 1:
        return 0
    cdef uint64_t stripe = packet.address // self.interleave
    packet.address -= (stripe - stripe // self.channels) * self.interleave  # Each channel sees addresses without gaps.
    return stripe % self.channels


cdef int post_remote(Engine self, uint32_t id, Thread* thread, uint32_t home) except -1 nogil:
    if thread.posted >= self.max_posted:
        thread.status = AWAITING_ACK
        return 0
    cdef uint64_t word = <uint64_t>thread.array << 32 | thread.index
    cdef uint32_t command = POSTED | thread.op << 8 | thread.how << 16 | <uint32_t>thread.phase << 24
    cdef Packet packet = Packet(word, thread.value, 0, id, POSTED_BYTES, command, home)
    thread.posted += 1
    self.count.posted += 1
    count_posted(self.process, thread.phase, POSTED_BYTES + ACK_BYTES)
    post(self, NET_PORT, &packet)
    return proceed(self, id, thread)


cdef int serve_posted(Engine self, const Packet* packet) except -1 nogil:
    cdef uint32_t array = packet.address >> 32, index = <uint32_t>packet.address
    cdef uint32_t op = packet.command >> 8 & 0xFF, how = packet.command >> 16 & 0xFF, phase = packet.command >> 24
    cdef const Layout* layout = self.interpreter.layouts + array
    cdef Location location = locate(layout, index, self.place)
    return write(self, layout, &location, op, how, (<Word*>&packet.data)[0], phase, packet.tag | POSTED_TAG)


cdef inline int migrate(Engine self, uint32_t id, Thread* thread, uint32_t home) except -1 nogil:
    if unlikely(thread.posted != 0):
        thread.status = AWAITING_ACK
        return 0
    trace(self, TRACE_MIGRATION, id, home, context_bytes(thread), 0)
    thread.status = MIGRATED
    self.count.migrations += 1
    self.count.migrationBytes += context_bytes(thread)
    self.migrations_to[home] += 1
    count_migration(self.process, thread)
    shift(self.doings, AWAITING_MEMORY, MIGRATING, now(self))
    send_context(self, MIGRANT, id, thread, home)
    return vacate(self, id, thread)


cdef inline uint32_t context_bytes(Thread* thread) noexcept nogil:
    return CONTEXT_HEADER + WORD_BYTES * thread.live


cdef inline int send_context(Engine self, uint32_t kind, uint32_t id, Thread* thread, uint32_t to) except -1 nogil:
    cdef uint64_t cycles = self.context_interval + <uint64_t>self.register_interval * thread.live
    cdef Tick hold = duration(&self.cycle, cycles, self.port_carry)
    cdef Packet packet = Packet(0, 0, hold, id, context_bytes(thread), kind, to)
    thread.place = to
    count_context(self.process, thread.phase, packet.size)
    return post(self, NET_PORT, &packet)


cdef int signal(Engine self, uint32_t kind, uint32_t id, uint32_t to) except -1 nogil:
    cdef Packet packet = Packet(0, 0, 0, id, ACK_BYTES, kind, to)
    return post(self, NET_PORT, &packet)


# Threads' lives and their synchronisation.

cdef int issue_control(Engine self, uint32_t id, Thread* thread) except -1 nogil:
    # Whatever can tell another thread, or the host, that this one has got this far waits for its writes.
    if thread.posted and thread.op not in (Op.COMPUTE, Op.CLOCK, Op.SYNC, Op.LOCK):
        thread.status = AWAITING_ACK
        return 0
    if thread.op in (Op.LOCK, Op.UNLOCK, Op.BARRIER):
        return synchronize(self, id, thread)
    if thread.op in (Op.SPAWN, Op.SPAWN_AT):
        return spawn(self, id)
    if thread.op == Op.END:
        return end(self, id, thread)
    if thread.op == Op.SYNC and family_of(self.process, id).children:
        park(self, id, thread)
        begin_join(self.process, id, now(self))
        return 0
    if thread.op == Op.CLOCK:
        frame_of(thread)[thread.result].i = now(self)
    elif thread.op == Op.NOTIFY:
        self.process.notify(id)
    return proceed(self, id, thread)


cdef int synchronize(Engine self, uint32_t id, Thread* thread) except -1 nogil:
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint32_t home = home_of(layout, thread.index, self.place)
    if home != self.place:
        return migrate(self, id, thread, home)
    cdef Location location = locate(layout, thread.index, self.place)
    self.process.synchronize(id, location.word)
    self.count.atomics += 1
    cdef int64_t account = count_operation(self.process, thread.phase, layout, INTEGER_ATOMICS)
    return access(self, Command.ATOMIC, location.address, id, account)


cdef int resume_synchronized(Engine self, uint32_t id, Thread* thread) except -1 nogil:
    """The memory has answered a lock, an unlock or a barrier."""
    cdef Fifo* wakes = &family_of(self.process, id).wakes
    cdef uint32_t row
    cdef Thread* woken
    while wakes.head:
        row = pop(self.interpreter.threads, wakes)
        woken = thread_of(self.interpreter, row)
        woken.blocked = False
        if woken.status == PARKED:  # Otherwise its own answer is still to come.
            admit(self, row, woken, SYNCHRONIZING)
    return park(self, id, thread) if thread.blocked else proceed(self, id, thread)


cdef int spawn(Engine self, uint32_t parent) except -1 nogil:
    cdef uint32_t id = self.process.spawn(parent)
    cdef Thread* thread = thread_of(self.interpreter, parent)
    cdef Thread* child = thread_of(self.interpreter, id)
    child.place = self.place
    if thread.op == Op.SPAWN_AT:
        child.place = home_of(self.interpreter.layouts + thread.array, thread.index, self.place)
    self.count.spawns += 1
    if child.place == self.place:
        admit(self, id, child, NOWHERE)
    else:
        shift(self.doings, NOWHERE, MIGRATING, now(self))
        send_context(self, CHILD, id, child, child.place)
    return proceed(self, parent, thread)


cdef int end(Engine self, uint32_t id, Thread* thread) except -1 nogil:
    cdef uint32_t row = family_of(self.process, id).parent
    cdef Thread* parent = thread_of(self.interpreter, row)
    shift(self.doings, AWAITING_MEMORY, NOWHERE, now(self))
    vacate(self, id, thread)
    self.process.finish(id)
    if row == 0:
        return 0
    if parent.place == self.place:
        return child_ended(self, row, parent)
    return signal(self, CHILD_ENDED, row, parent.place)


cdef int child_ended(Engine self, uint32_t id, Thread* parent) except -1 nogil:
    """The news went to where the parent was. If it has since stopped elsewhere to wait, the news follows."""
    cdef Family* family = family_of(self.process, id)
    cdef bint waiting = parent.status == PARKED and parent.op == Op.SYNC
    if waiting and parent.place != self.place:
        return signal(self, CHILD_ENDED, id, parent.place)
    family.children -= 1
    if waiting and family.children == 0:
        end_join(self.process, id, now(self))
        admit(self, id, parent, SYNCHRONIZING)
    return 0
