# Where an array's words live, and what the memory does to a word.
#
# Local, striped and blocked arrays are one rule: blocks of `block` words are dealt round robin to `count`
# places, starting at `first`. A replicated array has a whole copy at each of them.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.bits cimport high_product, unlikely
from archsim.program.bytecode cimport Modify, Word

cdef enum:
    WORD_BYTES = 8


cdef struct Layout:
    Word* words             # The values, by index; one copy after another if replicated.
    uint64_t base           # The address of the array's first word, the same at each of its places.
    uint64_t block_inverse  # (2^64 - 1) / block and (2^64 - 1) / count, for `quotient`.
    uint64_t count_inverse
    uint32_t length         # Below 2^31, for all copies together.
    uint32_t block          # Words per block.
    uint32_t count          # The number of its places.
    uint32_t first          # The first of its places.
    uint32_t replicated
    uint32_t original       # Its own number; or for a view of a replicated array's copies, that array's.
    uint64_t role           # A Role of memory.py, by which the statistics tell arrays apart.


cdef struct Location:
    Word* word
    uint64_t address  # Within the home's memory.


# Divides by multiplying with an inverse. It is exact for operands below 2^32, and several times faster than dividing.
cdef inline uint32_t quotient(uint32_t dividend, uint64_t inverse) noexcept nogil:
    return <uint32_t>high_product(<uint64_t>dividend + 1, inverse)


# Returns the address of the word that is `offset` words into the array's part at one place.
cdef inline uint64_t address_of(const Layout* layout, uint64_t offset) noexcept nogil:
    return layout.base + offset * WORD_BYTES


# Returns which copy of a replicated array a thread at `place` uses. Outside its places, copies are dealt round robin.
cdef inline uint32_t nearest_copy(const Layout* layout, uint32_t place) noexcept nogil:
    return place - layout.first if place - layout.first < layout.count else place % layout.count


# Returns the place that holds a word. `place` is the thread's, which matters only for a replicated array.
cdef inline uint32_t home_of(const Layout* layout, uint32_t index, uint32_t place) noexcept nogil:
    if unlikely(layout.replicated != 0):
        return layout.first + nearest_copy(layout, place)
    cdef uint32_t block = quotient(index, layout.block_inverse)
    return layout.first + block - quotient(block, layout.count_inverse) * layout.count  # first + block % count


# Returns a word whose home is `place`.
cdef inline Word* word_of(const Layout* layout, uint32_t index, uint32_t place) noexcept nogil:
    if unlikely(layout.replicated != 0):
        return layout.words + (place - layout.first) * layout.length + index
    return layout.words + index


# Returns a word's address at its home.
cdef inline uint64_t address_at_home(const Layout* layout, uint32_t index) noexcept nogil:
    if unlikely(layout.replicated != 0):
        return address_of(layout, index)
    cdef uint32_t block = quotient(index, layout.block_inverse)
    # Of the blocks before this one, block / count are at the same place. These are the words of all the others.
    cdef uint32_t elsewhere = (block - quotient(block, layout.count_inverse)) * layout.block
    return address_of(layout, index - elsewhere)


# Returns a word whose home is `place`, and its address there.
cdef inline Location locate(const Layout* layout, uint32_t index, uint32_t place) noexcept nogil:
    return Location(word_of(layout, index, place), address_at_home(layout, index))


# Returns the array's word at an address of `place`, or NULL if it has none there. It is the inverse of `locate`.
cdef inline Word* word_at(const Layout* layout, uint64_t address, uint32_t place) noexcept nogil:
    cdef uint64_t turn = place - layout.first, index = (address - layout.base) // WORD_BYTES
    if turn >= layout.count or index >= layout.length:
        return NULL
    if layout.replicated:
        return layout.words + turn * layout.length + index
    index += (index // layout.block * (layout.count - 1) + turn) * layout.block
    return layout.words + index if index < layout.length else NULL


# Applies a Modify to a word. COMPARE_AND_SET has a second operand, and is left to process.pxd's `exchange`.
cdef inline void modify(Word* word, uint32_t how, Word value) noexcept nogil:
    if how == Modify.ADD_FLOAT:
        word.f += value.f
    elif how == Modify.SET:
        word.i = value.i
    elif how == Modify.ADD_INT:
        word.i += value.i
    elif how == Modify.AND_BITS:
        word.i &= value.i
    elif how == Modify.OR_BITS:
        word.i |= value.i
    elif how == Modify.XOR_BITS:
        word.i ^= value.i
    elif how == Modify.MIN_INT:
        word.i = min(word.i, value.i)
    elif how == Modify.MAX_INT:
        word.i = max(word.i, value.i)
    elif how == Modify.MIN_FLOAT:
        word.f = value.f if value.f < word.f else word.f
    elif how == Modify.MAX_FLOAT:
        word.f = value.f if value.f > word.f else word.f
