"""The timing of a MessageNetwork. fabric.pxd is the interface."""

import numpy as np

from archsim.core.events import LAST_TICK

from cpython.ref cimport PyObject

from archsim.core.component cimport MessagePacket, as_message, post, schedule
from archsim.core.events cimport EventQueue
from archsim.core.table cimport give, probe, struct_dtype, take
from archsim.core.timing cimport settle_busy


# A message on its way.
cdef struct Message:
    uint32_t next
    uint32_t vertex  # The vertex that it reaches at its pending event.
    Tick sent
    Tick earliest    # It is not delivered before this tick.
    Packet packet


LINK = struct_dtype((<Link*>probe())[0], sizeof(Link))
SERVER = struct_dtype((<Server*>probe())[0], sizeof(Server))
MESSAGE = struct_dtype((<Message*>probe())[0], sizeof(Message))
PREMISE = struct_dtype((<Premise*>probe())[0], sizeof(Premise))
LINK_COUNTERS = struct_dtype((<LinkCounters*>probe())[0], sizeof(LinkCounters))
COUNTERS = struct_dtype((<FabricCounters*>probe())[0], sizeof(FabricCounters))

LONG_WAIT_HOPS = 4  # A wait is long if a large message could have crossed the slowest link so many times.
LARGE_MESSAGE_BYTES = 200


def hop_ticks(link):
    """Returns about how long a large message takes to cross an idle link."""
    byte_time, latency, _ = link
    return latency + LARGE_MESSAGE_BYTES * (byte_time["whole"] + 1)


cdef class Fabric(Component):
    """Stores and forwards messages along fixed routes. Port n is the endpoint at vertex n."""

    def __init__(self, EventQueue queue, links, next_link):
        Component.__init__(self, queue)
        self.link_table = Table(LINK, len(links))
        self.links = <Link*>self.link_table.data
        for number, (byte_time, latency, target) in enumerate(links):
            self.links[number] = Link(byte_time, latency, target)
        self.next_link_table = Table(np.uint32, next_link.size)
        self.next_link_table.array[:] = next_link.ravel()
        self.next_link = <uint32_t*>self.next_link_table.data
        self.endpoints = next_link.shape[1]
        self.servers = <Server*>self.add_state("links", SERVER, len(links))
        self.feeders = <uint32_t*>self.add_state("feeders", "u4", len(links))
        self.premise = <Premise*>self.add_state("premise", PREMISE, 1)
        self.long_wait = min(LONG_WAIT_HOPS * max(map(hop_ticks, links), default=0), LAST_TICK)
        self.is_direct = len(links) == self.endpoints * (self.endpoints - 1) and len(next_link) == self.endpoints
        self.messages = self.add_pool("messages", MESSAGE)
        self.arrivals[False] = self.add_handler("hop", on_hop, self.messages)
        self.arrivals[True] = self.add_handler("arrival", on_arrival, self.messages)
        self.link_count = <LinkCounters*>self.add_counters(LINK_COUNTERS, len(links))
        self.count = <FabricCounters*>self.add_counters(COUNTERS, 1)

    cdef int recv_message(self, uint32_t port, const Packet* packet) except -1 nogil:
        """Takes a message from an endpoint, and starts it on its way. Its destination must be another endpoint."""
        return start_by_links(self, port, packet, earliest=0)

    cdef int send_by_links(self, uint32_t source, const Packet* packet, Tick earliest) except -1 nogil:
        return start_by_links(self, source, packet, earliest)

    cdef Tick send_merged(self, uint32_t source, const Packet* packet, Tick start, Tick earliest) except? 0 nogil:
        cdef MessagePacket fields = as_message(packet)
        cdef Tick ticks = book_route(self, source, fields.destination, fields.size, fields.min_send_ticks)
        cdef Tick arrival = max(later(start, ticks), earliest)
        schedule(self, arrival, self.arrivals[True], keep(self, fields.destination, packet, start, earliest))
        return arrival

    cdef void settle(self) noexcept nogil:
        cdef size_t link
        for link in range(self.link_table.rows):
            self.link_count[link].linkBusyTicks += settle_busy(self.servers + link, now(self))


cdef inline int start_by_links(Fabric self, uint32_t source, const Packet* packet, Tick earliest) except -1 nogil:
    count_departure(self, packet.size)
    return forward(self, keep(self, source, packet, now(self), earliest), as_message(packet).min_send_ticks)


cdef inline uint32_t keep(Fabric self, uint32_t vertex, const Packet* packet, Tick sent, Tick earliest) except 0 nogil:
    """Copies a message into a new row, and returns that row."""
    cdef uint32_t row = take(self.messages)
    (<Message*>self.messages.data)[row] = Message(next=0, vertex=vertex, sent=sent, earliest=earliest, packet=packet[0])
    return row


cdef int on_hop(PyObject* self, uint32_t row) except -1 nogil:
    return forward(<Fabric>self, row, 0)


cdef int on_arrival(PyObject* self, uint32_t row) except -1 nogil:
    return deliver(<Fabric>self, row)


cdef inline int deliver(Fabric self, uint32_t row) except -1 nogil:
    """Hands a message that has arrived to its destination."""
    cdef Message* message = <Message*>self.messages.data + row
    cdef Packet packet = message.packet  # The endpoint may send in turn, which reuses the row.
    count_arrival(self, packet.size, now(self) - message.sent)
    cdef bint few_doubts = self.premise.travelled >= 2 * TICKS_PER_DOUBTFUL_TICK * self.premise.doubtful
    if few_doubts and now(self) >= self.premise.long_queue_ends:
        self.premise.suspended = False
    give(self.messages, row)
    return post(self, as_message(&packet).destination, &packet)


cdef inline int forward(Fabric self, uint32_t row, Tick min_send_ticks) except -1 nogil:
    """Books a message on the next link of its route, for at least `min_send_ticks`, and schedules its arrival."""
    cdef Message* message = <Message*>self.messages.data + row
    cdef uint32_t destination = as_message(&message.packet).destination
    cdef uint32_t number = link_towards(self, message.vertex, destination)
    check_queue(self, number, now(self) - message.sent)
    cdef Tick arrival = book_link(self, number, message.packet.size, min_send_ticks)
    message.vertex = self.links[number].target
    cdef bint is_last_link = message.vertex == destination
    return schedule(self, max(arrival, message.earliest if is_last_link else 0), self.arrivals[is_last_link], row)
