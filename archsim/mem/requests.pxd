# What every memory counts of the requests that it takes on its port 0, and charges to their senders.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Charge, Component, Packet, as_request, charge


# A hex digit for each Command, from the right: a read or a write makes one transfer, and a flush none. An atomic
# makes three, as Kogge's study of SGD on migrating threads counts them.
cdef enum:
    TRANSFERS_BY_COMMAND = 0x0311


cdef struct RequestCounters:
    uint64_t readReqs  # These four are in the order of Command.
    uint64_t writeReqs
    uint64_t atomicReqs
    uint64_t flushReqs
    uint64_t transfers


# Returns how many transfers a request with this Command makes.
cdef inline uint64_t transfers_of(uint32_t command) noexcept nogil:
    return (TRANSFERS_BY_COMMAND >> 4 * command) & 0xF


# Counts a request, charges its transfers to its account, and returns how many transfers it makes.
cdef inline uint64_t count_request(Component memory, RequestCounters* count, const Packet* packet) noexcept nogil:
    cdef uint64_t transfers = transfers_of(packet.command)
    (&count.readReqs)[packet.command] += 1
    count.transfers += transfers
    charge(memory, 0, as_request(packet).account, Charge(misses=0, transfers=transfers, bytes=transfers * packet.size))
    return transfers
