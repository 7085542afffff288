"""The flags that describe a machine's memory channels and their caches, and the machine that is one channel."""

from __future__ import annotations

from typing import TYPE_CHECKING

from archsim.config import built_in
from archsim.config.param import Param
from archsim.config.ports import PortRef
from archsim.config.registry import is_built_in
from archsim.config.simobject import SimObject, simobject_class
from archsim.config.system import System
from archsim.core.errors import ConfigError, excerpt, suggestion
from archsim.machines.machine import Machine
from archsim.mem.base import MemoryObject
from archsim.mem.cache.cache import MemSideCache
from archsim.mem.dram.controller import MemCtrl
from archsim.mem.dram.interface import DRAMInterface
from archsim.mem.prefetch.base import Prefetcher
from archsim.mem.replacement.base import ReplacementPolicy
from archsim.mem.simple_memory import SimpleMemory

if TYPE_CHECKING:
    from archsim.mem.traffic.player import TracePlayer

# For each of a machine's flags for its caches, the parameter of MemSideCache that it sets.
_CACHE_FLAGS = {
    "cache_size": "size",
    "cache_assoc": "assoc",
    "cacheline_size": "line_size",
    "cache_partitions": "partitions",
    "replacement_policy": "replacement_policy",
    "prefetcher": "prefetcher",
}
_MEMORY_TYPES = ["SimpleMemory", *(cls.__name__ for cls in DRAMInterface.__subclasses__() if is_built_in(cls))]
_REPLACEMENT_POLICIES = ", ".join(ReplacementPolicy.short_names(False))
_PREFETCHERS = ", ".join(Prefetcher.short_names(False))


class MachineOfChannels(Machine):
    """A machine whose memory is copies of one channel, each perhaps behind a cache and a monitor."""

    abstract = True

    mem_type = Param.String(
        None, f"Type of memory, in place of the machine's own and all its delays: {', '.join(_MEMORY_TYPES)}"
    )
    caches = Param.Bool(False, "Whether each channel has a memory-side cache")
    cache_size = Param.MemorySize(None, "Capacity of each channel's cache; 256KiB if not given")
    cache_assoc = Param.Int(None, "Ways of each channel's cache; 8 if not given")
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
        memories = _add_copies(owner, memory_name, memory_of(self.memory, self.mem_type), count)
        ports = [memory.port for memory in memories]
        for name, template in stages.items():
            copies = _add_copies(owner, name, template, count)
            for copy, port in zip(copies, ports, strict=True):
                copy.mem_side = port
            ports = [copy.cpu_side for copy in copies]
        return ports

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
    """One memory channel and a trace player, for replay.py."""

    clock = Param.Frequency("1GHz", "Clock of the cache")
    memory = MemCtrl()

    def build(self, player: TracePlayer | None = None) -> System:
        """Returns a System in which `player`, or else a new TracePlayer, sends its requests to the channel."""
        system = System(clock=self.clock, player=player or built_in.load("TracePlayer")())
        system.player.port = self.add_channels(system, 1, "mem_ctrl")
        return system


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


def _add_copies(owner: SimObject, name: str, template: SimObject, count: int) -> list[SimObject]:
    """Makes copies of `template` the child `name` of `owner`, and returns them. A single copy gets no index."""
    copies = [template.clone() for _ in range(count)]
    setattr(owner, name, copies if count > 1 else copies[0])
    return copies
