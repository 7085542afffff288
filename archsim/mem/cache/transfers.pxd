# How a cache sends its transfers to the memory: in the order in which they become ready or, under the classic
# protocol, as gem5's cache does. A victim's eviction is then ready only when the fill has arrived, and fills go before
# evictions unless the write buffer is full.

from libc.stdint cimport uint32_t, uint64_t

from archsim.core.bits cimport unlikely
from archsim.core.component cimport Command, Packet, RequestPacket, pack_request, request
from archsim.core.table cimport Fifo, give, pop, push, take
from archsim.mem.cache.state cimport MEM_SIDE, NO_SLOT, CacheState, Queues, Transfer, transfer_at
from archsim.mem.commands cimport CLAIM, EVICTION, plain


# Returns the row of a new request for a whole line, with the account, the pc and the thread of `origin`.
cdef inline uint32_t new_transfer(
    CacheState self, RequestPacket origin, uint32_t command, uint64_t line
) except 0 nogil:
    cdef uint32_t row = take(self.transfers)
    cdef Transfer* transfer = transfer_at(self, row)
    transfer.then = 0
    transfer.slot = NO_SLOT
    transfer.targets.head = 0
    transfer.target_count = 0
    transfer.packet = pack_request(RequestPacket(
        address=line << self.line_bits, account=origin.account, pc=origin.pc, tag=row, size=self.block_bytes,
        command=command if self.commands_known else plain(command), thread=origin.thread,
    ))
    return row


cdef inline bint has_write_buffer(CacheState self) noexcept nogil:
    return (self.queues.buffered if unlikely(self.classic_protocol) else self.queues.writes) < self.write_buffers


cdef inline bint awaits_retry(CacheState self) noexcept nogil:
    return self.queues.refused != 0 if unlikely(self.classic_protocol) else self.queues.backlog.head != 0


# Returns whether a transfer takes an MSHR.
cdef inline bint is_miss(const Transfer* transfer) noexcept nogil:
    return plain(transfer.packet.command) == Command.READ or transfer.packet.command == CLAIM


# Queues a transfer and those that follow it, and sends them unless the memory owes a retry.
cdef inline int send(CacheState self, uint32_t row) except -1 nogil:
    cdef bint refused = awaits_retry(self)
    cdef bint classic = self.classic_protocol
    cdef const Transfer* transfer
    while row:
        transfer = transfer_at(self, row)
        if unlikely(classic) and not is_miss(transfer):
            push(self.transfers, &self.queues.evictions, row)
            self.queues.buffered += 1
        else:
            push(self.transfers, &self.queues.backlog, row)
        row = 0 if unlikely(classic) and is_miss(transfer) else transfer.then
    return 0 if refused else send_queued(self)


# Sends the queued transfers, until the memory refuses one.
cdef inline int send_queued(CacheState self) except -1 nogil:
    if unlikely(self.classic_protocol):
        return send_fills_first(self)
    while self.queues.backlog.head and send_first(self, &self.queues.backlog):
        pass
    return 0


cdef inline int send_fills_first(CacheState self) except -1 nogil:
    cdef Queues* queues = self.queues
    cdef bint was_full = not has_write_buffer(self)
    cdef bint evicts
    queues.refused = False
    while not queues.refused and (queues.backlog.head or queues.evictions.head):
        evicts = queues.evictions.head and not (queues.backlog.head and has_write_buffer(self))
        queues.refused = not send_first(self, &queues.evictions if evicts else &queues.backlog)
        queues.buffered -= evicts and not queues.refused
    return self.resume() if was_full and has_write_buffer(self) else 0


# Offers the memory the first transfer of a queue, and returns whether it took it.
cdef inline int send_first(CacheState self, Fifo* queue) except -1 nogil:
    cdef Packet packet = transfer_at(self, queue.head).packet
    transfer_at(self, packet.tag).sent = True
    if not request(self, MEM_SIDE, &packet):
        transfer_at(self, packet.tag).sent = False
        return False
    pop(self.transfers, queue)
    if unlikely(packet.command == EVICTION):
        give(self.transfers, packet.tag)
    return True
