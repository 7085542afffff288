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
from archsim.nodelet.nodelet import Nodelet


class NodeletCluster(Machine):
    """Each node of nodelets is a host, and flows share the links between the nodes."""

    cpu_nodes = Param.Int(0, "Number of nodes, from the last, that are only servers; the others are workers", minimum=0)
    bandwidth = Param.Bandwidth(
        None, "If given, one switch joins the nodes by links of this bandwidth, in place of the machine's own links"
    )
    latency = Param.Latency(None, "Latency of a link to the switch that --bandwidth adds; 1us if not given")
    sum_rate = Param.Bandwidth(None, NodeletHost.sum_rate.description)
    parts = Param.Object(Machine)("The NodeletMachine whose nodelets make up the nodes")

    def flag_owners(self) -> list[SimObject]:
        return [self.parts, self]

    def build(self) -> Cluster:
        nodelets = self.parts.make_nodelets()
        topology = self.parts.network.topology
        if not isinstance(topology, GroupedTopology):
            raise ConfigError("a task graph needs nodes, so a GroupedTopology; or wire NodeletHosts in a script")
        nodes = _split_into_nodes(nodelets, topology)
        if self.cpu_nodes > len(nodes):
            raise ConfigError(f"cpu_nodes = {self.cpu_nodes}: {len(nodelets)} nodelets make only {len(nodes)} nodes")
        workers = len(nodes) - self.cpu_nodes
        hosts = [NodeletHost(worker=number < workers, sum_rate=self.sum_rate) for number in range(len(nodes))]
        system = Cluster(clock=self.parts.clock, hosts=hosts, nodelet=nodelets)
        system.network.topology = self._topology_between_nodes(topology)
        # Where each endpoint is a node, the flows cross the ports, so the crossbars must not count their latency again.
        port_latency = "0s" if topology.endpoints_are_nodes else topology.port_latency
        for host, node in zip(hosts, nodes, strict=True):
            host.crossbar.topology = Crossbar(port_bandwidth=topology.port_bandwidth, port_latency=port_latency)
            host.plug_in(node)
        return system

    def _topology_between_nodes(self, own: GroupedTopology) -> Topology:
        """Returns the network that joins the hosts: a star if `bandwidth` is given, or else the machine's own links."""
        if self.bandwidth:
            star = Star(bandwidth=self.bandwidth)
            if self.latency is not None:
                star.latency = self.latency
            return star
        if self.latency is not None:
            raise ConfigError("latency does not apply: it is for the switch that --bandwidth puts between the nodes")
        if own.endpoints_are_nodes:
            return own.clone()
        # Each group is a host, so only the links between the groups' switches remain.
        return DirectLinks(**{name: getattr(own, name) for name in DirectLinks._parameters})


def _split_into_nodes(nodelets: list[Nodelet], topology: GroupedTopology) -> list[list[Nodelet]]:
    """Returns the nodelets of each node. A node is one of the topology's groups, or else a single endpoint."""
    size = 1 if topology.endpoints_are_nodes else min(topology.group_size, len(nodelets))
    if len(nodelets) % size:
        raise ConfigError(f"nodelets = {len(nodelets)}: a task graph runs on whole nodes, of {size} nodelets")
    return [nodelets[first : first + size] for first in range(0, len(nodelets), size)]
