# The base of every compiled model, which has handlers of events, state, counters and ports.
#
# A component's ports are numbered in the order in which its SimObject declares them, and a vector port takes
# one number for each connection. A port is a direct call to the peer. The packet belongs to the caller, so a
# callee that needs it later copies it.
#
# Memory ports:  `request` returns 1 if the peer took the packet. After a 0 the requester sends nothing more
#                on that port until its `recv_retry` is called. Each request that was taken gets one
#                `respond`, which cannot be refused. A responder that knows the tick of completion says so at
#                once, even from within `recv_request`, and so needs no event of its own.
# Message ports: `post` hands a packet to the peer at the current tick, and cannot be refused.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.events cimport Callback, EventQueue, Wheel, enqueue
from archsim.core.table cimport Pool, Table
from archsim.core.timing cimport Tick


# The commands of memory ports.
cpdef enum Command:
    READ
    WRITE
    ATOMIC
    FLUSH


# The cost of a request, which a cache or a memory reports to the request's sender.
cdef struct Charge:
    uint32_t misses
    uint32_t transfers
    uint64_t bytes


# A packet is either a request or a message, and each kind has a struct that names its fields. Ports and tables hold
# both kinds as a Packet. For example:
#
#     cdef Packet packet = pack_request(RequestPacket(address=64, account=0, pc=pc, tag=row, size=8, ...))
#     if as_request(&packet).pc != 0: ...
#
# The conversions copy values, so no pointer has two types, and the C compiler drops the copies that are not used.

# A request on a memory port, and also its response. It carries no value: values live in the functional memory.
# A model that makes a request on behalf of another copies `account`, `pc` and `thread`, in which 0 means "unknown".
cdef struct RequestPacket:
    uint64_t address
    int64_t account   # Chosen by the sender, and returned with each Charge that the request causes.
    uint64_t pc       # The instruction that made the request.
    uint32_t tag      # Chosen by the sender, and returned in the response.
    uint32_t size     # Bytes to read or write.
    uint32_t command  # A Command.
    uint32_t thread   # The thread that made the request.


# A message on a network. The network reads `min_send_ticks`, `size` and `destination`; the rest is for the endpoints.
cdef struct MessagePacket:
    uint64_t address
    int64_t payload
    Tick min_send_ticks   # The least time for which the message occupies the sender's link.
    uint32_t tag
    uint32_t size         # Bytes that cross each link.
    uint32_t command
    uint32_t destination  # The number of the endpoint that receives the message.


# The form in which a port passes, and a table keeps, a packet of either kind. Read its three shared slots through
# `as_request` or `as_message`. The names, the order and the contents of its fields never change: plugins' sources
# construct and read Packets directly, and checkpoints save them by field name, in plugins' tables too.
cdef struct Packet:
    uint64_t address
    int64_t data          # Shared slot: a request's `account`, or a message's `payload`.
    Tick hold             # Shared slot: a request's `pc`, or a message's `min_send_ticks`.
    uint32_t tag
    uint32_t size
    uint32_t command
    uint32_t destination  # Shared slot: a request's `thread`, or a message's `destination`.


# The other end of a port's wire.
cdef struct Peer:
    PyObject* component
    uint32_t port


cdef class Component:
    cdef readonly EventQueue queue
    cdef Wheel* wheel            # The queue's wheel. Keeping the pointer here saves a load in `now`.
    cdef uint64_t traced         # A bit for each trace point that is on.
    cdef object tracer           # The Python function that receives the trace points that are on.
    cdef readonly dict handlers  # An event handler's name -> its number in the queue.
    cdef readonly dict state     # Name -> Table, for everything that changes during a run except the counters.
    cdef readonly list counters  # Tables whose fields are the statistics of the same names.
    cdef Table peers             # A Peer for each port.
    cdef list neighbours         # Keeps alive the components that `peers` points to.

    # Adds a table that checkpoints save under `name`. Returns its zeroed rows, which never move.
    cdef void* add_state(self, str name, dtype, size_t rows) except NULL
    # Adds a table of counters, which a reset of the statistics zeroes. Returns its rows, which never move.
    cdef void* add_counters(self, dtype, size_t rows) except NULL
    # Adds a pool that checkpoints save under `name`. Its rows move when it grows.
    cdef Pool add_pool(self, str name, dtype)
    # Adds an event handler, and returns the number to pass to `schedule`. The callback gets this component and the
    # event's argument, which is a row of `rows` unless that is None. A checkpoint knows the handler by its name.
    cdef uint32_t add_handler(self, str name, Callback callback, Table rows) except? 0
    # Hands a trace point's numbers to the tracer. Models call `trace`, which first checks that the point is on.
    cdef int emit(self, uint32_t point, uint64_t a, uint64_t b, uint64_t c, uint64_t d) except -1 nogil
    # Brings the counters that grow with time, such as busy ticks, up to the current tick.
    cdef void settle(self) noexcept nogil

    # A subclass overrides the following methods as its ports need. `port` is the number of its own port.
    # Offers a request. Returns whether the component takes it.
    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil
    # Answers one of the component's requests, which completes at the tick `done`, now or later.
    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil
    # Says that the peer that refused a request may take one now.
    cdef int recv_retry(self, uint32_t port) except -1 nogil
    # Delivers a message.
    cdef int recv_message(self, uint32_t port, const Packet* packet) except -1 nogil
    # The next two go from a responder towards the requester, take no time, and by default do nothing.
    # Returns whether the component knows the word at an address, and if so puts the word in `value`.
    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil
    # Reports a cost that a request with this account has caused.
    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil


cdef inline Packet pack_request(RequestPacket fields) noexcept nogil:
    return Packet(fields.address, fields.account, fields.pc, fields.tag, fields.size, fields.command, fields.thread)


cdef inline RequestPacket as_request(const Packet* packet) noexcept nogil:
    return RequestPacket(
        packet.address, packet.data, packet.hold, packet.tag, packet.size, packet.command, packet.destination
    )


cdef inline Packet pack_message(MessagePacket fields) noexcept nogil:
    return Packet(
        fields.address, fields.payload, fields.min_send_ticks, fields.tag, fields.size, fields.command,
        fields.destination,
    )


cdef inline MessagePacket as_message(const Packet* packet) noexcept nogil:
    return MessagePacket(
        packet.address, packet.data, packet.hold, packet.tag, packet.size, packet.command, packet.destination
    )


# The next three read single fields of a request. Plugins cimport them.
cdef inline int64_t request_account(const Packet* packet) noexcept nogil:
    return as_request(packet).account


cdef inline uint64_t request_pc(const Packet* packet) noexcept nogil:
    return as_request(packet).pc


cdef inline uint32_t request_thread(const Packet* packet) noexcept nogil:
    return as_request(packet).thread


# Returns the current tick.
cdef inline Tick now(Component self) noexcept nogil:
    return self.wheel.now


# Reports four numbers if a trace point is on. `point` is a position in the SimObject's `trace_points`, whose entry says
# what the numbers mean.
cdef inline int trace(Component self, uint32_t point, uint64_t a, uint64_t b, uint64_t c, uint64_t d) except -1 nogil:
    return self.emit(point, a, b, c, d) if unlikely(self.traced & 1ULL << point != 0) else 0


# Schedules a call of one of the component's handlers, with an argument, at a tick.
cdef inline int schedule(Component self, Tick tick, uint32_t handler, uint32_t argument) except -1 nogil:
    return enqueue(self.queue, tick, 0, handler, argument)


# Offers a request to the port's peer, and returns whether the peer took it.
cdef inline int request(Component self, uint32_t port, const Packet* packet) except -1 nogil:
    cdef Peer* peer = <Peer*>self.peers.data + port
    return (<Component>peer.component).recv_request(peer.port, packet)


# Answers a request that came through the port. The request completes at the tick `done`.
cdef inline int respond(Component self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
    cdef Peer* peer = <Peer*>self.peers.data + port
    return (<Component>peer.component).recv_response(peer.port, packet, done)


# Tells the port's peer, after a refusal, that it may send again.
cdef inline int retry(Component self, uint32_t port) except -1 nogil:
    cdef Peer* peer = <Peer*>self.peers.data + port
    return (<Component>peer.component).recv_retry(peer.port)


# Hands a message to the port's peer.
cdef inline int post(Component self, uint32_t port, const Packet* packet) except -1 nogil:
    cdef Peer* peer = <Peer*>self.peers.data + port
    return (<Component>peer.component).recv_message(peer.port, packet)


# Asks the requester on a port for the word at an address, and returns whether it has put the word in `value`.
cdef inline bint peek(Component self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
    cdef Peer* peer = <Peer*>self.peers.data + port
    return (<Component>peer.component).recv_peek(peer.port, address, value)


# Reports a cost to the requester on a port, unless the account is unknown.
cdef inline void charge(Component self, uint32_t port, int64_t account, Charge what) noexcept nogil:
    cdef Peer* peer = <Peer*>self.peers.data + port
    if account:
        (<Component>peer.component).recv_charge(peer.port, account, what)
