# A responder that works in aligned blocks: a cache's lines, or a DRAM's bursts. It cuts each request of its port 0
# into a piece for each block, and answers when the last piece is done.
#
# A request whose first piece finds no room is refused. If a later piece finds none, the rest is held here, and
# other requests are refused until it has gone in. So pieces are taken in the order of their requests.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Component, Packet, respond
from archsim.core.table cimport Pool, give
from archsim.core.timing cimport Tick


# A request that has been taken and not yet answered.
cdef struct Request:
    uint32_t next
    uint32_t pieces  # Pieces that are not yet done. The part that is not yet cut counts as one.
    Tick done        # The latest tick of completion among the pieces that are done.
    Packet packet


# The state of the port at which requests arrive.
cdef struct Intake:
    uint64_t address  # The part of `held` that is not yet cut.
    uint64_t size
    uint32_t held     # The row of the request that has gone in only in part, or 0.
    uint32_t owes_retry  # A request has been refused, and its sender waits for a retry.


cdef struct Refusals:
    uint64_t numRetries


cdef class Splitter(Component):
    cdef uint64_t block_bytes  # A power of two.
    cdef Pool requests
    cdef Intake* intake
    cdef Refusals* refusals

    # A subclass defines this to take one block's piece of the request in `row`. It returns 0, having changed nothing,
    # if it has no room. Otherwise it calls `piece_done`, now or later.
    cdef int take_piece(self, uint32_t row, uint64_t address, uint64_t size) except -1 nogil
    # Notes that a retry is owed, and returns the value with which `recv_request` refuses.
    cdef int refuse(self) noexcept nogil
    # Takes more of the held request, and then sends the retry if one is owed. A subclass calls this when it has made
    # room.
    cdef int resume(self) except -1 nogil


cdef inline Request* request_at(Splitter self, uint32_t row) noexcept nogil:
    return <Request*>self.requests.data + row


# Notes that a piece of the request in `row` completes at `tick`, and answers the request if that piece was its last.
cdef inline int piece_done(Splitter self, uint32_t row, Tick tick) except -1 nogil:
    cdef Request* whole = request_at(self, row)
    whole.done = max(whole.done, tick)
    whole.pieces -= 1
    if whole.pieces:
        return 0
    cdef Packet packet = whole.packet  # The requester may send again from within `respond`, and reuse the row.
    tick = whole.done
    give(self.requests, row)
    return respond(self, 0, &packet, tick)
