from archsim.config.param import Param
from archsim.mem.prefetch.base import Prefetcher

from libc.stdint cimport UINT64_MAX

from archsim.core.bits cimport high_product
from archsim.core.table cimport probe, struct_dtype

STREAM = struct_dtype((<Stream*>probe())[0], sizeof(Stream))


class StridePrefetcher(Prefetcher):
    """Follows constant strides: for each pc and thread or, where there is no pc, for each run of nearby addresses."""

    degree = 4
    confidence = Param.Int(1, "Times that a stride must recur before it is followed", minimum=1, maximum=255)
    table_entries = Param.Int(1024, "Entries of the hashed table of pcs and threads", minimum=1, maximum=2**20)
    streams = Param.Int(16, "Streams followed among accesses without a pc", minimum=1, maximum=1024)
    window = Param.MemorySize("16KiB", "Longest stride of a stream without a pc", minimum="1B", maximum="1TiB")

    def create(self, simulation):
        return Stride(self)


cdef class Stride(Predictor):
    """The compiled half of StridePrefetcher."""

    def __init__(self, prefetcher):
        Predictor.__init__(self, prefetcher)
        self.table_entries = prefetcher.table_entries
        self.streams = prefetcher.streams
        self.confidence = prefetcher.confidence
        self.window = prefetcher.window
        self.by_pc = <Stream*>self.add_state("by_pc", STREAM, self.table_entries)
        self.by_address = <Stream*>self.add_state("by_address", STREAM, self.streams)
        self.clock = <uint64_t*>self.add_state("clock", "u8", 1)

    cdef int observe(self, const Access* access) except -1 nogil:
        self.follow(access)
        return 0

    cdef Stream* follow(self, const Access* access) except NULL nogil:
        cdef Stream* stream = stream_of_pc(self, access) if access.pc else nearest_stream(self, access)
        cdef int64_t ahead
        cdef int64_t stride = access.address - stream.address
        cdef bint new_line = (access.address ^ stream.address) >= <uint64_t>self.line_bytes
        if stride == 0:
            return stream
        stream.repeats = min(stream.repeats + 1, self.confidence + 1) if stride == stream.stride else 0
        stream.address = access.address
        stream.stride = stride
        if stream.repeats == self.confidence or (stream.repeats > self.confidence and new_line):
            # A stride within a line would name the same line again, so look at least a line ahead.
            stride = max(stride, self.line_bytes) if stride > 0 else min(stride, -self.line_bytes)
            for ahead in range(1, self.degree + 1):
                self.propose(access.address, ahead * stride)
        return stream


cdef inline uint32_t source_of(const Access* access) noexcept nogil:
    """Returns the thread and the piece as one number, so that each line of a long request follows its own stream."""
    return access.thread ^ (access.piece << 24)


cdef inline Stream* stream_of_pc(Stride self, const Access* access) noexcept nogil:
    """Returns the stream of an access's pc and source. A new stream replaces whichever had the same hash."""
    cdef uint64_t mixed = (access.pc * 0x9E3779B97F4A7C15ULL) ^ (source_of(access) * 0xBF58476D1CE4E5B9ULL)
    cdef Stream* stream = self.by_pc + high_product(mixed, self.table_entries)
    if stream.owner != access.pc or stream.source != source_of(access):
        stream[0] = Stream(owner=access.pc, address=access.address, stride=0, source=source_of(access), repeats=0)
    return stream


cdef Stream* nearest_stream(Stride self, const Access* access) noexcept nogil:
    """Returns the stream that predicted an access, or else the nearest, or else a new one in place of the stalest."""
    cdef uint64_t entry, gap
    cdef uint64_t least_gap = UINT64_MAX
    cdef Stream* stream
    cdef Stream* nearest = NULL
    cdef Stream* stalest = self.by_address
    for entry in range(self.streams):
        stream = self.by_address + entry
        gap = max(access.address, stream.address) - min(access.address, stream.address)
        if gap <= self.window and stream.owner and stream.source == source_of(access):
            gap = 0 if stream.address + stream.stride == access.address else gap
            if gap < least_gap:
                nearest = stream
                least_gap = gap
        if stream.owner < stalest.owner:
            stalest = stream
    if nearest == NULL:
        nearest = stalest
        nearest[0] = Stream(owner=0, address=access.address, stride=0, source=source_of(access), repeats=0)
    self.clock[0] += 1
    nearest.owner = self.clock[0]
    return nearest
