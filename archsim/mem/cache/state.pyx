"""A cache's state, and its wiring. state.pxd is the interface."""

from libc.stdint cimport uint8_t

from archsim.core.bits cimport lowest_bit
from archsim.core.events cimport EventQueue
from archsim.core.table cimport probe, struct_dtype
from archsim.core.timing cimport settle_busy
from archsim.mem.commands cimport FILL, PREFETCH, WRITE_BACK

TRANSFER = struct_dtype((<Transfer*>probe())[0], sizeof(Transfer))
TARGET = struct_dtype((<Target*>probe())[0], sizeof(Target))
QUEUES = struct_dtype((<Queues*>probe())[0], sizeof(Queues))
DEMAND_COUNTERS = struct_dtype((<DemandCounters*>probe())[0], sizeof(DemandCounters))
OTHER_COUNTERS = struct_dtype((<OtherCounters*>probe())[0], sizeof(OtherCounters))
COUNTERS = struct_dtype((<Counters*>probe())[0], sizeof(Counters))


cdef class CacheState(Splitter):
    """Holds a cache's state. Its subclass serves the requests."""

    def __init__(
        self, EventQueue queue, *, sets, ways, line_bytes, partitions, mshrs, targets_per_mshr, write_buffers,
        fetch_on_full_write, classic_protocol, commands_known, held_behind, lookup_interval,
        tag_latency, hit_latency, response_latency,
    ):
        Splitter.__init__(self, queue, line_bytes)
        self.line_bits = lowest_bit(line_bytes)
        self.partitions = partitions
        self.mshrs = mshrs
        self.write_buffers = write_buffers
        self.targets_per_mshr = targets_per_mshr
        self.fetch_on_full_write = fetch_on_full_write
        self.classic_protocol = classic_protocol
        self.commands_known = commands_known
        self.held_behind = held_behind
        self.rivals = Table("uintp", 0)
        self.lookup_interval = lookup_interval
        self.tag_latency = tag_latency
        self.hit_latency = hit_latency
        self.response_latency = response_latency
        self.drain_listeners = []
        self.allowed = Table("u1", ways)
        self.tags = Tags(<uint64_t*>self.add_state("tags", "u8", sets * ways), <uint8_t*>self.allowed.data, sets, ways)
        self.fill_of = <uint32_t*>self.add_state("fill_of", "u4", sets * ways)
        self.dirtied_by = <int64_t*>self.add_state("dirtied_by", "i8", sets * ways)
        self.transfers = self.add_pool("transfers", TRANSFER)
        self.targets = self.add_pool("targets", TARGET)
        self.queues = <Queues*>self.add_state("queues", QUEUES, 1)
        cdef DemandCounters* demands = <DemandCounters*>self.add_counters(DEMAND_COUNTERS, 3)
        cdef DemandCounters* others = <DemandCounters*>self.add_counters(OTHER_COUNTERS, 2)
        for command in range(3):
            self.demands[command] = demands + <int>command
        self.demands[FILL] = demands
        self.demands[PREFETCH] = others
        self.demands[WRITE_BACK] = others + 1
        self.writebacks = <uint64_t*>self.add_counters([("writebacks", "u8")], 2)
        self.count = <Counters*>self.add_counters(COUNTERS, 1)

    def attach(self, Ranking ranking not None, Predictor predictor):
        """Gives the cache the components of its replacement policy and, if it has one, of its prefetcher."""
        self.ranking = ranking
        self.predictor = predictor
        if predictor is not None:
            predictor.cache = self

    def reset_counters(self):
        cdef uint64_t dirty = self.count.dirtyLines
        Splitter.reset_counters(self)
        self.count.dirtyLines = dirty

    def drain_writes(self):
        """Returns True if no write-back is unanswered. Otherwise it starts a drain, and returns False.

        A drain only waits: the write-backs are on their way already, and dirty lines stay in the cache.
        """
        self.queues.draining = self.queues.writes != 0
        return not self.queues.draining

    def start_cold(self, bint added):
        """Ends a restore that has kept no line. The fills under way still answer their requests."""
        self.transfers.array["slot"] = NO_SLOT
        self.queues.added |= added

    cdef void settle(self) noexcept nogil:
        self.count.lookupTicks += settle_busy(&self.queues.lookups, now(self))
        add_fills(self, 0)
