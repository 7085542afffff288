"""The System that is a cluster."""

from __future__ import annotations

from archsim.cluster.collectives.library import CollectiveLibrary
from archsim.cluster.hardware.host import AnyHost, Host
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.hardware.transport import Transport
from archsim.cluster.nodelet_host.host import NodeletHost
from archsim.config.param import Param, VectorParam
from archsim.config.system import System
from archsim.core.errors import ConfigError
from archsim.core.simulation import Simulation
from archsim.net.flow.network import FlowNetwork


class Cluster(System):
    """Hosts on a flow network. Their NICs are its endpoints, in order."""

    hosts = VectorParam.Object(AnyHost)([Host()], "The kinds of host")
    network = Param.Object(FlowNetwork)(FlowNetwork(), "The network")
    transport = Param.Object(Transport)(Transport(), "How hosts send")
    collectives = Param.Object(CollectiveLibrary)(CollectiveLibrary(), "What collectives cost, beside their bytes")

    def validate(self) -> None:
        if not self.hosts:
            raise ConfigError(f"{self}.hosts is empty")

    def create(self, simulation: Simulation) -> None:
        rails, outlines = self.network.topology.rail_count(), [host.outline() for host in self.hosts]
        for host, outline in zip(self.hosts, outlines, strict=True):
            if outline.nics % rails:
                raise ConfigError(f"{host}.nics is {outline.nics}, which the topology's {rails} rails do not divide")
        if (self.transport.stripes or 1) > max(host.nics for host in outlines):
            raise ConfigError(f"{self.transport}.stripes is {self.transport.stripes}, and no host has so many NICs")
        self._layout = layout = Layout(outlines, self.network, self.transport)
        kinds = (self.hosts[kind] for kind in layout.kinds.tolist())
        self._detailed = {number: host for number, host in enumerate(kinds) if isinstance(host, NodeletHost)}
        self.network.carry(layout.links)
        for text in layout.capped_links():
            simulation.warn(text)

    @property
    def nodelet_hosts(self) -> dict[int, NodeletHost]:
        """By their numbers in the layout."""
        return self._detailed

    @property
    def layout(self) -> Layout:
        return self._layout
