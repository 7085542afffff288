"""The messages and the delays of a miss. protocol.pxd is the interface."""

from archsim.core.table import FIFO

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t

from archsim.core.bits cimport lowest_bit
from archsim.core.component cimport (
    Command,
    MessagePacket,
    Packet,
    RequestPacket,
    as_message,
    now,
    pack_message,
    pack_request,
    post,
    schedule,
)
from archsim.core.events cimport EventQueue
from archsim.core.table cimport give, pop, probe, push, struct_dtype, take
from archsim.core.timing cimport later
from archsim.mem.backlog cimport Refused, request_again, request_or_keep
from archsim.mem.interleaving cimport deal, interleaving_of
from archsim.multicore.caches cimport (
    EXCLUSIVE,
    LINE_BITS,
    LINE_BYTES,
    MODIFIED,
    NO_SLOT,
    SHARED,
    Entry,
    SocketCache,
    prefetch_copy,
    prefetch_line,
    llc_slot,
    slot_of,
    state_of,
)
from archsim.net.message.fabric cimport book_route, count_arrival

cdef enum:  # Messages between sockets. The tag is a miss.
    REQUEST     # From the requester to the line's home.
    FORWARD     # From the home to the socket that owns the line, which sends it on.
    INVALIDATE  # From the home to a socket that shares the line.
    ANSWER      # To the requester: the line, an acknowledgement, or the home's permission.
    WRITE_BACK  # A dirty line, to its home. The message's `address` is the line, and its `payload` the account.

cdef enum:
    HEADER_BYTES = 16  # Bytes of a message, without a line.
    SOCKET_BITS = 5    # A socket's number fits in this many bits.
    NO_MISS = 0        # The tag of a write-back, which needs no answer.


MISS = struct_dtype((<Miss*>probe())[0], sizeof(Miss))
MISSES = struct_dtype((<Misses*>probe())[0], sizeof(Misses))
REFUSED = struct_dtype((<Refused*>probe())[0], sizeof(Refused))
TRAFFIC_COUNTERS = struct_dtype((<TrafficCounters*>probe())[0], sizeof(TrafficCounters))


cdef class Protocol(Caches):
    """Adds to the caches the time that misses take: lookups, snoops, messages between sockets, and the memory."""

    def __init__(self, EventQueue queue, cores, sockets, *, channels, llc_latency, snoop_latency, merges):
        Caches.__init__(self, queue, cores, sockets)
        self.merges = merges
        self.channels = interleaving_of(LINE_BYTES, channels, 0)
        self.llc_latency = llc_latency
        self.snoop_latency = snoop_latency
        self.misses = self.add_pool("misses", MISS)
        self.refused = self.add_pool("refused", REFUSED)
        self.outstanding = <Misses*>self.add_state("outstanding", MISSES, len(cores))
        self.in_service = <uint32_t*>self.add_state("in_service", "u4", BUCKETS)
        self.backlogs = <Fifo*>self.add_state("backlogs", FIFO, channels * len(sockets))
        self.traffic = <TrafficCounters*>self.add_counters(TRAFFIC_COUNTERS, 1)
        self.arrival_event = self.add_handler("arrival", on_arrival, self.misses)
        self.answer_event = self.add_handler("answer", on_cache_answer, None)
        self.read_event = self.add_handler("read", on_memory_answer, self.misses)
        self.fetch_event = self.add_handler("fetch", on_fetch, self.misses)
        self.end_event = self.add_handler("snooped", on_end, self.misses)  # Checkpoints know it by this name.

    def bind(self, peers):
        Caches.bind(self, peers)
        network, _ = peers[0]
        # Any other network must be sent every message, and so must one in which a message can queue twice.
        self.merges = self.merges and type(network) is Fabric and (<Fabric>network).is_direct
        self.fabric = network if self.merges else None

    cdef uint32_t begin_miss(self, const Demand* demand, Tick start) except 0 nogil:
        cdef uint32_t row = take(self.misses)
        cdef Misses* own = self.outstanding + demand.core
        miss_at(self, row)[0] = Miss(
            next=0, chain=0, sibling=own.first, answers=0, serving=False, prefetch=demand.word == 0,
            followers=Fifo(0, 0), loads=Fifo(0, 0), demand=demand[0], answered=0,
        )
        prefetch_line(self, self.cores[demand.core].socket, demand.line)
        own.first = row
        own.count += 1
        schedule(self, later(start, self.llc_latency), self.arrival_event, row)
        return row

    cdef bint is_held_or_contended(self, uint32_t core, uint64_t line) noexcept nogil:
        cdef uint32_t number = self.cores[core].socket
        cdef int64_t slot = llc_slot(self, number, line)
        if service_link(self, line)[0]:
            return True
        if slot != NO_SLOT and self.sockets[number].entries[slot].cores & self.cores[core].bit:
            return True
        for number in range(self.socket_count):
            slot = llc_slot(self, number, line)
            if slot != NO_SLOT:  # If one socket has the line and no writer, then no socket has a writer.
                return sole_holders_state(self, self.sockets + number, slot, 0, line) == MODIFIED
        return False

    cdef int filled(self, const Miss* miss, uint32_t slot) except -1 nogil:
        return 0

    cdef void missed_socket(self, const Demand* demand) noexcept nogil:
        pass

    cdef int write_back(self, uint32_t socket, uint64_t line, const Entry* entry, bint coherent) except -1 nogil:
        cdef Packet packet = pack_message(MessagePacket(
            address=line, payload=entry.account, min_send_ticks=0, tag=NO_MISS, size=HEADER_BYTES + LINE_BYTES,
            command=WRITE_BACK, destination=entry.home,
        ))
        return send(self, socket, &packet, coherent)

    cdef int recv_message(self, uint32_t port, const Packet* packet) except -1 nogil:
        if packet.command == REQUEST:
            return serve_at_home(self, packet.tag, now(self))
        if packet.command == WRITE_BACK:
            return request_line(self, port, Command.WRITE, packet.address, as_message(packet).payload, NO_MISS)
        if packet.command == ANSWER:
            return take_answer(self, packet.tag, now(self))
        # A FORWARD or an INVALIDATE is answered after a lookup and a snoop. The port is the socket that it reached.
        cdef uint32_t argument = answer_argument(packet.tag, port, packet.command == FORWARD)
        return schedule(self, later(now(self), self.llc_latency + self.snoop_latency), self.answer_event, argument)

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        if packet.tag == NO_MISS:
            return 0
        if self.merges and done > now(self):
            return send_line(self, packet.tag, done)
        return schedule(self, done, self.read_event, packet.tag)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        return request_again(self, port, self.refused, self.backlogs + port - self.socket_count)


cdef inline uint32_t sole_holders_state(
    Protocol self, SocketCache* socket, int64_t slot, uint64_t except_cores, uint64_t line
) noexcept nogil:
    """Returns the line's state in the one core of a socket that has it, `except_cores` aside; or else SHARED."""
    cdef uint64_t cores = socket.entries[slot].cores & ~except_cores
    if cores == 0 or cores & (cores - 1) or state_of(&socket.llc, slot) == SHARED:
        return SHARED
    cdef uint32_t core = socket.first_core + lowest_bit(cores)
    return state_of(&self.cores[core].l2, slot_of(&self.cores[core].l2, line))


cdef int send(Protocol self, uint32_t source, const Packet* packet, bint coherent) except -1 nogil:
    """Sends a message from a socket, at once if it stays there. `coherent` says that only sharing made it necessary."""
    if source == as_message(packet).destination:
        return self.recv_message(source, packet)
    if coherent:
        self.traffic.coherenceBytesBetween += packet.size
    return post(self, source, packet)


cdef inline int send_for_miss(
    Protocol self, uint32_t source, uint32_t target, uint32_t command, uint32_t row, bint with_line, bint coherent
) except -1 nogil:
    """Sends a message about the miss in `row` from one socket to another."""
    cdef uint32_t size = HEADER_BYTES + LINE_BYTES if with_line else HEADER_BYTES
    cdef Packet packet = pack_message(MessagePacket(
        address=0, payload=0, min_send_ticks=0, tag=row, size=size, command=command, destination=target
    ))
    return send(self, source, &packet, coherent)


cdef inline Tick send_merged(
    Protocol self, uint32_t source, uint32_t target, bint with_line, bint coherent, Tick start
) except? 0 nogil:
    """Books the route of a message that leaves a socket at `start`, and returns when it arrives. It has no event."""
    if source == target:
        return start
    cdef uint32_t size = HEADER_BYTES + LINE_BYTES if with_line else HEADER_BYTES
    cdef Tick ticks = book_route(self.fabric, source, target, size, 0)
    count_arrival(self.fabric, size, ticks)
    self.traffic.coherenceBytesBetween += size if coherent else 0
    return later(start, ticks)


cdef int on_arrival(PyObject* self, uint32_t row) except -1 nogil:
    return take_turn(<Protocol>self, row)


cdef inline int take_turn(Protocol self, uint32_t row) except -1 nogil:
    """Serves a miss that has reached its last level, or queues it behind the line's miss in service."""
    cdef uint32_t ahead = service_link(self, miss_at(self, row).demand.line)[0]
    if not ahead:
        return 0 if serve(self, row) else commit(self, row)
    self.traffic.lineWaits += 1
    push(self.misses, &miss_at(self, ahead).followers, row)
    return 0


cdef int serve(Protocol self, uint32_t row) except -1 nogil:
    """Starts the snoops or the request to the home that a miss needs. Returns False if it needs neither."""
    cdef Miss* miss = miss_at(self, row)
    cdef Demand* demand = &miss.demand
    cdef uint32_t own = self.cores[demand.core].socket
    cdef SocketCache* socket = self.sockets + own
    cdef int64_t slot = llc_slot(self, own, demand.line)
    cdef uint64_t bit = self.cores[demand.core].bit
    cdef uint64_t snoops = 0
    cdef uint32_t sole_state
    cdef bint within_socket = slot != NO_SLOT and not (demand.writes and state_of(&socket.llc, slot) == SHARED)
    if slot != NO_SLOT:
        sole_state = sole_holders_state(self, socket, slot, bit, demand.line)
        snoops = count_snoops(self, socket, slot, bit, demand, sole_state)
        self.traffic.cacheTransfers += sole_state == MODIFIED
    if within_socket and not snoops:
        return False
    miss.serving = True
    miss.chain = 0
    service_link(self, demand.line)[0] = row
    if within_socket:
        schedule(self, later(now(self), self.snoop_latency), self.end_event, row)
        return True
    self.missed_socket(demand)
    if self.merges:
        serve_at_home(self, row, send_merged(self, own, demand.home, with_line=False, coherent=False, start=now(self)))
    else:
        send_for_miss(self, own, demand.home, REQUEST, row, with_line=False, coherent=False)
    return True


cdef inline uint64_t count_snoops(
    Protocol self, SocketCache* socket, int64_t slot, uint64_t except_cores, const Demand* demand, uint32_t sole_state
) noexcept nogil:
    """Counts the bytes of the snoops that a demand causes among a socket's cores, and returns how many there are.

    Each snoop is a question and an answer. The answer carries the line if the core has written it. `sole_state` is
    what `sole_holders_state` returns.
    """
    cdef bint asks_holders = demand.writes or sole_state >= EXCLUSIVE
    cdef uint64_t cores = socket.entries[slot].cores & ~except_cores if asks_holders else 0
    cdef uint64_t snoops = 0
    while cores:
        prefetch_copy(self.cores + socket.first_core + lowest_bit(cores), demand.line)
        cores = cores & (cores - 1)
        snoops += 1
    self.traffic.coherenceBytesWithin += 2 * HEADER_BYTES * snoops + LINE_BYTES * (sole_state == MODIFIED)
    return snoops


cdef int serve_at_home(Protocol self, uint32_t row, Tick start) except -1 nogil:
    """Handles a miss's REQUEST at the line's home: asks the sockets whose copies must change, and finds the line.

    The line comes from the socket that owns it, or else from memory. A requester that has a shared copy only needs the
    permission to write. The request is there at the tick `start`.
    """
    cdef Demand demand = miss_at(self, row).demand
    cdef uint32_t number, sole_state
    cdef uint32_t own = self.cores[demand.core].socket
    cdef int64_t slot
    cdef bint owns
    cdef bint owned = False
    cdef bint upgrades = llc_slot(self, own, demand.line) != NO_SLOT
    for number in range(self.socket_count):
        slot = NO_SLOT if number == own else llc_slot(self, number, demand.line)
        owns = slot != NO_SLOT and state_of(&self.sockets[number].llc, slot) != SHARED
        if owns or (slot != NO_SLOT and demand.writes):
            owned |= owns
            sole_state = sole_holders_state(self, self.sockets + number, slot, 0, demand.line)
            count_snoops(self, self.sockets + number, slot, 0, &demand, sole_state)
            ask_socket(self, row, number, owns, start)
    if (owned or upgrades) and own != demand.home:  # Only sharing made the request itself necessary.
        self.traffic.coherenceBytesBetween += HEADER_BYTES
    self.traffic.cacheTransfers += owned
    cdef Miss* miss = miss_at(self, row)
    if not owned and not upgrades:
        miss.answers += 1
        return schedule(self, start, self.fetch_event, row) if start > now(self) else on_fetch(<PyObject*>self, row)
    if self.merges:
        if not owned:
            start = send_merged(self, demand.home, own, with_line=False, coherent=True, start=start)
        return schedule(self, max(start, miss.answered), self.end_event, row)
    if owned:
        return 0
    miss.answers += 1
    if own == demand.home:  # An event, since the miss must not end from within `serve`.
        return schedule(self, now(self), self.answer_event, answer_argument(row, own, with_line=False))
    return send_for_miss(self, demand.home, own, ANSWER, row, with_line=False, coherent=True)


cdef inline int ask_socket(Protocol self, uint32_t row, uint32_t socket, bint owns, Tick start) except -1 nogil:
    """Has the home tell a socket to give up or to share its copy, and to answer the requester."""
    cdef Miss* miss = miss_at(self, row)
    cdef uint32_t command = FORWARD if owns else INVALIDATE
    if not self.merges:
        miss.answers += 1
        return send_for_miss(self, miss.demand.home, socket, command, row, with_line=False, coherent=True)
    cdef Tick tick = send_merged(self, miss.demand.home, socket, with_line=False, coherent=True, start=start)
    tick = later(tick, self.llc_latency + self.snoop_latency)
    tick = send_merged(self, socket, self.cores[miss.demand.core].socket, with_line=owns, coherent=True, start=tick)
    miss.answered = max(miss.answered, tick)
    return 0


cdef int on_fetch(PyObject* self, uint32_t row) except -1 nogil:
    """Has the home's memory read the line of a miss."""
    cdef Demand demand = miss_at(<Protocol>self, row).demand
    return request_line(<Protocol>self, demand.home, Command.READ, demand.line, demand.account, row)


cdef int request_line(
    Protocol self, uint32_t socket, uint32_t command, uint64_t line, int64_t account, uint32_t tag
) except -1 nogil:
    """Sends a socket's memory a read or a write of a line. Consecutive lines go to consecutive channels."""
    cdef uint64_t address = line << LINE_BITS
    cdef uint32_t channel = socket * self.channels.ways + deal(&self.channels, &address)
    cdef Packet packet = pack_request(RequestPacket(
        address=address, account=account, pc=0, tag=tag, size=LINE_BYTES, command=command, thread=0
    ))
    return request_or_keep(self, self.socket_count + channel, &packet, self.refused, self.backlogs + channel)


cdef inline int send_answer(
    Protocol self, uint32_t socket, uint32_t row, bint with_line, bint coherent
) except -1 nogil:
    """Sends an ANSWER from a socket to the socket of the core whose miss is in `row`."""
    cdef uint32_t requester = self.cores[miss_at(self, row).demand.core].socket
    return send_for_miss(self, socket, requester, ANSWER, row, with_line, coherent)


cdef inline uint32_t answer_argument(uint32_t row, uint32_t socket, bint with_line) noexcept nogil:
    """Packs the argument of `on_cache_answer`. From the highest bits: the miss, the answering socket, `with_line`."""
    return (((row << SOCKET_BITS) | socket) << 1) | with_line


cdef int on_cache_answer(PyObject* self, uint32_t argument) except -1 nogil:
    """Sends a socket's answer to a miss, once the socket has looked in its caches."""
    cdef bint with_line = argument & 1
    cdef uint32_t socket = (argument >> 1) & ((1 << SOCKET_BITS) - 1)
    cdef uint32_t row = argument >> (SOCKET_BITS + 1)
    return send_answer(<Protocol>self, socket, row, with_line, coherent=True)


cdef int on_memory_answer(PyObject* self, uint32_t row) except -1 nogil:
    """Sends the line from its home, once the memory has read it."""
    cdef uint32_t home = miss_at(<Protocol>self, row).demand.home
    return send_answer(<Protocol>self, home, row, with_line=True, coherent=False)


cdef inline int send_line(Protocol self, uint32_t row, Tick read) except -1 nogil:
    """Does as `on_memory_answer` with no event, for a line that the memory will have read at a later tick."""
    cdef Demand* demand = &miss_at(self, row).demand
    cdef uint32_t requester = self.cores[demand.core].socket
    return take_answer(self, row, send_merged(self, demand.home, requester, with_line=True, coherent=False, start=read))


cdef int take_answer(Protocol self, uint32_t row, Tick tick) except -1 nogil:
    """Notes an answer that reaches the requester at `tick`. The miss ends when all its answers are in."""
    cdef Miss* miss = miss_at(self, row)
    miss.answers -= 1
    miss.answered = max(miss.answered, tick)
    if miss.answers:
        return 0
    return schedule(self, miss.answered, self.end_event, row) if miss.answered > now(self) else commit(self, row)


cdef int on_end(PyObject* self, uint32_t row) except -1 nogil:
    return commit(<Protocol>self, row)


cdef int commit(Protocol self, uint32_t row) except -1 nogil:
    """Ends a miss and gives its core the line. It then serves the line's later misses, until one takes time."""
    cdef Fifo followers = miss_at(self, row).followers
    cdef Miss miss
    cdef uint32_t* link
    while True:
        miss = miss_at(self, row)[0]
        if miss.serving:
            service_link(self, miss.demand.line)[0] = miss.chain
        link = &self.outstanding[miss.demand.core].first
        while link[0] != row:
            link = &miss_at(self, link[0]).sibling
        link[0] = miss.sibling
        self.outstanding[miss.demand.core].count -= 1
        give(self.misses, row)
        self.filled(&miss, self.acquire(&miss.demand))
        if not followers.head:
            return 0
        row = pop(self.misses, &followers)
        miss_at(self, row).followers = followers
        if serve(self, row):
            return 0
