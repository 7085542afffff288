"""The Multicore as a config script sees it."""

from __future__ import annotations

from archsim.config.param import Param, VectorParam
from archsim.config.ports import VectorEndpointPort, VectorRequestPort
from archsim.config.proxy import Parent
from archsim.config.simobject import SimObject
from archsim.config.trace_point import TracePoint
from archsim.core.errors import ConfigError
from archsim.core.simulation import Simulation
from archsim.mem.base import capacities_behind
from archsim.mem.cache.cache import CACHE_ACCESSES, CACHE_MISSES, MISS_RATE
from archsim.mem.charging import charges_transfers
from archsim.multicore.engine import Engine
from archsim.multicore.parts import CoherentCache, Core
from archsim.program.costs import InstructionCosts
from archsim.program.trace.workload import ProgramTrace
from archsim.program.workload import MEM_OPS, MIGRATIONS, SPAWNS
from archsim.stats.invariants import Share
from archsim.stats.kinds import INSTRUCTIONS, Formula, Scalar, Total, Utilization, Window, ratio

MAX_CORES_A_SOCKET = 64


def _total(name: str, description: str, unit: str = "Count") -> Scalar:
    return Scalar(name, description, unit, Total(name, description, unit))


def _failed_swaps(window: Window) -> float | None:
    """A trace has no values, and its retries are frozen."""
    return None if isinstance(window.owner.cores[0].workload, ProgramTrace) else window["failedCompareAndSwaps"]


class Multicore(SimObject):
    """Sockets of cores under directory MESI. A core overlaps loads that do not depend on each other."""

    clock = Param.Frequency(Parent.clock, "Clock of the cores and the caches")
    cores = VectorParam.Object(Core)([Core()], "In the order of their sockets")
    last_levels = VectorParam.Object(CoherentCache)([CoherentCache(size="20MiB", assoc=20)], "One for each socket")
    threads_per_core = Param.Int(1, "Hardware threads, which share a core's issue and caches", minimum=1, maximum=16)
    issue_width = Param.Float(2, "Instructions a cycle that a core sustains", minimum=0.01, maximum=64, timing=True)
    mshrs = Param.Int(10, "Lines that a core can have on their way", minimum=1, maximum=256, timing=True)
    window = Param.Int(64, "Memory operations that may issue from the oldest open load on", minimum=1, maximum=64)
    l1_latency = Param.Cycles(4, "From a load to its value, from the first level")
    l2_latency = Param.Cycles(12, "The same from the second")
    llc_latency = Param.Cycles(28, "What the last level adds to that")
    snoop_latency = Param.Cycles(50, "What it adds to ask other cores of a socket for a line")
    atomic_latency = Param.Cycles(20, "Of an atomic on a line that the core owns")
    time_slice = Param.Latency("1ms", "After which a thread yields its core to one that waits")
    switch_time = Param.Latency("100ns", "To start or resume a thread")
    steal_time = Param.Latency("1us", "For which a thread waits before an idle core takes it", minimum="1ns")
    costs = Param.Object(InstructionCosts)(InstructionCosts(), "Instructions for each kind of bytecode")

    net_ports = VectorEndpointPort("A wire for each socket, in order, to a network that has no other")
    mem_side = VectorRequestPort("To each socket's channels, socket by socket")

    statistics = (
        Scalar("insts", "Instructions issued", "Count", INSTRUCTIONS),
        Scalar("loads", "Loads", "Count", MEM_OPS),
        Scalar("stores", "Stores", "Count", MEM_OPS),
        Scalar("atomics", "Atomics, updates, locks and barriers", "Count", MEM_OPS),
        Scalar("accesses", "All three", "Count", CACHE_ACCESSES),
        Scalar("migrations", "Threads that moved to reach a word: none", "Count", MIGRATIONS),
        Scalar("spawns", "Threads spawned", "Count", SPAWNS),
        Scalar("steals", "Threads that an idle core took from another's queue", "Count"),
        Scalar("l1Misses", "Accesses that took a line into a first level, so not upgrades", "Count"),
        Scalar("l2Misses", "Requests to the last level: for a line, or for the right to write one", "Count"),
        Scalar("lastLevelMisses", "Those that went on to the line's home", "Count", CACHE_MISSES),
        MISS_RATE,
        Scalar("lineWaits", "Misses that waited for another core's miss of the same line", "Count"),
        Scalar("writebacks", "Dirty lines that went home", "Count"),
        Scalar("backInvalidations", "Private copies that left with the last level's, or were flushed", "Count"),
        _total("invalidations", "Private copies that another core's write took away"),
        _total("cacheTransfers", "Lines that came from the core that wrote them, or from the socket that owned them"),
        _total("coherenceBytesWithin", "Snoops within sockets, and the lines that they brought", "Byte"),
        _total("coherenceBytesBetween", "The bytes between sockets that private data would not have cost", "Byte"),
        _total("trueSharing", "Misses that took a line from a core that had used the same word, one of them writing"),
        _total("falseSharing", "Those where it had used only other words"),
        Formula("failedCompareAndSwaps", "Compare-and-swaps that found another value", "Count", _failed_swaps),
        Utilization(
            "coreUtilization",
            "Share of the time for which a core issued instructions",
            "Ratio",
            lambda w: {str(n): ratio(busy, w.ticks) for n, busy in enumerate(w.counters["coreBusyTicks"].tolist())},
            "cores",
        ),
    )

    invariants = (Share("coreUtilization"),)

    trace_points = (
        TracePoint(
            "Access",
            "Each access that finds its line",
            lambda _, core, line, writes, __: f"core {core} {'writes' if writes else 'reads'} line {line:#x}",
        ),
        TracePoint(
            "Fill",
            "Each line that a core gets",
            lambda _, core, line, alone, __: f"core {core} gets line {line:#x} {'alone' if alone else 'shared'}",
        ),
        TracePoint("Drop", "Each line that it loses", lambda _, core, line, *__: f"core {core} loses line {line:#x}"),
        TracePoint(
            "Run",
            "Each thread that leaves its core",
            lambda self, row, context, since, _: (
                f"{self._name_of(row)} leaves {self._track(context)}, taken at {since}"
            ),
            lambda self, row, context, since, now: (self._track(context), self._name_of(row), since, now),
        ),
    )

    def validate(self) -> None:
        homes, sockets = [core.socket for core in self.cores], len(self.last_levels)
        if homes != sorted(homes) or set(homes) != set(range(sockets)) or not sockets:
            raise ConfigError(f"{self}.cores must fill the {sockets} sockets of its last_levels, in order")
        if max(map(homes.count, set(homes))) > MAX_CORES_A_SOCKET:
            raise ConfigError(f"{self}: a socket has at most {MAX_CORES_A_SOCKET} cores")
        wires = self.net_ports.connections
        if [wire.index for wire in wires] != list(range(sockets)) or len(wires[0].port.connections) != sockets:
            raise ConfigError(f"{self}.net_ports must be the {sockets} endpoints of one network")
        if len(self.mem_side.connections) % sockets:
            raise ConfigError(f"{self}.mem_side must have equally many channels for each of the {sockets} sockets")

    def socket_capacity(self) -> int:
        return min(channels := capacities_behind(self.mem_side)) * len(channels) // len(self.last_levels)

    def charges_transfers(self) -> bool:
        return charges_transfers(self.mem_side)

    @property
    def engine(self) -> Engine:
        assert isinstance(self._component, Engine)
        return self._component

    def create(self, simulation: Simulation) -> Engine:
        if 1 / self.clock < simulation.tick:
            raise ConfigError(f"{self}.clock has a cycle shorter than root.tick")

        def ticks(name: str) -> int:
            return simulation.ticks(getattr(self, f"{name}_latency") / self.clock)

        return Engine(
            simulation.queue,
            self.cores,
            self.last_levels,
            len(self.mem_side.connections) // len(self.last_levels),
            ticks("llc"),
            ticks("snoop"),
            width=self.threads_per_core,
            mshrs=self.mshrs,
            window=self.window,
            instruction_time=simulation.rate(1 / self.clock / type(self.clock)(self.issue_width)),
            costs=self.costs.table(),
            **{f"{name}_latency": ticks(name) for name in ("l1", "l2", "atomic")},
            **{name: simulation.ticks(getattr(self, name)) for name in ("time_slice", "switch_time", "steal_time")},
        )

    def init(self) -> None:
        def compiled(part: SimObject | None) -> object:
            return part and part._component

        parts = [(c.l1.replacement_policy, c.l2.replacement_policy, c.l2.prefetcher) for c in self.cores]
        private = [(compiled(l1), compiled(l2), compiled(prefetcher)) for l1, l2, prefetcher in parts]
        self.engine.attach_parts(private, [compiled(llc.replacement_policy) for llc in self.last_levels])
        self.engine.attach(self.cores[0].workload.process)

    def read_counters(self) -> dict[str, object]:
        counters = self.engine.read_counters()
        accesses = counters["loads"] + counters["stores"] + counters["atomics"]
        return {**counters, "accesses": accesses, "migrations": 0 * accesses}

    def _name_of(self, row: int) -> str:
        return str(self.cores[0].workload.thread_name(row))

    def _track(self, context: int) -> str:
        core, thread = divmod(context, self.threads_per_core)
        return f"core {core}" + f".{thread}" * (self.threads_per_core > 1)
