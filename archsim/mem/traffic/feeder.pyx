"""The timing of a TracePlayer. feeder.pxd is the interface."""

from libc.stdint cimport UINT64_MAX

from archsim.core.bits cimport unlikely
from archsim.core.component cimport now
from archsim.core.events cimport EventQueue
from archsim.core.timing cimport duration, later
from archsim.formats.memtrace.record cimport Kind, Record
from archsim.mem.traffic.requester cimport Progress, first_offered, has_record, offer, pass_record, sleep_until


cdef class Feeder(Requester):
    """Sends the records of a trace as requests. Its host also has `warmed_up()` and `too_late(request)`."""

    def __init__(self, EventQueue queue, host, batches, *, unit, warmup, most, fetches, **limits):
        Requester.__init__(self, queue, host, **limits)
        self.batches = batches
        self.unit = unit
        self.warmup = warmup
        self.most = most
        self.fetches = fetches

    def start(self):
        self.progress.warm = self.warmup == 0
        Requester.start(self)

    @property
    def warm(self):
        """Whether the warm-up is over."""
        return bool(self.progress.warm)

    cdef int feed(self) except -1 nogil:
        cdef Progress* progress = self.progress
        cdef Tick due
        while progress.in_flight < self.outstanding and not (progress.blocked or progress.asleep):
            if unlikely(not progress.warm) and progress.sent == self.warmup and not self.end_warmup():
                break
            if unlikely(progress.sent == self.most) or not has_record(self):
                return self.end_if_done()
            if is_skipped(self, self.next_record):
                self.count.numSkipped += 1
            else:
                due = Feeder.tick_of(self, self.next_record.time, 0)
                if due > now(self):
                    return sleep_until(self, due)
                if not offer(self, self.next_record, due, first_offered(self), 0):
                    break
            pass_record(self)
        return 0

    cdef Tick tick_of(self, uint64_t time, Tick start) except? 1 nogil:
        cdef uint64_t carry = 0
        cdef Tick tick = later(start, duration(&self.unit, time, &carry))
        if unlikely(tick == UINT64_MAX):
            with gil:
                self.host.too_late(self.progress.sent + 1)
        return tick

    cdef int end_warmup(self) except -1 nogil:
        if not self.all_done():
            return False
        self.progress.warm = True
        with gil:
            self.host.warmed_up()
        return True


cdef inline bint is_skipped(Feeder self, const Record* record) noexcept nogil:
    """Returns whether a record moves no data, or is an instruction fetch while those are not replayed."""
    return unlikely(record.kind >= Kind.FETCH) and (record.kind == Kind.NO_DATA or not self.fetches)
