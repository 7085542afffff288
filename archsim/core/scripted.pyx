"""A component whose behaviour a Python subclass supplies. Packets reach it as dicts of their fields."""

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint32_t

from archsim.core.component cimport Component, Packet, respond, retry
from archsim.core.events cimport EventQueue, enqueue
from archsim.core.timing cimport Tick


cdef class ScriptedComponent(Component):
    """Calls the subclass's `on_event(argument)` and `on_request(port, packet) -> taken`."""

    cdef uint32_t handler

    def __init__(self, EventQueue queue):
        Component.__init__(self, queue)
        self.handler = queue.add_handler(self, on_event, None)

    def schedule(self, Tick tick, uint32_t argument=0, int32_t priority=0):
        enqueue(self.queue, tick, priority, self.handler, argument)

    def respond(self, uint32_t port, Packet packet, Tick done):
        respond(self, self.checked(port), &packet, done)

    def retry(self, uint32_t port):
        retry(self, self.checked(port))

    cdef uint32_t checked(self, uint32_t port) except? 0:
        if port >= self.peers.rows:
            raise IndexError(f"{type(self).__name__} has no port {port}")
        return port

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        with gil:
            return bool(self.on_request(port, <Packet>packet[0]))


cdef int on_event(PyObject* owner, uint32_t argument) except -1 nogil:
    with gil:
        (<object>owner).on_event(argument)
    return 0
