"""The timing of a MemXBar.

Each wire to a memory has a path for requests, an *outlet*, and each wire from a requester, an *inlet*, has a path for
responses. A path carries one packet at a time.

A request passes at once, as in gem5, and its latency is added to its response. That shifts the time behind the crossbar
by a constant, and saves an event. A response takes one event, because responses must meet in the order of their ticks.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from archsim.core.bits cimport leading_zeros, unlikely
from archsim.core.component cimport (
    Charge,
    Command,
    Component,
    Packet,
    RequestPacket,
    as_request,
    charge,
    now,
    pack_request,
    peek,
    request,
    respond,
    retry,
    schedule,
    trace,
)
from archsim.core.events cimport EventQueue
from archsim.core.table cimport Fifo, Pool, Table, give, pop, probe, push, struct_dtype, take
from archsim.core.timing cimport Rate, Server, Tick, book, duration, later, settle_busy
from archsim.mem.commands cimport CLAIM, EVICTION, WRITE_BACK, plain
from archsim.mem.routes cimport NO_WIRE, Route, Routes, route


# A request that has been taken and not yet answered. Its pieces carry this row's number as their tag.
cdef struct Transit:
    uint32_t next
    uint32_t inlet
    uint32_t pieces  # Pieces that are not yet answered. The part that is not yet sent counts as one.
    uint32_t beats   # The cycles for which its data occupies a path.
    Tick done        # The latest tick of completion among the pieces that are answered.
    Packet packet


# An inlet's place in the line for an outlet.
cdef struct Waiter:
    uint32_t next
    uint32_t inlet


cdef struct Inlet:
    Server responses
    uint64_t address     # The part of `held` that is not yet sent.
    uint64_t size
    uint32_t held        # The Transit of a request that spans outlets and has gone out only in part, or 0.
    uint32_t owes_retry  # It has refused a request because of `held`.


cdef struct Outlet:
    Server requests
    Fifo waiters       # The inlets that wait for it, in the order in which they will be served.
    uint32_t refused   # The memory has refused a request, and has not yet sent its retry.
    uint32_t waking    # A `free` event is scheduled for it.
    uint32_t granted   # While it is offered to the first waiter: that inlet + 1. Otherwise 0.
    uint32_t serving   # `serve_waiters` is running for it.


cdef struct InletCounters:
    uint64_t requestsIn
    uint64_t bytesIn
    uint64_t responsesOut
    uint64_t numRetries
    uint64_t responseTicks


cdef struct OutletCounters:
    uint64_t requestsOut
    uint64_t bytesOut
    uint64_t requestTicks
    uint64_t evictionNotices


TRANSIT = struct_dtype((<Transit*>probe())[0], sizeof(Transit))
WAITER = struct_dtype((<Waiter*>probe())[0], sizeof(Waiter))
INLET = struct_dtype((<Inlet*>probe())[0], sizeof(Inlet))
OUTLET = struct_dtype((<Outlet*>probe())[0], sizeof(Outlet))
INLET_COUNTERS = struct_dtype((<InletCounters*>probe())[0], sizeof(InletCounters))
OUTLET_COUNTERS = struct_dtype((<OutletCounters*>probe())[0], sizeof(OutletCounters))


cdef class Switch(Component):
    """Routes requests by their addresses. Its ports are the inlets, and then the outlets."""

    cdef Routes routes
    cdef object refuse_address  # Takes an inlet and an address that nobody holds, and raises the error.
    cdef Pool transits, waiters
    cdef Inlet* inlets
    cdef Outlet* outlets
    cdef InletCounters* inlet_counts
    cdef OutletCounters* outlet_counts
    cdef Table commands_known  # For each outlet, whether it takes a cache's commands. If not, claims end here.
    cdef Rate cycle
    cdef Tick request_latency, response_latency
    cdef uint32_t inlet_count, outlet_count, width, header_cycles
    cdef uint32_t inlet_bits  # The low bits of an account behind the crossbar, which say whose account it is.
    cdef uint32_t free_event, response_event

    def __init__(
        self, EventQueue queue, Routes routes not None, refuse_address, *, inlets, outlets, cycle, width,
        header_cycles, request_latency, response_latency, commands_known,
    ):
        Component.__init__(self, queue)
        self.routes = routes
        self.refuse_address = refuse_address
        self.inlet_count = inlets
        self.outlet_count = outlets
        self.inlet_bits = 64 - leading_zeros(inlets - 1) if inlets > 1 else 0
        self.cycle = cycle
        self.width = width
        self.header_cycles = header_cycles
        self.request_latency = request_latency
        self.response_latency = response_latency
        self.commands_known = Table("u1", outlets)
        self.commands_known.array[:] = commands_known
        self.transits = self.add_pool("transits", TRANSIT)
        self.waiters = self.add_pool("waiters", WAITER)
        self.inlets = <Inlet*>self.add_state("inlets", INLET, inlets)
        self.outlets = <Outlet*>self.add_state("outlets", OUTLET, outlets)
        self.inlet_counts = <InletCounters*>self.add_counters(INLET_COUNTERS, inlets)
        self.outlet_counts = <OutletCounters*>self.add_counters(OUTLET_COUNTERS, outlets)
        self.free_event = self.add_handler("free", on_free, None)
        self.response_event = self.add_handler("response", on_response, self.transits)

    def bytes_held(self):
        """Returns the bytes that it has taken and has not yet passed on."""
        cdef const Inlet* inlet = self.inlets
        return sum([
            inlet[wire].size
            for wire in range(self.inlet_count)
            if inlet[wire].held and has_data(transit_at(self, inlet[wire].held).packet.command)
        ])

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef Inlet* inlet = self.inlets + port
        if unlikely(inlet.held != 0):
            inlet.owes_retry = True
            self.inlet_counts[port].numRetries += 1
            return False
        cdef Route first
        find_route(self, port, packet.address, packet.size, &first)
        if not is_open_to(self, first.wire, port):
            self.inlet_counts[port].numRetries += 1
            return wait_for(self, first.wire, port)
        if packet.command == EVICTION:
            return take_eviction(self, first.wire)
        cdef Packet whole = packet[0]
        cdef uint32_t row = take(self.transits)
        cdef bint has_rest = first.size != whole.size
        transit_at(self, row)[0] = Transit(0, port, 1 + has_rest, beats_of(self, whole.size), 0, whole)
        if not send_piece(self, row, first):
            give(self.transits, row)
            self.inlet_counts[port].numRetries += 1
            return False
        self.inlet_counts[port].requestsIn += 1
        self.inlet_counts[port].bytesIn += whole.size if has_data(whole.command) else 0
        if unlikely(has_rest):
            inlet.held = row
            inlet.address = whole.address + first.size
            inlet.size = whole.size - first.size
            send_held(self, port)
        return True

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return piece_done(self, packet.tag, done)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        self.outlets[port - self.inlet_count].refused = False
        return serve_waiters(self, port - self.inlet_count)

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        cdef uint32_t inlet
        if self.routes.trace_back(port - self.inlet_count, &address):
            for inlet in range(self.inlet_count):
                if peek(self, inlet, address, value):
                    return True
        return False

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        charge(self, account & ((1LL << self.inlet_bits) - 1), account >> self.inlet_bits, what)

    cdef void settle(self) noexcept nogil:
        cdef uint32_t wire
        for wire in range(self.inlet_count):
            self.inlet_counts[wire].responseTicks += settle_busy(&self.inlets[wire].responses, now(self))
        for wire in range(self.outlet_count):
            self.outlet_counts[wire].requestTicks += settle_busy(&self.outlets[wire].requests, now(self))


cdef inline Transit* transit_at(Switch self, uint32_t row) noexcept nogil:
    return <Transit*>self.transits.data + row


cdef inline uint32_t beats_of(Switch self, uint32_t size) noexcept nogil:
    """Returns the cycles that some bytes take on a path. A width of 0 stands for no limit."""
    if size <= self.width:
        return size != 0
    return (size - 1) // self.width + 1 if self.width else 0


cdef inline bint writes(uint32_t command) noexcept nogil:
    return plain(command) == Command.WRITE or command == Command.ATOMIC


cdef inline bint reads(uint32_t command) noexcept nogil:
    return plain(command) == Command.READ or command == Command.ATOMIC


cdef inline bint has_data(uint32_t command) noexcept nogil:
    return plain(command) <= Command.ATOMIC


# Requests.

cdef inline int find_route(Switch self, uint32_t inlet, uint64_t address, uint64_t size, Route* found) except -1 nogil:
    found[0] = route(self.routes, address, size)
    if unlikely(found.wire == NO_WIRE):
        with gil:
            self.refuse_address(inlet, address)
    return 0


cdef inline bint is_open_to(Switch self, uint32_t wire, uint32_t inlet) noexcept nogil:
    """Returns whether an inlet may send through an outlet now: the outlet is free, and nobody is ahead in the line."""
    cdef const Outlet* outlet = self.outlets + wire
    if outlet.refused or outlet.requests.free > now(self):
        return False
    return outlet.granted == inlet + 1 or not outlet.waiters.head


cdef inline void occupy(Switch self, uint32_t wire, uint64_t cycles) noexcept nogil:
    cdef Server* path = &self.outlets[wire].requests
    book(path, now(self), duration(&self.cycle, cycles, &path.carry))


cdef inline bint take_eviction(Switch self, uint32_t wire) noexcept nogil:
    """Lets a cache's notice of a clean eviction take its turn on an outlet. The notice goes no further."""
    self.outlets[wire].granted = 0
    self.outlet_counts[wire].evictionNotices += 1
    occupy(self, wire, self.header_cycles)
    return True


cdef inline int send_piece(Switch self, uint32_t row, Route piece) except -1 nogil:
    """Offers the memory a piece of a request. If it refuses, the inlet goes to the front of the line."""
    cdef Outlet* outlet = self.outlets + piece.wire
    cdef uint32_t inlet = transit_at(self, row).inlet
    cdef RequestPacket fields = as_request(&transit_at(self, row).packet)
    cdef uint64_t address = fields.address
    fields.address = piece.address
    fields.size = piece.size
    fields.tag = row
    if fields.account:
        fields.account = fields.account << self.inlet_bits | inlet
    cdef bint commands_known = (<uint8_t*>self.commands_known.data)[piece.wire]
    if not commands_known:
        fields.command = plain(fields.command)
    cdef Packet packet = pack_request(fields)
    outlet.granted = 0
    if unlikely(fields.command == CLAIM) and not commands_known:
        piece_done(self, row, now(self))
    elif not request(self, self.inlet_count + piece.wire, &packet):
        outlet.refused = True
        wait_in_front(self, outlet, inlet)
        return False
    occupy(self, piece.wire, self.header_cycles + (beats_of(self, piece.size) if writes(fields.command) else 0))
    self.outlet_counts[piece.wire].requestsOut += 1
    self.outlet_counts[piece.wire].bytesOut += piece.size if has_data(fields.command) else 0
    trace(self, 0, plain(fields.command), address, inlet, piece.wire)
    return True


cdef int send_held(Switch self, uint32_t port) except -1 nogil:
    """Sends pieces of an inlet's held request, until all have gone or one must wait."""
    cdef Inlet* inlet = self.inlets + port
    cdef uint32_t row = inlet.held
    cdef Route piece
    while inlet.size:
        find_route(self, port, inlet.address, inlet.size, &piece)
        if not is_open_to(self, piece.wire, port):
            return wait_for(self, piece.wire, port)
        transit_at(self, row).pieces += 1
        if not send_piece(self, row, piece):
            transit_at(self, row).pieces -= 1
            return 0
        inlet.address += piece.size
        inlet.size -= piece.size
    inlet.held = 0
    piece_done(self, row, now(self))
    if inlet.owes_retry:
        inlet.owes_retry = False
        retry(self, port)
    return 0


# The line for an outlet.

cdef int wait_for(Switch self, uint32_t wire, uint32_t inlet) except -1 nogil:
    """Puts an inlet at the back of an outlet's line. Returns False, with which `recv_request` refuses."""
    cdef uint32_t row = take(self.waiters)
    (<Waiter*>self.waiters.data)[row].inlet = inlet
    push(self.waiters, &self.outlets[wire].waiters, row)
    wake_when_free(self, wire)
    return False


cdef int wait_in_front(Switch self, Outlet* outlet, uint32_t inlet) except -1 nogil:
    """Puts an inlet at the front of an outlet's line, so that a memory's refusal does not cost the inlet its turn."""
    cdef uint32_t row = take(self.waiters)
    (<Waiter*>self.waiters.data)[row] = Waiter(outlet.waiters.head, inlet)
    if not outlet.waiters.head:
        outlet.waiters.tail = row
    outlet.waiters.head = row
    return 0


cdef inline int wake_when_free(Switch self, uint32_t wire) except -1 nogil:
    """Schedules an outlet's `free` event, unless something else will serve its line."""
    cdef Outlet* outlet = self.outlets + wire
    if outlet.waking or outlet.refused or outlet.serving:
        return 0
    outlet.waking = True
    return schedule(self, max(now(self), outlet.requests.free), self.free_event, wire)


cdef int on_free(PyObject* owner, uint32_t wire) except -1 nogil:
    (<Switch>owner).outlets[wire].waking = False
    return serve_waiters(<Switch>owner, wire)


cdef int serve_waiters(Switch self, uint32_t wire) except -1 nogil:
    """Offers an outlet to the inlets in its line, for one request each, for as long as it is free."""
    cdef Outlet* outlet = self.outlets + wire
    cdef uint32_t inlet
    if outlet.serving:
        return 0
    outlet.serving = True
    while outlet.waiters.head and not outlet.refused and outlet.requests.free <= now(self):
        inlet = (<Waiter*>self.waiters.data)[outlet.waiters.head].inlet
        give(self.waiters, pop(self.waiters, &outlet.waiters))
        outlet.granted = inlet + 1
        if unlikely(self.inlets[inlet].held != 0):
            send_held(self, inlet)
        else:
            retry(self, inlet)
        outlet.granted = 0
    outlet.serving = False
    return wake_when_free(self, wire) if outlet.waiters.head else 0


# Responses.

cdef inline int piece_done(Switch self, uint32_t row, Tick tick) except -1 nogil:
    """Notes that a piece completes at `tick`. After the last piece, the response sets out."""
    cdef Transit* transit = transit_at(self, row)
    cdef uint64_t carry = 0
    transit.done = max(transit.done, tick)
    transit.pieces -= 1
    if transit.pieces:
        return 0
    tick = later(transit.done, self.request_latency)
    if writes(transit.packet.command):
        tick = later(tick, duration(&self.cycle, transit.beats, &carry))
    # Nobody waits for a write-back, so its answer is no packet. Other answers may need no time on their wire either.
    if transit.packet.command == WRITE_BACK or (self.header_cycles == 0 and self.width == 0):
        return answer(self, row, tick)
    return schedule(self, tick, self.response_event, row)


cdef int on_response(PyObject* owner, uint32_t row) except -1 nogil:
    """Books the path to the requester, who has the response when its first cycle has arrived."""
    cdef const Transit* transit = transit_at(<Switch>owner, row)
    cdef Server* path = &(<Switch>owner).inlets[transit.inlet].responses
    cdef uint64_t cycles = (<Switch>owner).header_cycles + (transit.beats if reads(transit.packet.command) else 0)
    cdef Tick busy = duration(&(<Switch>owner).cycle, cycles, &path.carry)
    return answer(<Switch>owner, row, book(path, now(<Switch>owner), busy) - busy)


cdef inline int answer(Switch self, uint32_t row, Tick sets_out) except -1 nogil:
    cdef Transit transit = transit_at(self, row)[0]  # The requester may send from within `respond`, and reuse the row.
    give(self.transits, row)
    self.inlet_counts[transit.inlet].responsesOut += transit.packet.command != WRITE_BACK
    return respond(self, transit.inlet, &transit.packet, later(sets_out, self.response_latency))
