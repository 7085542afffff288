"""Finds the tasks that a cycle of dependencies holds up."""

import numpy as np

from libc.stdint cimport int32_t, int64_t


def blocked(Py_ssize_t count, const int32_t[::1] tasks, const int32_t[::1] on):
    """Whether each task is in a cycle, or waits for one. tasks[n] waits for on[n]."""
    left = np.bincount(tasks, minlength=count)
    cdef int64_t[::1] missing = left, order = np.argsort(on, kind="stable")
    cdef int64_t[::1] first = np.append(0, np.cumsum(np.bincount(on, minlength=count)))
    cdef int64_t[::1] free = np.resize(np.append(np.flatnonzero(left == 0), 0), count + 1)
    cdef Py_ssize_t wait, task, head = 0, tail = np.count_nonzero(left == 0)
    while head < tail:
        for wait in range(first[free[head]], first[free[head] + 1]):
            task = tasks[order[wait]]
            missing[task] -= 1
            free[tail] = task
            tail += missing[task] == 0
        head += 1
    return left > 0
