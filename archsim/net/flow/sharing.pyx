"""Incremental max-min sharing. sharing.pxd is the interface, and explains the method and its terms."""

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

# A link's phases.
cdef enum:
    IDLE     # No solve concerns it.
    MARKED   # It is in `changed`, and its group has yet to be opened.
    OPEN     # Its group's level is rising.
    SETTLED  # It has filled in this solve.

cdef enum:
    NOT_DUE = 0  # The rank of a link that is not in `dues`.


cdef class Sharing(Component):
    """The rates of flows that share links max-min fairly, and the order in which the flows end."""

    def lay_out(self, capacities, offsets, hops, weights):
        """Allocates the tables, for links with these capacities in bytes per tick, and lanes with these weights.

        Lane n has the links hops[offsets[n]:offsets[n + 1]], which must be at least one.
        `leave_out` and `make_room` must follow.
        """
        link_count = len(capacities)
        lane_count = len(weights)
        hop_count = len(hops)
        self.lane_table = Table(LANE, lane_count)
        self.hop_table = Table(np.uint32, hop_count)
        self.path_table = Table(LANE, lane_count)
        self.path_link_table = Table(np.uint32, hop_count)
        self.touched_table = Table(np.uint32, link_count)
        self.candidate_table = Table(CANDIDATE, link_count + hop_count + 1)
        self.lanes = <Lane*>self.lane_table.data
        self.hops = <uint32_t*>self.hop_table.data
        self.paths = <Lane*>self.path_table.data
        self.path_links = <uint32_t*>self.path_link_table.data
        self.touched = <uint32_t*>self.touched_table.data
        self.candidates = <Candidate*>self.candidate_table.data
        self.links = <Link*>self.add_state("links", LINK, link_count)
        self.seats = <Seat*>self.add_state("seats", SEAT, lane_count)
        self.cells = <Cell*>self.add_state("cells", CELL, hop_count)
        self.members = <Member*>self.add_state("members", MEMBER, hop_count)
        self.places = <uint32_t*>self.add_state("places", np.uint32, hop_count)
        self.dues = <Due*>self.add_state("dues", DUE, link_count + 1)
        self.changed = <uint32_t*>self.add_state("changed", np.uint32, link_count)
        self.ledger = <Ledger*>self.add_state("ledger", LEDGER, 1)
        self.add_state("left_out", np.uint8, link_count)

        self.path_link_table.array[:] = hops
        paths = self.path_table.array
        paths["weight"] = weights
        paths["first"] = offsets[:lane_count]
        paths["end"] = offsets[1:]
        self.state["seats"].array["copies"] = 1
        links = self.state["links"].array
        links["capacity"] = capacities
        links["ceiling"] = np.inf

    def make_room(self, is_used):
        """Gives each link room for all the used lanes that cross it. No lane may be on its links.

        Room for the other lanes would spread the groups so far apart that they would not stay in the host's cache.
        """
        lanes = self.lane_table.array
        is_used_hop = np.repeat(is_used, lanes["end"] - lanes["first"])
        links = self.state["links"].array
        lanes_on_link = np.bincount(self.hop_table.array[: len(is_used_hop)][is_used_hop], minlength=len(links))
        links["first"] = np.cumsum(lanes_on_link) - lanes_on_link

    def leave_out(self, is_left_out):
        """Says which links the sharing leaves out. That may change only while no lane is on its links."""
        cdef const unsigned char[::1] left_out = self.state["left_out"].array
        cdef uint32_t lane, hop
        cdef uint32_t count = 0
        self.state["left_out"].array[:] = is_left_out
        for lane in range(self.lane_table.rows):
            self.lanes[lane].weight = self.paths[lane].weight
            self.lanes[lane].first = count
            for hop in range(self.paths[lane].first, self.paths[lane].end):
                if not left_out[self.path_links[hop]]:
                    self.hops[count] = self.path_links[hop]
                    count += 1
            self.lanes[lane].end = count

    def clear_links(self):
        """Takes all lanes off their links, and forgets their flows."""
        links = self.state["links"].array
        for column in ("load", "level", "size", "count"):
            links[column] = 0
        links["ceiling"] = np.inf
        links["phase"] = IDLE
        links["rank"] = NOT_DUE
        self.ledger.dues = 0
        self.ledger.changed = 0

    cdef void join(self, uint32_t lane, uint32_t copies) noexcept nogil:
        """Puts a lane on its links. Its most crowded link is its bottleneck until a solve finds the true one."""
        cdef Lane path = self.lanes[lane]
        cdef Link* link
        cdef Link* bottleneck = self.links + self.hops[path.first]
        cdef uint32_t hop
        cdef uint32_t other_flows = 0
        cdef double weight = copies * path.weight
        for hop in range(path.first, path.end):
            link = self.links + self.hops[hop]
            other_flows += link.count
            self.members[link.first + link.count] = Member(lane, hop)
            self.places[hop] = link.count
            link.count += 1
            if link.capacity * bottleneck.count < bottleneck.capacity * link.count:  # It has less capacity per flow.
                bottleneck = link
        self.seats[lane].link = bottleneck - self.links
        self.seats[lane].copies = copies
        if other_flows == 0:  # Alone on its path, it needs no solve.
            bottleneck.level = bottleneck.capacity / weight
            bottleneck.ceiling = bottleneck.level
        for hop in range(path.first, path.end):
            self.links[self.hops[hop]].load += weight * bottleneck.level
            if other_flows:
                self.mark(self.hops[hop])

    cdef void add_flow(self, uint32_t lane, double work) noexcept nogil:
        cdef Lane path = self.lanes[lane]
        cdef Link* link = self.links + self.seats[lane].link
        update_service(link, now(self))
        cdef double finish = link.served + work / path.weight
        cdef double weight = self.seats[lane].copies * path.weight
        cdef uint32_t position = add_to_group(self, link, Cell(finish, weight, path.first, path.end, lane))
        if position == 0:  # It will be the group's first to end.
            update_due(self, link)

    cdef void leave(self, uint32_t lane) noexcept nogil:
        cdef Lane path = self.lanes[lane]
        cdef double rate = rate_of(self, lane)
        cdef Link* link
        cdef Member last
        cdef uint32_t hop
        for hop in range(path.first, path.end):
            link = self.links + self.hops[hop]
            # The link's last member takes this one's place.
            link.count -= 1
            last = self.members[link.first + link.count]
            self.members[link.first + self.places[hop]] = last
            self.places[last.hop] = self.places[hop]
            link.load -= rate
            if link.count == 0:
                link.load = 0
                link.level = 0
                link.ceiling = INFINITY
            elif link.level != 0:  # A link that had room to spare only has more now, and needs no solve.
                self.mark(self.hops[hop])

    cdef uint32_t take_due(self) noexcept nogil:
        cdef Link* link
        cdef uint32_t lane
        while self.ledger.dues and self.dues[EARLIEST].tick <= now(self):
            link = self.links + self.dues[EARLIEST].link
            if link.size and first_due(self, link) <= now(self):
                lane = self.cells[link.first].lane
                remove_from_group(self, link, 0)
                return lane + 1
            update_due(self, link)  # Its entry was for a flow that has been taken.
        return 0

    cdef double remaining(self, uint32_t lane) noexcept nogil:
        cdef Link* link = self.links + self.seats[lane].link
        cdef Cell* cell = self.cells + link.first + self.seats[lane].position
        cdef double served_since_update = link.level * (now(self) - link.updated)
        return max(0.0, cell.finish - link.served - served_since_update) * self.lanes[lane].weight

    cdef double largest_share(self, uint32_t lane) noexcept nogil:
        cdef double least_capacity = INFINITY
        cdef Link* link
        cdef uint32_t hop
        for hop in range(self.lanes[lane].first, self.lanes[lane].end):
            link = self.links + self.hops[hop]
            if link.level != 0 and link.count > 1:
                least_capacity = min(least_capacity, link.capacity)
        return rate_of(self, lane) / least_capacity

    cdef void mark(self, uint32_t link) noexcept nogil:
        if self.links[link].phase == IDLE:
            self.links[link].phase = MARKED
            self.changed[self.ledger.changed] = link
            self.ledger.changed += 1

    cdef void solve(self) noexcept nogil:
        cdef uint32_t number
        cdef uint32_t touched_count = 0
        self.ledger.stamp += 1
        self.candidate_count = 0
        for number in range(self.ledger.changed):
            touched_count = touch(self, self.changed[number], touched_count)
        open_touched(self, touched_count)
        fill_open_links(self)
        close_changed_links(self)

    cdef void shift_group(self, uint32_t link, int64_t shift) noexcept nogil:
        cdef uint32_t rank = self.links[link].rank
        self.links[link].updated += shift
        sift_into_dues(self, rank, Due(self.dues[rank].tick + shift, link))


cdef inline double rate_of(Sharing self, uint32_t lane) noexcept nogil:
    """Returns the bytes per tick of all copies on a lane that is on its links."""
    return self.seats[lane].copies * self.lanes[lane].weight * self.links[self.seats[lane].link].level


# Progressive filling.

cdef inline void fill_open_links(Sharing self) noexcept nogil:
    """Settles the open links in the order of the levels at which they fill, until no flow is open."""
    cdef Link* link
    cdef double level
    cdef bint may_have_faster_flows
    while self.candidate_count:
        link = self.links + self.candidates[0].link
        if link.phase != OPEN or link.open_count == 0:  # It has no rising flow left, so its entry is dropped.
            self.candidate_count -= 1
            replace_lowest_candidate(self, self.candidates[self.candidate_count])
            continue
        level = fill_level(link)
        if level > self.candidates[0].level:  # Some of its flows have been settled elsewhere, so it fills later.
            replace_lowest_candidate(self, Candidate(level, link - self.links))
            if self.candidates[0].level < level:
                continue
        may_have_faster_flows = link.opened < link.count and level * TIE < link.ceiling
        if may_have_faster_flows and open_faster_flows(self, link, level):
            continue
        settle_at(self, link, level)


cdef inline void close_changed_links(Sharing self) noexcept nogil:
    """Ends a solve: resets the links that it opened, and gives them their new ticks in `dues`."""
    cdef uint32_t number
    cdef Link* link
    for number in range(self.ledger.changed):
        link = self.links + self.changed[number]
        if link.phase != SETTLED:  # It never filled, so it is no flow's bottleneck.
            link.level = 0
            link.ceiling = INFINITY
        link.phase = IDLE
        link.open_weight = 0
        link.open_count = 0
        link.opened = 0
        update_due(self, link)
    self.ledger.effort += self.ledger.changed
    self.ledger.changed = 0


cdef inline double fill_level(const Link* link) noexcept nogil:
    """Returns the level at which a link's open flows would use all the capacity that its other flows leave."""
    return (link.capacity - link.load) / link.open_weight


cdef inline uint32_t touch(Sharing self, uint32_t link, uint32_t count) noexcept nogil:
    """Appends a link to the `count` in `touched`, unless this round has touched it already. Returns the new count."""
    if self.links[link].stamp == self.ledger.stamp:
        return count
    self.links[link].stamp = self.ledger.stamp
    self.touched[count] = link
    return count + 1


cdef void open_touched(Sharing self, uint32_t count) noexcept nogil:
    """Opens the groups of the first `count` touched links, and then of all the links that their flows cross.

    Each link that an open flow crosses becomes a candidate.
    """
    cdef Link* links = self.links
    cdef uint32_t* hops = self.hops
    cdef Link* link
    cdef Link* crossed
    cdef Cell* cell
    cdef uint64_t stamp = self.ledger.stamp
    cdef uint32_t position, hop
    cdef uint32_t number = 0
    cdef double rate, weight
    while number < count:  # `count` grows as more links are touched.
        link = links + self.touched[number]
        self.mark(self.touched[number])
        number += 1
        if link.phase != MARKED:  # An earlier round of this solve has opened it.
            continue
        link.phase = OPEN
        update_service(link, now(self))
        self.ledger.effort += link.size
        for position in range(link.size):
            cell = self.cells + link.first + position
            weight = cell.weight
            rate = weight * link.level
            for hop in range(cell.first, cell.end):
                crossed = links + hops[hop]
                crossed.load -= rate
                crossed.open_weight += weight
                crossed.open_count += 1
                crossed.opened += 1
                if crossed.stamp != stamp:
                    count = touch(self, hops[hop], count)
    for number in range(count):
        link = links + self.touched[number]
        if link.open_count == link.count:
            link.load = 0  # Rather than what rounding has left.
        if link.open_count and link.phase == OPEN:
            add_candidate(self, Candidate(fill_level(link), self.touched[number]))


cdef bint open_faster_flows(Sharing self, Link* link, double level) noexcept nogil:
    """Opens the groups of the link's fixed flows that are above `level`. Returns whether there were any."""
    cdef Member* members = self.members + link.first
    cdef uint32_t position, bottleneck
    cdef uint32_t count = 0
    self.ledger.stamp += 1
    self.ledger.effort += link.count
    for position in range(link.count):
        bottleneck = self.seats[members[position].lane].link
        # With &, the two tests are one branch.
        if (self.links[bottleneck].phase == IDLE) & (self.links[bottleneck].level > level * TIE):
            count = touch(self, bottleneck, count)
    if count:
        open_touched(self, count)
    return count != 0


cdef inline void settle_at(Sharing self, Link* link, double level) noexcept nogil:
    """Makes a link that is full at `level` the bottleneck of all its open flows, whose rates are then fixed."""
    cdef Link* links = self.links
    cdef uint32_t* hops = self.hops
    cdef Link* old_bottleneck
    cdef Link* crossed
    cdef Cell* cell
    cdef uint32_t position, hop, lane
    cdef double rate, weight
    link.phase = SETTLED
    link.level = level
    link.ceiling = level
    if link.open_count > link.size:  # Some of its open flows are in other links' groups.
        for position in range(link.count):
            lane = self.members[link.first + position].lane
            old_bottleneck = links + self.seats[lane].link
            if old_bottleneck.phase == OPEN:
                move_to_group(self, lane, old_bottleneck, link)
                if link.size == link.open_count:
                    break
    for position in range(link.size):
        cell = self.cells + link.first + position
        weight = cell.weight
        rate = weight * level
        for hop in range(cell.first, cell.end):
            crossed = links + hops[hop]
            crossed.load += rate
            crossed.open_weight -= weight
            crossed.open_count -= 1


# The heap of candidates. Its top is entry 0, and entry n has the children 2n + 1 and 2n + 2.

cdef inline void add_candidate(Sharing self, Candidate new) noexcept nogil:
    """Adds an entry at the bottom of the heap, and sifts it up."""
    cdef Candidate* heap = self.candidates
    cdef uint32_t hole = self.candidate_count
    cdef uint32_t parent
    self.candidate_count += 1
    while hole:
        parent = (hole - 1) >> 1
        if not new.level < heap[parent].level:
            break
        heap[hole] = heap[parent]
        hole = parent
    heap[hole] = new


cdef inline void replace_lowest_candidate(Sharing self, Candidate new) noexcept nogil:
    """Puts an entry in place of the top of the heap, and sifts it down."""
    cdef Candidate* heap = self.candidates
    cdef uint32_t count = self.candidate_count
    cdef uint32_t hole = 0
    cdef uint32_t child = 1
    while child < count:
        # This takes the right child if it is the lower, without a branch. The table has a spare row for the read.
        child += (child + 1 < count) & (heap[child + 1].level < heap[child].level)
        if heap[child].level >= new.level:
            break
        heap[hole] = heap[child]
        hole = child
        child = 2 * hole + 1
    heap[hole] = new


# Groups. Each is a heap by `finish`, laid out as the candidates are.

cdef inline void update_service(Link* link, Tick tick) noexcept nogil:
    """Brings a link's `served` up to `tick`. An empty group starts again from 0, which keeps the rounding small."""
    link.served = link.served + link.level * (tick - link.updated) if link.size else 0
    link.updated = tick


cdef inline uint32_t add_to_group(Sharing self, Link* link, Cell cell) noexcept nogil:
    """Adds a flow to a link's group, and returns its position there."""
    link.size += 1
    return sift_into_group(self, link, link.size - 1, cell)


cdef inline void remove_from_group(Sharing self, Link* link, uint32_t position) noexcept nogil:
    """Removes the flow at a position of a link's group. The group's last flow fills the hole."""
    link.size -= 1
    if position != link.size:
        sift_into_group(self, link, position, self.cells[link.first + link.size])


cdef inline void move_to_group(Sharing self, uint32_t lane, Link* old, Link* new) noexcept nogil:
    """Moves a lane's flow from one link's group to another's, with the work that it has left."""
    cdef Cell cell = self.cells[old.first + self.seats[lane].position]
    remove_from_group(self, old, self.seats[lane].position)
    update_service(new, now(self))
    cell.finish = cell.finish - old.served + new.served
    self.seats[lane].link = new - self.links
    add_to_group(self, new, cell)


cdef uint32_t sift_into_group(Sharing self, Link* link, uint32_t hole, Cell cell) noexcept nogil:
    """Moves a hole up or down a group's heap until `cell` fits there, and puts it in. Returns its position."""
    cdef Cell* heap = self.cells + link.first
    cdef uint32_t filler  # The parent or the child that moves into the hole.
    while True:
        filler = 2 * hole + 1
        if hole and cell.finish < heap[(hole - 1) >> 1].finish:
            filler = (hole - 1) >> 1
        elif filler < link.size:
            # This takes the right child if it ends first.
            filler += filler + 1 < link.size and heap[filler + 1].finish < heap[filler].finish
            if heap[filler].finish >= cell.finish:
                break
        else:
            break
        heap[hole] = heap[filler]
        self.seats[heap[hole].lane].position = hole
        hole = filler
    heap[hole] = cell
    self.seats[cell.lane].position = hole
    return hole


# The heap of links, `dues`. Its top is entry 1, and entry n has the children 2n and 2n + 1.

cdef inline Tick first_due(Sharing self, const Link* link) noexcept nogil:
    """Returns the tick at which the first flow of a link's group will have drained, at the link's current level."""
    return after(link.updated, (self.cells[link.first].finish - link.served) / link.level)


cdef void update_due(Sharing self, Link* link) noexcept nogil:
    """Adds, moves or removes a link's entry in `dues`. A link has one while it has a group and a level."""
    cdef Due entry
    cdef uint32_t hole = link.rank
    if link.size and link.level != 0:
        entry = Due(first_due(self, link), link - self.links)
        if hole == NOT_DUE:
            self.ledger.dues += 1
            hole = self.ledger.dues
    elif hole != NOT_DUE:  # The heap's last entry takes the link's place.
        link.rank = NOT_DUE
        entry = self.dues[self.ledger.dues]
        self.ledger.dues -= 1
        if hole > self.ledger.dues:
            return
    else:
        return
    sift_into_dues(self, hole, entry)


cdef inline void sift_into_dues(Sharing self, uint32_t hole, Due entry) noexcept nogil:
    """Moves a hole up or down the heap of links until `entry` fits there, and puts it in."""
    cdef Due* heap = self.dues
    cdef uint32_t filler  # The parent or the child that moves into the hole.
    while True:
        filler = 2 * hole
        if hole > EARLIEST and entry.tick < heap[hole >> 1].tick:
            filler = hole >> 1
        elif filler <= self.ledger.dues:
            # This takes the right child if it is due first.
            filler += filler < self.ledger.dues and heap[filler + 1].tick < heap[filler].tick
            if heap[filler].tick >= entry.tick:
                break
        else:
            break
        heap[hole] = heap[filler]
        self.links[heap[hole].link].rank = hole
        hole = filler
    heap[hole] = entry
    self.links[entry.link].rank = hole
