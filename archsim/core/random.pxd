# SplitMix64 (Steele, Lea and Flood, 2014). A stream is one word of state, so every thread can have its own.

from libc.stdint cimport uint64_t

from archsim.core.bits cimport high_product


# Advances a stream, and returns its next 64 bits.
cdef inline uint64_t random_bits(uint64_t* stream) noexcept nogil:
    stream[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = stream[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


# Returns a whole number in [0, bound). The bias is below bound / 2^64.
cdef inline uint64_t random_below(uint64_t* stream, uint64_t bound) noexcept nogil:
    return high_product(random_bits(stream), bound)


# Returns a number in [0, 1): 53 random bits over 2^53.
cdef inline double random_fraction(uint64_t* stream) noexcept nogil:
    return (random_bits(stream) >> 11) / 9007199254740992.0
