"""Finds the tasks that a cycle of dependencies holds up."""

import numpy as np

from libc.stdint cimport int32_t, int64_t


def blocked(Py_ssize_t count, const int32_t[::1] tasks, const int32_t[::1] on):
    """Returns whether each of `count` tasks is in a cycle, or waits for one. tasks[n] waits for on[n].

    This is Kahn's topological sort. The tasks that it never reaches are the blocked ones.
    """
    unmet_waits = np.bincount(tasks, minlength=count)
    cdef int64_t[::1] unmet = unmet_waits
    # The waits on task t are waits_by_cause[first_wait[t]:first_wait[t + 1]].
    cdef int64_t[::1] waits_by_cause = np.argsort(on, kind="stable")
    cdef int64_t[::1] first_wait = np.append(0, np.cumsum(np.bincount(on, minlength=count)))

    # ready[head:tail] is the queue of tasks that wait for nothing more. Each task enters it at most once.
    ready_at_once = np.flatnonzero(unmet_waits == 0)
    cdef int64_t[::1] ready = np.pad(ready_at_once, (0, count - len(ready_at_once)))
    cdef Py_ssize_t head = 0
    cdef Py_ssize_t tail = len(ready_at_once)
    cdef Py_ssize_t task, position, follower
    while head < tail:
        task = ready[head]
        head += 1
        for position in range(first_wait[task], first_wait[task + 1]):
            follower = tasks[waits_by_cause[position]]
            unmet[follower] -= 1
            if unmet[follower] == 0:
                ready[tail] = follower
                tail += 1
    return unmet_waits > 0
