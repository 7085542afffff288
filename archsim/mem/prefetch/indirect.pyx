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

    reads_values = True

    distance = Param.Int(4, "Entries by which the prefetcher reads ahead in an index", minimum=1, maximum=1024)
    patterns = Param.Int(16, "Most instructions whose indexed array is remembered", minimum=1, maximum=256)

    statistics = (Scalar("indirectCandidates", "Lines named from an index's value; a trace has no values", "Count"),)

    def create(self, simulation):
        return Indirect(self)


cdef enum:
    TRUSTED = 2    # The `trust` from which a pattern names lines.
    MAX_TRUST = 7
    WORD_BYTES = 8


# The last word that a thread loaded from a stream, if it could be an index.
cdef struct Index:
    uint64_t pc  # 0 for none.
    int64_t value
    uint64_t thread


# How the addresses of the instruction `pc` follow from the values that `index_pc` loads: adding `values` to the index
# adds `step` bytes to the address. In an array that is striped over n nodelets `values` is n, and only every nth index
# names a word of this memory.
cdef struct Pattern:
    uint64_t pc
    uint64_t index_pc
    uint64_t address  # An example: the address for `value`.
    int64_t value
    int64_t values    # 0 until two examples have given a slope.
    int64_t step
    int64_t trust     # Rises with each address that the pattern predicts, and falls with each that it does not.


INDEX = struct_dtype((<Index*>probe())[0], sizeof(Index))
PATTERN = struct_dtype((<Pattern*>probe())[0], sizeof(Pattern))


cdef class Indirect(Stride):
    """Relates each thread's accesses to the last word that the thread loaded from a stream."""

    cdef Index* indices  # By thread, modulo `table_entries`.
    cdef Pattern* patterns
    cdef uint64_t* turn  # Untrusted patterns are replaced in turn.
    cdef uint64_t* named  # The counter indirectCandidates.
    cdef int64_t distance, pattern_count

    def __init__(self, prefetcher):
        Stride.__init__(self, prefetcher)
        self.distance = prefetcher.distance
        self.pattern_count = prefetcher.patterns
        self.indices = <Index*>self.add_state("indices", INDEX, self.table_entries)
        self.patterns = <Pattern*>self.add_state("patterns", PATTERN, self.pattern_count)
        self.turn = <uint64_t*>self.add_state("turn", "u8", 1)
        self.named = <uint64_t*>self.add_counters([("indirectCandidates", "u8")], 1)

    cdef int observe(self, const Access* access) except -1 nogil:
        cdef Stream* stream = self.follow(access)
        cdef Index* index = self.indices + access.thread % self.table_entries
        cdef bint streaming = stream.repeats >= self.confidence
        cdef bint has_index = index.pc != 0 and index.thread == access.thread
        cdef int64_t value
        if has_index and index.pc == access.pc:
            index.pc = 0
        elif access.pc == 0 or (has_index and learn(self, index, access, streaming)):
            return 0
        if streaming and access.command == Command.READ:
            if self.read(access.address, &value) and 0 <= value <= INT32_MAX:
                index[0] = Index(access.pc, value, access.thread)
            if self.read(access.address + self.distance * stream.stride, &value) and 0 <= value <= INT32_MAX:
                name_targets(self, access.pc, value)
        return 0


cdef inline bint predict_offset(const Pattern* pattern, int64_t value, int64_t* offset) noexcept nogil:
    """Returns whether an index's value names a word here, and if so sets its `offset` from the pattern's example."""
    if pattern.values == 0 or (value - pattern.value) % pattern.values:
        return False
    offset[0] = (value - pattern.value) // pattern.values * pattern.step
    return True


cdef inline int64_t gcd(int64_t a, int64_t b) noexcept nogil:
    while b:
        a, b = b, a % b
    return a


cdef bint learn(Indirect self, const Index* index, const Access* access, bint streaming) noexcept nogil:
    """Updates the pattern that relates an access to the thread's last index. Returns whether it explains the access."""
    cdef Pattern* pattern = self.patterns
    cdef int64_t offset, values, step, common
    while pattern < self.patterns + self.pattern_count and (pattern.pc != access.pc or pattern.index_pc != index.pc):
        pattern += 1
    if pattern == self.patterns + self.pattern_count:  # A new pair of instructions may replace an untrusted pattern.
        self.turn[0] += not streaming
        pattern = self.patterns + self.turn[0] % self.pattern_count
        if not streaming and pattern.trust < TRUSTED:
            pattern[0] = first_example(index, access)
        return False
    if predict_offset(pattern, index.value, &offset) and pattern.address + offset == access.address:
        pattern.trust += pattern.trust < MAX_TRUST and offset != 0
        return True
    if pattern.trust:
        pattern.trust -= 1
        return False
    # The pattern has no trust left, so take a new slope from its example and this access.
    values = index.value - pattern.value
    step = access.address - pattern.address
    pattern[0] = first_example(index, access)
    if values and step and step % WORD_BYTES == 0 and -INT32_MAX * 64LL < step < INT32_MAX * 64LL:
        common = gcd(values, step // WORD_BYTES)
        pattern.values = values // common
        pattern.step = step // common
    return False


cdef int name_targets(Indirect self, uint64_t index_pc, int64_t value) except -1 nogil:
    """Proposes the word that an index's value names, in each trusted pattern of the instruction that loads it."""
    cdef const Pattern* pattern
    cdef int64_t n, offset
    for n in range(self.pattern_count):
        pattern = self.patterns + n
        if pattern.trust >= TRUSTED and pattern.index_pc == index_pc and predict_offset(pattern, value, &offset):
            self.named[0] += 1
            self.propose(pattern.address, offset)
    return 0


cdef inline Pattern first_example(const Index* index, const Access* access) noexcept nogil:
    """Returns a pattern that has this access as its example, and no slope yet."""
    return Pattern(
        pc=access.pc, index_pc=index.pc, address=access.address, value=index.value, values=0, step=0, trust=0
    )
