from archsim.core.table import FIFO

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.component cimport (
    Charge,
    Command,
    Component,
    Packet,
    charge,
    now,
    request,
    request_account,
    request_pc,
    request_thread,
    respond,
    schedule,
)
from archsim.core.events cimport EventQueue
from archsim.core.table cimport Fifo, Pool, give, probe, struct_dtype, take
from archsim.core.timing cimport Tick
from archsim.mem.backlog cimport Refused, request_again, request_or_keep


cdef struct Answers:
    uint64_t returned
    uint64_t charged


cdef struct Held:
    uint32_t next
    Packet packet


cdef struct Sums:
    uint64_t data
    uint64_t hold
    uint64_t destination
    uint64_t account
    uint64_t pc
    uint64_t thread


cdef class Sender(Component):
    cdef Answers* count
    cdef uint32_t requests, send_event

    def __init__(self, EventQueue queue, requests):
        Component.__init__(self, queue)
        self.requests = requests
        self.count = <Answers*>self.add_counters(struct_dtype((<Answers*>probe())[0], sizeof(Answers)), 1)
        self.send_event = self.add_handler("send", on_send, None)

    def start(self):
        schedule(self, 0, self.send_event, 0)

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        self.count.returned += packet.data + packet.hold + packet.destination
        return 0

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        self.count.charged += account * what.misses


cdef int on_send(PyObject* self, uint32_t number) except -1 nogil:
    cdef uint32_t thread = number % 3 + 1
    cdef uint64_t address = (thread << 20) + number // 3 * thread * 24
    cdef Packet packet
    if thread == 1:
        packet = Packet(address, 7, 100, number, 8, Command.READ, thread)
    elif thread == 2:
        packet = Packet(address=address, data=11, hold=200, tag=number, size=8, command=Command.READ, destination=2)
    else:
        packet = Packet(address, 0, 0, number, 8, Command.WRITE, 0)
        packet.data = 13
        packet.hold = 300
        packet.destination = thread
    request(<Sender>self, 0, &packet)
    if number + 1 < (<Sender>self).requests:
        schedule(<Sender>self, now(<Sender>self) + 10000, (<Sender>self).send_event, number + 1)
    return 0


cdef class Holder(Component):
    cdef Pool held, refused
    cdef Fifo* backlog
    cdef Sums* sums
    cdef uint32_t release_event

    def __init__(self, EventQueue queue):
        Component.__init__(self, queue)
        self.held = self.add_pool("held", struct_dtype((<Held*>probe())[0], sizeof(Held)))
        self.refused = self.add_pool("refused", struct_dtype((<Refused*>probe())[0], sizeof(Refused)))
        self.backlog = <Fifo*>self.add_state("backlog", FIFO, 1)
        self.sums = <Sums*>self.add_counters(struct_dtype((<Sums*>probe())[0], sizeof(Sums)), 1)
        self.release_event = self.add_handler("release", on_release, self.held)

    cdef int recv_request(self, uint32_t port, const Packet* packet) except -1 nogil:
        cdef uint32_t row = take(self.held)
        (<Held*>self.held.data)[row].packet = packet[0]
        schedule(self, now(self) + 30000, self.release_event, row)
        return True

    cdef int recv_response(self, uint32_t port, const Packet* packet, Tick done) except -1 nogil:
        return respond(self, 0, packet, done)

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        return request_again(self, 1, self.refused, self.backlog)

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        charge(self, 0, account, what)


cdef int on_release(PyObject* self, uint32_t row) except -1 nogil:
    cdef Packet packet = (<Held*>(<Holder>self).held.data)[row].packet
    cdef Sums* sums = (<Holder>self).sums
    give((<Holder>self).held, row)
    sums.data += packet.data
    sums.hold += packet.hold
    sums.destination += packet.destination
    sums.account += request_account(&packet)
    sums.pc += request_pc(&packet)
    sums.thread += request_thread(&packet)
    return request_or_keep(<Holder>self, 1, &packet, (<Holder>self).refused, (<Holder>self).backlog)
