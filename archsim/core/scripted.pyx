"""A component that hands its events and packets to a Python object. Packets cross as dicts of their fields."""

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from archsim.core.component cimport Charge, Component, Packet, charge, peek, request, respond, retry
from archsim.core.events cimport EventQueue, enqueue
from archsim.core.timing cimport Tick


cdef class ScriptedComponent(Component):
    cdef object script  # Has `_on_event(argument)` and `_on_port(call, port, packet, done)`.
    cdef uint32_t handler
    cdef public int upstream  # The port to which it passes on peeks and charges, or -1.

    def __init__(self, EventQueue queue, script):
        Component.__init__(self, queue)
        self.script = script
        self.upstream = -1
        self.handler = self.add_handler("event", on_event, None)

    def schedule(self, Tick tick, uint32_t argument=0, int32_t priority=0):
        enqueue(self.queue, tick, priority, self.handler, argument)

    def request(self, uint32_t port, Packet packet):
        return bool(request(self, self.checked(port), &packet))

    def respond(self, uint32_t port, Packet packet, Tick done):
        respond(self, self.checked(port), &packet, done)

    def retry(self, uint32_t port):
        retry(self, self.checked(port))

    cdef uint32_t checked(self, uint32_t port) except? 0:
        if port >= self.peers.rows:
            raise IndexError(f"there is no port {port}")
        return port

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        with gil:
            return self.script._on_port("request", port, <Packet>packet[0], None)

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        with gil:
            return self.script._on_port("response", port, <Packet>packet[0], done)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        with gil:
            return self.script._on_port("retry", port, None, None)

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        return self.upstream >= 0 and peek(self, self.upstream, address, value)

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        if self.upstream >= 0:
            charge(self, self.upstream, account, what)


cdef int on_event(PyObject* owner, uint32_t argument) except -1 nogil:
    with gil:
        (<ScriptedComponent>owner).script._on_event(argument)
    return 0
