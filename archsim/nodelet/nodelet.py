"""The Nodelet as a config script sees it."""

from __future__ import annotations

import math

from archsim.config.param import Param
from archsim.config.ports import EndpointPort, VectorRequestPort
from archsim.config.proxy import Parent
from archsim.config.simobject import SimObject
from archsim.config.trace_point import TracePoint
from archsim.core.errors import ConfigError
from archsim.core.simulation import Simulation
from archsim.mem.base import behind, capacities_behind
from archsim.mem.cache.cache import MemSideCache
from archsim.mem.charging import charges_transfers
from archsim.mem.dram.controller import MemCtrl
from archsim.mem.simple_memory import SimpleMemory
from archsim.nodelet.dma import Dma
from archsim.nodelet.engine import Engine
from archsim.program.costs import InstructionCosts
from archsim.program.memory import WORD_BYTES
from archsim.program.workload import MEM_OPS, MIGRATIONS, SPAWNS, Place
from archsim.stats.invariants import Share, SumOf
from archsim.stats.kinds import INSTRUCTIONS, Formula, Scalar, Utilization, Window, ratio

MOST_DESTINATIONS = 64  # Lines of a nodelet's row in the matrix of migrations.


def _by_destination(window: Window) -> dict[str, float]:
    counts = window.counters["migrationsTo"].tolist()
    width = -(-len(counts) // MOST_DESTINATIONS)
    sums = {(n, min(n + width, len(counts)) - 1): sum(counts[n : n + width]) for n in range(0, len(counts), width)}
    return {f"{first}-{last}" if last > first else str(first): n for (first, last), n in sums.items() if n}


class Nodelet(Place):
    """Cores, a run queue, and a memory controller that does atomics."""

    clock = Param.Frequency(Parent.clock, "Clock of the cores")
    cores = Param.Int(1, "Cores", minimum=1, maximum=256)
    threads_per_core = Param.Int(64, "Thread slots of a core", minimum=1, maximum=65_536)
    pipeline_depth = Param.Cycles(1, "Cycles from one of a thread's instructions to its next", minimum=1)
    time_slice = Param.Cycles(10_000, "Cycles after which a thread yields its slot to one that waits", minimum=1)
    context_interval = Param.Cycles(0, "Fewest cycles for which a context occupies the nodelet's port")
    register_interval = Param.Cycles(0, "Cycles that each of its live registers adds to those")
    max_posted = Param.Int(
        16, "Unacknowledged remote writes and updates a thread", minimum=1, maximum=65_536, timing=True
    )
    interleave = Param.MemorySize("64B", "Bytes that go to one channel before the next", minimum="8B", maximum="1GiB")
    costs = Param.Object(InstructionCosts)(InstructionCosts(), "Instructions for each kind of bytecode")

    net_port = EndpointPort("To the network. The wire's position there is the nodelet's number")
    mem_side = VectorRequestPort("To each of its memory channels")

    statistics = (
        Scalar("insts", "Instructions issued", "Count", INSTRUCTIONS),
        Scalar("loads", "Loads served here", "Count", MEM_OPS),
        Scalar("stores", "Stores served here, posted or not", "Count", MEM_OPS),
        Scalar("atomics", "Value-returning atomics, locks and barriers served here", "Count", MEM_OPS),
        Scalar("updates", "Remote updates served here, posted or not", "Count", MEM_OPS),
        Scalar("posted", "Writes and updates posted to other nodelets", "Count"),
        Scalar("migrations", "Threads that left to reach a word", "Count", MIGRATIONS),
        Formula("migrationsTo", "Those that went to a nodelet, or to a range of them", "Count", _by_destination),
        Scalar("migrationBytes", "Bytes of the contexts that left to reach a word", "Byte"),
        Scalar("spawns", "Threads spawned by threads here", "Count", SPAWNS),
        Scalar("queued", "Times that a thread joined the run queue", "Count"),
        Scalar("coreBusyTicks", "Time spent issuing, summed over the cores", "Tick"),
        Scalar("slotTicks", "Time spent in a slot, summed over the threads", "Tick"),
        Formula(
            "avgContextSize",
            "Mean size of the contexts that left to reach a word",
            "Byte",
            lambda w: ratio(w["migrationBytes"], w["migrations"]),
        ),
        Utilization(
            "coreUtilization",
            "Share of the cores' cycles that issued an instruction",
            "Ratio",
            lambda w: ratio(w["coreBusyTicks"], w.ticks * w.owner.cores),
            "cores",
        ),
        Utilization(
            "slotUtilization",
            "Share of the thread slots in use",
            "Ratio",
            lambda w: ratio(w["slotTicks"], w.ticks * w.owner.cores * w.owner.threads_per_core),
            "thread slots",
            fills_when_others_do=True,
        ),
    )

    invariants = (
        Share("coreUtilization"),
        Share("slotUtilization"),
        SumOf("migrations", "those to each nodelet", lambda r: [line.value for line in r.lines["migrationsTo"]]),
    )

    trace_points = (
        TracePoint(
            "Exec",
            "Each operation as it is issued, with its line of source",
            lambda self, row, *_: f"{self.workload.thread_name(row)} issues {self.workload.operation(row)}",
        ),
        TracePoint(
            "Migration",
            "Each thread that leaves to reach a word",
            lambda self, row, home, size, _: (
                f"{self.workload.thread_name(row)} takes {size} bytes to nodelet {home} "
                f"for {self.workload.operation(row)}"
            ),
        ),
        TracePoint(
            "Slot",
            "Each thread that gives up its slot",
            lambda self, row, since, *_: f"{self.workload.thread_name(row)} leaves the slot that it took at {since}",
            lambda self, row, since, now, _: (self.workload.thread_name(row), self.workload.phase(row), since, now),
        ),
    )

    def validate(self) -> None:
        if self.interleave % WORD_BYTES:
            raise ConfigError(f"{self}.interleave is {self.interleave} bytes, which would split an 8-byte word")

    def number(self) -> int:
        return self.net_port.connections[0].index

    def check_neighbours(self, places: list[Place]) -> None:
        network = self.net_port.connections[0].port
        owners = [connection.port.owner for connection in network.connections]
        if set(owners[: len(owners) - isinstance(owners[-1], Dma)]) != set(places):
            raise ConfigError(f"{network} must connect all the nodelets that run {self.workload}, and no others")

    def capacity(self) -> int:
        channels = capacities_behind(self.mem_side)
        if len(channels) == 1:
            return channels[0]
        return min(channels) // self.interleave * self.interleave * len(channels)

    def slots(self) -> int:
        return self.cores * self.threads_per_core

    def charges_transfers(self) -> bool:
        return charges_transfers(self.mem_side)

    def has_cache(self) -> bool:
        return any(isinstance(member, MemSideCache) for member in behind(self.mem_side))

    def peak_bandwidth(self) -> float:
        """A cache, a write queue or a user's model may answer without the channel, so only plain memory has one."""
        members = list(behind(self.mem_side))
        return sum(each.peak_bandwidth() if type(each) is SimpleMemory else math.inf for each in members)

    def create(self, simulation: Simulation) -> Engine:
        if 1 / self.clock < simulation.tick:
            raise ConfigError(f"{self}.clock has a cycle shorter than root.tick")
        self._engine = Engine(
            simulation.queue,
            place=self.number(),
            cycle=simulation.rate(1 / self.clock),
            cores=self.cores,
            threads_per_core=self.threads_per_core,
            pipeline_depth=self.pipeline_depth,
            time_slice=simulation.ticks(self.time_slice / self.clock),
            context_interval=self.context_interval,
            max_posted=self.max_posted,
            channels=len(self.mem_side.connections),
            interleave=self.interleave,
            watched=any(map(_asks_origin, behind(self.mem_side))),
            costs=self.costs.table(),
            register_interval=self.register_interval,
            endpoints=len(self.net_port.connections[0].port.connections),
        )
        return self._engine

    def init(self) -> None:
        self._engine.attach(self.workload.process)
        first, *others = (connection.port.owner for connection in self.mem_side.connections)
        if isinstance(first, MemSideCache) and not others and self.workload.process.interpreter.arrays:
            self._engine.lookahead = first.lookahead()

    def launch(self, thread: int) -> None:
        self._engine.launch(thread)


def _asks_origin(member: SimObject) -> bool:
    """Whether it may look at a request's pc or thread, which take time to find."""
    if isinstance(member, MemSideCache):
        return member.partitions > 1 or member.prefetcher is not None
    return not isinstance(member, (SimpleMemory, MemCtrl))
