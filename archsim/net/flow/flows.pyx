"""The timing of a FlowNetwork. flows.pxd is the interface."""

import numpy as np

from cpython.ref cimport PyObject
from libc.string cimport memset

from archsim.core.agenda cimport Agenda, defer
from archsim.core.component cimport now, schedule, trace
from archsim.core.events cimport EventQueue, enqueue
from archsim.core.table cimport give, probe, struct_dtype, take
from archsim.core.timing cimport later
from archsim.net.flow.sharing cimport after

FLOW = struct_dtype((<Flow*>probe())[0], sizeof(Flow))
ARRIVAL = struct_dtype((<Arrival*>probe())[0], sizeof(Arrival))
TIMERS = struct_dtype((<Timers*>probe())[0], sizeof(Timers))
LINK_COUNTERS = struct_dtype((<LinkCounters*>probe())[0], sizeof(LinkCounters))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))

cdef enum:
    OFF
    DRAINING
    LINGERING  # It keeps its share until the tick ends, so a lane that sends again at once changes no rate.

cdef enum:
    EFFORT_BETWEEN_POLLS = 1 << 21  # Some 10 ms.


cdef class Sender(Component):
    cdef int drained(self, uint32_t tag) except -1 nogil:
        return 0

    cdef int arrived(self, uint32_t tag) except -1 nogil:
        return 0

    cdef int proceed(self) except -1 nogil:
        return 0


cdef class Flows(Sharing):
    def __init__(self, EventQueue queue, size_t links):
        Sharing.__init__(self, queue)
        self.arrivals = self.add_pool("arrivals", ARRIVAL)
        self.timers = <Timers*>self.add_state("timers", TIMERS, 1)
        self.link_count = <LinkCounters*>self.add_counters(LINK_COUNTERS, links)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.on_due = self.add_handler("due", drain, None)
        self.on_private_end = self.add_handler("private_end", end_private, None)
        self.on_cancelled = self.add_handler("cancelled", ignore, None)
        self.on_solve = self.add_handler("solve", end_tick, None)
        self.on_arrival = self.add_handler("arrival", arrive, None)

    def connect(self, Sender sender, capacities, offsets, hops, weights):
        """Says who sends, and on which lanes."""
        self.lay_out(capacities, offsets, hops, weights)
        self.sender = sender
        self.flows = <Flow*>self.add_state("flows", FLOW, len(weights) + 1)
        self.flow_table = self.state["flows"]
        self.private_rates = self.rates_of_private_lanes(capacities)

    def rates_of_private_lanes(self, capacities):
        lanes, hops = self.constants[0].array, self.constants[1].array
        own = np.where(np.bincount(hops, minlength=len(capacities)) == 1, capacities, 0)
        return np.minimum.reduceat(np.append(own[hops], np.inf), np.append(lanes["first"], len(hops)).astype(np.intp))

    def retime(self, capacities):
        """Gives restored links the capacities that they have now. Flows that are under way go on at those."""
        links, counters = self.state["links"].array, self.counters[0].array
        changed = np.flatnonzero(links["capacity"] != capacities).tolist()
        if not changed:
            return
        self.private_rates = self.rates_of_private_lanes(links["capacity"])
        self.settle()
        reschedule_private(self, self.rates_of_private_lanes(capacities))
        for link in changed:  # Its work is scaled, so that the time for which it has been busy stays the same.
            counters["linkWork"][link] = round(counters["linkWork"][link] * capacities[link] / links["capacity"][link])
            links["capacity"][link] = capacities[link]
            self.mark(link)
            solve_later(self)

    cdef int start(self, uint32_t lane, uint64_t size, uint64_t work, Tick latency, uint32_t tag) except -1 nogil:
        cdef Flow* flow = self.flows + lane + 1
        cdef uint32_t hop, mode = flow.mode
        flow.mode, flow.size, flow.work, flow.latency, flow.tag = DRAINING, size, work, latency, tag
        flow.owed_size += size
        flow.owed_work += work
        if self.private_rates[lane]:
            flow.since, flow.done_before = now(self), 0
            return end_private_after(self, lane, work)
        if mode == OFF:
            for hop in range(self.lanes[lane].first, self.lanes[lane].end):
                if self.links[self.hops[hop]].count == 0:
                    self.links[self.hops[hop]].busy_since = now(self)
            self.join(lane)
        self.load(lane, work)
        return solve_later(self)

    cdef void settle(self) noexcept nogil:
        cdef uint32_t lane, hop
        cdef Flow* flow
        cdef double left
        cdef uint64_t size, work
        for lane in range(self.flow_table.rows - 1):
            flow, left = self.flows + lane + 1, 0
            if flow.mode == DRAINING and flow.work:
                left = flow.work - flow.done_before - self.private_rates[lane] * (now(self) - flow.since)
                left = max(0.0, left if self.private_rates[lane] else self.remaining(lane)) / flow.work
            size = flow.owed_size - min(flow.owed_size, <uint64_t>(left * flow.size))
            work = flow.owed_work - min(flow.owed_work, <uint64_t>(left * flow.work))
            flow.owed_size -= size
            flow.owed_work -= work
            for hop in range(self.lanes[lane].first, self.lanes[lane].end):
                self.link_count[self.hops[hop]].linkBytes += size
                self.link_count[self.hops[hop]].linkWork += work


cdef inline int end_private_after(Flows self, uint32_t lane, double work) except -1 nogil:
    cdef Tick end = after(now(self), work / self.private_rates[lane])
    return defer(self, &self.timers.private_ends, self.flow_table, end, self.on_private_end, lane + 1)


cdef int reschedule_private(Flows self, double[::1] rates) except -1:
    """Gives the private lanes new rates, and their flows new ends."""
    cdef double[::1] old_rates = self.private_rates
    cdef uint32_t lane
    cdef Flow* flow
    self.private_rates = rates
    self.queue.redirect(self.on_private_end, self.on_cancelled)
    memset(&self.timers.private_ends, 0, sizeof(Agenda))
    for lane in range(self.flow_table.rows - 1):
        flow = self.flows + lane + 1
        if rates[lane] and flow.mode == DRAINING:
            flow.done_before += old_rates[lane] * (now(self) - flow.since)
            flow.since = now(self)
            end_private_after(self, lane, flow.work - flow.done_before)
    return 0


cdef int ignore(PyObject* self, uint32_t _) except -1 nogil:
    return 0


cdef inline int solve_later(Flows self) except -1 nogil:
    if self.timers.solving:
        return 0
    self.timers.solving = True
    return enqueue(self.queue, now(self), SOLVE_PRIORITY, self.on_solve, 0)


cdef int drain(PyObject* self, uint32_t _) except -1 nogil:
    return drain_due(<Flows>self) if (<Flows>self).timers.armed == now(<Flows>self) else 0


cdef inline int drain_due(Flows self) except -1 nogil:
    cdef uint32_t row = self.take_due()
    cdef Flow* flow
    self.timers.armed = 0
    while row:
        flow = self.flows + row
        flow.mode = LINGERING
        if not flow.listed:
            flow.listed, flow.next, self.timers.lingering = True, self.timers.lingering, row
        send_off(self, flow)
        row = self.take_due()
    self.sender.proceed()
    return solve_later(self)


cdef int end_private(PyObject* self, uint32_t row) except -1 nogil:
    return drain_private(<Flows>self, row)


cdef inline int drain_private(Flows self, uint32_t row) except -1 nogil:
    cdef Flow* flow
    cdef uint32_t hop
    while row:
        flow = self.flows + row
        flow.mode = OFF
        if self.traced:
            for hop in range(self.lanes[row - 1].first, self.lanes[row - 1].end):
                trace(self, 0, self.hops[hop], flow.since, now(self), 0)
        row = flow.next
        send_off(self, flow)
    return self.sender.proceed()


cdef inline int send_off(Flows self, const Flow* flow) except -1 nogil:
    self.sender.drained(flow.tag)
    if not flow.latency:
        self.count.bytesReceived += flow.size
        return self.sender.arrived(flow.tag)
    cdef uint32_t row = take(self.arrivals)
    (<Arrival*>self.arrivals.data)[row] = Arrival(0, flow.tag, flow.size)
    return defer(self, &self.timers.arrivals, self.arrivals, later(now(self), flow.latency), self.on_arrival, row)


cdef int arrive(PyObject* self, uint32_t row) except -1 nogil:
    return deliver(<Flows>self, row)


cdef inline int deliver(Flows self, uint32_t row) except -1 nogil:
    cdef Arrival arrival
    while row:
        arrival = (<Arrival*>self.arrivals.data)[row]
        give(self.arrivals, row)
        self.count.bytesReceived += arrival.size
        self.sender.arrived(arrival.tag)
        row = arrival.next
    return self.sender.proceed()


cdef int end_tick(PyObject* self, uint32_t _) except -1 nogil:
    return share_again(<Flows>self)


cdef inline int share_again(Flows self) except -1 nogil:
    cdef uint32_t hop, lane
    cdef Flow* flow
    cdef uint64_t effort = self.ledger.effort
    self.timers.solving = False
    while self.timers.lingering:
        flow, lane = self.flows + self.timers.lingering, self.timers.lingering - 1
        self.timers.lingering, flow.listed = flow.next, False
        if flow.mode == LINGERING:
            flow.mode = OFF
            self.leave(lane)
            for hop in range(self.lanes[lane].first, self.lanes[lane].end if self.traced else 0):
                if self.links[self.hops[hop]].count == 0:
                    trace(self, 0, self.hops[hop], self.links[self.hops[hop]].busy_since, now(self), 0)
    if self.ledger.changed:
        self.solve()
    if effort // EFFORT_BETWEEN_POLLS != self.ledger.effort // EFFORT_BETWEEN_POLLS:
        self.queue.stop_at = 0  # One event may be much work, so counting events would keep Ctrl-C waiting.
    if self.ledger.dues and (self.timers.armed == 0 or self.dues[1].tick < self.timers.armed):
        self.timers.armed = max(self.dues[1].tick, now(self))
        schedule(self, self.timers.armed, self.on_due, 0)
    return 0
