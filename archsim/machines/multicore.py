"""A server of identical sockets."""

import math

from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.config.system import System
from archsim.core.errors import ConfigError, excerpt
from archsim.machines.channel import memory_of
from archsim.machines.machine import Machine
from archsim.mem.base import MemoryObject
from archsim.mem.dram.controller import MemCtrl
from archsim.mem.prefetch.base import Prefetcher
from archsim.multicore.multicore import MAX_CORES_PER_SOCKET, Multicore
from archsim.multicore.parts import CoherentCache, Core
from archsim.net.message.network import MessageNetwork
from archsim.net.topology.base import DirectLinks
from archsim.program.workload import MERGE_EVENTS_FLAG

MAX_SOCKETS = 32
# The indirect prefetcher needs values, and a coherent cache sees only addresses.
PREFETCHERS = [name for name in Prefetcher.short_names(False) if name != "indirect"]


class MulticoreMachine(Machine):
    """Sockets of cores with coherent caches, each with its own memory channels."""

    cores = Param.Int(8, "Cores in all, which fill one socket after the other", minimum=1, maximum=1024)
    cores_per_socket = Param.Int(8, "Cores of a full socket", minimum=1, maximum=MAX_CORES_PER_SOCKET)
    threads_per_core = Param.Int(
        None, "Hardware threads per core, in place of the machine's own number", minimum=1, maximum=16
    )
    channels = Param.Int(4, "Memory channels per socket", minimum=1, maximum=64)
    clock = Param.Frequency("2GHz", "Clock of the cores and the caches")
    cache_size = Param.MemorySize(None, "Capacity of a socket's last-level cache, in place of the machine's own")
    prefetcher = Param.String(
        None, f"The L2 caches' prefetcher, in place of the machine's own: {', '.join(PREFETCHERS)} or none"
    )
    mem_type = Param.String(None, "Type of memory, in place of the machine's own: a DRAM preset or SimpleMemory")
    merge_events = Param.Bool(None, MERGE_EVENTS_FLAG)
    cpu = Param.Object(Multicore)(Multicore(), "The model that times all the cores and their caches")
    core = Param.Object(Core)(Core(), "The core that is copied, with its private caches")
    last_level = Param.Object(CoherentCache)(
        CoherentCache(size="20MiB", assoc=20), "The last-level cache that is copied for each socket"
    )
    memory = Param.Object(MemoryObject)(MemCtrl(), "The memory that is copied for each channel")
    network = Param.Object(MessageNetwork)(MessageNetwork(topology=DirectLinks()), "The network between the sockets")

    def build(self) -> System:
        sockets = math.ceil(self.cores / self.cores_per_socket)
        if sockets > MAX_SOCKETS:
            raise ConfigError(
                f"cores = {self.cores}: that is {sockets} sockets, and a machine has at most {MAX_SOCKETS}"
            )
        cpu = self.cpu.clone()
        cpu.threads_per_core = self.threads_per_core or cpu.threads_per_core
        if self.merge_events is not None:
            cpu.merge_events = self.merge_events
        cpu.cores = self._make_cores()
        cpu.last_levels = self._make_last_levels(sockets)
        memory = memory_of(self.memory, self.mem_type)
        channels: list[SimObject] = [memory.clone() for _ in range(sockets * self.channels)]
        system = System(clock=self.clock, cpu=cpu, memory=channels, network=self.network.clone())
        cpu.mem_side = [channel.port for channel in channels]
        cpu.net_ports = [system.network.endpoints] * sockets
        return system

    def _make_cores(self) -> list[Core]:
        """Returns copies of `core`, each with its socket, and with the prefetcher that the flag asks for."""
        template = self.core.clone()
        if self.prefetcher is not None:
            template.l2.prefetcher = _parse_prefetcher(self.prefetcher)
        cores = [template.clone() for _ in range(self.cores)]
        for number, core in enumerate(cores):
            core.socket = number // self.cores_per_socket
        return cores

    def _make_last_levels(self, sockets: int) -> list[CoherentCache]:
        """Returns a copy of `last_level` for each socket, with the size that the flag asks for."""
        template = self.last_level.clone()
        template.size = self.cache_size or template.size
        return [template.clone() for _ in range(sockets)]


def _parse_prefetcher(name: str) -> Prefetcher | None:
    """Returns the prefetcher that `--prefetcher` names, or None for "none"."""
    if name.lower() == "none":
        return None
    try:
        prefetcher: Prefetcher = CoherentCache.prefetcher.parse(name)
    except ValueError as error:
        raise ConfigError(f"--prefetcher {excerpt(name)}: {error}") from None
    return prefetcher
