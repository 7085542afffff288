"""What an algorithm may know of a collective's group. Groups that look alike share a plan."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.devices import DeviceKind
from archsim.cluster.hardware.layout import Layout
from archsim.cluster.hardware.routing import speeds
from archsim.core.arrays import Ints


class Communicator(NamedTuple):
    homes: tuple[int, ...]  # Each rank's host, numbered as they first appear.
    nics: tuple[
        int, ...
    ]  # Each rank's nearest NIC, numbered from 0 among those that the communicator uses in its host.
    hosts: int
    even: bool  # Whether each has equally many.
    rails: int  # NICs that the communicator uses in the host where it uses fewest. As in NCCL, that host sets the pace.
    has_nvswitch: bool
    has_reducing_switch: bool
    inside_bandwidth: float
    network_bandwidth: float  # Of a rail.
    network_latency: float

    @property
    def size(self) -> int:
        return len(self.homes)

    @property
    def members_by_host(self) -> list[Ints]:
        """The ranks of each host. Those that share a NIC stand together."""
        order = np.lexsort((self.nics, self.homes))
        return np.split(order, np.cumsum(np.bincount(self.homes))[:-1])

    def first_on_each_nic(self, members: Ints) -> list[int]:
        """The positions, among one host's members, at which the next NIC's ranks begin."""
        nics = [self.nics[rank] for rank in members.tolist()]
        return [nics.index(nic) for nic in dict.fromkeys(nics)]

    @property
    def grid(self) -> Ints:
        """The ranks, a row a host. Where hosts have unlike numbers of them, each rank is a row."""
        return np.argsort(self.homes, kind="stable").reshape(self.hosts if self.even else self.size, -1)


def communicator_of(layout: Layout, group: tuple[int, ...]) -> Communicator:
    places = layout.locate(group)
    numbers: dict[int, int] = {}
    homes = np.array([numbers.setdefault(host, len(numbers)) for host in places.host.tolist()])
    even = len(set(np.bincount(homes).tolist())) == 1
    nics_by_host: list[dict[int, int]] = [{} for _ in numbers]
    nics = [
        nics_by_host[home].setdefault(nic, len(nics_by_host[home]))
        for home, nic in zip(homes.tolist(), (places.nic * (len(numbers) > 1)).tolist(), strict=True)
    ]
    fullest = np.flatnonzero(homes == np.bincount(homes).argmax())
    within_a_host = group[fullest[0]], group[fullest[-1]]
    between_hosts = group[0], group[int(homes.argmax())]
    bandwidth, latency = speeds(layout, *zip(within_a_host, between_hosts, strict=True))
    return Communicator(
        tuple(homes.tolist()),
        tuple(nics),
        len(numbers),
        even,
        min(map(len, nics_by_host)),
        bool((places.kind == DeviceKind.GPU).all() and layout.of_hosts("has_nvswitch")[places.host].all()),
        layout.topology.reducing_switch() is not None,
        float(bandwidth[0]) if len(fullest) > 1 else np.inf,
        float(bandwidth[1]),
        float(latency[1]),
    )
