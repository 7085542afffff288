"""The inner loops of the synthetic data sets."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport pow, sqrt
from libc.stdint cimport int32_t, uint64_t

from archsim.core.random cimport random_bits, random_fraction


cdef inline double gaussian(uint64_t* stream) noexcept:
    """Close to normal, and never 0: a sum of four uniform numbers. It needs no libm, whose last bits vary."""
    cdef uint64_t bits = random_bits(stream)
    cdef double total = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48)
    return (total - 131069.5) / 65536 * sqrt(3)


def gaussians(uint64_t stream, Py_ssize_t count):
    result = np.empty(count)
    cdef double[::1] values = result
    cdef Py_ssize_t k
    for k in range(count):
        values[k] = gaussian(&stream)
    return result


cdef class Urn:
    """Draws features without replacement, in proportion to their popularity, from a tree of partial sums."""

    cdef double[::1] sums  # Node n has the children 2n and 2n + 1. Feature i is the leaf `leaves + i`.
    cdef Py_ssize_t leaves
    cdef double zipf

    def __init__(self, Py_ssize_t features, double zipf):
        cdef Py_ssize_t node
        self.zipf = zipf
        self.leaves = 1
        while self.leaves < features:
            self.leaves *= 2
        self.sums = np.zeros(2 * self.leaves)
        for node in range(features):
            self.sums[self.leaves + node] = self.popularity(node)
        for node in range(self.leaves - 1, 0, -1):
            self.sums[node] = self.sums[2 * node] + self.sums[2 * node + 1]

    cdef inline double popularity(self, Py_ssize_t feature) noexcept:
        return 1.0 / (feature + 1 if self.zipf == 1 else pow(feature + 1, self.zipf))

    cdef inline void weigh(self, Py_ssize_t feature, double weight) noexcept:
        cdef Py_ssize_t node = self.leaves + feature
        self.sums[node] = weight
        while node > 1:
            weight += self.sums[node ^ 1]
            node >>= 1
            self.sums[node] = weight

    cdef inline int32_t remove(self, uint64_t* stream) noexcept:
        cdef double left, mark = random_fraction(stream) * self.sums[1]
        cdef Py_ssize_t node = 1
        cdef bint right
        while node < self.leaves:
            left = self.sums[2 * node]
            right = (mark >= left) & (self.sums[2 * node + 1] > 0)  # Rounding must not reach an empty branch.
            mark -= left * right
            node = 2 * node + right
        self.weigh(node - self.leaves, 0)
        return <int32_t>(node - self.leaves)


def draw_samples(uint64_t stream, Py_ssize_t count, Py_ssize_t width, double zipf, separator, double noise):
    """The labels, indices and values of `count` rows with `width` non-zeros each."""
    arrays = np.empty(count), np.empty((count, width), np.int32), np.empty((count, width))
    cdef double[::1] label = arrays[0]
    cdef int32_t[:, ::1] index = arrays[1]
    cdef double[:, ::1] value = arrays[2]
    cdef const double[::1] planted = separator
    cdef Urn urn = Urn(len(separator), zipf)
    cdef Py_ssize_t row, k
    cdef double length, score
    if width == len(separator):
        arrays[1][:] = np.arange(width)
    else:
        for row in range(count):
            PyErr_CheckSignals()
            for k in range(width):
                index[row, k] = urn.remove(&stream)
            for k in range(width):
                urn.weigh(index[row, k], urn.popularity(index[row, k]))
        arrays[1].sort()
    for row in range(count):
        PyErr_CheckSignals()
        length = score = 0
        for k in range(width):
            value[row, k] = gaussian(&stream)
            length += value[row, k] * value[row, k]
        length = sqrt(length)
        for k in range(width):
            value[row, k] /= length
            score += value[row, k] * planted[index[row, k]]
        label[row] = 1 if score + noise * gaussian(&stream) > 0 else -1
    return arrays[0], arrays[1].ravel(), arrays[2].ravel()
