"""A nodelet's state, and its wiring. parts.pxd is the interface."""

from functools import lru_cache

from archsim.core.table import FIFO

from libc.stdint cimport int64_t

from archsim.core.component cimport Charge, now
from archsim.core.events cimport EventQueue
from archsim.core.table cimport probe, struct_dtype
from archsim.core.timing cimport settle_busy
from archsim.mem.backlog cimport Refused, request_again
from archsim.mem.channel cimport Channel
from archsim.mem.interleaving cimport gather, interleaving_of
from archsim.nodelet.cores cimport SHORT_RUNS, Departure, Departures, run_of, settle_slots
from archsim.program.bytecode cimport Word
from archsim.program.layout cimport word_at
from archsim.program.process cimport count_charge

CORE = struct_dtype((<Core*>probe())[0], sizeof(Core))
SLOTS = struct_dtype((<Slots*>probe())[0], sizeof(Slots))
DEPARTURE = struct_dtype((<Departure*>probe())[0], sizeof(Departure))
DEPARTURES = struct_dtype((<Departures*>probe())[0], sizeof(Departures))
REFUSED = struct_dtype((<Refused*>probe())[0], sizeof(Refused))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


@lru_cache
def shared_pipeline(depth, **cycle):
    """Returns a table that holds a Pipeline. Nodelets of one timing share it, so that it stays in the host's cache."""
    cdef Table table = Table("u1", sizeof(Pipeline))
    cdef Pipeline* pipeline = <Pipeline*>table.data
    cdef int instructions
    pipeline.cycle = cycle
    pipeline.depth = depth
    for instructions in range(SHORT_RUNS):
        pipeline.short_runs[instructions] = run_of(pipeline, instructions)
    return table


cdef class Parts(Component):
    """Holds a nodelet's state, and answers the questions of its memory. Its subclass runs the threads."""

    def __init__(
        self, EventQueue queue, *, place, cycle, cores, threads_per_core, pipeline_depth, time_slice,
        context_interval, register_interval, max_posted, channels, interleave, needs_origin, costs, endpoints,
        merges,
    ):
        Component.__init__(self, queue)
        self.place = place
        self.core_count = cores
        self.slot_count = cores * threads_per_core
        self.pipeline_table = shared_pipeline(pipeline_depth, **cycle)
        self.pipeline = <Pipeline*>self.pipeline_table.data
        self.time_slice = time_slice
        self.context_interval = context_interval
        self.register_interval = register_interval
        self.nic = endpoints - 1
        self.max_posted = max_posted
        self.channels = interleaving_of(interleave, channels, 0)
        self.needs_origin = needs_origin
        self.merges = merges
        self.many_threads = self.slot_count + 1
        if merges:
            self.many_threads = (self.slot_count + 1) // 2
            self.few_threads = [cores + 1, cores * min(pipeline_depth, threads_per_core) + 1]
            self.ample_slots = self.slot_count // 2 if self.slot_count >= FEWEST_SLOTS else 0
        self.costs = costs
        self.cores = <Core*>self.add_state("cores", CORE, cores)
        self.slots = <Slots*>self.add_state("slots", SLOTS, 1)
        self.ring.rows = min(1 << (int(self.slot_count) - 1).bit_length(), <int>MOST_DEPARTURES)
        self.ring.entries = <Departure*>self.add_state("departing", DEPARTURE, self.ring.rows)
        self.ring.used = <Departures*>self.add_state("departures", DEPARTURES, 1)
        self.backlogs = <Fifo*>self.add_state("backlogs", FIFO, channels)
        self.refused = self.add_pool("refused", REFUSED)
        self.port_carry = <uint64_t*>self.add_state("port_carry", "u8", 1)
        self.posted_until = <Tick*>self.add_state("posted_until", "u8", endpoints)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)
        self.migrations_to = <uint64_t*>self.add_counters([("migrationsTo", "u8")], endpoints)

    def bind(self, peers):
        Component.bind(self, peers)
        network, *memories = [component for component, _ in peers]
        # A subclass of either model may handle packets in its own way, so it must be sent them.
        self.plain = all(type(memory) is Channel for memory in memories)
        self.only_channel = peer_of(self, FIRST_CHANNEL) if self.plain and len(memories) == 1 else NULL
        self.fabric = network if self.merges and type(network) is Fabric else None

    cdef int recv_retry(self, uint32_t port) except -1 nogil:
        return request_again(self, port, self.refused, self.backlogs + port - FIRST_CHANNEL)

    cdef bint recv_peek(self, uint32_t port, uint64_t address, int64_t* value) noexcept nogil:
        """Looks up the word at a channel's address in the program's arrays."""
        cdef uint64_t array
        cdef const Word* word
        address = gather(&self.channels, port - FIRST_CHANNEL, address)
        for array in range(self.interpreter.layout_table.rows):
            word = word_at(self.interpreter.layouts + array, address, self.place)
            if word != NULL:
                value[0] = word.i
                return True
        return False

    cdef void recv_charge(self, uint32_t port, int64_t account, Charge what) noexcept nogil:
        count_charge(self.process, account, what)

    cdef void settle(self) noexcept nogil:
        cdef uint32_t core
        for core in range(self.core_count):
            self.count.coreBusyTicks += settle_busy(&self.cores[core].issue, now(self))
        self.count.slotTicks += settle_slots(self.slots, &self.ring, now(self))
