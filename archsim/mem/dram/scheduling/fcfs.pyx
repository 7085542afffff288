from archsim.mem.dram.scheduling.base import DramScheduler

from libc.stdint cimport uint32_t

from archsim.mem.dram.scheduling.picker cimport Candidate, Deadline, Picker


class FcfsScheduler(DramScheduler):
    """Serves bursts in the order of their arrival."""

    stateless = True

    def create(self, simulation):
        return Fcfs(self)


cdef class Fcfs(Picker):
    """The compiled half of FcfsScheduler."""

    cdef int pick(self, const Candidate* candidates, uint32_t count, Deadline deadline) except -1 nogil:
        cdef uint32_t position, oldest = 0
        for position in range(1, count):
            if candidates[position].age < candidates[oldest].age:
                oldest = position
        return oldest
