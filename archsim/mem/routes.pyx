"""A table from addresses to wires. routes.pxd is the interface."""

from archsim.mem.interleaving cimport gather, interleaving_of


cdef class Routes:
    """Is made from a (range, wire, is_last) for each range that a memory holds.

    Two of the ranges must either be different ways of one interleaving, or not overlap from start to end.
    """

    def __init__(self, targets):
        by_region = {}
        for held, wire, is_last in targets:
            key = held.start, held.end, held.interleave, held.ways, held.xor_bit
            by_region.setdefault(key, [(NO_WIRE, False)] * held.ways)[held.way] = wire, is_last
        self.region_count = len(by_region)
        self.region_table = Table("u1", len(by_region) * sizeof(Region))
        self.way_table = Table("u1", sum(map(len, by_region.values())) * sizeof(Way))
        self.regions = <Region*>self.region_table.data
        self.ways = <Way*>self.way_table.data
        cdef uint32_t row = 0
        for position, key in enumerate(sorted(by_region)):
            start, end, stripe_bytes, ways, xor_bit = key
            own_first = start // (stripe_bytes * ways) * stripe_bytes
            rule = interleaving_of(stripe_bytes, ways, xor_bit)
            self.regions[position] = Region(start, end - 1, own_first, rule, row)
            for wire, is_last in by_region[key]:
                self.ways[row] = Way(wire, is_last)
                row += 1

    def first_unheld(self, start, end):
        """Returns the first address from `start` up to `end` that nobody holds, or None if there is none."""
        cdef const Region* region
        cdef Route found
        while start < end:
            found = route(self, start, min(end - start, 2**64 - 1))
            if found.wire == NO_WIRE:
                return start
            region = self.regions
            while region.last < start:
                region += 1
            is_whole = all([self.ways[region.first_way + way].wire != NO_WIRE for way in range(region.rule.ways)])
            start = int(region.last) + 1 if is_whole else start + found.size
        return None

    cdef bint trace_back(self, uint32_t wire, uint64_t* address) noexcept nogil:
        cdef const Region* region
        cdef uint32_t way
        cdef size_t position
        for position in range(self.region_count):
            region = self.regions + position
            for way in range(region.rule.ways):
                if self.ways[region.first_way + way].wire == wire:
                    if self.ways[region.first_way + way].is_last:
                        address[0] = gather(&region.rule, way, address[0] + region.own_first)
                    return True
        return False
