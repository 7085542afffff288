"""The base of compiled DRAM schedulers, and the bridge to those in Python. picker.pxd is the interface."""

from collections import namedtuple

from archsim.core.errors import ConfigError, excerpt

Burst = namedtuple("Burst", "age bank hit column_at")  # What `pick` gets a list of in Python, the oldest first.


cdef class Picker(Component):
    """The compiled half of a DramScheduler. A subclass defines `pick`."""

    def __init__(self, scheduler):
        Component.__init__(self, scheduler.simulation.queue)

    cdef int pick(self, const Candidate* candidates, uint32_t count, Deadline deadline) except -1 nogil:
        with gil:
            raise NotImplementedError(f"{type(self).__name__} defines no pick()")


cdef class ScriptedPicker(Picker):
    """Hands each choice to a DramScheduler that is written in Python."""

    cdef object scheduler

    def __init__(self, scheduler):
        Picker.__init__(self, scheduler)
        self.scheduler = scheduler

    cdef int pick(self, const Candidate* candidates, uint32_t count, Deadline deadline) except -1 nogil:
        with gil:
            bursts = [Burst(each.age, each.bank, each.hit, each.column_at) for each in candidates[:count]]
            chosen = self.scheduler.pick(sorted(bursts))
            if chosen not in bursts:
                raise ConfigError(f"{self.scheduler}: pick() must return one of its candidates, not {excerpt(chosen)}")
            return bursts.index(chosen)
