"""The timing of a MemSideCache.

A miss takes its way at once, and evicts what was there, so the tags follow from the order of the demands. A hit
needs no event. A miss has two: *send* when its lookup ends, and *done* when the memory has answered.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport (
    Charge,
    Command,
    Packet,
    RequestPacket,
    as_request,
    charge,
    now,
    pack_request,
    peek,
    respond,
    retry,
    schedule,
    trace,
)
from archsim.core.events cimport EventQueue
from archsim.core.table cimport Fifo, give, pop, push, take
from archsim.core.timing cimport Tick, later
from archsim.mem.cache.sharing cimport look_for_sharing, pointers_to
from archsim.mem.cache.state cimport (
    CPU_SIDE,
    NO_SLOT,
    CacheState,
    DemandCounters,
    Target,
    Transfer,
    add_fills,
    start_lookup,
    transfer_at,
)
from archsim.mem.cache.transfers cimport awaits_retry, has_write_buffer, is_miss, new_transfer, send, send_queued
from archsim.mem.commands cimport CLAIM, EVICTION, FILL, PREFETCH, WRITE_BACK, plain
from archsim.mem.prefetch.predictor cimport Access, Candidate, Outcome
from archsim.mem.routes cimport NO_WIRE, route
from archsim.mem.splitter cimport Splitter, piece_done, request_at
from archsim.mem.tags cimport CLEAN, DIRTY, EMPTY, KIND, NO_WAY, PENDING, PREFETCHED, STATE_BITS, choose, find, set_of

cdef enum:  # MemSideCache.trace_points.
    TRACE_DEMAND
    TRACE_EVICTION
    TRACE_PREFETCH

cdef enum:  # The rows of `writebacks`.
    BY_EVICTION
    BY_FLUSH


cdef class CacheController(CacheState):
    """A write-back, write-allocate cache with MSHRs, a write buffer and an optional prefetcher."""

    def __init__(self, EventQueue queue, **settings):
        CacheState.__init__(self, queue, **settings)
        self.send_event = self.add_handler("send", on_send, self.transfers)
        self.done_event = self.add_handler("done", on_done, self.transfers)

    def watch(self, rivals, on_sharing):
        """Has the cache count the written lines that it shares with these others, and report the first."""
        self.rivals = pointers_to(rivals)
        self.on_sharing = on_sharing

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        """Answers a hit within one line at once, without a row for the request. The Splitter takes all others."""
        if unlikely(self.classic_protocol) and not has_room(self):  # Then it refuses hits too.
            return self.refuse()
        cdef uint64_t line = packet.address >> self.line_bits
        cdef uint64_t set = set_of(&self.tags, line)
        cdef int64_t way = find(&self.tags, set, line)
        cdef bint in_one_line = (packet.address + packet.size - 1) >> self.line_bits == line
        if way < 0 or not in_one_line or self.tags.words[set * self.tags.ways + way] & PENDING:
            return Splitter.recv_request(self, port, packet)
        if unlikely(plain(packet.command) >= Command.FLUSH or self.intake.held):
            return Splitter.recv_request(self, port, packet)
        cdef Tick done
        cdef int outcome = use_line(self, packet, set, way, &done)
        count_demand(self, packet, packet.address, outcome)
        respond(self, CPU_SIDE, packet, done)
        return True

    cdef int take_piece(self, uint32_t row, uint64_t address, uint64_t size) except -1 nogil:
        cdef Packet packet = request_at(self, row).packet
        cdef uint64_t line = address >> self.line_bits
        cdef uint64_t set = set_of(&self.tags, line)
        cdef int64_t way = find(&self.tags, set, line)
        cdef int64_t slot = set * self.tags.ways + way if way >= 0 else NO_SLOT
        cdef Tick done
        if unlikely(packet.command == Command.FLUSH):
            return flush(self, row, &packet, line, slot)
        if unlikely(packet.command == EVICTION):
            give(self.requests, row)
            return True
        if unlikely(packet.command == CLAIM):
            return take_claim(self, row, &packet, line, slot)
        if way < 0:
            if not take_miss(self, row, &packet, set, line, size):
                return False
            count_demand(self, &packet, address, Outcome.MISS)
            return True
        cdef bint pending = self.tags.words[slot] & PENDING
        if pending and transfer_at(self, self.fill_of[slot]).target_count >= self.targets_per_mshr:
            return False
        cdef int outcome = use_line(self, &packet, set, way, &done)
        if pending:
            # gem5 counts a demand that joins a late prefetch as a miss, so its wait belongs to the miss latency.
            wait_for(self, self.fill_of[slot], row, done, outcome == Outcome.JOINED or self.classic_protocol)
        count_demand(self, &packet, address, outcome)
        if not pending:
            piece_done(self, row, done)
        return True

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        if unlikely(self.queues.added != 0) and not is_own_transfer(self, packet):
            return respond(self, CPU_SIDE, packet, done)
        transfer_at(self, packet.tag).sent = False
        return schedule(self, done, self.done_event, packet.tag)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        if self.queues.added and not awaits_retry(self):  # The memory refused the requester before the restore.
            return retry(self, CPU_SIDE)
        return send_queued(self)

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        """Asks the requester for a word. The cache's own prefetcher, which asks as CPU_SIDE, sees only filled lines."""
        cdef uint64_t line = address >> self.line_bits
        cdef uint64_t set = set_of(&self.tags, line)
        cdef int64_t way = find(&self.tags, set, line)
        if port == CPU_SIDE and (way < 0 or self.tags.words[set * self.tags.ways + way] & PENDING):
            return False
        return peek(self, CPU_SIDE, address, value)

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        charge(self, CPU_SIDE, account, what)


# Demands.

cdef inline bint is_demand(const Packet* packet) noexcept nogil:
    """Returns whether a request that uses a line is a demand, and not another cache's prefetch or write-back."""
    return packet.command < PREFETCH


cdef inline int count_demand(CacheController self, const Packet* packet, uint64_t address, int outcome) except -1 nogil:
    """Counts and traces a demand that the cache has taken, and shows it to the prefetcher."""
    self.demands[packet.command].demandAccesses += 1
    self.count.fillsTaken += packet.command == FILL
    trace(self, TRACE_DEMAND, plain(packet.command), address, outcome, as_request(packet).thread)
    if self.predictor is not None and is_demand(packet):
        predict(self, packet, address, <Outcome>outcome)
    return 0


cdef inline int use_line(
    CacheController self, const Packet* packet, uint64_t set, uint32_t way, Tick* done
) except -1 nogil:
    """Applies a demand to a line that has a way, though its fill may not have arrived, and returns the Outcome.

    It sets `done` to the tick at which a hit would complete.
    """
    cdef uint64_t slot = set * self.tags.ways + way
    cdef uint64_t word = self.tags.words[slot]
    cdef bint first_use = word & KIND == PREFETCHED
    cdef bint pending = word & PENDING != 0
    cdef DemandCounters* demands = self.demands[packet.command]
    cdef bint was_dirty = word & KIND == DIRTY
    cdef bint dirty = (plain(packet.command) != Command.READ) | was_dirty
    done[0] = later(start_lookup(self), self.hit_latency[plain(packet.command)])
    if unlikely(dirty > was_dirty):  # One comparison, since the host cannot predict either side alone.
        self.count.dirtyLines += 1
        self.dirtied_by[slot] = as_request(packet).account
        look_for_sharing(self, word >> STATE_BITS, written=True)
    self.tags.words[slot] = (word & ~<uint64_t>KIND) + CLEAN + dirty  # DIRTY is CLEAN + 1.
    self.ranking.touch(set, way)
    if unlikely(first_use) and packet.command == WRITE_BACK:  # The prefetched line is replaced unread.
        self.predictor.count.pfUnused += 1
        self.predictor.count.pfInFlight -= pending
        self.predictor.count.pfResidentUnused -= not pending
    elif unlikely(first_use):
        self.predictor.count.pfUseful += 1
        if pending:
            self.predictor.count.pfLate += 1
            self.predictor.count.pfInFlight -= 1
        else:
            self.predictor.count.pfResidentUnused -= 1
    if not pending:
        demands.demandHits += 1
        return Outcome.FIRST_USE if first_use else Outcome.HIT
    if first_use:
        demands.demandLate += 1
        return Outcome.FIRST_USE
    demands.demandMshrHits += 1
    count_miss(self, packet)
    return Outcome.JOINED


cdef inline int take_miss(
    CacheController self, uint32_t row, const Packet* packet, uint64_t set, uint64_t line, uint64_t size
) except -1 nogil:
    """Gives a missing line a way and fetches it. Returns False if it must wait for an MSHR, a write buffer or a way."""
    if unlikely(not has_room(self)):
        return False
    cdef int64_t way = choose_way(self, set, as_request(packet).thread)
    if unlikely(way < 0):
        return False
    cdef Tick start = start_lookup(self)
    cdef Tick done = later(start, self.hit_latency[plain(packet.command)])
    cdef uint32_t kind = CLEAN if plain(packet.command) == Command.READ else DIRTY
    cdef uint32_t write_back = replace(self, packet, set, way, line, kind)
    cdef uint32_t fill
    if kind == DIRTY:
        self.count.dirtyLines += 1
        self.dirtied_by[set * self.tags.ways + way] = as_request(packet).account
    count_miss(self, packet)
    cdef uint32_t command = FILL if is_demand(packet) else PREFETCH
    if unlikely(needs_no_fill(self, packet, size)):
        if not (self.classic_protocol and self.commands_known) or packet.command == WRITE_BACK:
            if write_back:
                schedule(self, later(start, self.tag_latency), self.send_event, write_back)
            count_served(self, packet.command, done - now(self))
            piece_done(self, row, done)
            return True
        command = CLAIM
    fill = fetch(self, packet, command, set * self.tags.ways + way, write_back, start)
    wait_for(self, fill, row, done, missed=True)
    return True


cdef inline bint needs_no_fill(CacheController self, const Packet* packet, uint64_t size) noexcept nogil:
    """Returns whether the piece of a request that misses replaces its whole line, which then is not fetched."""
    if size != self.block_bytes:
        return False
    return packet.command == WRITE_BACK or (packet.command == Command.WRITE and not self.fetch_on_full_write)


cdef int take_claim(
    CacheController self, uint32_t row, const Packet* packet, uint64_t line, int64_t slot
) except -1 nogil:
    """Grants a claim by dropping its line, which the claimant overwrites. A claim of a missing line is passed on.

    Returns False if it must wait for the line's fill or for an MSHR.
    """
    cdef uint64_t word = EMPTY if slot == NO_SLOT else self.tags.words[slot]
    cdef uint32_t onward
    if word & PENDING or (word == EMPTY and self.commands_known and not has_room(self)):
        return False
    if word == EMPTY and self.commands_known:
        onward = new_transfer(self, as_request(packet), CLAIM, line)
        add_fills(self, 1)
        wait_for(self, onward, row, earliest=0, missed=False)
        schedule(self, later(start_lookup(self), self.tag_latency), self.send_event, onward)
        return True
    if word != EMPTY:
        self.tags.words[slot] = EMPTY
        self.count.dirtyLines -= word & KIND == DIRTY
        count_if_unused(self, word)
    piece_done(self, row, later(start_lookup(self), self.hit_latency[<int>Command.READ]))
    return True


cdef int flush(CacheController self, uint32_t row, const Packet* packet, uint64_t line, int64_t slot) except -1 nogil:
    """Drops a line, and passes the flush on behind the line's write-back. The memory's answer completes the flush.

    Returns False if it must wait for the line's fill or for a write buffer.
    """
    cdef uint64_t word = EMPTY if slot == NO_SLOT else self.tags.words[slot]
    if word & PENDING or (word & KIND == DIRTY and not has_write_buffer(self)):
        return False
    cdef uint32_t write_back = evict(self, packet, word, slot, BY_FLUSH)
    cdef uint32_t onward = new_transfer(self, as_request(packet), Command.FLUSH, line)
    if slot != NO_SLOT:
        self.tags.words[slot] = EMPTY
    if write_back:
        transfer_at(self, write_back).then = onward
    self.count.flushes += 1
    wait_for(self, onward, row, earliest=0, missed=False)
    schedule(self, later(start_lookup(self), self.tag_latency), self.send_event, write_back if write_back else onward)
    return True


cdef inline void count_miss(CacheController self, const Packet* packet) noexcept nogil:
    """Counts a miss, and charges it to the request's account."""
    self.demands[packet.command].demandMisses += 1
    if is_demand(packet):
        charge(self, CPU_SIDE, as_request(packet).account, Charge(misses=1, transfers=0, bytes=0))


cdef inline void count_served(CacheController self, uint32_t command, Tick latency) noexcept nogil:
    """Adds a miss that has been answered to the counters of the mean miss latency."""
    self.demands[command].missesServed += 1
    self.demands[command].demandMissLatency += latency


cdef inline int wait_for(CacheController self, uint32_t fill, uint32_t row, Tick earliest, bint missed) except -1 nogil:
    """Makes a piece of the request in `row` wait for the transfer `fill`, and complete no sooner than `earliest`."""
    cdef uint32_t target = take(self.targets)
    (<Target*>self.targets.data)[target] = Target(0, row, arrived=now(self), earliest=earliest, missed=missed)
    push(self.targets, &transfer_at(self, fill).targets, target)
    transfer_at(self, fill).target_count += 1
    return 0


# Prefetches.

cdef int predict(CacheController self, const Packet* packet, uint64_t address, Outcome outcome) except -1 nogil:
    """Shows a demand to the prefetcher, and starts the prefetches that it names."""
    cdef uint32_t piece = (address >> self.line_bits) - (packet.address >> self.line_bits)
    cdef RequestPacket demand = as_request(packet)
    cdef Access access = Access(address, demand.pc, demand.thread, piece, plain(demand.command), outcome)
    self.predictor.count.demandMisses += outcome == Outcome.MISS or outcome == Outcome.JOINED
    if outcome == Outcome.HIT and not self.predictor.sees_hits:
        return 0
    self.predictor.demanded = address
    self.predictor.thread = demand.thread
    self.predictor.account = demand.account
    self.predictor.observe(&access)
    return prefetch(self)


cdef int prefetch(CacheController self) except -1 nogil:
    """Takes lines off the prefetcher's queue until one finds no MSHR."""
    cdef Candidate candidate
    cdef Packet origin
    cdef uint64_t line, set
    cdef int64_t way
    cdef uint32_t write_back, command
    while self.predictor.waiting.length:
        candidate = (<Candidate*>self.predictor.candidates.data)[self.predictor.waiting.candidates.head]
        line = candidate.address >> self.line_bits
        set = set_of(&self.tags, line)
        way = NO_WAY
        if find(&self.tags, set, line) < 0 and is_held_behind(self, line):
            if not has_room(self):
                break
            way = choose_way(self, set, candidate.thread)
        self.predictor.identify()
        trace(self, TRACE_PREFETCH, line << self.line_bits, way >= 0, 0, 0)
        if way < 0:
            self.predictor.count.pfDropped += 1
            continue
        self.predictor.count.pfIssued += 1
        self.predictor.count.pfInFlight += 1
        origin = pack_request(RequestPacket(
            address=0, account=candidate.account, pc=0, tag=0, size=0, command=Command.READ, thread=candidate.thread
        ))
        write_back = replace(self, &origin, set, way, line, PREFETCHED)
        # gem5's lower caches count a prefetch as a demand.
        command = FILL if self.classic_protocol else PREFETCH
        fetch(self, &origin, command, set * self.tags.ways + way, write_back, start_lookup(self))
    return 0


cdef inline bint is_held_behind(CacheController self, uint64_t line) noexcept nogil:
    return self.held_behind is None or route(self.held_behind, line << self.line_bits, 1).wire != NO_WIRE


# Ways.

cdef inline bint has_room(CacheController self) noexcept nogil:
    """Returns whether a miss can start, which needs a free MSHR and a free entry of the write buffer."""
    return self.queues.fills < self.mshrs and has_write_buffer(self)


cdef inline int64_t choose_way(CacheController self, uint64_t set, uint32_t thread) except -2 nogil:
    """Returns the way for a new line within the thread's partition, or NO_WAY if all of its ways are pending."""
    cdef uint32_t share = self.tags.ways
    cdef uint32_t first = 0
    if unlikely(self.partitions > 1):
        share //= self.partitions
        first = thread % self.partitions * share
    return choose(&self.tags, self.ranking, set, first, share)


cdef inline int64_t replace(
    CacheController self, const Packet* origin, uint64_t set, uint32_t way, uint64_t line, uint32_t kind
) except -1 nogil:
    """Puts a line in a way, and returns the transfer that writes back the line that was there, or 0."""
    cdef uint64_t* word = self.tags.words + set * self.tags.ways + way
    cdef uint64_t old = word[0]
    word[0] = line << STATE_BITS | kind
    self.count.replacements += old != EMPTY
    self.ranking.insert(set, way)
    look_for_sharing(self, line, written=kind == DIRTY)
    return evict(self, origin, old, set * self.tags.ways + way, BY_EVICTION)


cdef inline int64_t evict(
    CacheController self, const Packet* origin, uint64_t word, int64_t slot, uint32_t cause
) except -1 nogil:
    """Accounts for a line that leaves a slot, given its tag word. Returns the transfer that it causes, or 0."""
    if word != EMPTY:
        trace(self, TRACE_EVICTION, word >> STATE_BITS << self.line_bits, word & KIND == DIRTY, 0, 0)
    count_if_unused(self, word)
    if word & KIND != DIRTY:
        if unlikely(self.classic_protocol) and self.commands_known and word != EMPTY:
            return new_transfer(self, as_request(origin), EVICTION, word >> STATE_BITS)
        return 0
    cdef RequestPacket write_back = as_request(origin)
    write_back.pc = 0  # No instruction names this address.
    write_back.account = self.dirtied_by[slot]
    cdef uint32_t row = new_transfer(self, write_back, WRITE_BACK, word >> STATE_BITS)
    self.queues.writes += 1
    self.writebacks[cause] += 1
    self.count.dirtyLines -= 1
    return row


cdef inline void count_if_unused(CacheController self, uint64_t word) noexcept nogil:
    """Counts a prefetched line that leaves without having been used, given its tag word."""
    if unlikely(word & KIND == PREFETCHED):
        self.predictor.count.pfResidentUnused -= 1
        self.predictor.count.pfUnused += 1


# The memory's side.

cdef inline uint32_t fetch(
    CacheController self, const Packet* origin, uint32_t command, uint64_t slot, uint32_t write_back, Tick start
) except 0 nogil:
    """Starts a slot's fill or claim, and returns that transfer. It is sent after the lookup, and then `write_back`."""
    cdef uint32_t row = new_transfer(self, as_request(origin), command, self.tags.words[slot] >> STATE_BITS)
    transfer_at(self, row).slot = slot
    transfer_at(self, row).then = write_back
    self.tags.words[slot] |= PENDING
    self.fill_of[slot] = row
    self.count.fills += command != CLAIM
    add_fills(self, 1)
    schedule(self, later(start, self.tag_latency), self.send_event, row)
    return row


cdef int on_send(PyObject* owner, uint32_t row) except -1 nogil:
    return send(<CacheController>owner, row)


cdef bint is_own_transfer(CacheController self, const Packet* packet) noexcept nogil:
    """Returns whether a response answers one of the cache's transfers, and not a request from before it was added.

    An earlier request with the same tag, address and command passes too. It asks the same, so its answer will do.
    """
    if packet.tag >= self.transfers.rows:
        return False
    cdef Transfer* transfer = transfer_at(self, packet.tag)
    return transfer.sent and transfer.packet.address == packet.address and transfer.packet.command == packet.command


cdef int announce_drained(CacheController self) except -1 nogil:
    """Ends a drain, and tells its listeners."""
    self.queues.draining = False
    with gil:
        for listener in self.drain_listeners:
            listener(now(self))
    return 0


cdef int on_done(PyObject* owner, uint32_t row) except -1 nogil:
    return finish_transfer(<CacheController>owner, row)


cdef inline int finish_transfer(CacheController self, uint32_t row) except -1 nogil:
    """Frees a transfer that the memory has completed, answers the requests that waited for it, and uses the room."""
    cdef Transfer* transfer = transfer_at(self, row)
    cdef Fifo waiting = transfer.targets
    cdef Target target
    cdef Tick done
    cdef uint32_t eviction = transfer.then if unlikely(self.classic_protocol) and is_miss(transfer) else 0
    if is_miss(transfer):
        add_fills(self, -1)
    self.queues.writes -= plain(transfer.packet.command) == Command.WRITE
    if unlikely(self.queues.draining != 0) and not self.queues.writes:
        announce_drained(self)
    if transfer.slot != NO_SLOT:
        self.tags.words[transfer.slot] &= ~<uint64_t>PENDING
        if unlikely(self.tags.words[transfer.slot] & KIND == PREFETCHED):
            self.predictor.count.pfInFlight -= 1
            self.predictor.count.pfResidentUnused += 1
    give(self.transfers, row)
    if unlikely(eviction != 0):
        send(self, eviction)
    while waiting.head:
        target = (<Target*>self.targets.data)[waiting.head]
        give(self.targets, pop(self.targets, &waiting))
        done = max(later(now(self), self.response_latency), target.earliest)
        if target.missed:
            count_served(self, request_at(self, target.request).packet.command, done - target.arrived)
        piece_done(self, target.request, done)
    self.resume()  # Demands have the first claim on the room.
    return prefetch(self) if self.predictor is not None else 0
