"""One graph of a cluster's links, between hosts and inside them, and where its devices are."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.devices import OF_A_GPU, SPAN, DeviceKind, device_name
from archsim.cluster.graph.tasks import BYTES_A_LINK
from archsim.cluster.hardware.host import MAX_NODES, Host
from archsim.cluster.hardware.host_topology import HostTopology
from archsim.cluster.hardware.transport import Transport
from archsim.config.units import brief_bytes
from archsim.core.arrays import Ints
from archsim.core.errors import ConfigError
from archsim.core.host import require_memory
from archsim.net.flow.network import FlowNetwork, Links
from archsim.net.topology.base import Topology
from archsim.net.topology.paths import shortest_paths
from archsim.net.topology.routes import wire

LINKS_A_NIC = 4  # Between hosts, as on a fat tree of two levels.
MAX_PORTS = 4 * MAX_NODES  # Of GPUs, and of NICs.


class Places(NamedTuple):
    """For some devices. What is in no host has the host -1."""

    kind: Ints
    host: Ints
    vertex: Ints  # A position in its HostTopology's `vertices`.
    nic: Ints  # A GPU's nearest, or -1.


class Fabric:
    """One network between hosts. Its links are numbered from `base`."""

    def __init__(self, topology: Topology, labels: Sequence[str], base: int, storage: Fraction | None = None) -> None:
        self.base = base
        graph = topology.build_with_storage(len(labels) - 1, storage) if storage else topology.build(len(labels))
        self.nodes, _, self.links = wire(graph, labels, topology.path(), topology.plane_count())
        self.sources = np.array([link.source for link in self.links], np.int64)
        self.targets = np.array([link.target for link in self.links], np.int64)
        self._dimensions = np.array([link.dimension for link in self.links], np.int64)
        self._first = np.searchsorted(self.sources, np.arange(len(self.nodes) + 1))

    def paths(self, sources: Ints, ends: Ints, seed: int) -> NDArray[Any]:
        """From a NIC to itself, a path goes to the nearest node and back."""
        if not self.links:
            return np.full((len(ends), 1), -1)
        turns = np.where(sources == ends, self.targets[self._first[sources]], sources)
        rows = shortest_paths(self._first, self.targets, turns, np.ascontiguousarray(ends), self._dimensions, seed)
        rows = np.column_stack([np.where(sources == ends, self._first[sources], -1), rows])
        return np.where(rows < 0, -1, rows + self.base)


def _capped(host: Host, parameter: str, what: str) -> str:
    return f"{host}.{parameter} caps {what} at {brief_bytes(float(getattr(host, parameter)))}/s"


class Layout:
    """What a workload may ask of its cluster: `gpus` and `cpu_nodes` are counts."""

    def __init__(self, hosts: Sequence[Host], network: FlowNetwork, transport: Transport) -> None:
        self.transport, self.topology = transport, network.topology
        self.host_topologies = [HostTopology(host, transport) for host in hosts]
        self.kinds = np.repeat(np.arange(len(hosts)), [host.nodes for host in hosts])  # Of each host.
        # Whether each host carries out its tasks itself, word by word, in place of taking a time for them.
        self.in_detail = np.array([host.in_detail for host in hosts])[self.kinds]
        self.nics, gpus = self.of_hosts("nics"), self.of_hosts("gpus_per_node")
        if max(self.nics.sum(), gpus.sum()) > MAX_PORTS:
            raise ConfigError(f"a cluster has at most {MAX_PORTS:,} GPUs, and as many NICs")
        inner_links = np.array([len(inside.links) for inside in self.host_topologies])[self.kinds].sum()
        links = int(inner_links + LINKS_A_NIC * self.nics.sum())
        require_memory(links * BYTES_A_LINK, f"a cluster of {len(self.kinds):,} hosts")
        self.own_nics = np.array([inside.own_nics for inside in self.host_topologies])[self.kinds]  # Of a GPU, by host.
        self.first_nic, self._first_gpu = np.cumsum(self.nics) - self.nics, np.cumsum(gpus) - gpus
        self.gpu_hosts, self.cpu_hosts = np.repeat(np.arange(len(gpus)), gpus), np.flatnonzero(gpus == 0)
        self.gpus, self.cpu_nodes = len(self.gpu_hosts), len(self.cpu_hosts)
        ranks = np.where(gpus > 0, np.cumsum(gpus > 0), np.cumsum(gpus == 0)) - 1
        self.names = [f"{'node' if own else 'cpu'}{n}" for own, n in zip(gpus.tolist(), ranks.tolist(), strict=True)]
        labels = [self._label(host, f"nic{n}") for host, count in enumerate(self.nics.tolist()) for n in range(count)]
        self.back = Fabric(self.topology, labels, 0)
        self.front: Fabric | None = None
        if network.front_end:
            self.front = Fabric(
                network.front_end,
                [*(f"{n}_front" for n in self.names), "storage"],
                len(self.back.links),
                network.storage_bandwidth,
            )
        self.links = self._all_links()

    @property
    def of_nodelets(self) -> NDArray[np.bool_]:
        """The name that `in_detail` has in scripts written for the first release."""
        in_detail: NDArray[np.bool_] = self.in_detail
        return in_detail

    def host(self, number: int) -> Host:
        return self.host_topologies[int(self.kinds[number])].host

    def of_hosts(self, parameter: str) -> NDArray[Any]:
        """A parameter's value on each host. A rate is a float, and infinite if it is none."""
        values = [getattr(inside.host, parameter) for inside in self.host_topologies]
        return np.array([v if isinstance(v, int) else float(v or np.inf) for v in values])[self.kinds]

    def host_bandwidth(self) -> NDArray[np.float64]:
        """What each host can send to the network, over all its NICs."""
        ports = np.bincount(self.back.sources, self.links.bandwidth[: len(self.back.links)], self.nics.sum())
        total: NDArray[np.float64] = np.add.reduceat(ports[: self.nics.sum()], self.first_nic).astype(float)
        by_tcp = self.transport.transport == "tcp"
        return np.minimum(np.where(total > 0, total, np.inf), float(self.transport.tcp_bandwidth) if by_tcp else np.inf)

    def gpu_peak_bandwidth(self) -> float:
        """The most that any GPU can send, or receive, over all of its links."""
        peaks = []
        for kind in np.unique(self.kinds[self.gpu_hosts]).tolist():
            host, network = self.host_topologies[kind].host, float(self.host_bandwidth()[self.kinds == kind].max())
            pcie = float(host.pcie_bandwidth or np.inf)
            if host.gpus_per_node == 1:
                links = min(pcie, network)
            else:
                links = pcie + float(host.nvlink_bandwidth) * host.has_nvswitch
            peaks.append(min(links, float(host.gpu_rate or np.inf)))
        return max(peaks)

    def capped_links(self) -> list[str]:
        """A sentence for each bandwidth that has no effect, because a slower link always stands before it."""
        found = []
        for kind, inside in enumerate(self.host_topologies):
            host, numbers = inside.host, np.flatnonzero(self.kinds == kind)
            nic = self.host_bandwidth()[numbers].max() / host.nics
            if host.pcie_bandwidth and host.pcie_bandwidth < nic < np.inf:
                found.append(_capped(host, "pcie_bandwidth", f"a NIC's {brief_bytes(nic)}/s"))
            if (
                host.has_nvswitch
                and isinstance(host.gpu_bandwidth, Fraction)
                and host.gpu_bandwidth < host.nvlink_bandwidth
            ):
                found.append(_capped(host, "gpu_bandwidth", f"NVLink's {brief_bytes(float(host.nvlink_bandwidth))}/s"))
        return found

    def has_one_link_a_nic(self) -> bool:
        return bool((self.back.sources < self.nics.sum()).sum() == self.nics.sum())

    def lacks(self, devices: Ints) -> tuple[int, str] | None:
        """The position of the first device that this cluster does not have, and why."""
        kind, number = np.divmod(devices, SPAN)
        of_gpu = np.isin(kind, OF_A_GPU)
        hosts = np.append(self.gpu_hosts, 0)[np.minimum(number, self.gpus)]
        for missing, cause in (
            (of_gpu & (number >= self.gpus), f"it has {self.gpus:,} GPUs"),
            ((kind == DeviceKind.CPU_NODE) & (number >= self.cpu_nodes), f"it has {self.cpu_nodes:,} CPU nodes"),
            ((kind == DeviceKind.DISK) & (self.of_hosts("disks")[hosts] == 0), "that host has no disk"),
            ((kind == DeviceKind.STORAGE) & (self.front is None), "its network has no front end"),
        ):
            if missing.any():
                first = int(np.flatnonzero(missing)[devices[missing].argmax()])
                return first, f"the cluster has no {device_name(devices[first])}: {cause}"
        return None

    def locate(self, devices: Any) -> Places:
        kind, number = np.divmod(np.asarray(devices, np.int64), SPAN)
        host = np.full(kind.shape, -1)
        for own, table in ((np.isin(kind, OF_A_GPU), self.gpu_hosts), (kind == DeviceKind.CPU_NODE, self.cpu_hosts)):
            host[own] = table[number[own]]
        gpus, local = self.of_hosts("gpus_per_node")[host], number - self._first_gpu[host]
        beyond = gpus + self.nics[host] + (kind == DeviceKind.DISK) + 2 * (kind == DeviceKind.NVSWITCH)
        nic = np.where(kind == DeviceKind.GPU, local * self.nics[host] // np.maximum(gpus, 1), -1)
        return Places(kind, host, np.where(kind == DeviceKind.GPU, local, beyond), nic)

    def _label(self, host: int, vertex: str) -> str:
        return self.names[host] if vertex == "nic0" and self.nics[host] == 1 else f"{self.names[host]}_{vertex}"

    def _all_links(self) -> Links:
        outer = [*self.back.links, *(self.front.links if self.front else ())]
        names = [link.name for link in self.back.links] + [
            f"front_{link.name}" for link in outer[len(self.back.links) :]
        ]
        bandwidth = np.array([float(link.bandwidth) for link in outer])
        ports = np.repeat(self.of_hosts("nic_bandwidth"), self.nics)
        own = np.pad(ports, (0, len(self.back.nodes) - len(ports)), constant_values=np.inf)
        given, ends = bandwidth[: len(self.back.links)], (self.back.sources, self.back.targets)
        # A link runs at the rate of its slower end, and a switch's port matches whatever is plugged in.
        rates = [np.where(np.isfinite(own[end]) | (end >= len(ports)), own[end], given) for end in ends]
        given[:] = np.where(np.isfinite(np.minimum(*rates)), np.minimum(*rates), given)
        counts = np.array([len(inside.links) for inside in self.host_topologies])[self.kinds]
        self.first_link = len(outer) + np.cumsum(counts) - counts  # Of each host's inside.
        inner = [
            (host, *link) for host, kind in enumerate(self.kinds.tolist()) for link in self.host_topologies[kind].links
        ]
        return Links(
            [*names, *(f"{self._label(host, a)}-{self._label(host, b)}" for host, a, b, _ in inner)],
            np.concatenate(
                [
                    bandwidth * np.where(np.arange(len(outer)) < len(given), self.transport.link_efficiency, 1),
                    [link[3] for link in inner],
                ]
            ),
            np.concatenate([[float(link.latency) for link in outer], np.zeros(len(inner))]),
            np.arange(len(outer) + len(inner)) >= len(outer),
        )
