from archsim.config.param import Param
from archsim.mem.prefetch.stride import StridePrefetcher
from archsim.stats.kinds import Scalar

from libc.stdint cimport INT32_MAX, int64_t, uint64_t

from archsim.core.component cimport Command
from archsim.core.table cimport probe, struct_dtype
from archsim.mem.prefetch.predictor cimport Access
from archsim.mem.prefetch.stride cimport Stream, Stride


class IndirectPrefetcher(StridePrefetcher):
    """Follows strides, and learns w[index[k]]: it reads an index ahead in the cache, and fetches the word it names."""

    distance = Param.Int(4, "Entries by which it reads ahead in an index", minimum=1, maximum=1024)
    patterns = Param.Int(16, "Instructions for which it can know the array that they index", minimum=1, maximum=256)

    statistics = (Scalar("indirectCandidates", "Lines named from an index's value; a trace has no values", "Count"),)

    def create(self, simulation):
        return Indirect(self)


cdef enum:
    TRUSTED = 2
    SUREST = 7


# The last word that a thread loaded from a stream, if it could be an index.
cdef struct Index:
    uint64_t pc  # 0 for none.
    int64_t value
    uint64_t thread


# Adding `values` to the index adds `step` bytes to the address. In an array that is striped over n nodelets `values`
# is n, and only every nth index names a word of this memory.
cdef struct Pattern:
    uint64_t pc
    uint64_t index_pc
    uint64_t address  # An example: the address for `value`.
    int64_t value
    int64_t values    # 0 until two examples have given a slope.
    int64_t step
    int64_t trust


INDEX = struct_dtype((<Index*>probe())[0], sizeof(Index))
PATTERN = struct_dtype((<Pattern*>probe())[0], sizeof(Pattern))


cdef class Indirect(Stride):
    cdef Index* indices
    cdef Pattern* patterns
    cdef uint64_t* turn  # Untrusted patterns are replaced in turn.
    cdef uint64_t* named
    cdef int64_t distance, pattern_count

    def __init__(self, prefetcher):
        Stride.__init__(self, prefetcher)
        self.distance, self.pattern_count = prefetcher.distance, prefetcher.patterns
        self.indices = <Index*>self.add_state("indices", INDEX, self.table_entries)
        self.patterns = <Pattern*>self.add_state("patterns", PATTERN, self.pattern_count)
        self.turn = <uint64_t*>self.add_state("turn", "u8", 1)
        self.named = <uint64_t*>self.add_counters([("indirectCandidates", "u8")], 1)

    cdef int observe(self, const Access* access) except -1 nogil:
        cdef Stream* stream = self.follow(access)
        cdef Index* index = self.indices + access.thread % self.table_entries
        cdef bint streaming = stream.repeats >= self.confidence
        cdef bint known = index.pc != 0 and index.thread == access.thread
        cdef int64_t value
        if known and index.pc == access.pc:
            index.pc = 0
        elif access.pc == 0 or (known and learn(self, index, access, streaming)):
            return 0
        if streaming and access.command == Command.READ:
            if self.read(access.address, &value) and 0 <= value <= INT32_MAX:
                index[0] = Index(access.pc, value, access.thread)
            if self.read(access.address + self.distance * stream.stride, &value) and 0 <= value <= INT32_MAX:
                name_targets(self, access.pc, value)
        return 0


cdef inline bint predict(const Pattern* pattern, int64_t value, int64_t* offset) noexcept nogil:
    if pattern.values == 0 or (value - pattern.value) % pattern.values:
        return False
    offset[0] = (value - pattern.value) // pattern.values * pattern.step
    return True


cdef inline int64_t divisor(int64_t a, int64_t b) noexcept nogil:
    while b:
        a, b = b, a % b
    return a


cdef bint learn(Indirect self, const Index* index, const Access* access, bint streaming) noexcept nogil:
    """Returns whether the index explains the access."""
    cdef Pattern* pattern = self.patterns
    cdef int64_t offset, values, step, common
    while pattern < self.patterns + self.pattern_count and (pattern.pc != access.pc or pattern.index_pc != index.pc):
        pattern += 1
    if pattern == self.patterns + self.pattern_count:
        self.turn[0] += not streaming
        pattern = self.patterns + self.turn[0] % self.pattern_count
        if not streaming and pattern.trust < TRUSTED:
            pattern[0] = Pattern(access.pc, index.pc, access.address, index.value, 0, 0, 0)
        return False
    if predict(pattern, index.value, &offset) and pattern.address + offset == access.address:
        pattern.trust += pattern.trust < SUREST and offset != 0
        return True
    if pattern.trust:
        pattern.trust -= 1
        return False
    values, step = index.value - pattern.value, access.address - pattern.address
    pattern[0] = Pattern(access.pc, index.pc, access.address, index.value, 0, 0, 0)
    if values and step and step % 8 == 0 and -INT32_MAX * 64LL < step < INT32_MAX * 64LL:
        common = divisor(values, step // 8)
        pattern.values, pattern.step = values // common, step // common
    return False


cdef int name_targets(Indirect self, uint64_t index_pc, int64_t value) except -1 nogil:
    cdef const Pattern* pattern
    cdef int64_t n, offset
    for n in range(self.pattern_count):
        pattern = self.patterns + n
        if pattern.trust >= TRUSTED and pattern.index_pc == index_pc and predict(pattern, value, &offset):
            self.named[0] += 1
            self.propose(pattern.address, offset)
    return 0
