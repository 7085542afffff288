"""The timing of a Nodelet.

In the general case, a thread with a slot alternates between two events. At *resume* the interpreter runs it to its
next operation, and a core is booked for those instructions. At *issue* that operation takes effect here, is posted, or
makes the thread migrate, to be issued again at the word's home.

A nodelet that *merges* events needs only the one at which an operation takes effect. As soon as the memory says when
it will answer, the thread *runs ahead*: it is resumed, and sent on its way if its next operation is remote. Every
resource is booked at the current tick, while the thread keeps a clock of its own, which lies ahead. Whatever depends on
other threads keeps its events: a control operation and what soon follows it, the end of a time slice, and a wait for a
slot.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport Command, MessagePacket, Packet, now, pack_message, post, schedule, trace
from archsim.core.table cimport Fifo, pop, push
from archsim.core.timing cimport Tick, later
from archsim.mem.channel cimport Channel, serve_word
from archsim.mem.requests cimport transfers_of
from archsim.net.message.fabric cimport Fabric, count_arrival, may_book_early
from archsim.nodelet.cores cimport (
    Departure,
    add_departure,
    forget_oldest,
    free_departed,
    free_slot,
    issue_run,
    take_slot,
)
from archsim.nodelet.direct cimport BURST_HEADER, JOB_BITS, READ_BURST
from archsim.nodelet.messages cimport (
    ACK,
    CHILD,
    CHILD_ENDED,
    MIGRANT,
    POSTED,
    answer_sender,
    context_bytes,
    merges_route,
    send_context,
    send_migrant,
    send_posted,
    send_signal,
)
from archsim.nodelet.parts cimport (
    AHEAD,
    AWAITING_ACK,
    BURST_TAG,
    MIGRATED,
    NET_PORT,
    PARKED,
    POSTED_TAG,
    READY,
    TRACE_OPERATION,
    TRACE_SLOT,
    Parts,
    peer_of,
)
from archsim.nodelet.words cimport (
    apply_write,
    plain_channel,
    prefetch_set,
    request_word,
    serve_burst,
    serve_posted,
    submit,
    word_request,
)
from archsim.program.bytecode cimport Modify, Op, Word
from archsim.program.doings cimport shift
from archsim.program.interpreter cimport Thread, frame_of, thread_of
from archsim.program.layout cimport WORD_BYTES, Layout, address_at_home, home_of, word_of
from archsim.program.process cimport (
    AWAITING_MEMORY,
    INTEGER_ATOMICS,
    MIGRATING,
    NOWHERE,
    QUEUEING,
    READS,
    RUNNING,
    SYNCHRONIZING,
    Family,
    Process,
    account_of,
    begin_join,
    count_operation,
    end_join,
    exchange,
    family_of,
    kind_of,
    outlook_of,
    tally_operation,
    will_depart,
    will_issue,
    will_issue_and_resume,
    will_resume,
)
from archsim.program.steps cimport step

cdef enum:
    # A thread's `in_step` counts down from here. After so many operations, threads that set out together have spread.
    OPERATIONS_IN_STEP = 128
    # A new thread's `in_step` starts here, because a wave of short threads is over before it has spread.
    OPERATIONS_AFTER_SPAWN = 16


cdef class Engine(Parts):
    """Runs the threads that are on one nodelet, and serves the operations on the words that it holds."""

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

    def launch(self, uint32_t thread):
        """Starts a main thread on this nodelet, at the current tick."""
        thread_of(self.interpreter, thread).place = self.place
        shift(self.doings, NOWHERE, QUEUEING, now(self))
        schedule(self, now(self), self.launch_event, thread)

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return answered(self, packet.tag, done)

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
    if thread.in_step:
        thread.in_step -= 1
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
    cdef Tick tick = now(self)
    if thread.status == AHEAD:  # The answer is as much too early as the request was.
        thread.status = READY
        tick = max(tick, after_reissue(self, thread))
        done = later(done, outlook_of(self.process, tag).issues - thread.since)
    if unlikely(thread.op >= Op.LOCK or not can_run_ahead(self, tag, thread, done)):
        return schedule(self, done, self.resume_event, tag)
    will_resume(self.process, tag, done)
    return run_ahead(self, tag, thread, tick, done, has_cache=self.lookahead.mask != 0)


cdef inline Tick after_reissue(Engine self, const Thread* thread) noexcept nogil:
    """Returns the end of the cycle that a migrant booked as it arrived. Its next run must not wait for that cycle."""
    cdef Tick longest_cycle = self.pipeline.short_runs[1].issuing.whole + 1
    return min(thread.since + longest_cycle, self.cores[thread.core].issue.free)


cdef inline void fall_into_step(Thread* thread) noexcept nogil:
    """Notes that a thread synchronises with others, so that its next operations keep their own events.

    Threads leave a lock or a barrier in single file, and their waits for each other then do not average out.
    """
    thread.in_step = OPERATIONS_IN_STEP


cdef inline uint32_t staying(Engine self) noexcept nogil:
    """Returns the number of threads that have a slot, and no merged migration."""
    return self.slots.taken - self.ring.used.count


cdef inline bint can_run_ahead(Engine self, uint32_t thread_id, const Thread* thread, Tick resumes) noexcept nogil:
    """Returns whether the order in which threads reach the cores hardly matters, so that they may book them early.

    With many threads, some resource is saturated, and sets the pace. With few, the pipeline hides any wait for a core.
    In between, threads fall into patterns that depend on that order, and move the time by up to 3%. Threads that never
    migrate keep in step for longer, and do so as soon as they share a core.
    """
    if unlikely(thread.in_step != 0 or must_yield(self, thread, resumes)):
        return False
    cdef uint32_t threads = staying(self)
    if threads >= self.many_threads:
        return True
    cdef bint has_migrated = outlook_of(self.process, thread_id).departs != 0
    return threads < self.few_threads[has_migrated]


cdef inline int run_ahead(
    Engine self, uint32_t thread_id, Thread* thread, Tick tick, Tick resumes, bint has_cache
) except -1 nogil:
    """Runs a thread as from the tick `resumes`, and schedules the one event at which its next operation takes effect.

    That event is the operation's issue, unless the thread will migrate and nothing can hold it back. The core is
    booked at `tick`, which is the current one, or `after_reissue`.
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
    if is_posted(thread) or unlikely(is_swap(thread)) or not can_depart_ahead(self, thread):
        return schedule(self, issues, self.issue_event, thread_id)
    if unlikely(not may_book_early(self.fabric, self.place, home, issues - now(self))):
        return schedule(self, issues, self.issue_event, thread_id)
    trace(self, TRACE_OPERATION, thread_id, 0, 0, 0)
    trace(self, TRACE_SLOT, thread_id, thread.since, issues, 0)
    add_departure(&self.ring, Departure(issues, thread.core))
    will_depart(self.process, thread_id, issues)
    return send_migrant(self, thread_id, thread, home, issues)


cdef inline bint can_depart_ahead(Engine self, const Thread* thread) noexcept nogil:
    """Returns whether a thread's migration needs no event here: it awaits no ACK, and slots are not scarce."""
    if unlikely(not merges_route(self, thread) or thread.posted != 0 or staying(self) > self.ample_slots):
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
    if is_swap(thread):
        fall_into_step(thread)
    return migrate(self, thread_id, thread, home)


cdef inline bint is_posted(const Thread* thread) noexcept nogil:
    """Returns whether a thread's operation, if its word is remote, goes there without the thread."""
    return thread.op == Op.STORE or thread.op == Op.UPDATE


cdef inline bint is_swap(const Thread* thread) noexcept nogil:
    """Returns whether a thread's operation is a swap or a compare-and-swap, with which a kernel makes its own locks."""
    return (thread.op == Op.ATOMIC) & (thread.how <= Modify.COMPARE_AND_SET)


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
        if is_swap(thread):
            fall_into_step(thread)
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
    if unlikely(not can_run_ahead(self, thread_id, thread, resumes)):
        will_issue(self.process, thread_id, issues)
        return schedule(self, resumes, self.resume_event, thread_id)
    will_issue_and_resume(self.process, thread_id, issues, resumes)
    if issues != tick:
        tick = after_reissue(self, thread)
    return run_ahead(self, thread_id, thread, tick, resumes, has_cache=False)


cdef inline int await_memory(
    Engine self, uint32_t thread_id, Thread* thread, uint32_t command, uint32_t kind, Tick issues
) except -1 nogil:
    """Sends the request for an operation that its thread issues at the tick `issues`, now or later."""
    will_issue(self.process, thread_id, issues)
    thread.status = AHEAD if issues != now(self) else READY
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef int64_t account = 0 if command == Command.FLUSH else count_operation(self.process, thread.phase, layout, kind)
    return submit(self, word_request(command, address_at_home(layout, thread.index), thread_id, account))


cdef int post_remote(Engine self, uint32_t thread_id, Thread* thread, uint32_t home) except -1 nogil:
    """Posts a STORE or an UPDATE, and lets the thread go on, unless it must first have an acknowledgement."""
    if thread.posted >= self.max_posted:
        thread.status = AWAITING_ACK
        return 0
    send_posted(self, thread_id, thread, home)
    return proceed(self, thread_id, thread)


cdef inline int migrate(Engine self, uint32_t thread_id, Thread* thread, uint32_t home) except -1 nogil:
    """Sends a thread to the home of its operation's word, once its posted operations have been acknowledged."""
    if unlikely(thread.posted != 0):
        thread.status = AWAITING_ACK
        return 0
    cdef uint32_t core = thread.core
    cdef Tick seated = thread.since
    shift(self.doings, AWAITING_MEMORY, RUNNING, now(self))
    will_depart(self.process, thread_id, now(self))
    send_migrant(self, thread_id, thread, home, now(self))
    trace(self, TRACE_SLOT, thread_id, seated, now(self), 0)
    return pass_slot_on(self, core)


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
    fall_into_step(thread)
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
    child.in_step = OPERATIONS_AFTER_SPAWN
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
