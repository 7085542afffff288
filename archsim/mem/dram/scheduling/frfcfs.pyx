from archsim.mem.dram.scheduling.base import DramScheduler

from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from archsim.core.timing cimport Tick
from archsim.mem.dram.scheduling.picker cimport Candidate, Deadline, Picker


class FrfcfsScheduler(DramScheduler):
    """Ranks bursts as gem5's policy of this name does, by how well each keeps the data bus busy, and then by age."""

    stateless = True

    def create(self, simulation):
        return Frfcfs(self)


cdef enum Tier:  # The best comes first.
    HIT_IN_TIME       # Its row is open, and it leaves no gap on the bus.
    MISS_IN_TIME      # Its row can be opened so soon that it leaves no gap.
    ACTIVATE_IN_TIME  # Its row can be opened in time, but a change of rank or of bank group leaves a gap.
    LATE_HIT
    LATE_MISS


cdef class Frfcfs(Picker):
    """The compiled half of FrfcfsScheduler."""

    cdef int pick(self, const Candidate* candidates, uint32_t count, Deadline deadline) except -1 nogil:
        cdef uint32_t position, best = 0
        cdef Tier tier, best_tier = LATE_MISS
        cdef Tick opens, best_opens = UINT64_MAX
        cdef uint64_t age, best_age = UINT64_MAX
        for position in range(count):
            tier = tier_of(candidates + position, deadline)
            if tier > best_tier:
                continue
            opens = 0 if tier == MISS_IN_TIME else candidates[position].activate_at  # If none is in time, the earliest.
            age = candidates[position].age
            if tier < best_tier or opens < best_opens or (opens == best_opens and age < best_age):
                best = position
                best_tier = tier
                best_opens = opens
                best_age = age
        return best


cdef inline Tier tier_of(const Candidate* candidate, Deadline deadline) noexcept nogil:
    if candidate.column_at <= deadline.column_at:
        return HIT_IN_TIME if candidate.hit else MISS_IN_TIME
    if candidate.hit:
        return LATE_HIT
    return ACTIVATE_IN_TIME if candidate.activate_at <= deadline.activate_at else LATE_MISS
