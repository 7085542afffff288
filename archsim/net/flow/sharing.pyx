"""Incremental max-min sharing. sharing.pxd is the interface and explains the method."""

import numpy as np

from libc.math cimport INFINITY

from archsim.core.component cimport now
from archsim.core.table cimport Table, probe, struct_dtype

LANE = struct_dtype((<Lane*>probe())[0], sizeof(Lane))
SEAT = struct_dtype((<Seat*>probe())[0], sizeof(Seat))
CELL = struct_dtype((<Cell*>probe())[0], sizeof(Cell))
MEMBER = struct_dtype((<Member*>probe())[0], sizeof(Member))
LINK = struct_dtype((<Link*>probe())[0], sizeof(Link))
DUE = struct_dtype((<Due*>probe())[0], sizeof(Due))
CANDIDATE = struct_dtype((<Candidate*>probe())[0], sizeof(Candidate))
LEDGER = struct_dtype((<Ledger*>probe())[0], sizeof(Ledger))

cdef double TIE = 1 + 1e-11  # Levels within this ratio are equal but for rounding.

cdef enum:
    IDLE
    MARKED
    OPEN
    SETTLED


cdef void* constant(Sharing self, dtype, size_t rows) except NULL:
    cdef Table table = Table(dtype, rows)
    self.constants.append(table)
    return table.data


cdef class Sharing(Component):
    def lay_out(self, capacities, offsets, hops, weights):
        """Lane n has the links hops[offsets[n]:offsets[n + 1]], at least one. Capacities are in bytes a tick."""
        links, lanes, slots = len(capacities), len(weights), len(hops)
        self.constants = []
        self.lanes = <Lane*>constant(self, LANE, lanes)
        self.hops = <uint32_t*>constant(self, np.uint32, slots)
        self.touched = <uint32_t*>constant(self, np.uint32, links)
        self.candidates = <Candidate*>constant(self, CANDIDATE, links + slots + 1)
        table = self.constants[0].array
        table["weight"], table["first"], table["end"] = weights, offsets[:lanes], offsets[1:]
        self.constants[1].array[:] = hops
        self.links = <Link*>self.add_state("links", LINK, links)
        self.seats = <Seat*>self.add_state("seats", SEAT, lanes)
        self.cells = <Cell*>self.add_state("cells", CELL, slots)
        self.members = <Member*>self.add_state("members", MEMBER, slots)
        self.places = <uint32_t*>self.add_state("places", np.uint32, slots)
        self.dues = <Due*>self.add_state("dues", DUE, links + 1)
        self.changed = <uint32_t*>self.add_state("changed", np.uint32, links)
        self.ledger = <Ledger*>self.add_state("ledger", LEDGER, 1)
        table, room = self.state["links"].array, np.bincount(hops, minlength=links)
        table["capacity"], table["ceiling"], table["first"] = capacities, np.inf, np.cumsum(room) - room

    cdef void join(self, uint32_t lane) noexcept nogil:
        """The flow sits with its most crowded link, until the solve finds its bottleneck."""
        cdef Lane path = self.lanes[lane]
        cdef Link* link
        cdef Link* home = self.links + self.hops[path.first]
        cdef uint32_t hop, others = 0
        for hop in range(path.first, path.end):
            link = self.links + self.hops[hop]
            others += link.count
            self.members[link.first + link.count] = Member(lane, hop)
            self.places[hop] = link.count
            link.count += 1
            if link.capacity * home.count < home.capacity * link.count:
                home = link
        self.seats[lane].link = home - self.links
        if others == 0:  # Alone on its path, it needs no solve.
            home.level = home.ceiling = home.capacity / path.weight
        for hop in range(path.first, path.end):
            self.links[self.hops[hop]].load += path.weight * home.level
            if others:
                self.mark(self.hops[hop])

    cdef void load(self, uint32_t lane, double work) noexcept nogil:
        cdef Lane path = self.lanes[lane]
        cdef Link* link = self.links + self.seats[lane].link
        catch_up(link, now(self))
        if enter(self, link, Cell(link.served + work / path.weight, path.weight, path.first, path.end, lane)) == 0:
            refile(self, link)

    cdef void leave(self, uint32_t lane) noexcept nogil:
        cdef Lane path = self.lanes[lane]
        cdef double rate = path.weight * self.links[self.seats[lane].link].level
        cdef Link* link
        cdef Member last
        cdef uint32_t hop
        for hop in range(path.first, path.end):
            link = self.links + self.hops[hop]
            link.count -= 1
            last = self.members[link.first + link.count]
            self.members[link.first + self.places[hop]] = last
            self.places[last.hop] = self.places[hop]
            link.load -= rate
            if link.count == 0:
                link.load = link.level = 0
                link.ceiling = INFINITY
            elif link.level != 0:  # A link that had room to spare only has more now.
                self.mark(self.hops[hop])

    cdef uint32_t take_due(self) noexcept nogil:
        cdef Link* link
        cdef uint32_t lane
        while self.ledger.dues and self.dues[1].tick <= now(self):
            link = self.links + self.dues[1].link
            if link.size and first_due(self, link) <= now(self):
                lane = self.cells[link.first].lane
                drop(self, link, 0)
                return lane + 1
            refile(self, link)
        return 0

    cdef double remaining(self, uint32_t lane) noexcept nogil:
        cdef Link* link = self.links + self.seats[lane].link
        cdef Cell* cell = self.cells + link.first + self.seats[lane].position
        return max(0.0, cell.finish - link.served - link.level * (now(self) - link.updated)) * cell.weight

    cdef void mark(self, uint32_t link) noexcept nogil:
        if self.links[link].phase == IDLE:
            self.links[link].phase = MARKED
            self.changed[self.ledger.changed] = link
            self.ledger.changed += 1

    cdef void solve(self) noexcept nogil:
        cdef uint32_t number, count = 0
        cdef Link* link
        cdef double level
        self.ledger.stamp += 1
        self.candidate_count = 0
        for number in range(self.ledger.changed):
            count = touch(self, self.changed[number], count)
        open_touched(self, count)
        while self.candidate_count:
            link = self.links + self.candidates[0].link
            if link.phase != OPEN or link.open_count == 0:
                self.candidate_count -= 1
                replace_lowest(self, self.candidates[self.candidate_count])
                continue
            level = fill_level(link)
            if level > self.candidates[0].level:
                replace_lowest(self, Candidate(level, link - self.links))
                if self.candidates[0].level < level:
                    continue
            if link.opened < link.count and level * TIE < link.ceiling and open_faster(self, link, level):
                continue
            settle_at(self, link, level)
        for number in range(self.ledger.changed):
            link = self.links + self.changed[number]
            if link.phase != SETTLED:
                link.level, link.ceiling = 0, INFINITY
            link.phase, link.open_weight, link.open_count, link.opened = IDLE, 0, 0, 0
            refile(self, link)
        self.ledger.effort += self.ledger.changed
        self.ledger.changed = 0


# Progressive filling.

cdef inline double fill_level(const Link* link) noexcept nogil:
    return (link.capacity - link.load) / link.open_weight


cdef inline uint32_t touch(Sharing self, uint32_t link, uint32_t count) noexcept nogil:
    if self.links[link].stamp == self.ledger.stamp:
        return count
    self.links[link].stamp = self.ledger.stamp
    self.touched[count] = link
    return count + 1


cdef void open_touched(Sharing self, uint32_t count) noexcept nogil:
    """Opens the groups of the first `count` touched links, and of all that their flows cross."""
    cdef Link* links = self.links
    cdef uint32_t* hops = self.hops
    cdef Link* link
    cdef Link* other
    cdef Cell* cell
    cdef uint64_t stamp = self.ledger.stamp
    cdef uint32_t position, hop, number = 0
    cdef double rate, weight
    while number < count:
        link = links + self.touched[number]
        self.mark(self.touched[number])
        number += 1
        if link.phase != MARKED:
            continue
        link.phase = OPEN
        catch_up(link, now(self))
        self.ledger.effort += link.size
        for position in range(link.size):
            cell = self.cells + link.first + position
            weight = cell.weight
            rate = weight * link.level
            for hop in range(cell.first, cell.end):
                other = links + hops[hop]
                other.load -= rate
                other.open_weight += weight
                other.open_count += 1
                other.opened += 1
                if other.stamp != stamp:
                    count = touch(self, hops[hop], count)
    for number in range(count):
        link = links + self.touched[number]
        if link.open_count == link.count:
            link.load = 0  # Rather than what rounding has left.
        if link.open_count and link.phase == OPEN:
            add_candidate(self, Candidate(fill_level(link), self.touched[number]))


cdef bint open_faster(Sharing self, Link* link, double level) noexcept nogil:
    """Opens the groups of the link's fixed flows that are above `level`. Returns whether there were any."""
    cdef Member* members = self.members + link.first
    cdef uint32_t position, home, count = 0
    self.ledger.stamp += 1
    self.ledger.effort += link.count
    for position in range(link.count):
        home = self.seats[members[position].lane].link
        if (self.links[home].phase == IDLE) & (self.links[home].level > level * TIE):
            count = touch(self, home, count)
    if count:
        open_touched(self, count)
    return count != 0


cdef inline void settle_at(Sharing self, Link* link, double level) noexcept nogil:
    """The link is full, so it is the bottleneck of all its open flows."""
    cdef Link* links = self.links
    cdef uint32_t* hops = self.hops
    cdef Link* other
    cdef Cell* cell
    cdef uint32_t position, hop
    cdef double rate, weight
    link.phase = SETTLED
    link.level = link.ceiling = level
    if link.open_count > link.size:
        for position in range(link.count):
            other = links + self.seats[self.members[link.first + position].lane].link
            if other.phase == OPEN:
                move(self, self.members[link.first + position].lane, other, link)
                if link.size == link.open_count:
                    break
    for position in range(link.size):
        cell = self.cells + link.first + position
        weight = cell.weight
        rate = weight * level
        for hop in range(cell.first, cell.end):
            other = links + hops[hop]
            other.load += rate
            other.open_weight -= weight
            other.open_count -= 1


cdef inline void move(Sharing self, uint32_t lane, Link* old, Link* new) noexcept nogil:
    cdef Cell cell = self.cells[old.first + self.seats[lane].position]
    drop(self, old, self.seats[lane].position)
    catch_up(new, now(self))
    cell.finish = cell.finish - old.served + new.served
    self.seats[lane].link = new - self.links
    enter(self, new, cell)


cdef inline void add_candidate(Sharing self, Candidate new) noexcept nogil:
    cdef uint32_t at = self.candidate_count
    self.candidate_count += 1
    while at and new.level < self.candidates[(at - 1) >> 1].level:
        self.candidates[at] = self.candidates[(at - 1) >> 1]
        at = (at - 1) >> 1
    self.candidates[at] = new


cdef inline void replace_lowest(Sharing self, Candidate new) noexcept nogil:
    cdef Candidate* heap = self.candidates
    cdef uint32_t at = 0, child = 1, count = self.candidate_count
    while child < count:
        child += (child + 1 < count) & (heap[child + 1].level < heap[child].level)
        if heap[child].level >= new.level:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = new


# Groups.

cdef inline void catch_up(Link* link, Tick tick) noexcept nogil:
    link.served = link.served + link.level * (tick - link.updated) if link.size else 0
    link.updated = tick


cdef inline uint32_t enter(Sharing self, Link* link, Cell cell) noexcept nogil:
    link.size += 1
    return seat(self, link, link.size - 1, cell)


cdef inline void drop(Sharing self, Link* link, uint32_t position) noexcept nogil:
    link.size -= 1
    if position != link.size:
        seat(self, link, position, self.cells[link.first + link.size])


cdef uint32_t seat(Sharing self, Link* link, uint32_t at, Cell cell) noexcept nogil:
    """Fills a hole in the group's heap, and returns where the cell ends up."""
    cdef Cell* heap = self.cells + link.first
    cdef uint32_t other
    while True:
        other = 2 * at + 1
        if at and cell.finish < heap[(at - 1) >> 1].finish:
            other = (at - 1) >> 1
        elif other < link.size:
            other += other + 1 < link.size and heap[other + 1].finish < heap[other].finish
            if heap[other].finish >= cell.finish:
                break
        else:
            break
        heap[at] = heap[other]
        self.seats[heap[at].lane].position = at
        at = other
    heap[at] = cell
    self.seats[cell.lane].position = at
    return at


# The heap of links.

cdef inline Tick first_due(Sharing self, const Link* link) noexcept nogil:
    return after(link.updated, (self.cells[link.first].finish - link.served) / link.level)


cdef void refile(Sharing self, Link* link) noexcept nogil:
    cdef Due* heap = self.dues
    cdef Due entry
    cdef uint32_t other, at = link.rank
    if link.size and link.level != 0:
        entry = Due(first_due(self, link), link - self.links)
        if at == 0:
            at = self.ledger.dues = self.ledger.dues + 1
    elif at:
        link.rank = 0
        entry = heap[self.ledger.dues]
        self.ledger.dues -= 1
        if at > self.ledger.dues:
            return
    else:
        return
    while True:
        other = 2 * at
        if at > 1 and entry.tick < heap[at >> 1].tick:
            other = at >> 1
        elif other <= self.ledger.dues:
            other += other < self.ledger.dues and heap[other + 1].tick < heap[other].tick
            if heap[other].tick >= entry.tick:
                break
        else:
            break
        heap[at] = heap[other]
        self.links[heap[at].link].rank = at
        at = other
    heap[at] = entry
    self.links[entry.link].rank = at
