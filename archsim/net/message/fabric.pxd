# The timing of a MessageNetwork.
#
# A message that comes through a port takes one event for each link that it crosses, and books each link as it gets
# there. An endpoint that merges events books the whole route at once instead, with `book_route` or `send_merged`.
#
# Every link is then booked at the current tick, although the message reaches it later, and the message takes as long
# on each link as one that is there now would. Booking a link for the later tick would make it idle until then.
#
# That is right as long as two messages meet in one queue only. Messages that have queued together leave that link one
# by one, but all reach the next link's bookings at once, and seem to queue again. So a wait behind a message that came
# over the same link is *doubtful*, as far as the message has already waited as long. A wait behind a message from
# another link is real. The merging is suspended whenever the doubtful waits exceed their share of all messages' time.
#
# A queue may also be gone by the time that a message gets there, as when a burst drains. One such message can hold up
# the end of a run. So the merging is also suspended while any message meets a long queue late on its route.
#
# A route may also be booked before its message leaves. The part of the first link's queue that will be gone by then is
# an *early* wait. Such waits matter little if the network is nearly idle, or if a saturated link sets the pace. In both
# cases they are a small share of the messages' time, and only then are routes booked early.

from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport Component, Packet, now, trace
from archsim.core.histogram cimport Histogram, sample
from archsim.core.table cimport Pool, Table
from archsim.core.timing cimport Rate, Server, Tick, book, duration, later

cdef enum:
    # Merging is suspended below this, and resumes at twice as many. At 100, the worst drift was twice as large.
    TICKS_PER_DOUBTFUL_TICK = 400
    # Routes are booked early only above this. A saturated SVM has 12 or more, and one under a medium load about 5.
    TICKS_PER_EARLY_TICK = 8


# One direction of a link.
cdef struct Link:
    Rate byte_time
    Tick latency
    uint32_t target  # The vertex at its end. The endpoints are the first vertices.


cdef struct LinkCounters:
    uint64_t linkBytes
    uint64_t linkBusyTicks


cdef struct FabricCounters:
    uint64_t messagesSent
    uint64_t bytesSent
    uint64_t bytesReceived
    Histogram latency


# How far merged routes have kept to their premise, since tick 0.
cdef struct Premise:
    double travelled      # The ticks for which all messages have been on their way.
    double doubtful       # The ticks of the merged messages' doubtful waits.
    double early          # The ticks of the early waits, also of the routes that were then not booked early.
    Tick long_queue_ends  # When the long queues that late messages have met will have been sent.
    uint32_t suspended    # Endpoints must send their messages through their ports.


cdef class Fabric(Component):
    cdef Table link_table, next_link_table  # They own the memory behind the next two pointers.
    cdef Link* links
    cdef uint32_t* next_link  # For each vertex and destination, the number of the link to take.
    cdef uint32_t endpoints
    cdef uint32_t arrivals[2]  # The handler for the end of a link, by whether the link ends at the destination.
    cdef Server* servers  # One for each link.
    cdef uint32_t* feeders  # For each link, the link over which its last merged message came.
    cdef Premise* premise
    cdef Tick long_wait  # A longer queue is long, and a message that has been on its way for longer is late.
    cdef bint is_direct  # Every route is a single link, so that no wait is doubtful.
    cdef Pool messages
    cdef LinkCounters* link_count
    cdef FabricCounters* count

    # Sends a message that leaves `source` at the tick `start`, and has it delivered by a single event, no sooner than
    # `earliest`. Returns the tick of that event.
    cdef Tick send_merged(self, uint32_t source, const Packet* packet, Tick start, Tick earliest) except? 0 nogil
    # Sends a message link by link, as a port does, but has it delivered no sooner than `earliest`.
    cdef int send_by_links(self, uint32_t source, const Packet* packet, Tick earliest) except -1 nogil


cdef inline uint32_t link_towards(Fabric self, uint32_t vertex, uint32_t destination) noexcept nogil:
    return self.next_link[vertex * self.endpoints + destination]


# Returns how long a message would wait for a link at the current tick.
cdef inline Tick backlog_of(Fabric self, uint32_t number) noexcept nogil:
    return max(self.servers[number].free, now(self)) - now(self)


# Counts the early wait of a message that leaves in `lead` ticks, and returns whether its route may be booked now.
cdef inline bint may_book_early(Fabric self, uint32_t source, uint32_t destination, Tick lead) noexcept nogil:
    self.premise.early += <int64_t>min(lead, backlog_of(self, link_towards(self, source, destination)))
    return self.premise.travelled >= TICKS_PER_EARLY_TICK * self.premise.early


# Suspends the merging if a message that has been on its way for so many ticks is late, and meets a long queue.
cdef inline void check_queue(Fabric self, uint32_t number, Tick travelled) noexcept nogil:
    if unlikely(min(travelled, backlog_of(self, number)) > self.long_wait):
        self.premise.suspended = True
        self.premise.long_queue_ends = max(self.premise.long_queue_ends, self.servers[number].free)


# Books a link for a message, for at least `min_send_ticks`. Returns the tick at which it reaches the link's far end.
cdef inline Tick book_link(Fabric self, uint32_t number, uint32_t size, Tick min_send_ticks) except? 0 nogil:
    cdef const Link* link = self.links + number
    cdef Server* server = self.servers + number
    cdef Tick busy = max(duration(&link.byte_time, size, &server.carry), min_send_ticks)
    cdef Tick sent = book(server, now(self), busy)
    self.link_count[number].linkBytes += size
    trace(self, 0, number, size, sent - busy, sent)
    return later(sent, link.latency)


# Counts a message as sent, and books every link of its route. Returns how long it takes from end to end.
# Whoever calls this must also call `count_arrival`.
cdef inline Tick book_route(
    Fabric self, uint32_t source, uint32_t destination, uint32_t size, Tick min_send_ticks
) except? 0 nogil:
    cdef uint32_t number = link_towards(self, source, destination)
    cdef Tick longest_wait = backlog_of(self, number)
    cdef Tick ticks = book_link(self, number, size, min_send_ticks) - now(self)
    cdef Tick doubtful = 0
    cdef Tick repeated_wait
    cdef uint32_t feeder
    while self.links[number].target != destination:
        feeder = number
        number = link_towards(self, self.links[number].target, destination)
        check_queue(self, number, ticks)
        repeated_wait = min(longest_wait, backlog_of(self, number))
        doubtful += repeated_wait if self.feeders[number] == feeder else 0
        self.feeders[number] = feeder
        longest_wait = max(longest_wait, backlog_of(self, number))
        ticks = later(ticks, book_link(self, number, size, 0) - now(self))
    self.premise.doubtful += <int64_t>doubtful
    if unlikely(self.premise.travelled < TICKS_PER_DOUBTFUL_TICK * self.premise.doubtful):
        self.premise.suspended = True
    count_departure(self, size)
    return ticks


cdef inline void count_departure(Fabric self, uint32_t size) noexcept nogil:
    self.count.messagesSent += 1
    self.count.bytesSent += size


# Counts a message as received, after it has been on its way for so many ticks.
cdef inline void count_arrival(Fabric self, uint32_t size, Tick ticks) noexcept nogil:
    self.premise.travelled += <int64_t>ticks
    self.count.bytesReceived += size
    sample(&self.count.latency, ticks)
