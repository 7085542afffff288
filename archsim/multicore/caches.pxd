# Which caches hold which lines, under MESI. It knows nothing of time, and every call leaves the state whole.
#
# A core's L1 is within its L2, and that within its socket's last level, whose entries are the directory of the
# socket's cores. The directory of the sockets has, for every line of the program, its way in each last level.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from archsim.core.bits cimport prefetch
from archsim.core.component cimport Component
from archsim.core.table cimport Table
from archsim.mem.prefetch.predictor cimport PrefetchCounters
from archsim.mem.replacement.ranking cimport Ranking
from archsim.mem.tags cimport KIND, Tags, find, set_of

cdef enum:  # In place of tags.pxd's kinds. A last level has a line EXCLUSIVE or MODIFIED if no other socket has it.
    SHARED = 1
    EXCLUSIVE = 2
    MODIFIED = 3

cdef enum:
    LINE_BITS = 6
    LINE_BYTES = 64
    NO_SLOT = -1

cdef enum:  # The bits of `Caches.conflict`.
    OTHER_WORD = 1  # A copy was taken from a core that had used only other words of the line.
    SAME_WORD = 2   # A copy was taken from a core that had used the demand's own word.

cdef enum:  # Multicore.trace_points.
    TRACE_ACCESS
    TRACE_FILL
    TRACE_DROP


# One cache: its tags and its replacement policy.
cdef struct Level:
    Tags tags
    PyObject* ranking
    uint64_t* lru_clock  # If the policy is plain LRU, its clock, and `ranks` is its stamps. It then needs no calls.
    char* ranks  # The ranking's table with a word per slot, or else the tags. The host prefetches from it.


# What a core has done with a line of its L2 since the line came. There is one for each slot.
cdef struct Usage:
    uint8_t touched     # A bit for each word that it has read or written.
    uint8_t written     # A bit for each word that it has written.
    uint8_t prefetched  # A prefetch brought the line, and no demand has used it.
    uint8_t way         # The line's way in the last level.


# The directory's entry for a line of a last level. There is one for each slot.
cdef struct Entry:
    uint64_t cores    # A bit for each of the socket's cores that has a copy.
    uint32_t account  # The account that pays for the write-back.
    uint32_t home     # The socket whose memory holds the line.


# A core's private caches.
cdef struct CoreCaches:
    Level l1
    Level l2
    uint32_t* below  # For each of the L1's slots, the line's slot in the L2.
    Usage* usage
    PyObject* predictor  # NULL for none.
    PrefetchCounters* prefetches
    uint32_t socket
    uint64_t bit  # The core's bit in an Entry's `cores`.


# A socket's last-level cache.
cdef struct SocketCache:
    Level llc
    Entry* entries
    uint32_t first_core


# A core's wish for a line.
cdef struct Demand:
    uint64_t line
    int64_t account
    uint32_t core
    uint32_t home
    uint32_t word  # The bit of the word that it needs, or 0 for a prefetch.
    uint32_t writes


cdef struct SharingCounters:
    uint64_t invalidations
    uint64_t backInvalidations
    uint64_t trueSharing
    uint64_t falseSharing
    uint64_t writebacks


cdef class Caches(Component):
    cdef CoreCaches* cores
    cdef SocketCache* sockets
    cdef uint32_t core_count, socket_count
    cdef uint8_t* directory  # By line and socket: the way + 1, or 0.
    cdef list kept  # Keeps alive what the pointers here point to.
    cdef SharingCounters* sharing
    cdef uint32_t conflict  # What the current `acquire` has taken from other cores: OTHER_WORD and SAME_WORD.

    # Returns zeroed memory that lives as long as the component, and that checkpoints do not save.
    cdef void* scratch(self, size_t size) except NULL
    # Returns an empty cache, whose tags checkpoints save under `name`.
    cdef Level new_level(self, str name, size_t sets, uint32_t ways) except *
    # Gives the core the line, with the right to write it if it `writes`. Returns the L2's slot.
    cdef int64_t acquire(self, const Demand* demand) except -1 nogil
    # Puts a line in a core's L1. `below` is the line's slot in the L2.
    cdef int fill_l1(self, uint32_t core, uint64_t line, uint32_t below) except -1 nogil
    # Takes a line out of every cache.
    cdef int flush(self, uint64_t line) except -1 nogil
    # For a subclass: a dirty line goes home, because another socket has read it if `coherent`.
    cdef int write_back(self, uint32_t socket, uint64_t line, const Entry* entry, bint coherent) except -1 nogil


# Returns the slot that holds a line, or NO_SLOT.
cdef inline int64_t slot_of(const Level* level, uint64_t line) noexcept nogil:
    cdef uint64_t set = set_of(&level.tags, line)
    cdef int64_t way = find(&level.tags, set, line)
    return NO_SLOT if way < 0 else set * level.tags.ways + way


# Returns a line's slot in a socket's last level, or NO_SLOT. It asks the directory, and so searches no set.
cdef inline int64_t llc_slot(Caches self, uint32_t socket, uint64_t line) noexcept nogil:
    cdef uint32_t way = self.directory[line * self.socket_count + socket]
    cdef const Tags* tags = &self.sockets[socket].llc.tags
    return set_of(tags, line) * tags.ways + way - 1 if way else NO_SLOT


# Has the host prefetch a line's set. This only saves host time: the tables are far larger than the host's caches, and
# other cores' events pass before the set is needed.
cdef inline void prefetch_set(const Level* level, uint64_t line) noexcept nogil:
    cdef uint64_t way
    cdef uint64_t first = set_of(&level.tags, line) * level.tags.ways
    for way in range(0, level.tags.ways, 8):  # Eight words fill a line of the host's cache.
        prefetch(level.tags.words + first + way)
        prefetch(level.ranks + 8 * (first + way))


# Has the host prefetch what it will read to take a core's copy of a line away, or to share it.
cdef inline void prefetch_copy(const CoreCaches* core, uint64_t line) noexcept nogil:
    cdef uint64_t first = set_of(&core.l2.tags, line) * core.l2.tags.ways
    prefetch(core.l2.tags.words + first)
    prefetch(core.usage + first)
    prefetch(core.l1.tags.words + set_of(&core.l1.tags, line) * core.l1.tags.ways)


# Has the host prefetch what a miss of the socket `own` will read in each last level.
cdef inline void prefetch_line(Caches self, uint32_t own, uint64_t line) noexcept nogil:
    cdef uint32_t socket
    cdef int64_t slot
    for socket in range(self.socket_count):
        slot = llc_slot(self, socket, line)
        if slot != NO_SLOT:
            prefetch(self.sockets[socket].llc.tags.words + slot)
            prefetch(self.sockets[socket].entries + slot)
            prefetch(self.sockets[own].llc.ranks + 8 * slot * (socket == own))
        elif socket == own:
            prefetch_set(&self.sockets[own].llc, line)
            slot = set_of(&self.sockets[own].llc.tags, line) * self.sockets[own].llc.tags.ways
            prefetch(self.sockets[own].entries + slot)


# Makes a slot the most recently used of its set, in a cache whose policy is plain LRU.
cdef inline void stamp_slot(const Level* level, uint64_t slot) noexcept nogil:
    level.lru_clock[0] += 1
    (<uint64_t*>level.ranks)[slot] = level.lru_clock[0]


# Tells the replacement policy that the line in a way was used.
cdef inline int touch(const Level* level, uint64_t set, uint32_t way) except -1 nogil:
    if level.lru_clock == NULL:
        return (<Ranking>level.ranking).touch(set, way)
    stamp_slot(level, set * level.tags.ways + way)
    return 0


# Returns the slot that holds a line, or NO_SLOT, and tells the replacement policy that the line was used.
cdef inline int64_t look_up(const Level* level, uint64_t line) except -2 nogil:
    cdef uint64_t set = set_of(&level.tags, line)
    cdef int64_t way = find(&level.tags, set, line)
    if way < 0:
        return NO_SLOT
    touch(level, set, way)
    return set * level.tags.ways + way


# Returns the MESI state of a slot.
cdef inline uint32_t state_of(const Level* level, int64_t slot) noexcept nogil:
    return level.tags.words[slot] & KIND


# Changes the MESI state of a slot.
cdef inline void set_state(Level* level, int64_t slot, uint32_t state) noexcept nogil:
    level.tags.words[slot] = (level.tags.words[slot] & ~<uint64_t>KIND) | state


# Counts a prefetched line of the L2 as useful or unused, at its first use or as it leaves.
cdef inline void end_prefetch(CoreCaches* core, int64_t slot, bint used) noexcept nogil:
    if core.usage[slot].prefetched:
        core.usage[slot].prefetched = False
        core.prefetches.pfResidentUnused -= 1
        core.prefetches.pfUseful += used
        core.prefetches.pfUnused += not used
