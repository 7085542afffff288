# What every memory counts of the requests that it takes on its port 0, and charges to their senders.

from libc.stdint cimport uint64_t

from archsim.core.component cimport Charge, Component, Packet, charge, request_account


cdef struct RequestCounters:
    uint64_t readReqs  # These four are in the order of Command.
    uint64_t writeReqs
    uint64_t atomicReqs
    uint64_t flushReqs
    uint64_t transfers


# Returns its transfers. An atomic makes three, as Kogge's study of SGD on migrating threads counts them.
cdef inline uint64_t count_request(Component memory, RequestCounters* count, const Packet* packet) noexcept nogil:
    cdef uint64_t transfers = 0x0311 >> 4 * packet.command & 0xF  # A hex digit for each Command.
    (&count.readReqs)[packet.command] += 1
    count.transfers += transfers
    charge(memory, 0, request_account(packet), Charge(0, transfers, transfers * packet.size))
    return transfers
