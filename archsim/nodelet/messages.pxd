# What a nodelet sends into the network: threads' contexts, posted operations, and short signals.

from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport MessagePacket, Packet, now, pack_message, post, schedule, trace
from archsim.core.timing cimport Tick, duration, later
from archsim.net.message.fabric cimport Fabric, book_route
from archsim.nodelet.parts cimport BURST_TAG, MIGRATED, NET_PORT, TRACE_MIGRATION, Parts, peer_of
from archsim.nodelet.words cimport prefetch_set
from archsim.program.interpreter cimport Thread, thread_of
from archsim.program.layout cimport WORD_BYTES
from archsim.program.process cimport Family, count_context, count_migration, count_posted, family_of

cdef enum:  # The kinds of message, in the low byte of `command`. A message's tag is a thread.
    MIGRANT       # The thread moves to the home of a word.
    CHILD         # The thread has been spawned at the destination.
    POSTED        # The thread writes or updates a word at the destination; see `post_remote`.
    ACK           # One of the thread's posted operations, or a Dma's burst, has been carried out.
    CHILD_ENDED   # One of the thread's children has ended.

cdef enum:  # Bytes of a message.
    CONTEXT_HEADER = 32
    POSTED_BYTES = 24  # Header, address and value.
    ACK_BYTES = 8


# Returns whether the whole route of a thread's message is booked as the message is sent.
cdef inline bint merges_route(Parts self, const Thread* thread) noexcept nogil:
    return self.fabric is not None and not self.fabric.premise.suspended and thread.in_step == 0


# Returns the size of the message that moves a thread: a header and its live registers.
cdef inline uint32_t context_bytes(Thread* thread) noexcept nogil:
    return CONTEXT_HEADER + WORD_BYTES * thread.live


# Counts a thread's context as sent to a nodelet, and returns the least time for which it occupies the port.
cdef inline Tick pack_context(Parts self, Thread* thread, uint32_t nodelet) noexcept nogil:
    cdef uint64_t cycles = self.context_interval + <uint64_t>self.register_interval * thread.live
    thread.place = nodelet
    count_context(self.process, thread.phase, context_bytes(thread))
    return duration(&self.pipeline.cycle, cycles, self.port_carry)


# Sends a thread to another nodelet, link by link, as a MIGRANT or a CHILD.
cdef inline int send_context(
    Parts self, uint32_t kind, uint32_t thread_id, Thread* thread, uint32_t nodelet
) except -1 nogil:
    cdef Packet packet = pack_message(MessagePacket(
        address=0, payload=0, min_send_ticks=pack_context(self, thread, nodelet), tag=thread_id,
        size=context_bytes(thread), command=kind, destination=nodelet,
    ))
    return post(self, NET_PORT, &packet)


# Counts a migration, and sends the thread. It leaves at `start`, which may lie ahead if messages are merged.
cdef inline int send_migrant(Parts self, uint32_t thread_id, Thread* thread, uint32_t home, Tick start) except -1 nogil:
    trace(self, TRACE_MIGRATION, thread_id, home, context_bytes(thread), 0)
    thread.status = MIGRATED
    self.count.migrations += 1
    self.count.migrationBytes += context_bytes(thread)
    self.migrations_to[home] += 1
    count_migration(self.process, thread)
    if not merges_route(self, thread):
        return send_context(self, MIGRANT, thread_id, thread, home)
    cdef Tick port_ticks = pack_context(self, thread, home)
    cdef Tick arrival = later(start, book_route(self.fabric, self.place, home, context_bytes(thread), port_ticks))
    thread.since = start
    cdef PyObject* destination = peer_of(self.fabric, home)
    if self.lookahead.mask:
        prefetch_set(<Parts>destination, thread)
    return schedule(self, arrival, (<Parts>destination).arrival_event, thread_id)


# Returns the message that takes an ACK or a CHILD_ENDED for a thread to another nodelet.
cdef inline Packet signal(uint32_t kind, uint32_t thread_id, uint32_t nodelet) noexcept nogil:
    return pack_message(MessagePacket(
        address=0, payload=0, min_send_ticks=0, tag=thread_id, size=ACK_BYTES, command=kind, destination=nodelet
    ))


cdef inline int send_signal(Parts self, uint32_t kind, uint32_t thread_id, uint32_t nodelet) except -1 nogil:
    cdef Packet packet = signal(kind, thread_id, nodelet)
    return post(self, NET_PORT, &packet)


# Has a Dma's burst, or a posted operation, answered from the tick `done`.
cdef inline int answer_sender(Parts self, uint32_t tag, Tick done) except -1 nogil:
    if tag & BURST_TAG:
        return schedule(self, done, self.burst_served_event, tag)
    if not merges_route(self, thread_of(self.interpreter, tag)):
        return schedule(self, done, self.posted_served_event, tag)
    cdef Packet packet = signal(ACK, tag, thread_of(self.interpreter, tag).place)
    self.fabric.send_merged(self.place, &packet, done, earliest=0)
    return 0


# Sends a thread's STORE or UPDATE to its word's home. The message's `address` holds the array above the index. The
# bytes of its `command` are, from the lowest: POSTED, the Op, the Modify and the phase.
cdef inline int send_posted(Parts self, uint32_t thread_id, Thread* thread, uint32_t home) except -1 nogil:
    cdef uint64_t word = (<uint64_t>thread.array << 32) | thread.index
    cdef uint32_t command = POSTED | (thread.op << 8) | (thread.how << 16) | (<uint32_t>thread.phase << 24)
    cdef Packet packet = pack_message(MessagePacket(
        address=word, payload=thread.value, min_send_ticks=0, tag=thread_id, size=POSTED_BYTES, command=command,
        destination=home,
    ))
    send_in_order(self, family_of(self.process, thread_id), thread, home, &packet)
    thread.posted += 1
    self.count.posted += 1
    count_posted(self.process, thread.phase, POSTED_BYTES + ACK_BYTES)
    return 0


# Sends a posted operation so that it overtakes none of the thread's earlier ones to the same home.
# Links keep their messages in order, but a merged route may not, and it knows nothing of messages that go link by link.
cdef inline int send_in_order(
    Parts self, Family* family, const Thread* thread, uint32_t home, const Packet* packet
) except -1 nogil:
    family.posts_merged = merges_route(self, thread) and (thread.posted == 0 or family.posts_merged)
    if family.posts_merged:
        self.posted_until[home] = self.fabric.send_merged(self.place, packet, now(self), self.posted_until[home])
    elif self.posted_until[home] > now(self):  # This can be so even after a restore has turned the merging off.
        (<Fabric>peer_of(self, NET_PORT)).send_by_links(self.place, packet, self.posted_until[home])
    else:
        post(self, NET_PORT, packet)
    return 0
