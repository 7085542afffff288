"""The timing of a SimpleMemory that is `blocking`, as gem5's is."""

from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t

from archsim.core.component cimport Packet, now, respond, retry, schedule
from archsim.core.timing cimport later
from archsim.mem.channel cimport Channel


cdef class BlockingChannel(Channel):
    """A Channel with no queue. Its latency counts from the start of a request's transfers."""

    cdef uint32_t free_event

    def __init__(self, *arguments):
        Channel.__init__(self, *arguments)
        self.free_event = self.add_handler("free", on_free, None)

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        if self.bus.free > now(self):
            schedule(self, self.bus.free, self.free_event, 0)
            return False
        self.move(packet)
        respond(self, port, packet, later(now(self), self.services[packet.command].latency))
        return True


cdef int on_free(PyObject* owner, uint32_t _) except -1 nogil:
    return retry(<BlockingChannel>owner, 0)
