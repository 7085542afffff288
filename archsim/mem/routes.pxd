# A table from addresses to the wires that lead to their memories.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.table cimport Table
from archsim.mem.interleaving cimport Interleaving, deal, rest_of_stripe

cdef enum:
    NO_WIRE = 0x7FFFFFFF


# Consecutive addresses that are dealt out by one rule. Regions do not overlap.
cdef struct Region:
    uint64_t first
    uint64_t last
    uint64_t own_first    # Each way's own address for the region's first stripes.
    Interleaving rule
    uint32_t first_way    # The row of `ways` for its way 0.


cdef struct Way:
    uint32_t wire    # NO_WIRE if nobody holds this way.
    bint is_last     # No other crossbar follows, so the wire carries the memory's own addresses, from 0 on.


# Where the first bytes of a request go.
cdef struct Route:
    uint64_t address  # As the wire carries it.
    uint64_t size     # The bytes that go there. The rest lie in another stripe or region.
    uint32_t wire     # NO_WIRE if nobody holds the address.


cdef class Routes:
    cdef Region* regions  # In the order of their addresses.
    cdef Way* ways
    cdef size_t region_count
    cdef Table region_table, way_table  # They own the two arrays.

    # Undoes `route`: changes an address that a wire carries to the requester's. Returns False if there is none.
    cdef bint trace_back(self, uint32_t wire, uint64_t* address) noexcept nogil


cdef inline Route route(Routes self, uint64_t address, uint64_t size) noexcept nogil:
    cdef const Region* region = self.regions
    cdef size_t half, count = self.region_count
    while count > 1:
        half = count // 2
        region += half if region[half].first <= address else 0
        count -= half
    if not region.first <= address <= region.last:
        return Route(address, size, NO_WIRE)
    cdef uint64_t own_address = address
    cdef Way way = self.ways[region.first_way + deal(&region.rule, &own_address)]
    if size > 1 and size - 1 > region.last - address:
        size = region.last - address + 1
    if region.rule.ways > 1:
        size = min(size, rest_of_stripe(&region.rule, address))
    return Route(own_address - region.own_first if way.is_last else address, size, way.wire)
