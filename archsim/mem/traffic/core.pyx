"""The timing of a TracePlayer with a `core_window`.

Instructions start in order, and retire in order. Each takes one *slot*, which is a cycle over the core's width, and a
load also waits for its answer. An instruction cannot start until the one `window` places before it has retired.

So instruction i starts at `i slots + lag`, where the lag is all the time that the core has stalled so far. Only a load
can raise the lag, and the instructions between two accesses therefore need no events. tests/mem/test_core.py compares
this with a core that steps through every instruction.
"""

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport Command, now
from archsim.core.table cimport Fifo, Pool, give, pop, probe, push, struct_dtype, take
from archsim.core.timing cimport Tick
from archsim.mem.commands cimport WRITE_BACK
from archsim.mem.traffic.feeder cimport Feeder
from archsim.mem.traffic.requester cimport Progress, first_offered, has_record, offer, pass_record, sleep_until


# A load that may still be in the window.
cdef struct Load:
    uint32_t next
    uint32_t answered
    uint64_t instruction
    Tick done  # When it was answered.


cdef struct Pipeline:
    Fifo loads
    Tick lag            # Instruction i starts at i slots + lag, for the instructions up to the next access.
    Tick retire_lag     # The loads so far let instruction i retire at (i + 1) slots + retire_lag, at the earliest.
    uint64_t begun      # The instructions up to and with the last access that was sent.
    uint64_t limit      # The instructions that can start without another access: those before the next one, or all.
    uint64_t counted    # The instructions that `settle` has counted.
    Tick counted_to     # The tick up to which it has counted the core's time.
    uint64_t finished   # The last instruction has retired.


cdef struct CoreCounters:
    uint64_t traceInsts
    uint64_t coreTicks  # The time until the last instruction has retired.


LOAD = struct_dtype((<Load*>probe())[0], sizeof(Load))
PIPELINE = struct_dtype((<Pipeline*>probe())[0], sizeof(Pipeline))
CORE_COUNTERS = struct_dtype((<CoreCounters*>probe())[0], sizeof(CoreCounters))


cdef class Core(Feeder):
    """Sends each access when its instruction starts. A record's time is its instruction's number, and `unit` a slot.

    Its host also has `instructions_read()`.
    """

    cdef Pool loads
    cdef Pipeline* pipeline
    cdef CoreCounters* core_count
    cdef uint64_t window
    cdef bint marks_write_backs  # Whether an instruction's second access is a write-back, and goes out as one.

    def __init__(self, *arguments, window, marks_write_backs, **settings):
        Feeder.__init__(self, *arguments, **settings)
        self.window = window
        self.marks_write_backs = marks_write_backs
        self.loads = self.add_pool("loads", LOAD)
        self.pipeline = <Pipeline*>self.add_state("pipeline", PIPELINE, 1)
        self.core_count = <CoreCounters*>self.add_counters(CORE_COUNTERS, 1)

    cdef int feed(self) except -1 nogil:
        cdef Progress* progress = self.progress
        while not (progress.blocked or progress.asleep):
            if unlikely(not progress.warm) and progress.sent == self.warmup:
                if not (retire(self, self.pipeline.begun) and self.end_warmup()):
                    break
                self.pipeline.lag = now(self) - self.tick_of(self.pipeline.begun, 0)
            if unlikely(progress.sent == self.most) or not has_record(self):
                return finish(self)
            if not send_next(self):
                break
        return 0

    cdef int completed(self, uint64_t note) except -1 nogil:
        """Takes the row of a Load as the note, or 0 for a store."""
        cdef Load* load = <Load*>self.loads.data + note
        if note:
            load.answered = True
            load.done = now(self)
            stall(&self.pipeline.retire_lag, now(self), self.tick_of(load.instruction + 1, 0))
        return self.feed()

    cdef void settle(self) noexcept nogil:
        cdef Pipeline* pipeline = self.pipeline
        Feeder.settle(self)
        if pipeline.finished:
            return
        cdef uint64_t passed = max(pipeline.counted, instructions_passed(self))
        self.core_count.traceInsts += passed - pipeline.counted
        self.core_count.coreTicks += now(self) - pipeline.counted_to
        pipeline.counted = passed
        pipeline.counted_to = now(self)


cdef inline void stall(Tick* lag, Tick tick, Tick without_lag) noexcept nogil:
    """Raises a lag so far that what was due at `without_lag` happens no sooner than `tick`."""
    if tick > without_lag:
        lag[0] = max(lag[0], tick - without_lag)


cdef inline int make_room(Core self, uint64_t instruction) except -1 nogil:
    """Retires the loads that must leave the window before an instruction starts. Returns False if one is unanswered."""
    cdef Pipeline* pipeline = self.pipeline
    cdef const Load* load
    pipeline.limit = instruction
    while pipeline.loads.head:
        load = <Load*>self.loads.data + pipeline.loads.head
        if instruction - load.instruction < self.window:
            break
        if not load.answered:
            return False
        stall(&pipeline.lag, load.done, self.tick_of(load.instruction + self.window, 0))
        give(self.loads, pop(self.loads, &pipeline.loads))
    return True


cdef inline int send_next(Core self) except -1 nogil:
    """Sends the next access if its instruction can start and a slot is free. Returns whether it did."""
    cdef Pipeline* pipeline = self.pipeline
    cdef uint64_t instruction = self.next_record.time
    if not make_room(self, instruction):
        return False
    cdef Tick due = self.tick_of(instruction, pipeline.lag)
    if due > now(self):
        sleep_until(self, due)
        return False
    if self.progress.in_flight >= self.outstanding:
        return False
    cdef uint32_t row = 0 if self.next_record.kind & 1 else take(self.loads)  # The odd Kinds write.
    self.write_command = WRITE_BACK if self.marks_write_backs and instruction < pipeline.begun else Command.WRITE
    if not offer(self, self.next_record, due, first_offered(self), row):
        if row:
            give(self.loads, row)
        return False
    if row:
        (<Load*>self.loads.data)[row] = Load(0, answered=False, instruction=instruction, done=0)
        push(self.loads, &pipeline.loads, row)
    pipeline.lag += now(self) - due
    pipeline.begun = instruction + 1
    pass_record(self)
    return True


cdef int retire(Core self, uint64_t instructions) except -1 nogil:
    """Returns whether this many instructions have retired. If not, `feed` will be called again."""
    cdef Pipeline* pipeline = self.pipeline
    if not make_room(self, instructions) or first_unanswered(self) != NULL:
        return False
    cdef Tick retires = self.tick_of(instructions, max(pipeline.lag, pipeline.retire_lag))
    if retires > now(self):
        sleep_until(self, retires)
        return False
    self.core_count.traceInsts += instructions - pipeline.counted
    pipeline.counted = instructions
    return True


cdef int finish(Core self) except -1 nogil:
    """Retires the last instructions, which may follow the last access, and then ends."""
    cdef uint64_t instructions = self.pipeline.begun
    if not self.pipeline.finished:
        if self.progress.sent != self.most:
            with gil:
                instructions = max(instructions, self.host.instructions_read())
        if not retire(self, instructions):
            return 0
        self.settle()
        self.pipeline.finished = True
    return self.end_if_done()


cdef const Load* first_unanswered(Core self) noexcept nogil:
    cdef const Load* loads = <Load*>self.loads.data
    cdef uint32_t row = self.pipeline.loads.head
    while row and loads[row].answered:
        row = loads[row].next
    return loads + row if row else NULL


cdef uint64_t instructions_passed(Core self) noexcept nogil:
    """Returns how many instructions have had their slots by now. Up to a window of them have yet to retire."""
    cdef const Load* blocking = first_unanswered(self)
    cdef double slot_ticks = self.unit.whole + self.unit.fraction / 18446744073709551616.0
    cdef double slots = (now(self) - min(now(self), self.pipeline.lag)) / slot_ticks
    cdef uint64_t limit = self.pipeline.limit
    if blocking != NULL:
        limit = min(limit, blocking.instruction + self.window)
    return limit if slots >= limit else <uint64_t>slots
