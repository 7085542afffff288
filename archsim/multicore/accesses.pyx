"""Loads read at their issue, and writes take effect once the core owns the line. accesses.pxd is the interface."""

import numpy as np

from libc.stdint cimport UINT64_MAX, int64_t

from archsim.core.bits cimport lowest_bit, prefetch
from archsim.core.component cimport Charge, Command, now, trace
from archsim.core.table cimport Table, give, pop, probe, push, struct_dtype, take
from archsim.core.timing cimport later
from archsim.mem.prefetch.predictor cimport Access, Candidate, Outcome, Predictor
from archsim.mem.tags cimport set_of
from archsim.multicore.caches cimport (
    LINE_BITS,
    MODIFIED,
    NO_SLOT,
    SHARED,
    TRACE_ACCESS,
    Demand,
    CoreCaches,
    end_prefetch,
    look_up,
    set_state,
    slot_of,
    state_of,
)
from archsim.multicore.protocol cimport Miss, miss_at, miss_of, service_link
from archsim.program.bytecode cimport Modify, Op, Word
from archsim.program.interpreter cimport frame_of
from archsim.program.layout cimport WORD_BYTES, Layout, home_of, modify, word_of
from archsim.program.process cimport (
    INTEGER_ATOMICS,
    READS,
    account_of,
    count_charge,
    count_operation,
    exchange,
    kind_of,
)

cdef enum:
    PAGE_WORDS = 512
    PAGE_LINE_BITS = 6  # A page has 2^6 lines.
    LINE_WORD_BITS = 3  # A line has 2^3 words.


# A load that has missed, and waits for its line.
cdef struct OpenLoad:
    uint32_t next
    uint32_t context
    uint32_t load    # Which of the LOADS it is.
    uint64_t number  # Its context's `issued` when it was issued.


CONTEXT = struct_dtype((<Context*>probe())[0], sizeof(Context))
OPEN_LOAD = struct_dtype((<OpenLoad*>probe())[0], sizeof(OpenLoad))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Accesses(Protocol):
    """Adds to the protocol the cores' loads and stores, which overlap as far as their dependences allow."""

    def __init__(self, *parts, threads_per_core, mshrs, window, l1_latency, l2_latency, atomic_latency, **protocol):
        Protocol.__init__(self, *parts, **protocol)
        self.threads_per_core = threads_per_core
        self.mshrs = mshrs
        self.window = window
        self.l1_latency = l1_latency
        self.l2_latency = l2_latency
        self.atomic_latency = atomic_latency
        self.contexts = <Context*>self.add_state("contexts", CONTEXT, self.core_count * threads_per_core)
        self.core_of = <uint32_t*>self.scratch(sizeof(uint32_t) * self.core_count * threads_per_core)
        for context in range(self.core_count * threads_per_core):
            self.core_of[context] = context // threads_per_core
        self.loads = self.add_pool("loads", OPEN_LOAD)
        self.count = <Counters*>self.add_counters(COUNTERS, self.core_count)

    def attach(self, Process process not None):
        """Gives the multicore the program whose threads it runs, and lays out the program's arrays.

        Arrays lie one after the other, each from a new page, and so does each copy of a replicated array.
        """
        self.process = process
        self.interpreter = process.interpreter
        cdef Table steps = Table(np.uint32, 2 * len(self.interpreter.program.source) + 2)
        steps.array[2:] = np.ravel(self.interpreter.program.dependences)  # A thread's pc is one past its operation.
        self.kept.append(steps)
        self.steps = <Step*>steps.data
        self.mappings = <Mapping*>self.scratch(sizeof(Mapping) * len(self.interpreter.arrays))
        cdef Mapping original
        base = PAGE_WORDS
        for number, array in enumerate(self.interpreter.arrays):
            if array.original is not None:  # Its index already counts the words of the earlier copies.
                original = self.mappings[self.interpreter.layouts[number].original]
                self.mappings[number] = Mapping(original.base, original.copy - len(array.original))
                continue
            words = (len(array) // PAGE_WORDS + 1) * PAGE_WORDS
            self.mappings[number] = Mapping(base, words if array.replicated else 0)
            base += words * (len(array.places) if array.replicated else 1)
        self.add_directory(base >> LINE_WORD_BITS)

    cdef int access(self, uint32_t context_id, Thread* thread, Tick issues) except -1 nogil:
        # The C compiler makes a copy for each constant, and the one for loads is much the shorter.
        if thread.op == Op.LOAD:
            return access_word(self, context_id, thread, Op.LOAD, issues)
        return access_word(self, context_id, thread, thread.op, issues)

    cdef void prefetch_operation(self, uint32_t context, const Thread* thread) noexcept nogil:
        cdef CoreCaches* core = self.cores + self.core_of[context]
        cdef uint64_t line = (self.mappings[thread.array].base + thread.index) >> LINE_WORD_BITS
        prefetch(core.l1.tags.words + set_of(&core.l1.tags, line) * core.l1.tags.ways)
        prefetch(core.l2.tags.words + set_of(&core.l2.tags, line) * core.l2.tags.ways)
        prefetch_beyond_l1(self, core, line)

    cdef int retry_context(self, uint32_t context) except -1 nogil:
        return 0

    cdef int filled(self, const Miss* miss, uint32_t slot) except -1 nogil:
        """Completes the loads that waited for a line, and lets the core's stalled contexts try again."""
        cdef CoreCaches* core = self.cores + miss.demand.core
        cdef Miss ended = miss[0]
        cdef OpenLoad load
        cdef Context* context
        cdef uint32_t context_id
        if ended.prefetch:
            core.usage[slot].prefetched = True
            core.prefetches.pfInFlight -= 1
            core.prefetches.pfResidentUnused += 1
        core.usage[slot].touched |= ended.demand.word
        if ended.loads.head and slot_of(&core.l1, ended.demand.line) == NO_SLOT:
            self.fill_l1(ended.demand.core, ended.demand.line, slot)
        while ended.loads.head:
            load = (<OpenLoad*>self.loads.data)[ended.loads.head]
            give(self.loads, pop(self.loads, &ended.loads))
            context = self.contexts + load.context
            context.open &= ~(1ULL << (context.issued - load.number))
            if context.latest[load.load] == load.number:
                context.ready[load.load] = now(self)
        cdef uint32_t first_context = ended.demand.core * self.threads_per_core
        for context_id in range(first_context, first_context + self.threads_per_core):
            if self.contexts[context_id].stalled:
                self.retry_context(context_id)
        return 0

    cdef void missed_socket(self, const Demand* demand) noexcept nogil:
        self.traffic.lastLevelMisses += demand.word != 0
        count_charge(self.process, demand.account, Charge(misses=demand.word != 0, transfers=0, bytes=0))

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        count_charge(self.process, account, what)


cdef inline void prefetch_beyond_l1(Accesses self, const CoreCaches* core, uint64_t line) noexcept nogil:
    """Has the host fetch, all at once, what an access that misses the L1 would read one after the other."""
    cdef uint64_t first = set_of(&core.l2.tags, line) * core.l2.tags.ways
    prefetch(core.l2.ranks + 8 * first)
    prefetch(core.usage + first)
    prefetch(self.directory + line * self.socket_count)


cdef inline int access_word(
    Accesses self, uint32_t context_id, Thread* thread, uint32_t op, Tick issues
) except -1 nogil:
    """Does the work of `access`. `op` is the thread's operation."""
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint32_t place = home_of(layout, thread.index, thread.place)
    cdef Mapping mapping = self.mappings[thread.array]
    cdef uint64_t address = mapping.base + mapping.copy * (place - layout.first) + thread.index
    cdef Demand demand = Demand(
        line=address >> LINE_WORD_BITS, account=0, core=self.core_of[context_id], home=0,
        word=1 << (address % (1 << LINE_WORD_BITS)), writes=op != Op.LOAD,
    )
    cdef int result
    if op == Op.FLUSH_WORD:
        self.flush(demand.line)
    else:
        result = find_line(self, context_id, thread, op, demand, place, issues)
        if result != CARRIED_OUT:
            return result
        take_effect(self, thread, op, layout, word_of(layout, thread.index, place), context_id)
    # The thread's place follows where it would have migrated, since the place selects a replicated array's copy.
    if op != Op.STORE and op != Op.UPDATE:
        thread.place = place
    return CARRIED_OUT


cdef inline uint32_t kind_of_access(uint32_t op, uint32_t how) noexcept nogil:
    """Returns the kind of account to which an operation is charged."""
    if op == Op.LOAD:
        return READS
    return INTEGER_ATOMICS if op >= Op.LOCK else kind_of(op, how)


cdef inline int find_line(
    Accesses self, uint32_t context_id, Thread* thread, uint32_t op, Demand demand, uint32_t place, Tick issues
) except -1 nogil:
    """Looks an operation's line up in the core's caches, and returns CARRIED_OUT if the operation can take effect.

    A load that misses takes effect, and stays open until its line comes. A write must wait until the core owns the
    line.
    """
    cdef CoreCaches* core = self.cores + demand.core
    cdef Context* context = self.contexts + context_id
    cdef int64_t slot = look_up(&core.l1, demand.line)
    cdef bint in_l1 = slot != NO_SLOT
    cdef bint first_use
    cdef uint32_t load_row
    cdef uint32_t miss_row = 0
    cdef uint32_t load = self.steps[thread.pc].load
    if in_l1:
        slot = core.below[slot]
    else:
        prefetch_beyond_l1(self, core, demand.line)
        slot = look_up(&core.l2, demand.line)
    if slot == NO_SLOT or (demand.writes and state_of(&core.l2, slot) == SHARED):
        miss_row = join_or_begin_miss(self, thread, demand, place, issues)
        if demand.writes or not miss_row:
            return NEEDS_LINE
    elif issues > now(self) and service_link(self, demand.line)[0]:
        return TOO_EARLY
    else:
        core.usage[slot].touched |= demand.word
        if demand.writes:
            core.usage[slot].written |= demand.word
            set_state(&core.l2, slot, MODIFIED)
        if not in_l1:
            first_use = core.usage[slot].prefetched
            end_prefetch(core, slot, True)
            self.fill_l1(demand.core, demand.line, slot)
            self.count[demand.core].l1Misses += 1
            predict(self, thread, demand, place, Outcome.FIRST_USE if first_use else Outcome.HIT, issues)
        trace(self, TRACE_ACCESS, demand.core, demand.line, demand.writes, 0)
    context.issued += 1
    context.open = (context.open << 1) | (miss_row != 0)
    if miss_row:
        load_row = take(self.loads)
        (<OpenLoad*>self.loads.data)[load_row] = OpenLoad(next=0, context=context_id, load=load, number=context.issued)
        push(self.loads, &miss_at(self, miss_row).loads, load_row)
        context.ready[load] = UINT64_MAX
        context.latest[load] = context.issued
    elif op == Op.LOAD or op == Op.ATOMIC:
        context.ready[load] = later(issues, self.l1_latency if in_l1 else self.l2_latency)
        context.drained = max(context.drained, context.ready[load])
        context.latest[load] = context.issued
    return CARRIED_OUT


cdef inline int join_or_begin_miss(
    Accesses self, Thread* thread, Demand demand, uint32_t place, Tick issues
) except -1 nogil:
    """Returns the core's miss of the demand's line, which may be new, or 0 if the core has no MSHR free."""
    cdef uint32_t row = miss_of(self, demand.core, demand.line)
    if row:
        miss_at(self, row).demand.word |= demand.word
        if miss_at(self, row).prefetch:
            miss_at(self, row).prefetch = False
            self.cores[demand.core].prefetches.pfInFlight -= 1
            self.cores[demand.core].prefetches.pfUseful += 1
            self.cores[demand.core].prefetches.pfLate += 1
            predict(self, thread, demand, place, Outcome.FIRST_USE, issues)
    elif self.outstanding[demand.core].count < self.mshrs:
        set_home_and_account(self, thread, &demand, place)
        row = self.begin_miss(&demand, later(issues, self.l2_latency))
        self.count[demand.core].l2Misses += 1
        self.count[demand.core].l1Misses += not demand.writes  # A write is counted when it tries again.
        predict(self, thread, demand, place, Outcome.MISS, issues)
    return row


cdef inline void set_home_and_account(
    Accesses self, const Thread* thread, Demand* demand, uint32_t place
) noexcept nogil:
    """Fills in the socket whose memory holds a demand's line, and the account that pays for it.

    A page is with the core that has its first word. Blocks that are smaller than pages are dealt page by page.
    """
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint32_t page = thread.index // PAGE_WORDS
    if not layout.replicated:
        place = home_of(layout, page * (layout.block if layout.block < PAGE_WORDS else PAGE_WORDS), 0)
    demand.home = self.cores[place].socket
    demand.account = account_of(thread.phase, layout, kind_of_access(thread.op, thread.how))


cdef inline int predict(
    Accesses self, const Thread* thread, Demand demand, uint32_t place, Outcome outcome, Tick issues
) except -1 nogil:
    """Shows a demand to the core's prefetcher, and starts a miss for each line that it names.

    A prefetch is dropped if it leaves the demand's page or cannot start at once.
    """
    cdef CoreCaches* core = self.cores + demand.core
    if core.predictor == NULL:
        return 0
    cdef uint64_t address = (demand.line << LINE_BITS) | (lowest_bit(demand.word) * WORD_BYTES)
    cdef uint32_t command = Command.WRITE if demand.writes else Command.READ
    cdef Access access = Access(address=address, pc=thread.pc, thread=0, piece=0, command=command, outcome=outcome)
    cdef Demand ahead = Demand(line=0, account=0, core=demand.core, home=0, word=0, writes=False)
    core.prefetches.demandMisses += outcome == Outcome.MISS
    (<Predictor>core.predictor).demanded = address
    (<Predictor>core.predictor).observe(&access)
    while (<Predictor>core.predictor).waiting.length:
        ahead.line = next_candidate(<Predictor>core.predictor) >> LINE_BITS
        if (
            (ahead.line ^ demand.line) >> PAGE_LINE_BITS  # It is in another page.
            or self.outstanding[demand.core].count >= self.mshrs
            or self.is_held_or_contended(demand.core, ahead.line)
            or miss_of(self, demand.core, ahead.line)
        ):
            core.prefetches.pfDropped += 1
            continue
        set_home_and_account(self, thread, &ahead, place)
        self.begin_miss(&ahead, later(issues, self.l2_latency))
        core.prefetches.pfIssued += 1
        core.prefetches.pfInFlight += 1
    return 0


cdef inline uint64_t next_candidate(Predictor predictor) noexcept nogil:
    """Takes the oldest candidate off the prefetcher's queue, and returns its address."""
    cdef uint64_t address = (<Candidate*>predictor.candidates.data)[predictor.waiting.candidates.head].address
    predictor.identify()
    return address


cdef inline int take_effect(
    Accesses self, Thread* thread, uint32_t op, const Layout* layout, Word* word, uint32_t context_id
) except -1 nogil:
    """Counts a thread's operation, and applies it to its word in the functional memory."""
    cdef Counters* count = self.count + self.core_of[context_id]
    count_operation(self.process, thread.phase, layout, kind_of_access(op, thread.how))
    count.loads += op == Op.LOAD
    count.stores += op == Op.STORE
    count.atomics += op > Op.STORE
    if op == Op.LOAD:
        frame_of(thread)[thread.result] = word[0]
    elif op == Op.ATOMIC:
        count.failedCompareAndSwaps += thread.how == Modify.COMPARE_AND_SET and word.i != thread.value
        exchange(self.interpreter, thread, word)
    elif op >= Op.LOCK:
        self.process.synchronize(self.contexts[context_id].thread, word)
    else:
        modify(word, thread.how, (<Word*>&thread.value)[0])
    return 0
