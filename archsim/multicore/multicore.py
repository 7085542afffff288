"""The Multicore as a config script sees it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from statistics import fmean
from typing import ClassVar

import numpy as np

from archsim.config.param import Param, VectorParam
from archsim.config.ports import VectorEndpointPort, VectorRequestPort
from archsim.config.proxy import Parent
from archsim.config.simobject import SimObject
from archsim.config.trace_point import TracePoint
from archsim.core.arrays import AnyArray
from archsim.core.errors import ConfigError
from archsim.core.simulation import Simulation
from archsim.mem.cache.energy import joules_per_access
from archsim.mem.cache.statistics import CACHE_ACCESSES, CACHE_MISSES, MISS_RATE
from archsim.mem.hierarchy import capacities_behind, charges_transfers
from archsim.multicore.engine import Engine
from archsim.multicore.parts import CoherentCache, Core
from archsim.program.costs import InstructionCosts
from archsim.program.trace.workload import ProgramTrace
from archsim.program.workload import MEM_OPS, MERGE_EVENTS, MIGRATIONS, SPAWNS
from archsim.stats.energy import energy_of
from archsim.stats.invariants import Share
from archsim.stats.kinds import INSTRUCTIONS, Formula, Scalar, Total, Utilization, Window, ratio

MAX_CORES_PER_SOCKET = 64  # A directory entry has a bit for each core.


def _total(name: str, description: str, unit: str = "Count") -> Scalar:
    """Returns a statistic that also contributes to the system's total of the same name."""
    return Scalar(name, description, unit, Total(name, description, unit))


def _failed_swaps(window: Window) -> float | None:
    """Returns the failed compare-and-swaps, or None for a replayed trace, which has no values and fixed retries."""
    return None if isinstance(window.owner.cores[0].workload, ProgramTrace) else window["failedCompareAndSwaps"]


def _core_utilization(window: Window) -> dict[str, float]:
    busy_ticks = window.counters["coreBusyTicks"].tolist()
    return {str(core): ratio(busy, window.ticks) for core, busy in enumerate(busy_ticks)}


def _cache_joules(window: Window) -> float:
    """Returns the energy of the lookups in each level, and of the fills that follow the misses."""
    cores: list[Core] = window.owner.cores
    levels = (
        ([core.l1 for core in cores], window["accesses"] + window["l1Misses"]),
        ([core.l2 for core in cores], window["l1Misses"] + window["l2Misses"]),
        (window.owner.last_levels, window["l2Misses"] + window["lastLevelMisses"]),
    )
    return sum(uses * fmean(map(joules_per_access, caches)) for caches, uses in levels)


class Multicore(SimObject):
    """Sockets of cores under directory MESI. A core overlaps loads that do not depend on each other."""

    clock = Param.Frequency(Parent.clock, "Clock of the cores and the caches")
    cores = VectorParam.Object(Core)([Core()], "The cores, in the order of their sockets")
    last_levels = VectorParam.Object(CoherentCache)(
        [CoherentCache(size="20MiB", assoc=20)], "The last-level cache of each socket"
    )
    threads_per_core = Param.Int(
        1, "Hardware threads per core, which share its issue and caches", minimum=1, maximum=16
    )
    issue_width = Param.Float(
        2, "Instructions per cycle that a core sustains", minimum=0.01, maximum=64, timing=True, better="higher"
    )
    mshrs = Param.Int(
        10, "Most misses that a core can have outstanding", minimum=1, maximum=256, timing=True, better="higher"
    )
    window = Param.Int(64, "Memory operations that may issue from the oldest open load on", minimum=1, maximum=64)
    l1_latency = Param.Cycles(4, "Cycles from a load to its value, for a hit in the first level")
    l2_latency = Param.Cycles(12, "Cycles from a load to its value, for a hit in the second level")
    llc_latency = Param.Cycles(28, "Cycles that a lookup in the last level adds to l2_latency")
    snoop_latency = Param.Cycles(50, "Cycles that asking a socket's other cores for a line adds to a miss")
    atomic_latency = Param.Cycles(20, "Cycles for an atomic on a line that the core owns")
    time_slice = Param.Latency("1ms", "Time after which a thread yields its core to one that waits", better="neither")
    switch_time = Param.Latency("100ns", "Time to start or resume a thread")
    steal_time = Param.Latency(
        "1us", "Time for which a thread waits before an idle core takes it", minimum="1ns", better="neither"
    )
    merge_events = Param.Bool(True, MERGE_EVENTS, timing=True)
    costs = Param.Object(InstructionCosts)(InstructionCosts(), "Instructions for each kind of bytecode")
    instruction_energy = Param.Energy("300pJ", "Energy per instruction of an out-of-order core (assumed)")

    numbers_each_channel_from_zero = True  # So no two of its wires may meet in a crossbar.
    values_before_added: ClassVar[Mapping[str, object]] = {"merge_events": False}

    net_ports = VectorEndpointPort("A wire for each socket, in order, to a network that has no other")
    mem_side = VectorRequestPort("To each socket's channels, socket by socket")

    statistics = (
        Scalar("insts", "Instructions issued", "Count", INSTRUCTIONS),
        Scalar("loads", "Loads carried out", "Count", MEM_OPS),
        Scalar("stores", "Stores carried out", "Count", MEM_OPS),
        Scalar("atomics", "Atomics, updates, locks and barriers", "Count", MEM_OPS),
        Scalar("accesses", "Loads, stores and atomics together", "Count", CACHE_ACCESSES),
        Scalar("migrations", "Threads that moved to reach a word: none", "Count", MIGRATIONS),
        Scalar("spawns", "Threads spawned", "Count", SPAWNS),
        Scalar("steals", "Threads that an idle core took from another's queue", "Count"),
        Scalar("l1Misses", "Accesses that took a line into a first level, so not upgrades", "Count"),
        Scalar("l2Misses", "Requests to the last level: for a line, or for the right to write one", "Count"),
        Scalar(
            "lastLevelMisses",
            "Requests that missed the last level and went on to the line's home",
            "Count",
            CACHE_MISSES,
        ),
        MISS_RATE,
        Scalar("lineWaits", "Misses that waited for another core's miss of the same line", "Count"),
        Scalar("writebacks", "Dirty lines that went home", "Count"),
        Scalar("backInvalidations", "Private copies that left with the last level's, or were flushed", "Count"),
        _total("invalidations", "Private copies that another core's write took away"),
        _total("cacheTransfers", "Lines that came from the core that wrote them, or from the socket that owned them"),
        _total("coherenceBytesWithin", "Snoops within sockets, and the lines that they brought", "Byte"),
        _total("coherenceBytesBetween", "The bytes between sockets that private data would not have cost", "Byte"),
        _total("trueSharing", "Misses that took a line from a core that had used the same word, one of them writing"),
        _total("falseSharing", "Misses that took a line from a core that had used only other words of it"),
        Formula("failedCompareAndSwaps", "Compare-and-swaps that found another value", "Count", _failed_swaps),
        Utilization(
            "coreUtilization",
            "Share of the time for which a core issued instructions",
            "Ratio",
            _core_utilization,
            "cores",
            set_by="clock",
        ),
        replace(energy_of("cores", lambda w: w["insts"] * w.owner.instruction_energy), name="coreEnergy"),
        replace(energy_of("caches", _cache_joules), name="cacheEnergy"),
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
        TracePoint(
            "Drop", "Each line that a core loses", lambda _, core, line, *__: f"core {core} loses line {line:#x}"
        ),
        TracePoint(
            "Run",
            "Each thread that leaves its core",
            lambda self, row, context, since, _: (
                f"{self._thread_name(row)} leaves {self._context_name(context)}, taken at {since}"
            ),
            lambda self, row, context, since, now: (self._context_name(context), self._thread_name(row), since, now),
        ),
    )

    def validate(self) -> None:
        socket_of_core = [core.socket for core in self.cores]
        sockets = len(self.last_levels)
        if socket_of_core != sorted(socket_of_core) or set(socket_of_core) != set(range(sockets)) or not sockets:
            raise ConfigError(f"{self}.cores must fill the {sockets} sockets of its last_levels, in order")
        if max(map(socket_of_core.count, set(socket_of_core))) > MAX_CORES_PER_SOCKET:
            raise ConfigError(f"{self}: a socket has at most {MAX_CORES_PER_SOCKET} cores")
        wires = self.net_ports.connections
        if [wire.index for wire in wires] != list(range(sockets)) or len(wires[0].port.connections) != sockets:
            raise ConfigError(f"{self}.net_ports must be the {sockets} endpoints of one network")
        if len(self.mem_side.connections) % sockets:
            raise ConfigError(f"{self}.mem_side must have equally many channels for each of the {sockets} sockets")

    def cause_of_waits(self, values: Mapping[str, float]) -> str | None:
        """Names the shared lines if most of the private caches' misses took a line from another core."""
        true = values[f"{self}.trueSharing"]
        false = values[f"{self}.falseSharing"]
        misses = values[f"{self}.l2Misses"]
        if not misses or 2 * (true + false) < misses:
            return None
        kind = "true" if true >= false else "false"
        share = min((true + false) / misses, 1)
        return f"shared lines: {share:.0%} of the cores' misses took a line from another core, mostly by {kind} sharing"

    def socket_capacity(self) -> int:
        """Returns the bytes of memory per socket, if every channel were as small as the smallest."""
        channels = capacities_behind(self.mem_side)
        return min(channels) * len(channels) // len(self.last_levels)

    def charges_transfers(self) -> bool:
        """Returns whether the memory charges every transfer to the account of the request that caused it."""
        return charges_transfers(self.mem_side)

    @property
    def engine(self) -> Engine:
        """The compiled model."""
        assert isinstance(self._component, Engine)
        return self._component

    def create(self, simulation: Simulation) -> Engine:
        cycle = 1 / self.clock
        if cycle < simulation.tick:
            raise ConfigError(f"{self}.clock has a cycle shorter than root.tick")
        return Engine(
            simulation.queue,
            self.cores,
            self.last_levels,
            channels=len(self.mem_side.connections) // len(self.last_levels),
            llc_latency=simulation.ticks(self.llc_latency * cycle),
            snoop_latency=simulation.ticks(self.snoop_latency * cycle),
            merges=self.merge_events,
            threads_per_core=self.threads_per_core,
            mshrs=self.mshrs,
            window=self.window,
            instruction_time=simulation.rate(cycle / Fraction(self.issue_width)),
            costs=self.costs.table(),
            l1_latency=simulation.ticks(self.l1_latency * cycle),
            l2_latency=simulation.ticks(self.l2_latency * cycle),
            atomic_latency=simulation.ticks(self.atomic_latency * cycle),
            time_slice=simulation.ticks(self.time_slice),
            switch_time=simulation.ticks(self.switch_time),
            steal_time=simulation.ticks(self.steal_time),
        )

    def init(self) -> None:
        for number, core in enumerate(self.cores):
            self.engine.attach_core_parts(
                number,
                l1_ranking=core.l1.replacement_policy._component,
                l2_ranking=core.l2.replacement_policy._component,
                predictor=core.l2.prefetcher._component if core.l2.prefetcher else None,
            )
        for socket, last_level in enumerate(self.last_levels):
            self.engine.attach_socket_ranking(socket, last_level.replacement_policy._component)
        self.engine.attach(self.cores[0].workload.process)

    def read_counters(self) -> dict[str, AnyArray]:
        counters = self.engine.read_counters()
        accesses = np.add.reduce([counters["loads"], counters["stores"], counters["atomics"]])
        return {**counters, "accesses": accesses, "migrations": np.zeros_like(accesses)}

    def _thread_name(self, row: int) -> str:
        return str(self.cores[0].workload.thread_name(row))

    def _context_name(self, context: int) -> str:
        """Returns "core 3" for a hardware thread's number, or "core 3.1" if cores have several threads."""
        core, thread = divmod(context, self.threads_per_core)
        return f"core {core}.{thread}" if self.threads_per_core > 1 else f"core {core}"
