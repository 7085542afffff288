"""The timing of a BankedMemory."""

from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Component, Packet, now, respond, retry, schedule, trace
from archsim.core.events cimport EventQueue
from archsim.core.table cimport probe, struct_dtype
from archsim.core.timing cimport Tick, later


cdef struct Counters:  # Each field is the statistic of that name.
    uint64_t accesses
    uint64_t conflicts


COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Banks(Component):
    cdef uint32_t banks, bank_free_event
    cdef Tick access_time
    cdef Tick* free  # For each bank. What `add_state` returns is saved in checkpoints.
    cdef Counters* count

    def __init__(self, EventQueue queue, uint32_t count, Tick access_time):
        Component.__init__(self, queue)
        self.banks = count
        self.access_time = access_time
        self.free = <Tick*>self.add_state("free", "u8", count)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.bank_free_event = self.add_handler("bank_free", on_bank_free, None)

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef uint32_t bank = packet.address // 8 % self.banks
        if self.free[bank] > now(self):
            self.count.conflicts += 1
            trace(self, 0, bank, 0, 0, 0)
            schedule(self, self.free[bank], self.bank_free_event, port)
            return False
        self.count.accesses += 1
        self.free[bank] = later(now(self), self.access_time)
        respond(self, port, packet, self.free[bank])
        return True


cdef int on_bank_free(PyObject* self, uint32_t port) except -1 nogil:
    return retry(<Banks>self, port)
