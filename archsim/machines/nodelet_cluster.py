"""A machine of nodelets, when it runs a task graph: each node is a host."""

from __future__ import annotations

from archsim.cluster.nodelet_host.host import NodeletHost
from archsim.cluster.system import Cluster
from archsim.config.param import Param
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError
from archsim.machines.machine import Machine
from archsim.net.topology.base import Crossbar, DirectLinks, GroupedTopology, Topology
from archsim.net.topology.data_centre import Star


class NodeletCluster(Machine):
    """Each node of nodelets is a host, and flows share the links between the nodes."""

    cpu_nodes = Param.Int(0, "The last nodes, which are only servers; the others are workers", minimum=0)
    bandwidth = Param.Bandwidth(None, "Joins the nodes by one switch, as `star` does, in place of their own links")
    latency = Param.Latency(None, "Latency of a link to that switch; 1us if not given")
    sum_rate = Param.Bandwidth(None, NodeletHost.sum_rate.description)
    parts = Param.Object(Machine)("The NodeletMachine")

    def flag_owners(self) -> list[SimObject]:
        return [self.parts, self]

    def build(self) -> Cluster:
        nodelets, shape = self.parts.make_nodelets(), self.parts.network.topology
        if not isinstance(shape, GroupedTopology):
            raise ConfigError("a task graph needs nodes, so a GroupedTopology; or wire NodeletHosts in a script")
        size = 1 if shape.endpoints_are_nodes else min(shape.group_size, len(nodelets))
        nodes, rest = divmod(len(nodelets), size)
        if rest:
            raise ConfigError(f"nodelets = {len(nodelets)}: a task graph runs on whole nodes, of {size} nodelets")
        if self.cpu_nodes > nodes:
            raise ConfigError(f"cpu_nodes = {self.cpu_nodes}: {len(nodelets)} nodelets make only {nodes} nodes")
        hosts = [NodeletHost(worker=n < nodes - self.cpu_nodes, sum_rate=self.sum_rate) for n in range(nodes)]
        system = Cluster(clock=self.parts.clock, hosts=hosts, nodelet=nodelets)
        system.network.topology = self._between_nodes(shape)
        for number, host in enumerate(hosts):
            latency = "0s" if shape.endpoints_are_nodes else shape.port_latency  # The flows then cross the ports.
            host.crossbar.topology = Crossbar(port_bandwidth=shape.port_bandwidth, port_latency=latency)
            host.plug_in(nodelets[number * size : (number + 1) * size])
        return system

    def _between_nodes(self, shape: GroupedTopology) -> Topology:
        if self.bandwidth:
            return Star(bandwidth=self.bandwidth, **({} if self.latency is None else {"latency": self.latency}))
        if self.latency is not None:
            raise ConfigError("latency does not apply: it is for the switch that --bandwidth puts between the nodes")
        if shape.endpoints_are_nodes:
            return shape.clone()
        return DirectLinks(**{name: getattr(shape, name) for name in DirectLinks._parameters})
