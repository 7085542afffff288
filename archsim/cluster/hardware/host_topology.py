"""The inside of a host: its graph, and the ways through it.

gpu0 - port0 - pcie0 - cpu - memory - tcp        A port is where a GPU's links meet.
         |       |      | \\
     nvswitch   nic0  disk  front
"""

from __future__ import annotations

from fractions import Fraction
from itertools import pairwise

import networkx as nx

from archsim.cluster.hardware.host import Host
from archsim.cluster.hardware.transport import Transport


class HostTopology:
    """Ideal links take no part in sharing, so they have no numbers and are in no route."""

    def __init__(self, host: Host, transport: Transport) -> None:
        self.host, self._transport = host, transport
        self.links: list[tuple[str, str, float]] = []
        self._numbers: dict[tuple[str, str], int] = {}
        self._tree: nx.Graph[str] = nx.Graph()
        self._switch: dict[str, str] = {}
        self._gpus = [f"gpu{n}" for n in range(host.gpus_per_node)]
        nics = [f"nic{n}" for n in range(host.nics)]
        self.vertices = [*self._gpus, *nics, "memory", "disk", "nvswitch", "front"]
        self._add("cpu", "memory", host.memory_bandwidth)
        self._add("cpu", "front", None)
        self._add("cpu", "disk", host.disks * host.disk_bandwidth)
        if transport.transport == "tcp":
            self._add("memory", "tcp", transport.tcp_bandwidth)
        for devices in (self._gpus, nics):
            for n, device in enumerate(devices):
                switch = f"pcie{n * host.pcie_switches // len(devices)}" if host.pcie_switches else "cpu"
                if switch not in self._tree:
                    self._add(switch, "cpu", host.uplink_bandwidth or host.pcie_bandwidth)
                self._add(self._port(device), switch, host.pcie_bandwidth)
                self._switch[device] = switch
        for gpu in self._gpus:
            if host.gpu_bandwidth:
                self._add(gpu, self._port(gpu), host.gpu_rate)
            if host.has_nvswitch:
                self._add(self._port(gpu), "nvswitch", host.nvlink_bandwidth, in_tree=False)

    @property
    def own_nics(self) -> int:
        """The number of NICs over which a GPU stripes a transfer.

        As in NCCL, a GPU uses only its nearest NICs. It does not borrow those on another PCIe switch, even if
        no GPU is there to use them.
        """
        share = self.host.nics // max(len(self._gpus), 1)
        counts = []
        for gpu in range(len(self._gpus)):
            first = self.host.nic_of(gpu)
            switches = [self._switch[f"nic{nic}"] for nic in range(first, first + max(share, 1))]
            counts.append(switches.count(switches[0]))
        nearest = min(counts, default=1)
        return min(nearest, self._transport.nics_per_gpu or nearest)

    def within(self, source: str, target: str) -> list[int] | None:
        """None if the transport goes through the NIC."""
        if source == target and source != "memory":
            return []
        if self.host.has_nvswitch and {source, target} <= {*self._gpus, "nvswitch"}:
            return self._links_of([source, self._port(source), "nvswitch", self._port(target), target])
        if source in self._gpus and target in self._gpus and self._is_direct(source, target):
            return self._links_of(self._walk(source, target))
        two_processes = source == target or (source in self._gpus and target in self._gpus)
        if two_processes and not self._transport.shared_memory:
            return None
        return self._links_of(self._walk(source, "memory", target))

    def to_nic(self, device: str, nic: str, outward: bool) -> list[int]:
        by_tcp = self._transport.transport == "tcp"
        beside = [gpu for gpu in self._gpus if device in self._gpus and not by_tcp and self._is_direct(gpu, nic)]
        if device in beside:
            way = self._walk(device, nic)
        elif beside and self.host.has_nvswitch:  # Over NVLink to a GPU that reaches the NIC.
            relay = min(beside, key=lambda gpu: f"nic{self.host.nic_of(self._gpus.index(gpu))}" != nic)
            way = [device, self._port(device), "nvswitch", *self._walk(self._port(relay), nic)]
        else:
            way = self._walk(device, "memory", nic)
        kernel = ["memory", "tcp"] * by_tcp
        return [link for part in (way, kernel) for link in self._links_of(part if outward else part[::-1])]

    def _is_direct(self, gpu: str, other: str) -> bool:
        return self._transport.gpudirect and self._switch[gpu] == self._switch.get(other) != "cpu"

    def _port(self, vertex: str) -> str:
        return f"port{vertex[3:]}" if self.host.gpu_bandwidth and vertex.startswith("gpu") else vertex

    def _add(self, a: str, b: str, bandwidth: Fraction | None, in_tree: bool = True) -> None:
        if in_tree:
            self._tree.add_edge(a, b)
        for ends in ((a, b), (b, a)) if bandwidth else ():
            self._numbers[ends] = len(self.links)
            self.links.append((*ends, float(bandwidth or 0)))

    def _walk(self, *stops: str) -> list[str]:
        return [vertex for a, b in pairwise(stops) for vertex in nx.shortest_path(self._tree, a, b)]

    def _links_of(self, way: list[str]) -> list[int]:
        return [self._numbers[step] for step in pairwise(way) if step in self._numbers]
