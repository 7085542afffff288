# A set-associative array of tags. It knows nothing of time.
#
# A slot is set * ways + way. Its word is the line's number, the address over the line's size, above three bits of
# state. So eight ways are one line of the host's cache.

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from archsim.mem.replacement.ranking cimport Ranking

cdef enum:
    EMPTY = 0
    CLEAN = 1
    DIRTY = 2
    PREFETCHED = 3  # Clean, and no demand has used it yet.
    KIND = 3        # The mask of those four.
    PENDING = 4     # Its fill is on the way, so it cannot be evicted.
    STATE_BITS = 3


cdef struct Tags:
    uint64_t* words
    uint8_t* allowed  # Scratch, for each way.
    uint64_t sets
    uint32_t ways


cdef inline uint64_t set_of(const Tags* tags, uint64_t line) noexcept nogil:
    return line & tags.sets - 1 if tags.sets & tags.sets - 1 == 0 else line % tags.sets


# The way that holds a line, or -1. An empty way's word is 0. No early exit: the host could not predict it.
cdef inline int64_t find(const Tags* tags, uint64_t set, uint64_t line) noexcept nogil:
    cdef const uint64_t* words = tags.words + set * tags.ways
    cdef uint64_t lowest = (line << STATE_BITS) + 1
    cdef int64_t way, found = -1
    for way in range(tags.ways):
        found = way if words[way] - lowest < (1 << STATE_BITS) - 1 else found
    return found


# The way for a new line, among `count` from `first`: an empty one, or the policy's victim. -1 if all are pending.
cdef inline int64_t choose(
    const Tags* tags, Ranking ranking, uint64_t set, uint32_t first, uint32_t count
) except -2 nogil:
    cdef const uint64_t* words = tags.words + set * tags.ways
    cdef uint32_t way, candidates = 0
    cdef bint ours, evictable
    for way in range(tags.ways):
        ours = way - first < count
        if words[way] == EMPTY and ours:
            return way
        evictable = ours & (words[way] & PENDING == 0)
        tags.allowed[way] = evictable
        candidates += evictable
    return ranking.victim(set, tags.allowed) if candidates else -1
