"""The timing of a Nodelet.

In the general case, a thread with a slot alternates between two events. At *resume* the interpreter runs it to its
next operation, and a core is booked for those instructions. At *issue* that operation takes effect here, is posted, or
makes the thread migrate, to be issued again at the word's home.

A nodelet that *merges* events needs only the one at which an operation takes effect. As soon as the memory says when
it will answer, the thread *runs ahead*: it is resumed, and sent on its way if its next operation is remote. Every
resource is booked at the current tick, while the thread keeps a clock of its own, which lies ahead. Whatever depends on
other threads keeps its events: a control operation, the end of a time slice, and a wait for a slot.
"""

from functools import lru_cache

from archsim.core.table import FIFO

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.bits cimport prefetch, unlikely
from archsim.core.component cimport (
    Charge,
    Command,
    Component,
    MessagePacket,
    Packet,
    Peer,
    RequestPacket,
    as_message,
    now,
    pack_message,
    pack_request,
    post,
    schedule,
    trace,
)
from archsim.core.events cimport EventQueue
from archsim.core.table cimport Fifo, Pool, Table, pop, probe, push, struct_dtype
from archsim.core.timing cimport Tick, duration, later, settle_busy
from archsim.mem.backlog cimport Refused, request_again, request_or_keep
from archsim.mem.channel cimport Channel, serve_word
from archsim.mem.requests cimport transfers_of
from archsim.net.message.fabric cimport Fabric, book_route, count_arrival
from archsim.nodelet.cores cimport (
    SHORT_RUNS,
    Core,
    Departure,
    Departures,
    Pipeline,
    Ring,
    Slots,
    add_departure,
    forget_oldest,
    free_departed,
    free_slot,
    issue_run,
    run_of,
    settle_slots,
    take_slot,
)
from archsim.nodelet.direct cimport BURST_HEADER, JOB_BITS, READ_BURST, WRITE_BURST
from archsim.program.bytecode cimport COST_CLASSES, Op, Word
from archsim.program.interpreter cimport Interpreter, Thread, frame_of, thread_of
from archsim.program.layout cimport WORD_BYTES, Layout, address_at_home, home_of, modify, word_at, word_of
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
    account_of,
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
    outlook_of,
    shift,
    tally_operation,
    will_depart,
    will_issue,
    will_issue_and_resume,
    will_resume,
)
from archsim.program.steps cimport step

cdef enum:  # A thread's `status`.
    READY         # Nothing but a slot or its next event keeps it from running.
    MIGRATED      # The same, and its operation is to be issued again.
    AWAITING_ACK  # It keeps its slot, and each acknowledgement retries its operation.
    PARKED        # It has given up its slot to wait for a lock, a barrier or its children.
    AHEAD         # Its request went out as it arrived, ahead of the instruction that issues it.

cdef enum:  # The kinds of message, in the low byte of `command`. A message's tag is a thread.
    MIGRANT       # The thread moves to the home of a word.
    CHILD         # The thread has been spawned at the destination.
    POSTED        # The thread writes or updates a word at the destination; see `post_remote`.
    ACK           # One of the thread's posted operations, or a Dma's burst, has been carried out.
    CHILD_ENDED   # One of the thread's children has ended.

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
    MOST_DEPARTURES = 256  # Merged migrations that may wait to leave a nodelet. Any further one takes an event.

cdef enum:  # Flags in the tag of a memory request. Without them, the tag is the thread that waits for the response.
    POSTED_TAG = 0x40000000  # The sender is elsewhere, and wants an ACK.
    BURST_TAG = 0x20000000   # The sender is a Dma. The tag holds the words to send back, above the JOB_BITS of its job.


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
DEPARTURE = struct_dtype((<Departure*>probe())[0], sizeof(Departure))
DEPARTURES = struct_dtype((<Departures*>probe())[0], sizeof(Departures))
REFUSED = struct_dtype((<Refused*>probe())[0], sizeof(Refused))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


@lru_cache
def shared_pipeline(depth, **cycle):
    """Returns a table that holds a Pipeline. Nodelets of one timing share it, so that it stays in the host's cache."""
    cdef Table table = Table("u1", sizeof(Pipeline))
    cdef Pipeline* pipeline = <Pipeline*>table.data
    cdef int instructions
    pipeline.cycle = cycle
    pipeline.depth = depth
    for instructions in range(SHORT_RUNS):
        pipeline.short_runs[instructions] = run_of(pipeline, instructions)
    return table


cdef class Engine(Component):
    """Runs the threads that are on one nodelet, and serves the operations on the words that it holds."""

    cdef Process process
    cdef Interpreter interpreter
    cdef const Pipeline* pipeline
    cdef Core* cores
    cdef Slots* slots
    cdef Ring ring
    cdef Counters* count
    cdef uint64_t* migrations_to
    cdef Doing* doings  # The process's table of threads' time. Once issued, an operation counts as AWAITING_MEMORY.
    cdef Fifo* backlogs  # For each channel, the requests that wait for its retry.
    cdef Pool refused
    cdef uint64_t* port_carry  # The remainder of the clock for the time that contexts hold the port.
    cdef Tick time_slice
    cdef uint32_t place, core_count, slot_count, context_interval, register_interval, max_posted
    cdef uint32_t channels, interleave
    cdef bint needs_origin  # Something behind a channel reads a request's pc or thread.
    cdef bint plain  # Every port leads straight to a Channel, which needs no packets.
    cdef PyObject* only_channel  # The Channel, if it is plain and has only one; and otherwise NULL.
    cdef bint merges
    cdef uint32_t few_threads, between  # See `can_run_ahead`.
    cdef Fabric fabric  # The network if messages may be merged, and otherwise None.
    cdef public Lookahead lookahead
    cdef uint32_t issue_event, resume_event, posted_served_event, launch_event  # The argument is a thread.
    cdef uint32_t access_event, arrival_event  # So is theirs.
    cdef uint32_t burst_served_event, departure_event
    cdef uint32_t nic  # The endpoint of a Dma, if there is one.
    cdef uint32_t costs[COST_CLASSES]
    cdef Table pipeline_table  # It owns `pipeline`.

    def __init__(
        self, EventQueue queue, *, place, cycle, cores, threads_per_core, pipeline_depth, time_slice,
        context_interval, register_interval, max_posted, channels, interleave, needs_origin, costs, endpoints,
        merges,
    ):
        Component.__init__(self, queue)
        self.place = place
        self.core_count = cores
        self.slot_count = cores * threads_per_core
        self.pipeline_table = shared_pipeline(pipeline_depth, **cycle)
        self.pipeline = <Pipeline*>self.pipeline_table.data
        self.time_slice = time_slice
        self.context_interval = context_interval
        self.register_interval = register_interval
        self.nic = endpoints - 1
        self.max_posted = max_posted
        self.channels = channels
        self.interleave = interleave
        self.needs_origin = needs_origin
        self.merges = merges
        self.few_threads = min(pipeline_depth * cores, self.slot_count) + 1 if merges else 0
        self.between = max((self.slot_count + 1) // 2 - <int>self.few_threads, 0) if merges else self.slot_count + 1
        self.costs = costs
        self.cores = <Core*>self.add_state("cores", CORE, cores)
        self.slots = <Slots*>self.add_state("slots", SLOTS, 1)
        self.ring.rows = min(1 << (int(self.slot_count) - 1).bit_length(), <int>MOST_DEPARTURES)
        self.ring.entries = <Departure*>self.add_state("departing", DEPARTURE, self.ring.rows)
        self.ring.used = <Departures*>self.add_state("departures", DEPARTURES, 1)
        self.backlogs = <Fifo*>self.add_state("backlogs", FIFO, channels)
        self.refused = self.add_pool("refused", REFUSED)
        self.port_carry = <uint64_t*>self.add_state("port_carry", "u8", 1)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.migrations_to = <uint64_t*>self.add_counters([("migrationsTo", "u8")], endpoints)

    def attach(self, Process process not None):
        """Gives the nodelet the program whose threads it runs."""
        self.process = process
        self.doings = process.doings
        self.interpreter = process.interpreter
        self.issue_event = self.add_handler("issue", on_issue, self.interpreter.threads)
        self.resume_event = self.add_handler("resume", on_resume, self.interpreter.threads)
        self.posted_served_event = self.add_handler("posted_served", on_posted_served, self.interpreter.threads)
        self.launch_event = self.add_handler("launch", on_launch, self.interpreter.threads)
        self.burst_served_event = self.add_handler("burst_served", on_burst_served, None)
        self.access_event = self.add_handler("access", on_access, self.interpreter.threads)
        self.arrival_event = self.add_handler("arrival", on_arrival, self.interpreter.threads)
        self.departure_event = self.add_handler("departure", on_departure, None)

    def bind(self, peers):
        Component.bind(self, peers)
        network, *memories = [component for component, _ in peers]
        # A subclass of either model may handle packets in its own way, so it must be sent them.
        self.plain = all(type(memory) is Channel for memory in memories)
        self.only_channel = peer_of(self, FIRST_CHANNEL) if self.plain and len(memories) == 1 else NULL
        self.fabric = network if self.merges and type(network) is Fabric else None

    def launch(self, uint32_t thread):
        """Starts a main thread on this nodelet, at the current tick."""
        thread_of(self.interpreter, thread).place = self.place
        shift(self.doings, NOWHERE, QUEUEING, now(self))
        schedule(self, now(self), self.launch_event, thread)

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return answered(self, packet.tag, done)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        return request_again(self, port, self.refused, self.backlogs + port - FIRST_CHANNEL)

    cdef int recv_message(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef uint32_t kind = packet.command & 0xFF
        cdef Thread* thread = thread_of(self.interpreter, packet.tag)
        if kind == MIGRANT:  # Its row is seldom in the host's cache, so the message says what `status` would.
            return seat_or_queue(self, packet.tag, thread, migrated=True, doing=MIGRATING)
        if kind == CHILD:
            return admit(self, packet.tag, thread, MIGRATING)
        if kind == POSTED:
            return serve_posted(self, packet)
        if kind >= READ_BURST:
            return serve_burst(self, packet)
        if kind == CHILD_ENDED:
            return child_ended(self, packet.tag, thread)
        thread.posted -= 1  # The message is an ACK.
        if thread.status == AWAITING_ACK:
            thread.status = READY
            trace(self, TRACE_OPERATION, packet.tag, 0, 0, 0)
            issue_operation(self, packet.tag, thread)
        return 0

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        """Looks up the word at a channel's address in the program's arrays."""
        cdef uint64_t array
        cdef uint64_t stripe = address // self.interleave
        cdef const Word* word
        address += (stripe * (self.channels - 1) + port - FIRST_CHANNEL) * self.interleave  # Undoes `route`.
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
        self.count.slotTicks += settle_slots(self.slots, &self.ring, now(self))


# Events.

cdef int on_issue(PyObject* self, uint32_t thread_id) except -1 nogil:
    """Issues a thread's operation, once the instructions before it have run."""
    trace(<Engine>self, TRACE_OPERATION, thread_id, 0, 0, 0)
    shift((<Engine>self).doings, RUNNING, AWAITING_MEMORY, now(<Engine>self))
    return issue_operation(<Engine>self, thread_id, thread_of((<Engine>self).interpreter, thread_id))


cdef int on_access(PyObject* self, uint32_t thread_id) except -1 nogil:
    """Does as `on_issue`, for an operation that is known to access a word of this nodelet."""
    trace(<Engine>self, TRACE_OPERATION, thread_id, 0, 0, 0)
    cdef Tick tick = now(<Engine>self)
    return access_word(<Engine>self, thread_id, thread_of((<Engine>self).interpreter, thread_id), tick, issues=tick)


cdef int on_arrival(PyObject* self, uint32_t thread_id) except -1 nogil:
    return arrive(<Engine>self, thread_id, thread_of((<Engine>self).interpreter, thread_id))


cdef int on_departure(PyObject* self, uint32_t core) except -1 nogil:
    """Frees the slot of a merged migration, for which another thread waits."""
    return pass_slot_on(<Engine>self, core)


cdef int on_resume(PyObject* self, uint32_t thread_id) except -1 nogil:
    """Lets a thread go on, once the memory has answered its operation."""
    cdef Thread* thread = thread_of((<Engine>self).interpreter, thread_id)
    if unlikely(thread.op >= Op.LOCK):
        return resume_synchronized(<Engine>self, thread_id, thread)
    return proceed(<Engine>self, thread_id, thread)


cdef int on_posted_served(PyObject* self, uint32_t thread_id) except -1 nogil:
    """Acknowledges a posted operation to the nodelet of its thread, once the memory has answered."""
    return send_signal(<Engine>self, ACK, thread_id, thread_of((<Engine>self).interpreter, thread_id).place)


cdef int on_burst_served(PyObject* self, uint32_t tag) except -1 nogil:
    """Answers a Dma's burst, with the words that it reads, once the memory has answered."""
    cdef uint32_t words = (tag & ~BURST_TAG) >> JOB_BITS
    cdef uint32_t job = tag & ((1 << JOB_BITS) - 1)
    cdef Packet packet = pack_message(MessagePacket(
        address=0, payload=0, min_send_ticks=0, tag=job, size=BURST_HEADER + WORD_BYTES * words, command=ACK,
        destination=(<Engine>self).nic,
    ))
    return post(<Engine>self, NET_PORT, &packet)


cdef int on_launch(PyObject* self, uint32_t thread_id) except -1 nogil:
    return admit(<Engine>self, thread_id, thread_of((<Engine>self).interpreter, thread_id), QUEUEING)


# Slots and the run queue.

cdef int admit(Engine self, uint32_t thread_id, Thread* thread, uint32_t doing) except -1 nogil:
    """Gives a slot to a thread that has arrived, been spawned or been woken, or queues it.

    `doing` is the activity to which the thread's time has been counted until now.
    """
    return seat_or_queue(self, thread_id, thread, thread.status == MIGRATED, doing)


cdef inline int seat_or_queue(
    Engine self, uint32_t thread_id, Thread* thread, bint migrated, uint32_t doing
) except -1 nogil:
    """Does the work of `admit`. A thread that has `migrated` issues its operation again, as one instruction."""
    if unlikely(not has_free_slot(self)):
        self.count.queued += 1
        shift(self.doings, doing, QUEUEING, now(self))
        push(self.interpreter.threads, &self.slots.run_queue, thread_id)
        return 0
    seat(self, thread, doing)
    cdef int instructions = 1 if migrated else self.interpreter.step(thread, self.costs)
    thread.status = READY
    return run_instructions(self, thread_id, thread, instructions)


cdef inline bint has_free_slot(Engine self) except -1 nogil:
    """Returns whether a thread can be seated. If not, every slot will be freed by an event."""
    # The choice of a core depends on who has left. With one core, that only matters once the slots seem full.
    if self.core_count > 1 or unlikely(self.slots.taken == self.slot_count):
        free_departed(self.slots, self.cores, &self.ring, now(self))
    if unlikely(self.slots.taken == self.slot_count):
        schedule_departures(self)
    return self.slots.taken < self.slot_count


cdef int schedule_departures(Engine self) except -1 nogil:
    """Frees the slot of each merged migration that has left, and gives each of the others an event."""
    cdef Departure departure
    while self.ring.used.count:
        departure = forget_oldest(self.slots, &self.ring, now(self))
        if departure.tick <= now(self):
            free_slot(self.slots, self.cores + departure.core, now(self))
        else:
            schedule(self, departure.tick, self.departure_event, departure.core)
    return 0


cdef inline void seat(Engine self, Thread* thread, uint32_t doing) noexcept nogil:
    """Gives a thread one of the free slots."""
    thread.core = take_slot(self.slots, self.cores, self.core_count, now(self))
    thread.since = now(self)
    shift(self.doings, doing, RUNNING, now(self))


cdef inline int vacate(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Takes its slot from a thread."""
    trace(self, TRACE_SLOT, thread_id, thread.since, now(self), 0)
    return pass_slot_on(self, thread.core)


cdef inline int pass_slot_on(Engine self, uint32_t core) except -1 nogil:
    """Frees a slot of a core, and gives it to the first thread of the run queue."""
    cdef uint32_t first
    free_slot(self.slots, self.cores + core, now(self))
    if unlikely(self.slots.run_queue.head != 0):
        first = pop(self.interpreter.threads, &self.slots.run_queue)
        admit(self, first, thread_of(self.interpreter, first), QUEUEING)
    return 0


cdef inline bint must_yield(Engine self, const Thread* thread, Tick tick) noexcept nogil:
    """Returns whether another thread waits for a slot, and this one's time slice is over at `tick`."""
    return self.slots.run_queue.head != 0 and tick - thread.since >= self.time_slice


cdef inline int proceed(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Runs a thread whose operation is complete, unless it must yield its slot."""
    if unlikely(must_yield(self, thread, now(self))):
        vacate(self, thread_id, thread)
        return admit(self, thread_id, thread, AWAITING_MEMORY)
    shift(self.doings, AWAITING_MEMORY, RUNNING, now(self))
    return run_instructions(self, thread_id, thread, self.interpreter.step(thread, self.costs))


cdef inline int run_instructions(
    Engine self, uint32_t thread_id, Thread* thread, uint32_t instructions
) except -1 nogil:
    """Books a core for the instructions up to a thread's next operation, and schedules that operation's issue."""
    if self.lookahead.mask:
        prefetch_set(self, thread)
    cdef Tick issues = later(now(self), book_core(self, thread, instructions, now(self)))
    return schedule(self, issues, self.issue_event, thread_id)


cdef inline Tick book_core(Engine self, const Thread* thread, uint32_t instructions, Tick tick) noexcept nogil:
    """Books a thread's core for some instructions at the current `tick`, and returns how long they take."""
    self.count.insts += instructions
    return issue_run(self.cores + thread.core, self.pipeline, instructions, tick)


cdef inline void prefetch_set(Engine self, const Thread* thread) noexcept nogil:
    """Has the host prefetch the cache's set for an operation that is about to be issued. It only saves host time."""
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint64_t set = (address_at_home(layout, thread.index) >> self.lookahead.shift) & self.lookahead.mask
    prefetch(<char*>self.lookahead.tables[0] + set * self.lookahead.strides[0])
    prefetch(<char*>self.lookahead.tables[1] + set * self.lookahead.strides[1])


cdef int park(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Takes its slot from a thread that waits for a lock, a barrier or its children."""
    thread.status = PARKED
    shift(self.doings, AWAITING_MEMORY, SYNCHRONIZING, now(self))
    return vacate(self, thread_id, thread)


# Merged events.

cdef inline int answered(Engine self, uint32_t tag, Tick done) except -1 nogil:
    """Goes on with whatever waits for a request that completes at the tick `done`."""
    if unlikely(tag & POSTED_TAG != 0):
        return answer_sender(self, tag & ~POSTED_TAG, done)
    cdef Thread* thread = thread_of(self.interpreter, tag)
    if thread.status == AHEAD:  # The answer is as much too early as the request was.
        thread.status = READY
        done = later(done, outlook_of(self.process, tag).issues - thread.since)
    if unlikely(thread.op >= Op.LOCK or not can_run_ahead(self, thread, done)):
        return schedule(self, done, self.resume_event, tag)
    will_resume(self.process, tag, done)
    return run_ahead(self, tag, thread, now(self), done, has_cache=self.lookahead.mask != 0)


cdef inline uint32_t staying(Engine self) noexcept nogil:
    """Returns the number of threads that have a slot, and no merged migration."""
    return self.slots.taken - self.ring.used.count


cdef inline bint can_run_ahead(Engine self, const Thread* thread, Tick resumes) noexcept nogil:
    """Returns whether the order in which threads reach the cores hardly matters, so that they may book them early.

    With few threads, the pipeline hides any wait for a core. With many, some resource is saturated, and sets the
    pace. In between, threads fall into patterns that depend on that order, and move the time by up to 3%.
    """
    return staying(self) - self.few_threads >= self.between and not unlikely(must_yield(self, thread, resumes))


cdef int answer_sender(Engine self, uint32_t tag, Tick done) except -1 nogil:
    """Has a Dma's burst, or a posted operation, answered from the tick `done`."""
    if tag & BURST_TAG:
        return schedule(self, done, self.burst_served_event, tag)
    if self.fabric is None:
        return schedule(self, done, self.posted_served_event, tag)
    cdef Packet packet = signal(ACK, tag, thread_of(self.interpreter, tag).place)
    self.fabric.send_merged(self.place, &packet, done, earliest=0)
    return 0


cdef inline int run_ahead(
    Engine self, uint32_t thread_id, Thread* thread, Tick tick, Tick resumes, bint has_cache
) except -1 nogil:
    """Runs a thread as from the tick `resumes`, and schedules the one event at which its next operation takes effect.

    That event is the operation's issue, unless the thread will migrate and nothing can hold it back.
    """
    cdef Tick issues = later(resumes, book_core(self, thread, step(self.interpreter, thread, self.costs), tick))
    if unlikely(thread.op > Op.FLUSH_WORD):
        return schedule(self, issues, self.issue_event, thread_id)
    cdef uint32_t home = home_of(self.interpreter.layouts + thread.array, thread.index, self.place)
    if home == self.place:
        if has_cache:
            prefetch_set(self, thread)
        return schedule(self, issues, self.access_event, thread_id)
    return depart_ahead(self, thread_id, thread, home, issues)


cdef int depart_ahead(Engine self, uint32_t thread_id, Thread* thread, uint32_t home, Tick issues) except -1 nogil:
    """Sends a thread to a remote word as from the tick `issues`, or else schedules its operation's issue for then."""
    if is_posted(thread) or not can_depart_ahead(self, thread):
        return schedule(self, issues, self.issue_event, thread_id)
    trace(self, TRACE_OPERATION, thread_id, 0, 0, 0)
    trace(self, TRACE_SLOT, thread_id, thread.since, issues, 0)
    add_departure(&self.ring, Departure(issues, thread.core))
    will_depart(self.process, thread_id, issues)
    return send_migrant(self, thread_id, thread, home, issues)


cdef inline bint can_depart_ahead(Engine self, const Thread* thread) noexcept nogil:
    """Returns whether a thread's migration needs no event here: it awaits no ACK, and slots are not scarce."""
    if unlikely(self.fabric is None or thread.posted != 0 or 2 * staying(self) > self.slot_count):
        return False
    if unlikely(self.ring.used.count == self.ring.rows):
        free_departed(self.slots, self.cores, &self.ring, now(self))
    return self.ring.used.count < self.ring.rows


cdef inline int arrive(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Takes in a thread whose route was booked at once. If there is a slot, its operation takes effect now."""
    count_arrival(<Fabric>peer_of(self, NET_PORT), context_bytes(thread), now(self) - thread.since)
    if unlikely(not self.merges or thread.op >= Op.LOCK or not has_free_slot(self)):
        return admit(self, thread_id, thread, MIGRATING)
    seat(self, thread, MIGRATING)
    thread.status = READY
    trace(self, TRACE_OPERATION, thread_id, 0, 0, 0)
    cdef Tick tick = now(self)
    return access_word(self, thread_id, thread, tick, issues=later(tick, book_core(self, thread, 1, tick)))


cdef inline PyObject* peer_of(Component component, uint32_t port) noexcept nogil:
    return (<Peer*>component.peers.data)[port].component


# Memory operations.

cdef inline int issue_operation(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Carries out a thread's operation here, or posts it or migrates the thread if its word is on another nodelet."""
    if unlikely(thread.op > Op.FLUSH_WORD):
        return issue_control(self, thread_id, thread)
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint32_t home = home_of(layout, thread.index, self.place)
    if home == self.place:
        return access_here(self, thread_id, thread)
    if is_posted(thread):
        return post_remote(self, thread_id, thread, home)
    return migrate(self, thread_id, thread, home)


cdef inline bint is_posted(const Thread* thread) noexcept nogil:
    """Returns whether a thread's operation, if its word is remote, goes there without the thread."""
    return thread.op == Op.STORE or thread.op == Op.UPDATE


cdef int access_here(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Does as `access_word`, for a thread that already counts as awaiting the memory."""
    shift(self.doings, AWAITING_MEMORY, RUNNING, now(self))
    return access_word(self, thread_id, thread, now(self), issues=now(self))


cdef inline int access_word(Engine self, uint32_t thread_id, Thread* thread, Tick tick, Tick issues) except -1 nogil:
    """Carries out a running thread's load, store, atomic, update or flush of a word of this nodelet.

    It takes effect at the current `tick`. By the thread's own clock, that is the tick `issues`.
    """
    if thread.op != Op.LOAD:
        return change_word(self, thread_id, thread, tick, issues)
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    frame_of(thread)[thread.result] = word_of(layout, thread.index, self.place)[0]
    self.count.loads += 1
    return use_memory(self, thread_id, thread, layout, Command.READ, READS, tick, issues)


cdef int change_word(Engine self, uint32_t thread_id, Thread* thread, Tick tick, Tick issues) except -1 nogil:
    """Does the work of `access_word` for any operation but a load."""
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef Word* word = word_of(layout, thread.index, self.place)
    cdef uint32_t command = Command.ATOMIC
    if unlikely(thread.op == Op.FLUSH_WORD):
        return await_memory(self, thread_id, thread, Command.FLUSH, READS, issues)
    if thread.op == Op.ATOMIC:
        exchange(self.interpreter, thread, word)
        self.count.atomics += 1
    else:
        command = apply_write(self, word, thread.op, thread.how, (<Word*>&thread.value)[0])
    return use_memory(self, thread_id, thread, layout, command, kind_of(thread.op, thread.how), tick, issues)


cdef inline int use_memory(
    Engine self, uint32_t thread_id, Thread* thread, const Layout* layout, uint32_t command, uint32_t kind, Tick tick,
    Tick issues,
) except -1 nogil:
    """Counts and times an operation that has taken effect, and lets its thread go on when the memory has answered."""
    cdef PyObject* channel = plain_channel(self, layout, thread.index)
    if channel == NULL:
        return await_memory(self, thread_id, thread, command, kind, issues)
    tally_operation(self.process, account_of(thread.phase, layout, kind), transfers_of(command))
    cdef Tick resumes = later(serve_word(<Channel>channel, command, tick), issues - tick)
    if unlikely(not can_run_ahead(self, thread, resumes)):
        will_issue(self.process, thread_id, issues)
        return schedule(self, resumes, self.resume_event, thread_id)
    will_issue_and_resume(self.process, thread_id, issues, resumes)
    return run_ahead(self, thread_id, thread, tick, resumes, has_cache=False)


cdef inline PyObject* plain_channel(Engine self, const Layout* layout, uint32_t index) noexcept nogil:
    """Returns the Channel that holds a word if it can serve the word without a packet, and otherwise NULL."""
    cdef PyObject* channel = self.only_channel
    cdef uint64_t address
    if channel == NULL:
        if not self.plain:
            return NULL
        address = address_at_home(layout, index)
        channel = peer_of(self, FIRST_CHANNEL + route(self, &address))
    return NULL if unlikely((<Channel>channel).traced != 0) else channel


cdef inline int await_memory(
    Engine self, uint32_t thread_id, Thread* thread, uint32_t command, uint32_t kind, Tick issues
) except -1 nogil:
    """Sends the request for an operation that its thread issues at the tick `issues`, now or later."""
    will_issue(self.process, thread_id, issues)
    thread.status = AHEAD if issues != now(self) else READY
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef int64_t account = 0 if command == Command.FLUSH else count_operation(self.process, thread.phase, layout, kind)
    return submit(self, word_request(command, address_at_home(layout, thread.index), thread_id, account))


cdef inline uint32_t apply_write(Engine self, Word* word, uint32_t op, uint32_t how, Word value) noexcept nogil:
    """Applies a STORE or an UPDATE to a word of this nodelet, and returns the Command that it takes."""
    modify(word, how, value)
    self.count.stores += op == Op.STORE
    self.count.updates += op == Op.UPDATE
    return Command.WRITE if op == Op.STORE else Command.ATOMIC


cdef int request_word(
    Engine self, uint32_t command, const Layout* layout, uint32_t index, uint32_t tag, uint32_t phase, uint32_t kind
) except -1 nogil:
    """Counts a posted or a synchronising operation on a word, and sends the memory its request."""
    cdef int64_t account = count_operation(self.process, phase, layout, kind)
    return submit(self, word_request(command, address_at_home(layout, index), tag, account))


cdef inline RequestPacket word_request(
    uint32_t command, uint64_t address, uint32_t tag, int64_t account
) noexcept nogil:
    return RequestPacket(address=address, account=account, pc=0, tag=tag, size=WORD_BYTES, command=command, thread=0)


cdef int serve_burst(Engine self, const Packet* packet) except -1 nogil:
    """Sends the memory the request for a Dma's burst."""
    cdef MessagePacket burst = as_message(packet)
    cdef bint writes = burst.command == WRITE_BURST
    cdef uint32_t words_back = 0 if writes else burst.payload // WORD_BYTES
    cdef uint32_t tag = POSTED_TAG | BURST_TAG | (words_back << JOB_BITS) | burst.tag
    cdef uint32_t command = Command.WRITE if writes else Command.READ
    return submit(self, RequestPacket(
        address=burst.address, account=0, pc=0, tag=tag, size=burst.payload, command=command, thread=0
    ))


cdef inline int submit(Engine self, RequestPacket request) except -1 nogil:
    """Offers a request to the channel that holds its address, and keeps it until the retry if it is refused."""
    if self.needs_origin:
        name_origin(self, &request)
    cdef uint32_t channel = route(self, &request.address)
    cdef Packet packet = pack_request(request)
    return request_or_keep(self, FIRST_CHANNEL + channel, &packet, self.refused, self.backlogs + channel)


cdef inline void name_origin(Engine self, RequestPacket* request) noexcept nogil:
    """Fills in a request's pc and thread. A posted write has left its pc behind, and a Dma's burst has neither."""
    cdef uint32_t thread_id = request.tag & ~POSTED_TAG
    request.pc = 0 if request.tag & POSTED_TAG else thread_of(self.interpreter, thread_id).pc
    request.thread = 0 if request.tag & BURST_TAG else family_of(self.process, thread_id).serial


cdef inline uint32_t route(Engine self, uint64_t* address) noexcept nogil:
    """Returns an address's channel, and changes the address to the channel's own, so that each sees no gaps."""
    if self.channels == 1:
        return 0
    cdef uint64_t stripe = address[0] // self.interleave
    address[0] -= (stripe - stripe // self.channels) * self.interleave
    return stripe % self.channels


cdef int post_remote(Engine self, uint32_t thread_id, Thread* thread, uint32_t home) except -1 nogil:
    """Sends a STORE or an UPDATE to its word's home, and lets the thread go on, unless it has too many unacknowledged.

    The message's `address` holds the array above the index. The bytes of its `command` are, from the lowest: POSTED,
    the Op, the Modify and the phase.
    """
    if thread.posted >= self.max_posted:
        thread.status = AWAITING_ACK
        return 0
    cdef uint64_t word = (<uint64_t>thread.array << 32) | thread.index
    cdef uint32_t command = POSTED | (thread.op << 8) | (thread.how << 16) | (<uint32_t>thread.phase << 24)
    cdef Packet packet = pack_message(MessagePacket(
        address=word, payload=thread.value, min_send_ticks=0, tag=thread_id, size=POSTED_BYTES, command=command,
        destination=home,
    ))
    thread.posted += 1
    self.count.posted += 1
    count_posted(self.process, thread.phase, POSTED_BYTES + ACK_BYTES)
    cdef Family* family = family_of(self.process, thread_id)
    if self.fabric is None:
        post(self, NET_PORT, &packet)
    else:  # Routes that are booked at once could let a write overtake the thread's earlier one.
        family.posted_until = self.fabric.send_merged(self.place, &packet, now(self), earliest=family.posted_until)
    return proceed(self, thread_id, thread)


cdef int serve_posted(Engine self, const Packet* packet) except -1 nogil:
    """Carries out the operation that `post_remote` has put in a message."""
    cdef MessagePacket message = as_message(packet)
    cdef uint32_t array = message.address >> 32
    cdef uint32_t index = <uint32_t>message.address
    cdef uint32_t op = (message.command >> 8) & 0xFF
    cdef uint32_t how = (message.command >> 16) & 0xFF
    cdef uint32_t phase = message.command >> 24
    cdef Word operand
    operand.i = message.payload
    cdef const Layout* layout = self.interpreter.layouts + array
    cdef uint32_t command = apply_write(self, word_of(layout, index, self.place), op, how, operand)
    cdef uint32_t kind = kind_of(op, how) + POSTED_KINDS
    return request_word(self, command, layout, index, message.tag | POSTED_TAG, phase, kind)


cdef inline int migrate(Engine self, uint32_t thread_id, Thread* thread, uint32_t home) except -1 nogil:
    """Sends a thread to the home of its operation's word, once its posted operations have been acknowledged."""
    if unlikely(thread.posted != 0):
        thread.status = AWAITING_ACK
        return 0
    cdef uint32_t core = thread.core
    cdef Tick seated = thread.since
    shift(self.doings, AWAITING_MEMORY, MIGRATING, now(self))
    send_migrant(self, thread_id, thread, home, now(self))
    trace(self, TRACE_SLOT, thread_id, seated, now(self), 0)
    return pass_slot_on(self, core)


cdef inline int send_migrant(Engine self, uint32_t thread_id, Thread* thread, uint32_t home, Tick start) except -1 nogil:
    """Counts a migration, and sends the thread. It leaves at `start`, which may lie ahead if messages are merged."""
    trace(self, TRACE_MIGRATION, thread_id, home, context_bytes(thread), 0)
    thread.status = MIGRATED
    self.count.migrations += 1
    self.count.migrationBytes += context_bytes(thread)
    self.migrations_to[home] += 1
    count_migration(self.process, thread)
    if self.fabric is None:
        return send_context(self, MIGRANT, thread_id, thread, home)
    cdef Tick port_ticks = pack_context(self, thread, home)
    cdef Tick arrival = later(start, book_route(self.fabric, self.place, home, context_bytes(thread), port_ticks))
    thread.since = start
    cdef PyObject* destination = peer_of(self.fabric, home)
    if self.lookahead.mask:
        prefetch_set(<Engine>destination, thread)
    return schedule(self, arrival, (<Engine>destination).arrival_event, thread_id)


cdef inline uint32_t context_bytes(Thread* thread) noexcept nogil:
    """Returns the size of the message that moves a thread: a header and its live registers."""
    return CONTEXT_HEADER + WORD_BYTES * thread.live


cdef inline Tick pack_context(Engine self, Thread* thread, uint32_t nodelet) noexcept nogil:
    """Counts a thread's context as sent to a nodelet, and returns the least time for which it occupies the port."""
    cdef uint64_t cycles = self.context_interval + <uint64_t>self.register_interval * thread.live
    thread.place = nodelet
    count_context(self.process, thread.phase, context_bytes(thread))
    return duration(&self.pipeline.cycle, cycles, self.port_carry)


cdef int send_context(Engine self, uint32_t kind, uint32_t thread_id, Thread* thread, uint32_t nodelet) except -1 nogil:
    """Sends a thread to another nodelet, link by link, as a MIGRANT or a CHILD."""
    cdef Packet packet = pack_message(MessagePacket(
        address=0, payload=0, min_send_ticks=pack_context(self, thread, nodelet), tag=thread_id,
        size=context_bytes(thread), command=kind, destination=nodelet,
    ))
    return post(self, NET_PORT, &packet)


cdef inline Packet signal(uint32_t kind, uint32_t thread_id, uint32_t nodelet) noexcept nogil:
    """Returns the message that takes an ACK or a CHILD_ENDED for a thread to another nodelet."""
    return pack_message(MessagePacket(
        address=0, payload=0, min_send_ticks=0, tag=thread_id, size=ACK_BYTES, command=kind, destination=nodelet
    ))


cdef int send_signal(Engine self, uint32_t kind, uint32_t thread_id, uint32_t nodelet) except -1 nogil:
    cdef Packet packet = signal(kind, thread_id, nodelet)
    return post(self, NET_PORT, &packet)


# Threads' lives and their synchronisation.

cdef int issue_control(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Carries out an operation that is not a plain access: one that synchronises, spawns, ends or reads the clock."""
    # Whatever can tell another thread, or the host, that this one has got this far waits for its writes.
    if thread.posted and thread.op not in (Op.COMPUTE, Op.CLOCK, Op.SYNC, Op.LOCK):
        thread.status = AWAITING_ACK
        return 0
    if thread.op in (Op.LOCK, Op.UNLOCK, Op.BARRIER):
        return synchronize(self, thread_id, thread)
    if thread.op in (Op.SPAWN, Op.SPAWN_AT):
        return spawn(self, thread_id)
    if thread.op == Op.END:
        return end_thread(self, thread_id, thread)
    if thread.op == Op.SYNC and family_of(self.process, thread_id).children:
        park(self, thread_id, thread)
        begin_join(self.process, thread_id, now(self))
        return 0
    if thread.op == Op.CLOCK:
        frame_of(thread)[thread.result].i = now(self)
    elif thread.op == Op.NOTIFY:
        self.process.notify(thread_id)
    return proceed(self, thread_id, thread)


cdef int synchronize(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Carries out a lock, an unlock or a barrier as an atomic at its word's home, to which the thread migrates."""
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint32_t home = home_of(layout, thread.index, self.place)
    if home != self.place:
        return migrate(self, thread_id, thread, home)
    self.process.synchronize(thread_id, word_of(layout, thread.index, self.place))
    self.count.atomics += 1
    return request_word(self, Command.ATOMIC, layout, thread.index, thread_id, thread.phase, INTEGER_ATOMICS)


cdef int resume_synchronized(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Wakes the threads that an unlock or a barrier has freed, and parks this thread if it is blocked."""
    cdef Fifo* wakes = &family_of(self.process, thread_id).wakes
    cdef uint32_t woken_id
    cdef Thread* woken
    while wakes.head:
        woken_id = pop(self.interpreter.threads, wakes)
        woken = thread_of(self.interpreter, woken_id)
        woken.blocked = False
        if woken.status == PARKED:  # Otherwise its own answer is still to come.
            admit(self, woken_id, woken, SYNCHRONIZING)
    return park(self, thread_id, thread) if thread.blocked else proceed(self, thread_id, thread)


cdef int spawn(Engine self, uint32_t parent_id) except -1 nogil:
    """Creates the child of a SPAWN or a SPAWN_AT, starts it here or sends it off, and lets the parent go on."""
    cdef uint32_t child_id = self.process.spawn(parent_id)
    cdef Thread* parent = thread_of(self.interpreter, parent_id)
    cdef Thread* child = thread_of(self.interpreter, child_id)
    child.place = self.place
    if parent.op == Op.SPAWN_AT:
        child.place = home_of(self.interpreter.layouts + parent.array, parent.index, self.place)
    self.count.spawns += 1
    if child.place == self.place:
        admit(self, child_id, child, NOWHERE)
    else:
        shift(self.doings, NOWHERE, MIGRATING, now(self))
        send_context(self, CHILD, child_id, child, child.place)
    return proceed(self, parent_id, parent)


cdef int end_thread(Engine self, uint32_t thread_id, Thread* thread) except -1 nogil:
    """Frees a thread that has ended, and tells its parent."""
    cdef uint32_t parent_id = family_of(self.process, thread_id).parent
    cdef Thread* parent = thread_of(self.interpreter, parent_id)
    shift(self.doings, AWAITING_MEMORY, NOWHERE, now(self))
    vacate(self, thread_id, thread)
    self.process.finish(thread_id)
    if parent_id == 0:  # It is a main thread.
        return 0
    if parent.place == self.place:
        return child_ended(self, parent_id, parent)
    return send_signal(self, CHILD_ENDED, parent_id, parent.place)


cdef int child_ended(Engine self, uint32_t thread_id, Thread* parent) except -1 nogil:
    """Tells a parent that one of its children has ended, and wakes it if it waits for that last child.

    The news went to where the parent was. If the parent has since stopped elsewhere to wait, the news follows it.
    """
    cdef Family* family = family_of(self.process, thread_id)
    cdef bint waiting = parent.status == PARKED and parent.op == Op.SYNC
    if waiting and parent.place != self.place:
        return send_signal(self, CHILD_ENDED, thread_id, parent.place)
    family.children -= 1
    if waiting and family.children == 0:
        end_join(self.process, thread_id, now(self))
        admit(self, thread_id, parent, SYNCHRONIZING)
    return 0
