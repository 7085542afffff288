"""The caches' and the directory's state. caches.pxd is the interface."""

from archsim.mem.replacement.lru import Lru

from archsim.core.bits cimport lowest_bit
from archsim.core.component cimport trace
from archsim.core.events cimport EventQueue
from archsim.core.table cimport probe, struct_dtype
from archsim.mem.prefetch.predictor cimport Predictor
from archsim.mem.replacement.fifo cimport Fifo
from archsim.mem.tags cimport EMPTY, STATE_BITS, choose

USAGE = struct_dtype((<Usage*>probe())[0], sizeof(Usage))
ENTRY = struct_dtype((<Entry*>probe())[0], sizeof(Entry))
SHARING_COUNTERS = struct_dtype((<SharingCounters*>probe())[0], sizeof(SharingCounters))


cdef class Caches(Component):
    """The tags and the directories of all of a multicore's caches."""

    def __init__(self, EventQueue queue, cores, sockets):
        """Takes the Cores, in the order of their sockets, and each socket's last-level CoherentCache."""
        Component.__init__(self, queue)
        self.core_count = len(cores)
        self.socket_count = len(sockets)
        self.kept = []
        self.cores = <CoreCaches*>self.scratch(sizeof(CoreCaches) * len(cores))
        self.sockets = <SocketCache*>self.scratch(sizeof(SocketCache) * len(sockets))
        self.sharing = <SharingCounters*>self.add_counters(SHARING_COUNTERS, 1)
        socket_of_core = [core.socket for core in cores]
        for n, llc in enumerate(sockets):
            self.sockets[n].llc = self.new_level(f"llc{n}", llc.sets(), llc.assoc)
            self.sockets[n].entries = <Entry*>self.add_state(f"entries{n}", ENTRY, llc.sets() * llc.assoc)
            self.sockets[n].first_core = socket_of_core.index(n)
        for n, core in enumerate(cores):
            self.cores[n].l1 = self.new_level(f"l1_{n}", core.l1.sets(), core.l1.assoc)
            self.cores[n].l2 = self.new_level(f"l2_{n}", core.l2.sets(), core.l2.assoc)
            self.cores[n].below = <uint32_t*>self.add_state(f"below{n}", "u4", core.l1.sets() * core.l1.assoc)
            self.cores[n].usage = <Usage*>self.add_state(f"usage{n}", USAGE, core.l2.sets() * core.l2.assoc)
            self.cores[n].socket = core.socket
            self.cores[n].bit = 1 << (n - socket_of_core.index(core.socket))

    def attach_core_parts(self, uint32_t core, Ranking l1_ranking, Ranking l2_ranking, Predictor predictor):
        """Gives a core the components of its caches' replacement policies and, if it has one, of its prefetcher."""
        self.kept += [l1_ranking, l2_ranking, predictor]
        set_ranking(&self.cores[core].l1, l1_ranking)
        set_ranking(&self.cores[core].l2, l2_ranking)
        if predictor is not None:
            predictor.cache = self
            self.cores[core].predictor = <PyObject*>predictor
            self.cores[core].prefetches = predictor.count

    def attach_socket_ranking(self, uint32_t socket, Ranking ranking):
        """Gives a socket's last level the component of its replacement policy."""
        self.kept.append(ranking)
        set_ranking(&self.sockets[socket].llc, ranking)

    def add_directory(self, size_t lines):
        """Makes the directory of the sockets, for a program whose arrays cover this many lines."""
        self.directory = <uint8_t*>self.add_state("directory", "u1", lines * self.socket_count)

    cdef void* scratch(self, size_t size) except NULL:
        cdef Table table = Table("u1", size + 1)
        self.kept.append(table)
        return table.data

    cdef Level new_level(self, str name, size_t sets, uint32_t ways) except *:
        cdef uint64_t* words = <uint64_t*>self.add_state(name, "u8", sets * ways)
        return Level(Tags(words, <uint8_t*>self.scratch(ways), sets, ways), NULL, NULL, <char*>words)

    cdef int64_t acquire(self, const Demand* demand) except -1 nogil:
        cdef CoreCaches* core = self.cores + demand.core
        cdef SocketCache* socket = self.sockets + core.socket
        cdef int64_t slot = llc_slot(self, core.socket, demand.line)
        cdef uint64_t set = set_of(&socket.llc.tags, demand.line)
        cdef uint64_t first = set * socket.llc.tags.ways
        if slot != NO_SLOT:
            touch(&socket.llc, set, slot - first)
        self.conflict = 0
        if slot == NO_SLOT or (demand.writes and state_of(&socket.llc, slot) == SHARED):
            slot = bring_to_socket(self, demand, slot)
        cdef Entry* entry = socket.entries + slot
        if demand.writes:
            invalidate_copies(self, socket, slot, entry.cores & ~core.bit, demand.word, evicting=False)
            entry.account = demand.account
        else:
            demote_owner(self, socket, slot, entry.cores & ~core.bit, demand.word)
        self.sharing.trueSharing += self.conflict & SAME_WORD != 0
        self.sharing.falseSharing += self.conflict == OTHER_WORD and demand.word != 0
        entry.cores |= core.bit
        cdef bint alone = entry.cores == core.bit and state_of(&socket.llc, slot) != SHARED
        trace(self, TRACE_FILL, demand.core, demand.line, alone, 0)
        cdef uint32_t way = slot - first
        cdef int64_t l2_slot = slot_of(&core.l2, demand.line)
        if l2_slot == NO_SLOT:
            l2_slot = claim_l2_slot(self, demand.core, demand.line)
        core.usage[l2_slot].way = way
        set_state(&core.l2, l2_slot, EXCLUSIVE if alone else SHARED)
        return l2_slot

    cdef int fill_l1(self, uint32_t core, uint64_t line, uint32_t below) except -1 nogil:
        cdef Level* l1 = &self.cores[core].l1
        cdef int64_t slot = claim_slot(l1, line)
        l1.tags.words[slot] = line << STATE_BITS | SHARED
        self.cores[core].below[slot] = below
        return 0

    cdef int flush(self, uint64_t line) except -1 nogil:
        cdef uint32_t socket
        cdef int64_t slot
        for socket in range(self.socket_count):
            slot = llc_slot(self, socket, line)
            if slot != NO_SLOT:
                evict_from_socket(self, socket, slot)
        return 0

    cdef int write_back(self, uint32_t socket, uint64_t line, const Entry* entry, bint coherent) except -1 nogil:
        return 0


cdef set_ranking(Level* level, Ranking ranking):
    """Gives a cache its replacement policy, and finds the policy's table for the host to prefetch from."""
    cdef Table table
    level.ranking = <PyObject*>ranking
    for table in ranking.state.values():
        if table.rows == level.tags.sets * level.tags.ways and table.itemsize == 8:
            level.ranks = table.data
    if type(ranking) is Lru:
        level.lru_clock = (<Fifo>ranking).clock


cdef inline int64_t claim_slot(Level* level, uint64_t line) except -1 nogil:
    """Chooses the slot for a new line, and tells the replacement policy. The slot still holds the old line."""
    cdef uint64_t set = set_of(&level.tags, line)
    cdef int64_t slot, way
    if level.lru_clock != NULL:
        slot = least_recently_used(level, set * level.tags.ways)
        stamp_slot(level, slot)
        return slot
    way = choose(&level.tags, <Ranking>level.ranking, set, 0, level.tags.ways)
    (<Ranking>level.ranking).insert(set, way)
    return set * level.tags.ways + way


cdef inline int64_t least_recently_used(const Level* level, uint64_t first) noexcept nogil:
    """Returns the first empty slot of the set that starts at `first`, or else the one with the lowest stamp."""
    cdef const uint64_t* stamps = <uint64_t*>level.ranks
    cdef uint64_t slot
    cdef uint64_t chosen = first
    for slot in range(first, first + level.tags.ways):
        if level.tags.words[slot] == EMPTY:
            return slot
    cdef uint64_t oldest = stamps[first]
    for slot in range(first + 1, first + level.tags.ways):
        chosen = slot if stamps[slot] < oldest else chosen
        oldest = min(stamps[slot], oldest)
    return chosen


cdef int64_t bring_to_socket(Caches self, const Demand* demand, int64_t slot) except -1 nogil:
    """Gives the demand's socket the line in its last level, and returns the slot. `slot` is its present one, if any."""
    cdef uint32_t own = self.cores[demand.core].socket
    cdef uint32_t state = take_from_other_sockets(self, demand, own)
    cdef SocketCache* socket = self.sockets + own
    cdef int64_t way
    if slot == NO_SLOT:
        slot = claim_slot(&socket.llc, demand.line)
        if socket.llc.tags.words[slot] != EMPTY:
            evict_from_socket(self, own, slot)
        socket.entries[slot] = Entry(cores=0, account=demand.account, home=demand.home)
        way = slot - set_of(&socket.llc.tags, demand.line) * socket.llc.tags.ways
        self.directory[demand.line * self.socket_count + own] = way + 1
    socket.llc.tags.words[slot] = demand.line << STATE_BITS | state
    return slot


cdef inline int take_from_other_sockets(Caches self, const Demand* demand, uint32_t own) except -1 nogil:
    """Invalidates the other sockets' copies for a write, or shares them for a read. Returns the state for `own`."""
    cdef uint32_t number
    cdef uint32_t state = EXCLUSIVE
    cdef SocketCache* other
    cdef int64_t slot
    for number in range(self.socket_count):
        other = self.sockets + number
        slot = NO_SLOT if number == own else llc_slot(self, number, demand.line)
        if slot == NO_SLOT:
            continue
        if demand.writes:
            invalidate_copies(self, other, slot, other.entries[slot].cores, demand.word, evicting=False)
            state = max(state, state_of(&other.llc, slot))  # A dirty line stays dirty as it moves.
            other.llc.tags.words[slot] = EMPTY
            self.directory[demand.line * self.socket_count + number] = 0
        else:
            demote_owner(self, other, slot, other.entries[slot].cores, demand.word)
            if state_of(&other.llc, slot) == MODIFIED:
                self.sharing.writebacks += 1
                self.write_back(number, demand.line, other.entries + slot, True)
            set_state(&other.llc, slot, SHARED)
            state = SHARED
    return state


cdef int evict_from_socket(Caches self, uint32_t socket_id, int64_t slot) except -1 nogil:
    """Takes a line out of a socket's last level and its cores, and writes the line back if it is dirty."""
    cdef SocketCache* socket = self.sockets + socket_id
    invalidate_copies(self, socket, slot, socket.entries[slot].cores, word=0, evicting=True)
    if state_of(&socket.llc, slot) == MODIFIED:
        self.sharing.writebacks += 1
        self.write_back(socket_id, socket.llc.tags.words[slot] >> STATE_BITS, socket.entries + slot, False)
    self.directory[(socket.llc.tags.words[slot] >> STATE_BITS) * self.socket_count + socket_id] = 0
    socket.llc.tags.words[slot] = EMPTY
    return 0


cdef inline int invalidate_copies(
    Caches self, SocketCache* socket, int64_t slot, uint64_t cores, uint32_t word, bint evicting
) except -1 nogil:
    """Takes the line in a last level's slot out of the cores whose bits are set in `cores`.

    The cause is another core's write of `word` or, if `evicting`, that the line leaves the last level.
    """
    cdef uint32_t core
    cdef int64_t l2_slot
    while cores:
        core = socket.first_core + lowest_bit(cores)
        cores = cores & (cores - 1)
        l2_slot = slot_of(&self.cores[core].l2, socket.llc.tags.words[slot] >> STATE_BITS)
        self.sharing.backInvalidations += evicting
        self.sharing.invalidations += not evicting
        if not evicting and self.cores[core].usage[l2_slot].touched:
            self.conflict |= SAME_WORD if self.cores[core].usage[l2_slot].touched & word else OTHER_WORD
        drop_from_core(self, core, l2_slot, slot)
    return 0


cdef inline int demote_owner(
    Caches self, SocketCache* socket, int64_t slot, uint64_t cores, uint32_t word
) except -1 nogil:
    """Takes the right to write a line from the core that has it, if any, because another core reads `word`."""
    if cores == 0 or cores & (cores - 1):  # Only a core that is alone with a line can have that right.
        return 0
    cdef CoreCaches* core = self.cores + socket.first_core + lowest_bit(cores)
    cdef int64_t l2_slot = slot_of(&core.l2, socket.llc.tags.words[slot] >> STATE_BITS)
    if state_of(&core.l2, l2_slot) == MODIFIED:
        set_state(&socket.llc, slot, MODIFIED)
        self.conflict |= SAME_WORD if core.usage[l2_slot].written & word else OTHER_WORD
    set_state(&core.l2, l2_slot, SHARED)
    core.usage[l2_slot].written = 0
    return 0


cdef int64_t claim_l2_slot(Caches self, uint32_t core_id, uint64_t line) except -1 nogil:
    """Makes room for a line in a core's L2, and returns its slot. The caller sets the state."""
    cdef CoreCaches* core = self.cores + core_id
    cdef int64_t slot = claim_slot(&core.l2, line)
    cdef const Tags* llc_tags = &self.sockets[core.socket].llc.tags
    cdef uint64_t first = set_of(llc_tags, core.l2.tags.words[slot] >> STATE_BITS) * llc_tags.ways
    if core.l2.tags.words[slot] != EMPTY:
        drop_from_core(self, core_id, slot, first + core.usage[slot].way)
    core.l2.tags.words[slot] = line << STATE_BITS
    core.usage[slot] = Usage(touched=0, written=0, prefetched=False, way=0)
    return slot


cdef inline int drop_from_core(Caches self, uint32_t core_id, int64_t l2_slot, int64_t entry_slot) except -1 nogil:
    """Takes the line in an L2's slot out of both of a core's caches, and updates its entry in the last level."""
    cdef CoreCaches* core = self.cores + core_id
    cdef uint64_t line = core.l2.tags.words[l2_slot] >> STATE_BITS
    cdef int64_t l1_slot = slot_of(&core.l1, line)
    trace(self, TRACE_DROP, core_id, line, 0, 0)
    if state_of(&core.l2, l2_slot) == MODIFIED:
        set_state(&self.sockets[core.socket].llc, entry_slot, MODIFIED)
    if l1_slot != NO_SLOT:
        core.l1.tags.words[l1_slot] = EMPTY
    end_prefetch(core, l2_slot, False)
    core.l2.tags.words[l2_slot] = EMPTY
    self.sockets[core.socket].entries[entry_slot].cores &= ~core.bit
    return 0
