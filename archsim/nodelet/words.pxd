# How a nodelet asks its memory channels for a word, whether for one of its own threads or for a message.

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

from archsim.core.bits cimport prefetch, unlikely
from archsim.core.component cimport Command, MessagePacket, Packet, RequestPacket, as_message, pack_request
from archsim.mem.backlog cimport request_or_keep
from archsim.mem.channel cimport Channel
from archsim.mem.interleaving cimport deal
from archsim.nodelet.direct cimport JOB_BITS, WRITE_BURST
from archsim.nodelet.parts cimport BURST_TAG, FIRST_CHANNEL, POSTED_TAG, Parts, peer_of
from archsim.program.bytecode cimport Op, Word
from archsim.program.interpreter cimport Thread, thread_of
from archsim.program.layout cimport WORD_BYTES, Layout, address_at_home, modify, word_of
from archsim.program.process cimport POSTED_KINDS, count_operation, family_of, kind_of


# Fills in a request's pc and thread. A posted write has left its pc behind, and a Dma's burst has neither.
cdef inline void name_origin(Parts self, RequestPacket* request) noexcept nogil:
    cdef uint32_t thread_id = request.tag & ~POSTED_TAG
    request.pc = 0 if request.tag & POSTED_TAG else thread_of(self.interpreter, thread_id).pc
    request.thread = 0 if request.tag & BURST_TAG else family_of(self.process, thread_id).serial


# Offers a request to the channel that holds its address, and keeps it until the retry if it is refused.
cdef inline int submit(Parts self, RequestPacket request) except -1 nogil:
    if self.needs_origin:
        name_origin(self, &request)
    cdef uint32_t channel = deal(&self.channels, &request.address)
    cdef Packet packet = pack_request(request)
    return request_or_keep(self, FIRST_CHANNEL + channel, &packet, self.refused, self.backlogs + channel)


cdef inline RequestPacket word_request(
    uint32_t command, uint64_t address, uint32_t tag, int64_t account
) noexcept nogil:
    return RequestPacket(address=address, account=account, pc=0, tag=tag, size=WORD_BYTES, command=command, thread=0)


# Counts a posted or a synchronising operation on a word, and sends the memory its request.
cdef inline int request_word(
    Parts self, uint32_t command, const Layout* layout, uint32_t index, uint32_t tag, uint32_t phase, uint32_t kind
) except -1 nogil:
    cdef int64_t account = count_operation(self.process, phase, layout, kind)
    return submit(self, word_request(command, address_at_home(layout, index), tag, account))


# Returns the Channel that holds a word if it can serve the word without a packet, and otherwise NULL.
cdef inline PyObject* plain_channel(Parts self, const Layout* layout, uint32_t index) noexcept nogil:
    cdef PyObject* channel = self.only_channel
    cdef uint64_t address
    if channel == NULL:
        if not self.plain:
            return NULL
        address = address_at_home(layout, index)
        channel = peer_of(self, FIRST_CHANNEL + deal(&self.channels, &address))
    return NULL if unlikely((<Channel>channel).traced != 0) else channel


# Has the host prefetch the cache's set for an operation that is about to be issued. It only saves host time.
cdef inline void prefetch_set(Parts self, const Thread* thread) noexcept nogil:
    cdef const Layout* layout = self.interpreter.layouts + thread.array
    cdef uint64_t set = (address_at_home(layout, thread.index) >> self.lookahead.shift) & self.lookahead.mask
    prefetch(<char*>self.lookahead.tables[0] + set * self.lookahead.strides[0])
    prefetch(<char*>self.lookahead.tables[1] + set * self.lookahead.strides[1])


# Applies a STORE or an UPDATE to a word of this nodelet, and returns the Command that it takes.
cdef inline uint32_t apply_write(Parts self, Word* word, uint32_t op, uint32_t how, Word value) noexcept nogil:
    modify(word, how, value)
    self.count.stores += op == Op.STORE
    self.count.updates += op == Op.UPDATE
    return Command.WRITE if op == Op.STORE else Command.ATOMIC


# Carries out the operation that `post_remote` has put in a message.
cdef inline int serve_posted(Parts self, const Packet* packet) except -1 nogil:
    cdef MessagePacket message = as_message(packet)
    cdef uint32_t array = message.address >> 32
    cdef uint32_t index = <uint32_t>message.address
    cdef uint32_t op = (message.command >> 8) & 0xFF
    cdef uint32_t how = (message.command >> 16) & 0xFF
    cdef uint32_t phase = message.command >> 24
    cdef Word operand
    operand.i = message.payload
    cdef const Layout* layout = self.interpreter.layouts + array
    cdef uint32_t command = apply_write(self, word_of(layout, index, self.place), op, how, operand)
    cdef uint32_t kind = kind_of(op, how) + POSTED_KINDS
    return request_word(self, command, layout, index, message.tag | POSTED_TAG, phase, kind)


# Sends the memory the request for a Dma's burst.
cdef inline int serve_burst(Parts self, const Packet* packet) except -1 nogil:
    cdef MessagePacket burst = as_message(packet)
    cdef bint writes = burst.command == WRITE_BURST
    cdef uint32_t words_back = 0 if writes else burst.payload // WORD_BYTES
    cdef uint32_t tag = POSTED_TAG | BURST_TAG | (words_back << JOB_BITS) | burst.tag
    cdef uint32_t command = Command.WRITE if writes else Command.READ
    return submit(self, RequestPacket(
        address=burst.address, account=0, pc=0, tag=tag, size=burst.payload, command=command, thread=0
    ))
