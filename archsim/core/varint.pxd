# Integers in seven bits a byte, lowest first, as protobuf has them.

from libc.stdint cimport uint8_t, uint32_t, uint64_t


# Reads one integer into `value`, and returns the byte after it. Returns NULL if it runs past `end` or past 64 bits.
cdef inline const uint8_t* varint(const uint8_t* at, const uint8_t* end, uint64_t* value) noexcept nogil:
    cdef uint32_t shift = 0
    value[0] = 0
    while at < end and (shift < 63 or at[0] < 2):
        value[0] |= <uint64_t>(at[0] & 0x7F) << shift
        if at[0] < 0x80:
            return at + 1
        at, shift = at + 1, shift + 7
    return NULL


# Writes one integer, in at most ten bytes, and returns the byte after it.
cdef inline uint8_t* put(uint8_t* at, uint64_t value) noexcept nogil:
    while value >= 0x80:
        at[0] = value | 0x80
        at, value = at + 1, value >> 7
    at[0] = value
    return at + 1
