# The counters behind a `Distribution` statistic. All zeros is the empty histogram.

from libc.stdint cimport uint64_t

from archsim.core.bits cimport leading_zeros


cdef struct Histogram:
    uint64_t largest
    uint64_t inverted_smallest  # ~minimum, so that zero stands for "no sample yet".
    double total                # The sum of the samples.
    double squares              # The sum of their squares.
    uint64_t buckets[64]        # Bucket k counts values from 2^k to 2^(k+1) - 1; bucket 0 also counts 0.


# Adds one value to a histogram.
cdef inline void sample(Histogram* histogram, uint64_t value) noexcept nogil:
    cdef double real = value
    histogram.largest = max(histogram.largest, value)
    histogram.inverted_smallest = max(histogram.inverted_smallest, ~value)
    histogram.total += real
    histogram.squares += real * real
    histogram.buckets[63 - leading_zeros(value | 1)] += 1
