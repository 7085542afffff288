"""A server of identical sockets."""

from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.config.system import System
from archsim.core.errors import ConfigError, excerpt
from archsim.machines.channel import memory_of
from archsim.machines.machine import Machine
from archsim.mem.base import MemoryObject
from archsim.mem.dram.controller import MemCtrl
from archsim.mem.prefetch.base import Prefetcher
from archsim.multicore.multicore import MAX_CORES_A_SOCKET, Multicore
from archsim.multicore.parts import CoherentCache, Core
from archsim.net.message.network import MessageNetwork
from archsim.net.topology.base import DirectLinks

MAX_SOCKETS = 32
PREFETCHERS = [name for name in Prefetcher.short_names(False) if name != "indirect"]


class MulticoreMachine(Machine):
    """Sockets of cores with coherent caches, each with its own memory channels."""

    cores = Param.Int(8, "Cores in all. They fill one socket after the other", minimum=1, maximum=1024)
    cores_per_socket = Param.Int(8, "Cores of a full socket", minimum=1, maximum=MAX_CORES_A_SOCKET)
    threads_per_core = Param.Int(None, "Hardware threads, in place of the machine's own", minimum=1, maximum=16)
    channels = Param.Int(4, "Memory channels a socket", minimum=1, maximum=64)
    clock = Param.Frequency("2GHz", "Clock of the cores and the caches")
    cache_size = Param.MemorySize(None, "Capacity of a socket's last level, in place of the machine's own")
    prefetcher = Param.String(None, f"{', '.join(PREFETCHERS)} or none, in place of its own")
    mem_type = Param.String(None, "A DRAM preset or SimpleMemory, in place of the machine's own channel")
    cpu = Param.Object(Multicore)(Multicore(), "The timing")
    core = Param.Object(Core)(Core(), "The core that is copied")
    last_level = Param.Object(CoherentCache)(CoherentCache(size="20MiB", assoc=20), "The last level that is copied")
    memory = Param.Object(MemoryObject)(MemCtrl(), "The memory channel that is copied")
    network = Param.Object(MessageNetwork)(MessageNetwork(topology=DirectLinks()), "Between the sockets")

    def build(self) -> System:
        sockets = -(-self.cores // self.cores_per_socket)
        if sockets > MAX_SOCKETS:
            raise ConfigError(
                f"cores = {self.cores}: that is {sockets} sockets, and a machine has at most {MAX_SOCKETS}"
            )
        cpu, core, llc = self.cpu.clone(), self.core.clone(), self.last_level.clone()
        cpu.threads_per_core, llc.size = self.threads_per_core or cpu.threads_per_core, self.cache_size or llc.size
        if self.prefetcher is not None:
            try:
                core.l2.prefetcher = (
                    None if self.prefetcher.lower() == "none" else CoherentCache.prefetcher.parse(self.prefetcher)
                )
            except ValueError as error:
                raise ConfigError(f"--prefetcher {excerpt(self.prefetcher)}: {error}") from None
        cpu.cores, cpu.last_levels = [core.clone() for _ in range(self.cores)], [llc.clone() for _ in range(sockets)]
        for number, each in enumerate(cpu.cores):
            each.socket = number // self.cores_per_socket
        channels: list[SimObject] = [
            memory_of(self.memory, self.mem_type).clone() for _ in range(sockets * self.channels)
        ]
        system = System(clock=self.clock, cpu=cpu, memory=channels, network=self.network.clone())
        cpu.mem_side = [channel.port for channel in channels]
        cpu.net_ports = [system.network.endpoints] * sockets
        return system
