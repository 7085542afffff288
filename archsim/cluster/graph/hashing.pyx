"""Hashes of the rows of large tables. numpy needs eleven passes for a hash, and a sort to find equal rows."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np


cdef inline uint64_t mixed(uint64_t hash, uint64_t word) noexcept nogil:
    """Returns a hash with one more word in it. This is a step of SplitMix64, which spreads each bit over all others."""
    hash += word + 0x9E3779B97F4A7C15ULL
    hash = (hash ^ (hash >> 30)) * 0xBF58476D1CE4E5B9ULL
    hash = (hash ^ (hash >> 27)) * 0x94D049BB133111EBULL
    return hash ^ (hash >> 31)


cdef inline uint64_t hash_of(const uint8_t* row, Py_ssize_t size) noexcept nogil:
    """Returns a hash of a row's bytes, but for the last few if its size is not a multiple of 4."""
    cdef uint64_t hash = 0
    cdef uint32_t word
    cdef Py_ssize_t position
    for position in range(size // 4):
        memcpy(&word, row + 4 * position, 4)
        hash = (hash + word) * 0x9E3779B97F4A7C15ULL
    return mixed(hash, 0)


def mix_in(uint64_t[::1] hashes, const uint64_t[:] words):
    """Mixes a word into each hash, in place."""
    cdef Py_ssize_t row
    if words.shape[0] != hashes.shape[0]:
        raise ValueError(f"there are {words.shape[0]} words for {hashes.shape[0]} hashes")
    for row in range(hashes.shape[0]):
        hashes[row] = mixed(hashes[row], words[row])


def first_equal_rows(table):
    """Returns for each entry of an array, which may be a struct, the position of the first with the same bytes."""
    cdef Py_ssize_t count = len(table)
    cdef Py_ssize_t size = table.itemsize
    cdef const uint8_t[::1] data = np.ascontiguousarray(table).view(np.uint8)
    if count >= 2**31:
        raise ValueError("the table has too many rows")
    result = np.empty(count, np.int64)
    cdef int64_t[::1] first = result
    # An open hash table that is at most half full. A slot holds 1 + a row's position, or 0 if it is free.
    cdef uint32_t[::1] slots = np.zeros(2 << (<object>count).bit_length(), np.uint32)
    cdef uint64_t last_slot = slots.shape[0] - 1
    cdef uint64_t slot
    cdef Py_ssize_t row
    for row in range(count):  # In a loop of its own, this lets the host overlap the next loop's cache misses.
        first[row] = hash_of(&data[row * size], size) & last_slot
    for row in range(count):
        slot = first[row]
        while slots[slot] and memcmp(&data[(slots[slot] - 1) * size], &data[row * size], size):
            slot = (slot + 1) & last_slot
        if not slots[slot]:
            slots[slot] = row + 1
        first[row] = slots[slot] - 1
    return result
