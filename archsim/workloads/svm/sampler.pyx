"""The inner loops of the synthetic data sets."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t

from archsim.core.random cimport random_bits, random_fraction


cdef inline double gaussian(uint64_t* stream) noexcept:
    """Returns a number that is close to standard normal, and never 0. It needs no libm, whose last bits vary.

    It sums four uniform 16-bit numbers. The sum has the mean 131070 and the deviation 65536 / sqrt(3), and the
    half that is left of the mean keeps the result from being 0.
    """
    cdef uint64_t bits = random_bits(stream)
    cdef double total = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48)
    return (total - 131069.5) / 65536 * sqrt(3)


def gaussians(uint64_t stream, Py_ssize_t count):
    """Returns `count` numbers that are close to standard normal, from the random stream with this seed."""
    result = np.empty(count)
    cdef double[::1] values = result
    cdef Py_ssize_t k
    for k in range(count):
        values[k] = gaussian(&stream)
    return result


cdef class Urn:
    """Draws features without replacement, in proportion to their popularity, from a binary tree of partial sums."""

    # Node 1 is the root, and node n is the sum of its children 2n and 2n + 1. Feature i is the leaf `leaves + i`,
    # which holds its popularity while it is in the urn, and 0 while it is out.
    cdef double[::1] sums
    cdef Py_ssize_t leaves
    cdef double zipf

    def __init__(self, Py_ssize_t features, double zipf):
        cdef Py_ssize_t feature, node
        self.zipf = zipf
        self.leaves = 1
        while self.leaves < features:
            self.leaves *= 2
        self.sums = np.zeros(2 * self.leaves)
        for feature in range(features):
            self.sums[self.leaves + feature] = self.popularity(feature)
        for node in range(self.leaves - 1, 0, -1):
            self.sums[node] = self.sums[2 * node] + self.sums[2 * node + 1]

    cdef inline double popularity(self, Py_ssize_t feature) noexcept:
        """Returns 1 / (feature + 1)^zipf. The usual exponent, 1, does without libm's pow."""
        return 1.0 / (feature + 1 if self.zipf == 1 else pow(feature + 1, self.zipf))

    cdef inline void set_leaf(self, Py_ssize_t feature, double weight) noexcept:
        """Sets a feature's leaf, and recomputes the sums from there up to the root."""
        cdef Py_ssize_t node = self.leaves + feature
        self.sums[node] = weight
        while node > 1:
            weight += self.sums[node ^ 1]  # The node's sibling.
            node >>= 1
            self.sums[node] = weight

    cdef inline int32_t draw(self, uint64_t* stream) noexcept:
        """Takes a random feature out of the urn, and returns it."""
        cdef double point = random_fraction(stream) * self.sums[1]  # It falls in the share of one leaf.
        cdef double left_sum
        cdef Py_ssize_t node = 1
        cdef bint go_right
        while node < self.leaves:
            # Arithmetic takes the place of an `if`, whose direction would be random and so often mispredicted.
            left_sum = self.sums[2 * node]
            go_right = (point >= left_sum) & (self.sums[2 * node + 1] > 0)  # Rounding must not reach an empty subtree.
            point -= left_sum * go_right
            node = 2 * node + go_right
        self.set_leaf(node - self.leaves, 0)
        return <int32_t>(node - self.leaves)

    cdef inline void put_back(self, Py_ssize_t feature) noexcept:
        """Returns a drawn feature to the urn."""
        self.set_leaf(feature, self.popularity(feature))


cdef draw_features(uint64_t* stream, const int64_t[::1] start, Py_ssize_t features, double zipf):
    """Returns distinct features for each sample, in ascending order. Sample s has those from start[s] on."""
    cdef Py_ssize_t count = len(start) - 1
    if start[count] == count * features:
        return np.tile(np.arange(features, dtype=np.int32), count)
    indices = np.empty(start[count], np.int32)
    cdef int32_t[::1] index = indices
    cdef Urn urn = Urn(features, zipf)
    cdef Py_ssize_t row, k
    for row in range(count):
        PyErr_CheckSignals()
        for k in range(start[row], start[row + 1]):
            index[k] = urn.draw(stream)
        for k in range(start[row], start[row + 1]):
            urn.put_back(index[k])
        indices[start[row]:start[row + 1]].sort()
    return indices


def draw_samples(uint64_t stream, const int64_t[::1] start, double zipf, separator, double noise):
    """Returns the labels, feature indices and values of random samples, whose bounds in the last two are `start`.

    A sample's values are Gaussian, and scaled to length 1. Its label is the sign of its score under the weights
    `separator`, plus Gaussian noise of the deviation `noise`.
    """
    indices = draw_features(&stream, start, len(separator), zipf)
    labels = np.empty(len(start) - 1)
    values = np.empty(len(indices))
    cdef int32_t[::1] index = indices
    cdef double[::1] label = labels
    cdef double[::1] value = values
    cdef const double[::1] weights = separator
    cdef Py_ssize_t row, k
    cdef double squares, length, score
    for row in range(len(labels)):
        PyErr_CheckSignals()
        squares = 0
        for k in range(start[row], start[row + 1]):
            value[k] = gaussian(&stream)
            squares += value[k] * value[k]
        length = sqrt(squares)
        score = 0
        for k in range(start[row], start[row + 1]):
            value[k] /= length
            score += value[k] * weights[index[k]]
        label[row] = 1 if score + noise * gaussian(&stream) > 0 else -1
    return labels, indices, values
