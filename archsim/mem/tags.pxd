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


# Returns the first of eight words that is `line` above its state bits, or NO_WAY. An EMPTY word counts as line 0.
# With SSE2, which every x86-64 host has, that takes a third of the instructions of a loop.
cdef extern from * nogil:
    """
    #ifdef __SSE2__
    #include <emmintrin.h>
    static inline __m128i archsim_equal_halves(const uint64_t* pair, __m128i line) {
        return _mm_cmpeq_epi32(_mm_srli_epi64(_mm_loadu_si128((const __m128i*)pair), 3), line);
    }
    static inline int64_t archsim_first_of_eight(const uint64_t* words, uint64_t line) {
        __m128i key = _mm_set1_epi64x(line);
        __m128i low = _mm_packs_epi32(archsim_equal_halves(words, key), archsim_equal_halves(words + 2, key));
        __m128i high = _mm_packs_epi32(archsim_equal_halves(words + 4, key), archsim_equal_halves(words + 6, key));
        unsigned halves = _mm_movemask_epi8(_mm_packs_epi16(low, high));  /* Two bits for each word. */
        unsigned wholes = halves & (halves >> 1) & 0x5555;
        return wholes ? __builtin_ctz(wholes) >> 1 : -1;
    }
    #else
    static inline int64_t archsim_first_of_eight(const uint64_t* words, uint64_t line) {
        int64_t found = -1;
        for (int64_t way = 7; way >= 0; way--)
            found = words[way] >> 3 == line ? way : found;
        return found;
    }
    #endif
    """
    int64_t first_of_eight "archsim_first_of_eight" (const uint64_t* words, uint64_t line)


# Returns the way that holds a line, or NO_WAY. The loop has no early exit, which the host could not predict.
cdef inline int64_t find(const Tags* tags, uint64_t set, uint64_t line) noexcept nogil:
    cdef const uint64_t* words = tags.words + set * tags.ways
    if tags.ways == 8 and line != 0:
        return first_of_eight(words, line)
    cdef uint64_t lowest = (line << STATE_BITS) + 1  # The line's word in state 1; state 0 is EMPTY.
    cdef int64_t way, found = NO_WAY
    for way in range(tags.ways):
        # One unsigned comparison tests that the word is this line's, in any state but EMPTY.
        found = way if words[way] - lowest < (1 << STATE_BITS) - 1 else found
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
