# A set-associative array of tags. It knows nothing of time.
#
# A slot is set * ways + way. Its word is the line's number, the address over the line's size, above three bits of
# state. So eight ways are one line of the host's cache.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from archsim.core.bits cimport lowest_bit
from archsim.mem.replacement.ranking cimport Ranking

cdef enum:
    EMPTY = 0
    CLEAN = 1
    DIRTY = 2
    PREFETCHED = 3  # Clean, and no demand has used it yet.
    KIND = 3        # The mask that selects one of the four kinds above.
    PENDING = 4     # Its fill is on the way, so it cannot be evicted.
    STATE_BITS = 3

cdef enum:
    NO_WAY = -1


cdef struct Tags:
    uint64_t* words
    uint8_t* allowed  # Scratch space for `choose`, with an entry for each way.
    uint64_t sets
    uint32_t ways


# Returns the set of a line. A mask spares the division if the number of sets is a power of two.
cdef inline uint64_t set_of(const Tags* tags, uint64_t line) noexcept nogil:
    return line & (tags.sets - 1) if tags.sets & (tags.sets - 1) == 0 else line % tags.sets


# Returns whether a slot's word is that of the line whose word in state 1 is `lowest`.
cdef inline uint32_t holds(uint64_t word, uint64_t lowest) noexcept nogil:
    return word - lowest < (1 << STATE_BITS) - 1  # One unsigned comparison takes in every state but EMPTY, which is 0.


# Returns the way that holds a line, or NO_WAY. The search has no branch on the tags, which the host could not predict.
cdef inline int64_t find(const Tags* tags, uint64_t set, uint64_t line) noexcept nogil:
    cdef const uint64_t* words = tags.words + set * tags.ways
    cdef uint64_t lowest = (line << STATE_BITS) + 1
    cdef int64_t way, found = NO_WAY
    cdef uint32_t matches  # A bit for each way.
    if tags.ways == 8:  # Written out, the usual case takes half the instructions.
        matches = holds(words[7], lowest)
        matches += matches + holds(words[6], lowest)
        matches += matches + holds(words[5], lowest)
        matches += matches + holds(words[4], lowest)
        matches += matches + holds(words[3], lowest)
        matches += matches + holds(words[2], lowest)
        matches += matches + holds(words[1], lowest)
        matches += matches + holds(words[0], lowest)
        return lowest_bit(matches) if matches else NO_WAY
    for way in range(tags.ways):
        found = way if holds(words[way], lowest) else found
    return found


# Returns the way for a new line, among the `count` ways from `first` on: an empty way, or else the policy's victim.
# Returns NO_WAY if all of those ways are pending.
cdef inline int64_t choose(
    const Tags* tags, Ranking ranking, uint64_t set, uint32_t first, uint32_t count
) except -2 nogil:
    cdef const uint64_t* words = tags.words + set * tags.ways
    cdef uint32_t way, candidates = 0
    cdef bint in_range, evictable
    for way in range(tags.ways):
        in_range = way - first < count  # Unsigned, so a way below `first` fails too.
        if words[way] == EMPTY and in_range:
            return way
        evictable = in_range & (words[way] & PENDING == 0)
        tags.allowed[way] = evictable
        candidates += evictable
    return ranking.victim(set, tags.allowed) if candidates else NO_WAY
