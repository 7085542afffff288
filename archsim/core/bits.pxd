# The C compiler's wide arithmetic and bit scans. GCC and Clang have them.

from libc.stdint cimport uint64_t


cdef extern from * nogil:
    ctypedef unsigned long long uint128_t "unsigned __int128"
    # Both scans are undefined for 0.
    int lowest_bit "__builtin_ctzll" (uint64_t)
    int leading_zeros "__builtin_clzll" (uint64_t)
    int population_count "__builtin_popcountll" (uint64_t)
    bint add_overflows "__builtin_add_overflow" (uint64_t, uint64_t, uint64_t* total)
    void prefetch "__builtin_prefetch" (const void*)
    bint unlikely(bint)  # Returns its argument, and tells the compiler that it is seldom true.


# Returns the upper 64 bits of the 128-bit product.
cdef inline uint64_t high_product(uint64_t a, uint64_t b) noexcept nogil:
    return <uint64_t>((<uint128_t>a * b) >> 64)
