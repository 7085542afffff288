"""A component whose behaviour a Python subclass supplies. Packets reach it as dicts of their fields."""

from libc.stdint cimport int16_t, uint16_t, uint32_t

from archsim.core.component cimport Component, Packet, respond, retry
from archsim.core.events cimport enqueue
from archsim.core.timing cimport Tick


cdef class ScriptedComponent(Component):
    """Calls the subclass's `on_event(kind, argument)` and `on_request(port, packet) -> taken`."""

    def schedule(self, Tick tick, uint16_t kind=0, uint32_t argument=0, int16_t priority=0):
        enqueue(self.queue, tick, priority, self.id, kind, argument)

    def respond(self, uint32_t port, Packet packet, Tick done):
        respond(self, self.checked(port), &packet, done)

    def retry(self, uint32_t port):
        retry(self, self.checked(port))

    cdef uint32_t checked(self, uint32_t port) except? 0:
        if port >= self.peers.rows:
            raise IndexError(f"{type(self).__name__} has no port {port}")
        return port

    cdef int handle(self, uint32_t kind, uint32_t argument) except -1 nogil:
        with gil:
            self.on_event(kind, argument)
        return 0

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        with gil:
            return bool(self.on_request(port, <Packet>packet[0]))
