"""The timing of a TrafficGen.

It makes one request at a time. The next is due one period after the last was, or as soon as the last has been sent if
that is later. So a generator that is held back drops the requests that it could not make, and never bursts to catch up.
A request's latency counts from when it was due, and so includes its wait for a slot or for the port.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport now, schedule
from archsim.core.events cimport EventQueue
from archsim.core.random cimport random_below, random_fraction
from archsim.core.table cimport probe, struct_dtype
from archsim.core.timing cimport Rate, Tick, duration, later
from archsim.formats.memtrace.record cimport Kind, Record
from archsim.mem.traffic.requester cimport Requester, has_record, offer, pass_record


cpdef enum Pattern:
    IDLE
    LINEAR
    RANDOM
    TRACE


# What the generator does for a while. phase.py describes the fields.
cdef struct Phase:
    Pattern pattern
    Tick ticks
    uint64_t requests
    uint64_t first, span, size, stride, run
    double read_share
    Rate period
    Tick spread
    bint waits_first
    bint closed_loop


cdef struct Pace:
    uint64_t phases  # Those begun since the last `begin`.
    Tick ends_at     # The end of the present phase, or UINT64_MAX if it ends with its last request.
    Tick from_tick   # The next request is due one period after this; in a trace, this is the trace's time 0.
    Tick due         # When `request` was due.
    Tick wakes_at    # The tick of the `due` event that counts. Any other is stale.
    uint64_t made    # The present phase's requests so far.
    uint64_t offset  # Of a linear phase's next address, from `first`.
    uint64_t in_run  # The bytes of the present run that it has covered.
    uint64_t carry
    uint64_t random
    Record request
    uint32_t has_request
    uint32_t running  # It has a phase.


cdef struct Delays:
    uint64_t retryTicks
    uint64_t lostTicks


DELAYS = struct_dtype((<Delays*>probe())[0], sizeof(Delays))
PACE = struct_dtype((<Pace*>probe())[0], sizeof(Pace))


cdef class Pacer(Requester):
    """Makes requests phase by phase.

    Its host also has `enter_phase(number)`, which returns a Phase or None, `open_trace()` and `ends_with_its_phases`.
    """

    cdef Phase phase
    cdef Pace* pace
    cdef Delays* delays
    cdef uint64_t pc
    cdef bint elastic
    cdef uint32_t due_event

    def __init__(self, EventQueue queue, host, *, random, pc, elastic, **limits):
        Requester.__init__(self, queue, host, **limits)
        self.pc = pc
        self.elastic = elastic
        self.pace = <Pace*>self.add_state("pace", PACE, 1)
        self.pace.random = random
        self.delays = <Delays*>self.add_counters(DELAYS, 1)
        self.due_event = self.add_handler("due", on_due, None)

    def begin(self):
        """Goes to the host's first phase, at the current tick."""
        self.pace.phases = 0
        self.pace.running = True
        self.pace.has_request = False
        self.pace.ends_at = now(self)
        self.phase.pattern = Pattern.IDLE
        self.phase.closed_loop = False
        wake_at(self, now(self))

    def resume(self, Phase phase):
        """Gives a restored generator its present phase again."""
        take_up(self, phase)

    @property
    def phases(self):
        """The phases that it has begun."""
        return self.pace.phases

    @property
    def running(self):
        """Whether it has a phase, or is about to begin the first."""
        return bool(self.pace.running)

    cdef int feed(self) except -1 nogil:
        cdef Pace* pace = self.pace
        while pace.running and not self.progress.blocked:
            if self.phase.closed_loop and self.progress.in_flight >= self.outstanding:
                return 0
            if not pace.has_request and not make_request(self):
                if now(self) < pace.ends_at < UINT64_MAX:
                    return wake_at(self, pace.ends_at)
                next_phase(self)
            elif self.progress.in_flight >= self.outstanding:
                return 0
            elif pace.due > now(self):
                return wake_at(self, pace.due)
            elif offer(self, &pace.request, pace.due, pace.due, 0):
                note_sent(self)
        if not (pace.running or self.progress.blocked or self.progress.asleep):
            with gil:
                if self.host.ends_with_its_phases:
                    self.end_if_done()
        return 0


cdef inline int wake_at(Pacer self, Tick tick) except -1 nogil:
    if self.pace.wakes_at == tick and tick > now(self):
        return 0
    self.pace.wakes_at = tick
    return schedule(self, tick, self.due_event, 0)


cdef int on_due(PyObject* owner, uint32_t _) except -1 nogil:
    return (<Pacer>owner).feed() if (<Pacer>owner).pace.wakes_at == now(<Pacer>owner) else 0


# Phases.

cdef int next_phase(Pacer self) except -1 nogil:
    cdef Pace* pace = self.pace
    with gil:
        phase = self.host.enter_phase(pace.phases)
        pace.running = phase is not None
        if phase is None:
            return 0
        pace.phases += 1
        self.progress.position = 0
        take_up(self, phase)
    pace.ends_at = later(now(self), self.phase.ticks) if self.phase.ticks else UINT64_MAX
    pace.from_tick = now(self)
    pace.made = pace.offset = pace.in_run = pace.carry = 0
    return 0


cdef int take_up(Pacer self, Phase phase) except -1:
    self.phase = phase
    self.loaded = 0
    self.next_record = self.batch_end = NULL
    self.batches = self.host.open_trace() if phase.pattern == Pattern.TRACE else None
    return 0


# Requests.

cdef inline int make_request(Pacer self) except -1 nogil:
    """Makes the phase's next request, and returns True, unless the phase has no more."""
    cdef Pace* pace = self.pace
    cdef Tick due
    if self.phase.pattern == Pattern.IDLE or pace.made >= self.phase.requests:
        return False
    if unlikely(self.phase.pattern == Pattern.TRACE):
        if not copy_record(self, &due):
            return False
    else:
        due = later(pace.from_tick, next_period(self)) if pace.made or self.phase.waits_first else pace.from_tick
        make_access(self)
        if due < now(self) and not self.phase.closed_loop:
            self.delays.lostTicks += now(self) - due
    pace.due = max(due, now(self))
    pace.has_request = pace.due < pace.ends_at
    pace.made = pace.made + 1 if pace.has_request else UINT64_MAX
    return pace.has_request


cdef inline Tick next_period(Pacer self) noexcept nogil:
    cdef Tick period = duration(&self.phase.period, 1, &self.pace.carry)
    return later(period, random_below(&self.pace.random, self.phase.spread + 1)) if self.phase.spread else period


cdef inline void make_access(Pacer self) noexcept nogil:
    cdef const Phase* phase = &self.phase
    cdef Pace* pace = self.pace
    cdef uint64_t offset = pace.offset
    if phase.pattern == Pattern.RANDOM:
        offset = random_below(&pace.random, (phase.span - phase.size) // phase.stride + 1) * phase.stride
    else:
        step_on(phase, pace)
    cdef bint reads = phase.read_share >= 1 or random_fraction(&pace.random) < phase.read_share
    pace.request = Record(phase.first + offset, 0, self.pc, phase.size, Kind.LOAD if reads else Kind.STORE)


cdef inline void step_on(const Phase* phase, Pace* pace) noexcept nogil:
    """Moves a linear phase on by one request: within its run, to its next run, or back to its first address."""
    cdef uint64_t step = phase.size
    pace.in_run += phase.size
    if pace.in_run >= phase.run:
        step = phase.stride - (pace.in_run - phase.size)
        pace.in_run = 0
    if step > phase.span - phase.size - pace.offset:
        pace.offset = pace.in_run = 0
    else:
        pace.offset += step


cdef int copy_record(Pacer self, Tick* due) except -1 nogil:
    """Takes the trace's next access, and its tick. Returns False if the trace has ended."""
    cdef uint64_t carry = 0
    while has_record(self):
        self.pace.request = self.next_record[0]
        pass_record(self)
        if self.pace.request.kind != Kind.NO_DATA:
            self.pace.request.address += self.phase.first
            due[0] = later(self.pace.from_tick, duration(&self.phase.period, self.pace.request.time, &carry))
            return True
        self.count.numSkipped += 1
    return False


cdef inline void note_sent(Pacer self) noexcept nogil:
    cdef Pace* pace = self.pace
    cdef Tick held = now(self) - pace.due
    pace.has_request = False
    self.delays.retryTicks += held
    if self.phase.pattern != Pattern.TRACE:
        pace.from_tick = pace.due
    if self.elastic:
        pace.from_tick += held
