# Python's arithmetic on 64-bit words, where it differs from C's. Callers rule out a divisor of zero.

from libc.math cimport copysign, floor, fmod
from libc.stdint cimport int64_t, uint64_t


# Python's a // b, which rounds down where C rounds towards zero.
cdef inline int64_t floor_divide(int64_t a, int64_t b) noexcept nogil:
    if b == -1:  # The host traps on the one quotient that overflows.
        return -a
    return a // b - (a % b != 0 and (a < 0) != (b < 0))


# Python's a % b, which has the sign of b.
cdef inline int64_t modulo(int64_t a, int64_t b) noexcept nogil:
    return a - floor_divide(a, b) * b


# base ** exponent by repeated squaring, wrapping at 64 bits.
cdef inline int64_t power(int64_t base, uint64_t exponent) noexcept nogil:
    cdef int64_t result = 1
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


# Python's a % b on floats, which has the sign of b.
cdef inline double float_modulo(double a, double b) noexcept nogil:
    cdef double rest = fmod(a, b)
    if rest == 0:
        return copysign(0, b)
    return rest + b if (rest < 0) != (b < 0) else rest


# Python's a // b on floats, which agrees with `float_modulo` where floor(a / b) would not.
cdef inline double float_floor_divide(double a, double b) noexcept nogil:
    cdef double rest = fmod(a, b)
    cdef double whole = (a - rest) / b  # A whole number, but for rounding.
    if rest != 0 and (rest < 0) != (b < 0):
        whole -= 1
    if whole == 0:
        return copysign(0, a / b)
    return floor(whole) + (whole - floor(whole) > 0.5)


# Returns whether range(counter, end, step) has a second value. `counter` is within it, and nothing here overflows.
cdef inline bint has_next(int64_t counter, int64_t end, int64_t step) noexcept nogil:
    if step > 0:
        return <uint64_t>(end - counter) > <uint64_t>step
    return <uint64_t>(counter - end) > <uint64_t>-step
