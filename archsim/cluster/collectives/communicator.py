"""What an algorithm may know of a collective's group."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from archsim.cluster.graph.devices import DeviceKind
from archsim.cluster.hardware.gpus import GENERATIONS
from archsim.cluster.hardware.layout import Layout, Locations
from archsim.cluster.hardware.routing import speeds
from archsim.core.arrays import Ints


class Communicator(NamedTuple):
    """How a collective's ranks are spread over hosts and NICs, and how fast the links between the ranks are.

    It names no device. So groups that look alike have equal communicators, and can share one plan. As in NCCL, the
    hosts of one NVLink domain count as one host.
    """

    host_of_rank: tuple[int, ...]  # Hosts are numbered from 0, in the order in which the group first names them.
    nic_of_rank: tuple[int, ...]  # The nearest NIC, numbered from 0 among those that the group uses in that host.
    hosts: int
    is_balanced: bool  # Whether all hosts have equally many ranks.
    rails: int  # The NICs in use in the host that uses fewest. As in NCCL, that host sets the number of rings or trees.
    has_nvswitch: bool  # Whether every rank is a GPU on an NVSwitch, none of whose links is cut from the start.
    has_reducing_switch: bool  # Whether the network is one switch that can sum.
    generation: str  # That of the oldest GPU, or empty unless every rank is a GPU.
    inside_bandwidth: float  # Bytes per second between two ranks of one host.
    inside_latency: float  # Seconds between those.
    network_bandwidth: float  # Bytes per second between two hosts, on one rail.
    network_latency: float  # Seconds between two hosts.

    @property
    def size(self) -> int:
        """The number of ranks."""
        return len(self.host_of_rank)

    @property
    def ranks_per_host(self) -> int:
        """The mean number of ranks in a host, rounded down."""
        return self.size // self.hosts

    @property
    def ranks_by_host(self) -> list[Ints]:
        """An array of ranks for each host, in which the ranks that share a NIC stand together."""
        by_host_and_nic = np.lexsort((self.nic_of_rank, self.host_of_rank))
        ends_of_hosts = np.cumsum(np.bincount(self.host_of_rank))
        return np.split(by_host_and_nic, ends_of_hosts[:-1])

    def first_on_each_nic(self, ranks: Ints) -> Ints:
        """Returns the positions at which each NIC's ranks begin, in one host's entry of `ranks_by_host`.

        For example, four ranks on the NICs 0, 0, 0 and 1 give [0, 3].
        """
        nics = [self.nic_of_rank[rank] for rank in ranks.tolist()]
        return np.array([nics.index(nic) for nic in dict.fromkeys(nics)])

    @property
    def grid(self) -> Ints:
        """The ranks as a matrix with a row per host. If the hosts are not balanced, each rank is a row of its own."""
        rows = self.hosts if self.is_balanced else self.size
        return np.argsort(self.host_of_rank, kind="stable").reshape(rows, -1)


def communicator_of(layout: Layout, group: tuple[int, ...]) -> Communicator:
    """Returns the communicator of a group of devices on a cluster."""
    return communicators_of(layout, [group])[0]


def communicators_of(layout: Layout, groups: Sequence[tuple[int, ...]]) -> list[Communicator]:
    """Returns the communicator of each of many groups, in far less time than they would take one by one."""
    by_size: dict[int, list[tuple[int, ...]]] = {}
    for group in dict.fromkeys(groups):
        by_size.setdefault(len(group), []).append(group)
    found: dict[tuple[int, ...], Communicator] = {}
    for of_one_size in by_size.values():
        found.update(zip(of_one_size, _communicators_of_rows(layout, np.array(of_one_size)), strict=True))
    return [found[group] for group in groups]


def _communicators_of_rows(layout: Layout, groups: Ints) -> list[Communicator]:
    """Returns the communicator of each row of devices. Rows that lie alike in their hosts are examined only once."""
    locations = _by_nvlink_domain(layout, layout.locate(groups))
    of_hosts = locations.host - locations.host[:, :1], layout.kinds[locations.host], layout.lacks_nvlink[locations.host]
    placements = np.hstack([*of_hosts, locations.kind, locations.nic])
    first_row_of: dict[bytes, int] = {}
    like_rows = [first_row_of.setdefault(placement.tobytes(), row) for row, placement in enumerate(placements)]
    outlines = {row: _outline(layout, Locations(*(each[row] for each in locations))) for row in first_row_of.values()}

    samples = np.take_along_axis(groups, np.array([outlines[row].sampled_ranks for row in like_rows]), axis=1)
    bandwidths, latencies = speeds(layout, samples[:, 0::2].ravel(), samples[:, 1::2].ravel())
    speeds_by_row = np.hstack([bandwidths.reshape(-1, 2), latencies.reshape(-1, 2)])
    keys = list(zip(like_rows, *speeds_by_row.T.tolist(), strict=True))
    distinct = {key: outlines[key[0]].with_speeds(*key[1:]) for key in set(keys)}
    return [distinct[key] for key in keys]


def _by_nvlink_domain(layout: Layout, locations: Locations) -> Locations:
    """Returns the locations with each GPU in the first host of its NVLink domain, whose NICs are numbered through."""
    hosts = np.where(locations.kind == DeviceKind.GPU, layout.domains[locations.host], locations.host)
    return locations._replace(
        host=hosts, nic=locations.nic + layout.first_nic[locations.host] - layout.first_nic[hosts]
    )


class _Outline(NamedTuple):
    """A communicator whose speeds are not known yet, and the two pairs of ranks between which to take them."""

    communicator: Communicator
    sampled_ranks: list[int]  # A source and a target within the fullest host, and then from the first host to the last.

    def with_speeds(
        self, inside_bandwidth: float, network_bandwidth: float, inside_latency: float, network_latency: float
    ) -> Communicator:
        """Returns the whole communicator."""
        has_pair_in_a_host = self.communicator.size > self.communicator.hosts
        return self.communicator._replace(
            inside_bandwidth=inside_bandwidth if has_pair_in_a_host else np.inf,
            inside_latency=inside_latency,
            network_bandwidth=network_bandwidth,
            network_latency=network_latency,
        )


def _outline(layout: Layout, locations: Locations) -> _Outline:
    """Returns how the ranks at these locations are spread over hosts and NICs."""
    host_of_rank = _renumber(locations.host.tolist())
    ranks_in_host = np.bincount(host_of_rank)
    hosts = len(ranks_in_host)

    nic_of_rank = np.zeros(len(host_of_rank), np.int64)
    rails = 1  # A group within one host uses no NIC, and needs only one ring or tree.
    if hosts > 1:
        nics_in_use: list[dict[int, int]] = [{} for _ in range(hosts)]  # For each host, its NICs' new numbers.
        places = list(zip(host_of_rank.tolist(), locations.nic.tolist(), strict=True))
        ranks = list(range(len(places)))
        if layout.lacks_a_nic.any():  # The rings take each host's first NICs, so those that all hosts have come first.
            hosts_by_nic = Counter(nic for _, nic in set(places))
            ranks.sort(key=lambda rank: hosts_by_nic[places[rank][1]] < hosts)
        for rank in ranks:
            host, nic = places[rank]
            nic_of_rank[rank] = nics_in_use[host].setdefault(nic, len(nics_in_use[host]))
        rails = min(len(nics) for nics in nics_in_use)

    in_fullest_host = np.flatnonzero(host_of_rank == ranks_in_host.argmax()).tolist()
    in_last_host = int(host_of_rank.argmax())
    all_are_gpus = (locations.kind == DeviceKind.GPU).all()
    on_whole_nvswitch = layout.of_hosts("has_nvswitch") & ~layout.lacks_nvlink
    generations = {
        layout.host_topologies[kind].host.gpu.generation for kind in set(layout.kinds[locations.host].tolist())
    }
    communicator = Communicator(
        host_of_rank=tuple(host_of_rank.tolist()),
        nic_of_rank=tuple(nic_of_rank.tolist()),
        hosts=hosts,
        is_balanced=bool((ranks_in_host == ranks_in_host[0]).all()),
        rails=rails,
        has_nvswitch=bool(all_are_gpus and on_whole_nvswitch[locations.host].all()),
        has_reducing_switch=layout.topology.reducing_switch() is not None,
        generation=min(generations, key=GENERATIONS.index) if all_are_gpus else "",
        inside_bandwidth=np.nan,
        inside_latency=np.nan,
        network_bandwidth=np.nan,
        network_latency=np.nan,
    )
    return _Outline(communicator, sampled_ranks=[in_fullest_host[0], in_fullest_host[-1], 0, in_last_host])


def _renumber(values: Iterable[int]) -> Ints:
    """Numbers values from 0 in the order in which they first appear: [7, 7, 2, 7] gives [0, 0, 1, 0]."""
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])
