# The requests that a port has refused, for a requester that cannot stall. They keep their order.

from libc.stdint cimport uint32_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport Component, Packet, request
from archsim.core.table cimport Fifo, Pool, give, pop, push, take


# A row of the pool in which the refused requests wait.
cdef struct Refused:
    uint32_t next
    Packet packet


# Sends a request, or adds it to the backlog if the port refuses it or earlier requests still wait.
cdef inline int request_or_keep(
    Component self, uint32_t port, const Packet* packet, Pool refused, Fifo* backlog
) except -1 nogil:
    cdef uint32_t row
    if unlikely(backlog.head != 0 or not request(self, port, packet)):
        row = take(refused)
        (<Refused*>refused.data)[row].packet = packet[0]
        push(refused, backlog, row)
    return 0


# Sends the backlog's requests until the port refuses one. A requester calls this from `recv_retry`.
cdef inline int request_again(Component self, uint32_t port, Pool refused, Fifo* backlog) except -1 nogil:
    while backlog.head and request(self, port, &(<Refused*>refused.data)[backlog.head].packet):
        give(refused, pop(refused, backlog))
    return 0
