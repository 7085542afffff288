"""A component that hands its events and packets to a Python object."""

from archsim.core.packet import Packet as PythonPacket
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from archsim.core.component cimport (
    Charge,
    Component,
    Packet,
    RequestPacket,
    as_request,
    charge,
    pack_request,
    peek,
    request,
    respond,
    retry,
)
from archsim.core.events cimport EventQueue, enqueue
from archsim.core.timing cimport Tick

cdef enum:
    NO_PORT = -1

cdef class ScriptedComponent(Component):
    """The compiled half of a PythonModel. scripted.pyi describes its methods."""

    cdef object script  # Has `_on_event`, `_recv_request`, `_recv_response` and `_recv_retry`.
    cdef uint32_t handler
    cdef public int upstream  # The port to which it passes on peeks and charges, or NO_PORT.

    def __init__(self, EventQueue queue, script):
        Component.__init__(self, queue)
        self.script = script
        self.upstream = NO_PORT
        self.handler = self.add_handler("event", on_event, None)

    def schedule(self, Tick tick, uint32_t argument=0, int32_t priority=0):
        enqueue(self.queue, tick, priority, self.handler, argument)

    def request(self, uint32_t port, packet):
        cdef Packet packed = from_python(packet)
        return bool(request(self, self.checked(port), &packed))

    def respond(self, uint32_t port, packet, Tick done):
        cdef Packet packed = from_python(packet)
        respond(self, self.checked(port), &packed, done)

    def retry(self, uint32_t port):
        retry(self, self.checked(port))

    cdef uint32_t checked(self, uint32_t port) except? 0:
        """Returns the port's number, or raises IndexError if there is no such port."""
        if port >= self.peers.rows:
            raise IndexError(f"there is no port {port}")
        return port

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        with gil:
            return self.script._recv_request(port, to_python(packet))

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        with gil:
            self.script._recv_response(port, to_python(packet), done)
        return 0

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        with gil:
            self.script._recv_retry(port)
        return 0

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        return self.upstream != NO_PORT and peek(self, self.upstream, address, value)

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        if self.upstream != NO_PORT:
            charge(self, self.upstream, account, what)


cdef int on_event(PyObject* owner, uint32_t argument) except -1 nogil:
    with gil:
        (<ScriptedComponent>owner).script._on_event(argument)
    return 0


cdef object to_python(const Packet* packet):
    cdef RequestPacket fields = as_request(packet)
    return PythonPacket._make(
        (fields.address, fields.size, fields.command, fields.tag, fields.account, fields.pc, fields.thread)
    )


cdef Packet from_python(packet) except *:
    return pack_request(RequestPacket(
        address=packet.address, account=packet.account, pc=packet.pc, tag=packet.tag, size=packet.size,
        command=packet.command, thread=packet.thread,
    ))
