"""A host that is a node of nodelets, as a config script sees it."""

from __future__ import annotations

from archsim.cluster.hardware.gpus import Gpu
from archsim.cluster.hardware.host import AnyHost, Host
from archsim.cluster.nodelet_host.kernels import FLOPS_A_TURN
from archsim.cluster.nodelet_host.program import HostProgram
from archsim.config.param import Param
from archsim.core.errors import ConfigError
from archsim.mem.base import MemoryObject, behind
from archsim.net.message.network import MessageNetwork
from archsim.net.topology.base import Crossbar
from archsim.nodelet.dma import Dma
from archsim.nodelet.nodelet import Nodelet
from archsim.program.memory import WORD_BYTES

# For a word that is summed: the NIC writes it, a thread loads and adds it, and the NIC reads the sum.
TRANSFERS_A_SUM, TRANSFERS_A_CACHED_SUM = 6, 4


class NodeletHost(AnyHost):
    """One node of nodelets. Its transfers go through its memory, and its tasks are kernels."""

    worker = Param.Bool(True, "Whether it counts as a GPU, or else as a CPU machine")
    nic_bandwidth = Param.Bandwidth(None, "Bandwidth of its NIC, in place of that of the topology's link")
    sum_rate = Param.Bandwidth(None, "The rate of summation that servers' shares assume; none for an estimate")
    chunk = Param.MemorySize("4KiB", "Piece in which a transfer is read, sent and written", minimum="64B")
    buffers = Param.Int(
        8, "Chunks of a transfer, or parts of a sum, that it has in hand at once", minimum=1, timing=True
    )
    crossbar = Param.Object(MessageNetwork)(MessageNetwork(topology=Crossbar()), "Joins its nodelets and its NIC")
    dma = Param.Object(Dma)(Dma(), "The NIC's way to the memory")
    program = Param.Object(HostProgram)(HostProgram(), "Its kernels")

    def plug_in(self, nodelets: list[Nodelet]) -> None:
        """Wires them, and then the NIC, to the crossbar. Each must have a place in the tree."""
        for nodelet in nodelets:
            nodelet.net_port = self.crossbar.endpoints
            nodelet.workload = self.program
        self.dma.net_port = self.crossbar.endpoints

    @property
    def nodelets(self) -> list[Nodelet]:
        owners = (connection.port.owner for connection in self.crossbar.endpoints.connections)
        return [owner for owner in owners if isinstance(owner, Nodelet)]

    def validate(self) -> None:
        owners = [connection.port.owner for connection in self.crossbar.endpoints.connections]
        if not self.nodelets or owners != [*self.nodelets, self.dma]:
            raise ConfigError(f"{self}.crossbar must connect its nodelets and then its dma; call plug_in(nodelets)")
        for nodelet in self.nodelets:
            if len(nodelet.mem_side.connections) > 1 and nodelet.interleave % self.dma.burst:
                raise ConfigError(f"{self.dma}.burst must divide {nodelet}.interleave")

    def has_cache(self) -> bool:
        return self.nodelets[0].has_cache()

    def outline(self) -> Host:
        """Its peak rates. They only serve to plan stages and shares."""
        nodelets, costs = self.nodelets, self.nodelets[0].costs
        issue = float(sum(nodelet.cores * nodelet.clock for nodelet in nodelets))
        memories = (m for nodelet in nodelets for m in behind(nodelet.mem_side) if isinstance(m, MemoryObject))
        channels, loop = sum(memory.peak_bandwidth() for memory in memories), costs.integer + costs.branch
        flops = issue / (costs.floating + loop / FLOPS_A_TURN)
        sums = min(
            issue * WORD_BYTES / (loop + costs.integer + 2 * costs.memory),
            channels / (TRANSFERS_A_CACHED_SUM if nodelets[0].has_cache() else TRANSFERS_A_SUM),
        )
        host = Host(nodes=1, gpus_per_node=int(self.worker), pcie_switches=0, nic_bandwidth=self.nic_bandwidth)
        host.sum_rate = self.sum_rate or f"{max(1, round(sums))}B/s"
        capacity = sum(nodelet.capacity() for nodelet in nodelets)
        return host.computing_as(Gpu(flops, flops, capacity, min(channels, issue * WORD_BYTES / (loop + costs.memory))))
