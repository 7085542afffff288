"""A memory channel, with what may stand in front of it, as every machine's flags describe it."""

from archsim.config.param import Param
from archsim.config.ports import PortRef
from archsim.config.simobject import SimObject, simobject_class, simobject_names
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
from archsim.mem.traffic.monitor import CommMonitor
from archsim.mem.traffic.player import TracePlayer

_CACHE_FLAGS = {  # Each with the cache's parameter that it sets.
    "cache_size": "size",
    "cache_assoc": "assoc",
    "cacheline_size": "line_size",
    "cache_partitions": "partitions",
    "replacement_policy": "replacement_policy",
    "prefetcher": "prefetcher",
}
_MEMORIES = ["SimpleMemory", *(cls.__name__ for cls in DRAMInterface.__subclasses__())]


class MachineOfChannels(Machine):
    """A machine whose memory is copies of one channel."""

    abstract = True

    mem_type = Param.String(None, f"In place of the machine's own memory and all its delays: {', '.join(_MEMORIES)}")
    caches = Param.Bool(False, "Whether each channel has a memory-side cache")
    cache_size = Param.MemorySize(None, "Capacity of each channel's cache; 256KiB if not given")
    cache_assoc = Param.Int(None, "Its ways; 8 if not given")
    cacheline_size = Param.MemorySize(None, "Bytes of its lines; 64 if not given")
    cache_partitions = Param.Int(None, "Shares of its ways, among which threads are dealt; 1 if not given")
    replacement_policy = Param.String(None, f"{', '.join(ReplacementPolicy.short_names(False))}; lru if not given")
    prefetcher = Param.String(None, f"{', '.join(Prefetcher.short_names(False))}; none if not given")
    monitor = Param.Choice(["cpu-side", "mem-side"])(None, "Record each channel's requests, on this side of any cache")
    memory = Param.Object(MemoryObject)(SimpleMemory(), "The memory channel that is copied")
    cache = Param.Object(MemSideCache)(MemSideCache(), "The cache that is copied")

    def add_channels(self, owner: SimObject, count: int, memory_name: str) -> list[PortRef]:
        """Makes them children of `owner`, and returns the port at which each takes requests."""
        cache, monitor = self._cache(), CommMonitor() if self.monitor else None
        stages = [("cache", cache), ("monitor", monitor)][:: -1 if self.monitor == "mem-side" else 1]
        memory = memory_of(self.memory, self.mem_type)
        ports = [channel.port for channel in _adopt(owner, memory_name, memory, count)]
        for name, template in stages:
            if template:
                copies = _adopt(owner, name, template, count)
                for copy, port in zip(copies, ports, strict=True):
                    copy.mem_side = port
                ports = [copy.cpu_side for copy in copies]
        return ports

    def _cache(self) -> MemSideCache | None:
        cache = self.cache.clone()
        for flag, name in _CACHE_FLAGS.items():
            if (value := getattr(self, flag)) is None:
                continue
            spelt = f"--{flag.replace('_', '-')}"
            if flag == "prefetcher" and value.lower() == "none":
                cache.prefetcher = None
            elif not self.caches:
                raise ConfigError(f"{spelt} does not apply without --caches")
            else:
                try:
                    setattr(cache, name, cache._parameters[name].parse(value))
                except ValueError as error:
                    raise ConfigError(f"{spelt} {excerpt(value)}: {error}") from None
        return cache if self.caches else None


def memory_of(own: MemoryObject, mem_type: str | None) -> MemoryObject:
    if mem_type is None or mem_type == type(own).__name__:
        return own
    known = {*simobject_names(DRAMInterface), *simobject_names(MemoryObject)}
    made = simobject_class(mem_type, SimObject)() if mem_type in known else None
    if isinstance(made, DRAMInterface):
        controller = own.clone() if isinstance(own, MemCtrl) else MemCtrl()
        controller.dram = made
        return controller
    if isinstance(made, MemoryObject):
        return made
    raise ConfigError(f"--mem-type: there is no memory {excerpt(mem_type)}{suggestion(mem_type, _MEMORIES)}")


class ChannelMachine(MachineOfChannels):
    """One memory channel and a trace player, for replay.py."""

    clock = Param.Frequency("1GHz", "Clock of the cache")
    memory = MemCtrl()

    def build(self, player: TracePlayer | None = None) -> System:
        system = System(clock=self.clock, player=player or TracePlayer())
        system.player.port = self.add_channels(system, 1, "mem_ctrl")
        return system


def _adopt(owner: SimObject, name: str, template: SimObject, count: int) -> list[SimObject]:
    copies = [template.clone() for _ in range(count)]
    setattr(owner, name, copies if count > 1 else copies[0])
    return copies
