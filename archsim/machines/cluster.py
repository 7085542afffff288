"""A cluster of identical GPU hosts, and perhaps some without GPUs."""

from archsim.cluster.collectives.library import CollectiveLibrary
from archsim.cluster.hardware.host import MAX_NODES, Host
from archsim.cluster.hardware.transport import Transport
from archsim.cluster.system import Cluster
from archsim.cluster.workload import GraphWorkload
from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.config.system import Workload
from archsim.core.errors import ConfigError
from archsim.machines.machine import Machine
from archsim.net.flow.network import FlowNetwork
from archsim.net.topology.base import Topology
from archsim.net.topology.data_centre import Star


class ClusterMachine(Machine):
    """Hosts on one ideal switch, with no software overhead."""

    cpu_nodes = Param.Int(0, "CPU machines: the same hosts without GPUs", minimum=0, maximum=MAX_NODES)
    cpu_bandwidth = Param.Bandwidth(None, "Bandwidth of a CPU machine's NIC, in place of the others'")
    host = Param.Object(Host)(Host(), "The GPU machines")
    topology = Param.Object(Topology)(Star(), "The network between the NICs")
    front_end = Param.Object(Topology)(None, "A second network, of each host and then the shared storage")
    storage_bandwidth = Param.Bandwidth(None, "Rate at which that storage reads, and writes; 100GB/s if not given")
    software = Param.Object(Transport)(Transport(), "How hosts send")
    collectives = Param.Object(CollectiveLibrary)(CollectiveLibrary(), "What collectives cost, beside their bytes")

    def flag_owners(self) -> list[SimObject]:
        return [self, self.host, self.topology, self.software]

    def running(self, workload: Workload) -> Machine:
        if isinstance(workload, GraphWorkload) and workload.needs_storage and not self.front_end:
            self.front_end = Star()
        return self

    def build(self) -> Cluster:
        hosts = [self.host.clone()]
        if self.cpu_nodes:
            hosts.append(servers := self.host.clone())
            servers.nodes, servers.gpus_per_node = self.cpu_nodes, 0
            servers.nic_bandwidth = self.cpu_bandwidth or servers.nic_bandwidth
        elif self.cpu_bandwidth:
            raise ConfigError("cpu_bandwidth does not apply: there are no CPU machines; set --cpu-nodes")
        network = FlowNetwork(topology=self.topology.clone(), front_end=self.front_end and self.front_end.clone())
        if self.storage_bandwidth and not self.front_end:
            raise ConfigError("storage_bandwidth does not apply: this machine has no front end")
        network.storage_bandwidth = self.storage_bandwidth or network.storage_bandwidth
        return Cluster(
            hosts=hosts, network=network, transport=self.software.clone(), collectives=self.collectives.clone()
        )
