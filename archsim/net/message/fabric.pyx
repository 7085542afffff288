"""The timing of a MessageNetwork: one event for each link that a message crosses."""

import numpy as np

from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Component, Packet, as_message, now, post, schedule, trace
from archsim.core.events cimport EventQueue
from archsim.core.histogram cimport Histogram, sample
from archsim.core.table cimport Pool, Table, give, probe, struct_dtype, take
from archsim.core.timing cimport Rate, Server, Tick, book, duration, later, settle_busy


# One direction of a link.
cdef struct Link:
    Rate byte_time
    Tick latency
    uint32_t target  # The vertex at its end. The endpoints are the first vertices.


# A message on its way.
cdef struct Message:
    uint32_t next
    uint32_t vertex  # The vertex that it reaches at its pending event.
    Tick sent
    Packet packet


cdef struct LinkCounters:
    uint64_t linkBytes
    uint64_t linkBusyTicks


cdef struct Counters:
    uint64_t messagesSent
    uint64_t bytesSent
    uint64_t bytesReceived
    Histogram latency


LINK = struct_dtype((<Link*>probe())[0], sizeof(Link))
SERVER = struct_dtype((<Server*>probe())[0], sizeof(Server))
MESSAGE = struct_dtype((<Message*>probe())[0], sizeof(Message))
LINK_COUNTERS = struct_dtype((<LinkCounters*>probe())[0], sizeof(LinkCounters))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class Fabric(Component):
    """Stores and forwards messages along fixed routes. Port n is the endpoint at vertex n."""

    cdef Table links
    cdef Table next_link  # For each vertex and destination, the number of the link to take.
    cdef uint32_t endpoints
    cdef uint32_t arrivals[2]  # The handler for the end of a link, by whether the link ends at the destination.
    cdef Server* servers  # One for each link.
    cdef Pool messages
    cdef LinkCounters* link_count
    cdef Counters* count

    def __init__(self, EventQueue queue, links, next_link):
        Component.__init__(self, queue)
        self.links = Table(LINK, len(links))
        for number, (byte_time, latency, target) in enumerate(links):
            (<Link*>self.links.data)[number] = Link(byte_time, latency, target)
        self.next_link = Table(np.uint32, next_link.size)
        self.next_link.array[:] = next_link.ravel()
        self.endpoints = next_link.shape[1]
        self.servers = <Server*>self.add_state("links", SERVER, len(links))
        self.messages = self.add_pool("messages", MESSAGE)
        self.arrivals[False] = self.add_handler("hop", on_hop, self.messages)
        self.arrivals[True] = self.add_handler("arrival", on_arrival, self.messages)
        self.link_count = <LinkCounters*>self.add_counters(LINK_COUNTERS, len(links))
        self.count = <Counters*>self.add_counters(COUNTERS, 1)

    cdef int recv_message(self, uint32_t port, const Packet* packet) except -1 nogil:
        """Takes a message from an endpoint, and starts it on its way. Its destination must be another endpoint."""
        cdef uint32_t row = take(self.messages)
        cdef Message* message = <Message*>self.messages.data + row
        message.vertex = port
        message.sent = now(self)
        message.packet = packet[0]
        self.count.messagesSent += 1
        self.count.bytesSent += packet.size
        return forward(self, row, message, as_message(packet).min_send_ticks)

    cdef void settle(self) noexcept nogil:
        cdef size_t link
        for link in range(self.links.rows):
            self.link_count[link].linkBusyTicks += settle_busy(self.servers + link, now(self))


cdef int on_hop(PyObject* self, uint32_t row) except -1 nogil:
    return forward(<Fabric>self, row, <Message*>(<Fabric>self).messages.data + row, 0)


cdef int on_arrival(PyObject* self, uint32_t row) except -1 nogil:
    return deliver(<Fabric>self, row)


cdef inline int deliver(Fabric self, uint32_t row) except -1 nogil:
    """Hands a message that has arrived to its destination."""
    cdef Message* message = <Message*>self.messages.data + row
    cdef Packet packet = message.packet  # The endpoint may send in turn, which reuses the row.
    self.count.bytesReceived += packet.size
    sample(&self.count.latency, now(self) - message.sent)
    give(self.messages, row)
    return post(self, as_message(&packet).destination, &packet)


cdef inline int forward(Fabric self, uint32_t row, Message* message, Tick min_send_ticks) except -1 nogil:
    """Books a message on the next link of its route, for at least `min_send_ticks`, and schedules its arrival."""
    cdef uint32_t* next_link = <uint32_t*>self.next_link.data + message.vertex * self.endpoints
    cdef uint32_t number = next_link[as_message(&message.packet).destination]
    cdef Link* link = <Link*>self.links.data + number
    cdef Server* server = self.servers + number
    cdef Tick busy = max(duration(&link.byte_time, message.packet.size, &server.carry), min_send_ticks)
    cdef uint32_t handler = self.arrivals[link.target == as_message(&message.packet).destination]
    self.link_count[number].linkBytes += message.packet.size
    message.vertex = link.target
    cdef Tick sent = book(server, now(self), busy)
    trace(self, 0, number, message.packet.size, sent - busy, sent)
    return schedule(self, later(sent, link.latency), handler, row)
