"""PipeDream's cost of a stage, and the search for a chain of stages that all keep within a bound.

A stage runs from one cut to a later one, on `replicas` workers from `first` on. A state of the search is a cut
and the number of workers before it. Byte counts are doubles, which are exact up to 2**53.
"""

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, ceil
from libc.stdint cimport INT32_MAX, int32_t, uint64_t

cdef double ROUNDING = 1 - 1e-12  # Keeps an estimate from below under the true value.


cdef struct Totals:  # The fields of a Cut.
    double seconds
    double parameters
    double activations
    double sent


@cython.final
cdef class Planner:
    cdef Totals[::1] totals
    cdef const uint64_t[:, ::1] members
    cdef int32_t[::1] solid  # How many of a cut's first words are all ones.
    cdef int32_t[::1] extent  # From which word on they are all zeros.
    cdef int32_t[::1] fewest, most  # The replicas that a stage may have, by its first worker.
    cdef int workers, host_size, microbatches
    cdef double inner_bandwidth, sync_bandwidth, activation_bandwidth, capacity, traffic
    cdef bint stashing, every_cut
    cdef public bint charges_first  # For what the first stage sends, which PipeDream's formula leaves out.

    cdef double bound
    cdef int step  # What a stage adds to a score: 1 if stages are counted, else 0.
    cdef int32_t[:, ::1] score  # By cut and workers used: 0 if out of reach, else the highest from 1 at the start.
    cdef int32_t[::1] earliest, latest, top  # By cut: the range of workers that reach it, and its highest score.
    cdef int32_t[::1] lowest  # For the cut in hand: the lowest score with this many workers or more.

    def __init__(self, cuts, platform, rules, fewest, most, double traffic):
        words = (cuts[len(cuts) - 1].members.bit_length() + 63) // 64
        packed = b"".join([cut.members.to_bytes(8 * words, "little") for cut in cuts])
        self.members = np.frombuffer(packed, np.uint64).reshape(len(cuts), words)
        self.solid = np.array([((cut.members ^ cut.members + 1).bit_length() - 1) // 64 for cut in cuts], np.int32)
        self.extent = np.array([(cut.members.bit_length() + 63) // 64 for cut in cuts], np.int32)
        self.totals = np.array([cut[1:] for cut in cuts], "f8, f8, f8, f8")
        self.fewest, self.most = np.array(fewest, np.int32), np.array(most, np.int32)
        self.workers, self.host_size = platform.workers, min(platform.host_size, platform.workers)
        self.inner_bandwidth, self.sync_bandwidth = platform.inner_bandwidth, platform.sync_bandwidth
        self.activation_bandwidth, self.capacity = platform.activation_bandwidth, platform.memory
        self.stashing, self.microbatches, self.every_cut = rules.stashing, rules.microbatches or 0, rules.given_stages
        self.traffic = traffic
        self.earliest, self.latest, self.top = np.zeros((3, len(cuts)), np.int32)
        self.lowest = np.zeros(self.workers + 2, np.int32)

    cpdef double seconds(self, Py_ssize_t start, Py_ssize_t end, int first, int replicas) noexcept:
        """A stage's time for each minibatch."""
        cdef Totals* a = &self.totals[start]
        cdef Totals* b = &self.totals[end]
        cdef int offset = first % self.host_size
        cdef bint one_host = offset + replicas <= self.host_size
        cdef double sync = self.inner_bandwidth if one_host else self.sync_bandwidth
        cdef double syncing = self.traffic * (replicas - 1) * (b.parameters - a.parameters) / (replicas * sync)
        cdef double busy = b.seconds - a.seconds + syncing
        if start == 0 and not self.charges_first:
            return busy / replicas
        cdef double inward = self.inner_bandwidth if one_host and offset else self.activation_bandwidth
        cdef double outward = self.inner_bandwidth if offset + replicas < self.host_size else self.activation_bandwidth
        return max(busy, 2 * a.sent / inward, 2 * b.sent / outward) / replicas

    cpdef double memory(self, Py_ssize_t start, Py_ssize_t end, int first, int replicas) noexcept:
        """The peak bytes of one of a stage's workers."""
        cdef double weights = self.totals[end].parameters - self.totals[start].parameters
        cdef double held = self.totals[end].activations - self.totals[start].activations + self.totals[start].sent
        if self.microbatches:
            return 2 * weights + ceil(held * ((self.microbatches - 1) // replicas + 1) / self.microbatches)
        cdef int in_flight = (self.workers - first - 1) // replicas + 1
        return weights * (in_flight if self.stashing else 1) + weights + in_flight * held

    def within(self, double bound, bint most_stages):
        """The stages of a plan in which none takes longer than `bound`, or None."""
        cdef Py_ssize_t end, count = self.totals.shape[0]
        self.bound, self.step = max(bound, 1e-300), most_stages
        self.score = np.zeros((count, self.workers + 1), np.int32)
        self.score[0, 0] = self.top[0] = 1
        for end in range(1, count):
            PyErr_CheckSignals()
            self.reach(end)
        return self.trace_back() if self.score[count - 1, self.workers] else None

    cdef inline bint fits(self, Py_ssize_t start, Py_ssize_t end, int first, int replicas) noexcept:
        return self.seconds(start, end, first, replicas) <= self.bound and (
            self.capacity == INFINITY or self.memory(start, end, first, replicas) <= self.capacity
        )

    cdef inline bint precedes(self, Py_ssize_t start, Py_ssize_t end) noexcept:
        cdef Py_ssize_t word
        for word in range(self.solid[end], self.extent[start]):
            if self.members[start, word] & ~self.members[end, word]:
                return False
        return True

    cdef int least_replicas(self, double seconds, double parameters) noexcept:
        """An estimate from below, by iterating r = (C + traffic * (1 - 1/r) * W/B) / bound."""
        cdef double syncing, replicas = seconds / self.bound * ROUNDING
        cdef int _round
        if replicas <= 1:
            return 1
        replicas = max(replicas, 2.0)
        for _round in range(3):
            syncing = self.traffic * parameters * (1 - 1 / replicas)
            if replicas > self.host_size:
                syncing /= self.sync_bandwidth
            else:
                syncing /= max(self.sync_bandwidth, self.inner_bandwidth)
            replicas = max(replicas, ceil((seconds + syncing) / self.bound * ROUNDING))
        return <int>min(replicas, self.workers + 1.0)

    cdef void reach(self, Py_ssize_t end) noexcept:
        """Scores a cut's states, given those of all earlier cuts."""
        cdef Py_ssize_t start, whole = self.totals.shape[0] - 1
        cdef Totals* here = &self.totals[end]
        cdef double seconds = INFINITY, parameters = INFINITY
        cdef double rest = max(1.0, ceil((self.totals[whole].seconds - here.seconds) / self.bound * ROUNDING))
        cdef int used, least = 1, limit = self.workers - (0 if end == whole else <int>min(rest, self.workers))
        for used in range(self.workers + 2):
            self.lowest[used] = 0 if used <= limit else INT32_MAX
        for start in range(end - 1, end - 2 if self.every_cut else -1, -1):
            if not self.top[start] or self.lowest[self.earliest[start] + 1] >= self.top[start] + self.step:
                continue
            if not self.precedes(start, end):
                continue
            # Neighbours often differ only in layers that cost nothing.
            if self.totals[start].seconds != seconds or self.totals[start].parameters != parameters:
                seconds, parameters = self.totals[start].seconds, self.totals[start].parameters
                least = self.least_replicas(here.seconds - seconds, here.parameters - parameters)
            if 2 * (here.parameters - parameters) <= self.capacity:
                self.add_stage(start, end, least, limit)
        self.top[end] = 0
        for used in range(limit + 1):
            if self.score[end, used]:
                if not self.top[end]:
                    self.earliest[end] = used
                self.latest[end], self.top[end] = used, max(self.top[end], self.score[end, used])

    cdef inline void add_stage(self, Py_ssize_t start, Py_ssize_t end, int least, int limit) noexcept:
        """Tries a stage on every range of at least `least` workers that ends by `limit`."""
        cdef int32_t* scores = &self.score[end, 0]
        cdef int first, replicas, low, high, room, score, best = 0
        for first in range(self.earliest[start], min(self.latest[start], limit - least) + 1):
            if self.lowest[first + least] >= self.top[start] + self.step:
                break
            score = self.score[start, first] + self.step
            if score == self.step or score <= self.lowest[first + least] or (score <= best and least > self.host_size):
                continue
            low, high = max(least, self.fewest[first]), min(self.most[first], limit - first)
            room = self.host_size - first % self.host_size
            for replicas in range(low, min(high, room) + 1):
                if scores[first + replicas] < score and self.fits(start, end, first, replicas):
                    self.improve(scores, first + replicas, first + replicas, score)
            # A stage that spans hosts ends no later for starting earlier, so a later start needs a higher score.
            low = max(low, room + 1)
            if score > best and low <= high:
                if high == limit - first:
                    best = score
                if self.lowest[first + low] < score and self.fits(start, end, first, high):
                    self.improve(scores, first + self.narrowest(start, end, first, low, high), first + high, score)

    cdef inline int narrowest(self, Py_ssize_t start, Py_ssize_t end, int first, int low, int high) noexcept:
        """Bisects: across hosts, more replicas never take more time or memory. `high` of them fit."""
        cdef int middle = low  # It is most often the answer.
        while low < high:
            if self.fits(start, end, first, middle):
                high = middle
            else:
                low = middle + 1
            middle = (low + high) // 2
        return high

    cdef inline void improve(self, int32_t* scores, int low, int high, int score) noexcept:
        cdef int used, lowest
        if self.lowest[low] >= score:
            return
        for used in range(high, -1, -1):
            if used >= low:
                scores[used] = max(scores[used], score)
            lowest = min(scores[used], self.lowest[used + 1])
            if used < low and lowest == self.lowest[used]:
                break
            self.lowest[used] = lowest

    cdef list trace_back(self):
        """Of the stages that lead to a state with its score, takes the one that receives least."""
        cdef Py_ssize_t start, end = self.totals.shape[0] - 1
        cdef int first, used = self.workers
        cdef double received
        stages = []
        while end:
            PyErr_CheckSignals()
            received = INFINITY
            for start in range(end - 1 if self.every_cut else 0, end):
                if not self.top[start] or self.totals[start].sent >= received or not self.precedes(start, end):
                    continue
                for first in range(self.earliest[start], min(self.latest[start] + 1, used)):
                    if (
                        self.score[start, first]
                        and self.score[start, first] + self.step >= self.score[end, used]
                        and self.fewest[first] <= used - first <= self.most[first]
                        and self.fits(start, end, first, used - first)
                    ):
                        stage, received = (start, end, first, used - first), self.totals[start].sent
                        break
            stages.append(stage)
            end, used = stage[0], stage[2]
        return stages[::-1]
