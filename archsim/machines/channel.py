"""The flags that describe a machine's memory channels and their caches, and the machine that is only those."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from archsim.config import built_in
from archsim.config.param import Param
from archsim.config.ports import PortRef
from archsim.config.simobject import SimObject, simobject_class, simobject_names
from archsim.config.system import System
from archsim.core.errors import ConfigError, excerpt, suggestion
from archsim.machines.machine import Machine
from archsim.mem.base import MemoryObject
from archsim.mem.cache.cache import MemSideCache
from archsim.mem.crossbar.crossbar import MemXBar
from archsim.mem.dram.controller import MemCtrl
from archsim.mem.dram.interface import DRAMInterface
from archsim.mem.prefetch.base import Prefetcher
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.mem.simple_memory import SimpleMemory

if TYPE_CHECKING:
    from archsim.mem.traffic.source import TrafficSource

# For each of a machine's flags for its caches, the parameter of MemSideCache that it sets.
_CACHE_FLAGS = {
    "cache_size": "size",
    "cache_assoc": "assoc",
    "cacheline_size": "line_size",
    "cache_partitions": "partitions",
    "replacement_policy": "replacement_policy",
    "prefetcher": "prefetcher",
}
_MEMORY_TYPES = ["SimpleMemory", *(name for name in simobject_names(DRAMInterface, True) if name != "DRAMInterface")]
_REPLACEMENT_POLICIES = ", ".join(ReplacementPolicy.short_names(False))
_PREFETCHERS = ", ".join(Prefetcher.short_names(False))


class MachineOfChannels(Machine):
    """A machine whose memory is copies of one channel, each perhaps behind a cache and a monitor."""

    abstract = True

    mem_type = Param.String(
        None, f"Type of memory, in place of the machine's own and all its delays: {', '.join(_MEMORY_TYPES)}"
    )
    caches = Param.Bool(False, "Whether the channels have memory-side caches")
    cache_size = Param.MemorySize(None, "Capacity of the caches, per channel; 256KiB if not given")
    cache_assoc = Param.Int(None, "Ways of each cache; 8 if not given")
    cacheline_size = Param.MemorySize(None, "Bytes per cache line; 64 if not given")
    cache_partitions = Param.Int(None, "Partitions of each cache's ways, among which threads are dealt; 1 if not given")
    replacement_policy = Param.String(
        None, f"The caches' replacement policy: {_REPLACEMENT_POLICIES}; lru if not given"
    )
    prefetcher = Param.String(None, f"The caches' prefetcher: {_PREFETCHERS}; if not given, no prefetcher")
    monitor = Param.Choice(["cpu-side", "mem-side"])(None, "Record each channel's requests, on this side of any cache")
    memory = Param.Object(MemoryObject)(SimpleMemory(), "The memory that is copied for each channel")
    cache = Param.Object(MemSideCache)(MemSideCache(), "The cache that is copied for each channel")

    def add_channels(self, owner: SimObject, count: int, memory_name: str) -> list[PortRef]:
        """Builds `count` channels as children of `owner`, and returns the port at which each takes requests.

        The memories are the child `memory_name`. Any caches and monitors are the children `cache` and `monitor`.
        """
        stages = self._stages_before_memory()
        return _add_stages(owner, stages, self._add_memories(owner, count, memory_name))

    def _add_memories(self, owner: SimObject, count: int, name: str) -> list[PortRef]:
        return [memory.port for memory in _add_copies(owner, name, memory_of(self.memory, self.mem_type), count)]

    def _stages_before_memory(self) -> dict[str, SimObject]:
        """Returns by name what stands in front of each memory, beginning with the stage that is next to the memory."""
        stages: dict[str, SimObject] = {}
        if self.monitor == "mem-side":
            stages["monitor"] = built_in.load("CommMonitor")()
        if cache := self._cache_from_flags():
            stages["cache"] = cache
        if self.monitor == "cpu-side":
            stages["monitor"] = built_in.load("CommMonitor")()
        return stages

    def _cache_from_flags(self) -> MemSideCache | None:
        """Returns a copy of `cache` with the flags applied, or None if there are no caches.

        A flag for the caches is refused if there are none, apart from `--prefetcher none`.
        """
        cache = self.cache.clone()
        for flag, parameter in _CACHE_FLAGS.items():
            value = getattr(self, flag)
            if value is None:
                continue
            if flag == "prefetcher" and value.lower() == "none":
                cache.prefetcher = None
                continue
            option = f"--{flag.replace('_', '-')}"
            if not self.caches:
                raise ConfigError(f"{option} does not apply without --caches")
            try:
                setattr(cache, parameter, cache._parameters[parameter].parse(value))
            except ValueError as error:
                raise ConfigError(f"{option} {excerpt(value)}: {error}") from None
        return cache if self.caches else None


class ChannelMachine(MachineOfChannels):
    """Memory channels for trace players and generators. With --caches, one cache stands in front of them all."""

    clock = Param.Frequency("1GHz", "Clock of the cache")
    channels = Param.Int(1, "Memory channels, over which addresses are interleaved", minimum=1, maximum=1024)
    interleave = Param.MemorySize(None, "Bytes that go to one channel before the next; 64 if not given", minimum="1B")
    memory = MemCtrl()
    crossbar = Param.Object(MemXBar)(
        MemXBar(width=0, request_latency=0, response_latency=0),
        "The crossbar that joins several requesters or channels. As it comes, it takes no time",
    )

    def build(self, player: TrafficSource | None = None) -> System:
        """Returns a System in which `player`, or else a new TracePlayer, sends its requests to the channels."""
        system = System(clock=self.clock, player=player or built_in.load("TracePlayer")())
        self.add_memory_system(system, [system.player])
        return system

    def add_memory_system(self, system: System, sources: Sequence[TrafficSource]) -> None:
        """Adds the cache, the crossbars and the channels to a system, and connects some of its sources to them."""
        if self.interleave and self.channels == 1:
            raise ConfigError("--interleave does not apply to one channel")
        stages = self._stages_before_memory()
        (port, *_) = memories = self._add_memories(system, self.channels, "mem_ctrl")
        if self.channels > 1 or (len(sources) > 1 and not stages):
            system.membus = self._new_crossbar(memories)
            port = system.membus.cpu_side_ports
        if "cache" in stages:
            stages["cache"].size *= self.channels  # Its flag is per channel, in every script.
        (port,) = _add_stages(system, stages, [port])
        if len(sources) > 1 and stages:
            system.cache_bus = self._new_crossbar([port])
            port = system.cache_bus.cpu_side_ports
        for source in sources:
            source.port = port

    def _new_crossbar(self, ports: list[PortRef]) -> MemXBar:
        """Returns a copy of `crossbar` in front of some ports. A trace's addresses are virtual, so it takes any."""
        crossbar = self.crossbar.clone()
        crossbar.any_address = True
        crossbar.mem_side_ports = ports
        if len(ports) > 1 and self.interleave:
            crossbar.interleave = self.interleave
        return crossbar


def memory_of(own: MemoryObject, mem_type: str | None) -> MemoryObject:
    """Returns the memory that `--mem-type` asks for. That is the machine's `own` if the flag names no other type.

    A type of DRAM goes behind a controller, which is a copy of the machine's own if it has one.
    """
    if mem_type is None or mem_type == type(own).__name__:
        return own
    try:
        chosen = simobject_class(mem_type, SimObject)
    except ValueError:
        chosen = None
    if chosen and issubclass(chosen, DRAMInterface):
        controller = own.clone() if isinstance(own, MemCtrl) else MemCtrl()
        controller.dram = chosen()
        return controller
    if chosen and issubclass(chosen, MemoryObject):
        return chosen()
    raise ConfigError(f"--mem-type: there is no memory {excerpt(mem_type)}{suggestion(mem_type, _MEMORY_TYPES)}")


def _add_stages(owner: SimObject, stages: dict[str, SimObject], ports: list[PortRef]) -> list[PortRef]:
    """Puts a copy of each stage in front of each port, and returns the ports at which the last stage takes requests."""
    for name, template in stages.items():
        copies = _add_copies(owner, name, template, len(ports))
        for copy, port in zip(copies, ports, strict=True):
            copy.mem_side = port
        ports = [copy.cpu_side for copy in copies]
    return ports


def _add_copies(owner: SimObject, name: str, template: SimObject, count: int) -> list[SimObject]:
    """Makes copies of `template` the child `name` of `owner`, and returns them. A single copy gets no index."""
    copies = [template.clone() for _ in range(count)]
    setattr(owner, name, copies if count > 1 else copies[0])
    return copies
