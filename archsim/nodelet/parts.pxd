# What a nodelet consists of: its cores, slots, ports and counters. engine.pyx runs threads on these parts, with the
# help of words.pxd for the memory and of messages.pxd for the network.

from cpython.ref cimport PyObject
from libc.stdint cimport uint32_t, uint64_t

from archsim.core.component cimport Component, Peer
from archsim.core.table cimport Fifo, Pool, Table
from archsim.core.timing cimport Tick
from archsim.mem.interleaving cimport Interleaving
from archsim.net.message.fabric cimport Fabric
from archsim.nodelet.cores cimport Core, Pipeline, Ring, Slots
from archsim.program.bytecode cimport COST_CLASSES
from archsim.program.doings cimport Doing
from archsim.program.interpreter cimport Interpreter
from archsim.program.process cimport Process

cdef enum:  # A thread's `status`.
    READY         # Nothing but a slot or its next event keeps it from running.
    MIGRATED      # The same, and its operation is to be issued again.
    AWAITING_ACK  # It keeps its slot, and each acknowledgement retries its operation.
    PARKED        # It has given up its slot to wait for a lock, a barrier or its children.
    AHEAD         # Its request went out as it arrived, ahead of the instruction that issues it.

cdef enum:  # Nodelet.trace_points.
    TRACE_OPERATION
    TRACE_MIGRATION
    TRACE_SLOT

cdef enum:
    NET_PORT = 0
    FIRST_CHANNEL = 1
    FEWEST_SLOTS = 16  # With fewer, merged migrations would keep alternating with separate ones, and meet too often.
    MOST_DEPARTURES = 256  # Merged migrations that may wait to leave a nodelet. Any further one takes an event.

cdef enum:  # Flags in the tag of a memory request. Without them, the tag is the thread that waits for the response.
    POSTED_TAG = 0x40000000  # The sender is elsewhere, and wants an ACK.
    BURST_TAG = 0x20000000   # The sender is a Dma. The tag holds the words to send back, above the JOB_BITS of its job.


# Where the host keeps what a cache will look at: `tables[k] + (address >> shift & mask) * strides[k]`.
cdef struct Lookahead:
    size_t tables[2]
    size_t strides[2]
    uint64_t shift
    uint64_t mask


cdef struct Counters:
    uint64_t insts
    uint64_t loads
    uint64_t stores
    uint64_t atomics
    uint64_t updates
    uint64_t posted
    uint64_t migrations
    uint64_t migrationBytes
    uint64_t spawns
    uint64_t queued
    uint64_t coreBusyTicks
    double slotTicks


cdef class Parts(Component):
    cdef Process process
    cdef Interpreter interpreter
    cdef const Pipeline* pipeline
    cdef Core* cores
    cdef Slots* slots
    cdef Ring ring
    cdef Counters* count
    cdef uint64_t* migrations_to
    cdef Doing* doings  # The process's table of threads' time. Once issued, an operation counts as AWAITING_MEMORY.
    cdef Fifo* backlogs  # For each channel, the requests that wait for its retry.
    cdef Pool refused
    cdef uint64_t* port_carry  # The remainder of the clock for the time that contexts hold the port.
    cdef Tick* posted_until    # For each nodelet, when the last posted operation that was merged arrives there.
    cdef Tick time_slice
    cdef uint32_t place, core_count, slot_count, context_interval, register_interval, max_posted
    cdef Interleaving channels
    cdef bint needs_origin  # Something behind a channel reads a request's pc or thread.
    cdef bint plain  # Every port leads straight to a Channel, which needs no packets.
    cdef PyObject* only_channel  # The Channel, if it is plain and has only one; and otherwise NULL.
    cdef bint merges
    # A thread may run ahead if the nodelet has `many_threads` or more, or fewer than `few_threads`. That limit depends
    # on whether the thread has ever migrated.
    cdef uint32_t many_threads
    cdef uint32_t few_threads[2]
    cdef uint32_t ample_slots  # The most threads with which a migration may be merged.
    cdef Fabric fabric  # The network if messages may be merged, and otherwise None.
    cdef public Lookahead lookahead
    cdef uint32_t issue_event, resume_event, posted_served_event, launch_event  # The argument is a thread.
    cdef uint32_t access_event, arrival_event  # So is theirs.
    cdef uint32_t burst_served_event, departure_event
    cdef uint32_t nic  # The endpoint of a Dma, if there is one.
    cdef uint32_t costs[COST_CLASSES]
    cdef Table pipeline_table  # It owns `pipeline`.


cdef inline PyObject* peer_of(Component component, uint32_t port) noexcept nogil:
    return (<Peer*>component.peers.data)[port].component
