"""Seeded random streams. Unlike numpy's, their values do not depend on a library's version."""

import hashlib

import numpy as np

from libc.stdint cimport int64_t


def stream_seed(seed, name):
    """Returns the first state of the stream called `name` in a run seeded with `seed`."""
    return int.from_bytes(hashlib.blake2b(f"{seed}:{name}".encode(), digest_size=8).digest(), "little")


def permutation(uint64_t stream, Py_ssize_t count):
    """Returns the numbers from 0 to count - 1 in a random order, by Fisher and Yates's shuffle."""
    result = np.arange(count, dtype=np.int64)
    cdef int64_t[::1] order = result
    cdef Py_ssize_t last, other
    for last in range(count - 1, 0, -1):
        other = random_below(&stream, last + 1)
        order[last], order[other] = order[other], order[last]
    return result


def words(uint64_t stream, Py_ssize_t count):
    """Returns the first `count` 64-bit values of a stream."""
    result = np.empty(count, np.uint64)
    cdef uint64_t[::1] values = result
    cdef Py_ssize_t n
    for n in range(count):
        values[n] = random_bits(&stream)
    return result


def fractions(uint64_t stream, Py_ssize_t count):
    """Returns `count` numbers that are uniform in [0, 1), each from one value of a stream."""
    result = np.empty(count, np.float64)
    cdef double[::1] values = result
    cdef Py_ssize_t n
    for n in range(count):
        values[n] = random_fraction(&stream)
    return result
