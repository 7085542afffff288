"""The links that transfers take. Only the pairs in use are routed, many at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archsim.cluster.graph.devices import DeviceKind
from archsim.cluster.hardware.host_topology import HostTopology
from archsim.cluster.hardware.layout import Layout, Places
from archsim.core.arrays import Ints

_LOOPS_BACK = -2


class Paths(NamedTuple):
    """Path n is hops[offsets[n]:offsets[n + 1]]."""

    offsets: Ints
    hops: NDArray[Any]
    latency: NDArray[np.float64]
    remote: NDArray[np.bool_]  # Whether it passes a NIC.

    def bandwidth(self, layout: Layout) -> NDArray[np.float64]:
        """The bandwidth of each path's slowest link. It is infinite for a path that has no link."""
        slowest = np.full(len(self.latency), np.inf)
        path_of_hop = np.repeat(np.arange(len(slowest)), np.diff(self.offsets))
        np.minimum.at(slowest, path_of_hop, layout.links.bandwidth[self.hops])
        return slowest


def route(layout: Layout, sources: Any, targets: Any, stripes: Any = 0, seed: int = 0) -> Paths:
    """Stripe k of a transfer takes the NICs k places after its own."""
    source, target = layout.locate(sources), layout.locate(targets)
    local = (source.host == target.host) & (source.host >= 0)
    inner = _inside(layout, local, source.host, source.vertex, target.vertex, _within)
    remote = (~local & ((source.host >= 0) | (target.host >= 0))) | (inner[:, 0] == _LOOPS_BACK)
    stored = (source.kind == DeviceKind.STORAGE) | (target.kind == DeviceKind.STORAGE)
    gpus, parts, ends = layout.of_hosts("gpus_per_node"), [inner], []
    for own, nic, way in zip(
        (source, target), _nics(layout, source, target, stripes), (_outward, _inward), strict=True
    ):
        door = gpus[own.host] + np.where(stored, layout.nics[own.host] + 3, nic)
        parts.append(_inside(layout, remote & (own.host >= 0), own.host, own.vertex, door, way))
        end = np.where(stored, np.where(own.host < 0, len(layout.kinds), own.host), layout.first_nic[own.host] + nic)
        if (switches := own.kind == DeviceKind.SWITCH).any():
            end[switches] = layout.back.nodes.index(layout.topology.reducing_switch())
        ends.append(end)
    for fabric, crossing in ((layout.back, remote & ~stored), (layout.front, remote & stored)):
        if fabric and crossing.any():
            rows = fabric.paths(ends[0][crossing], ends[1][crossing], seed)
            parts.insert(2, np.full((len(remote), rows.shape[1]), -1, np.int32))
            parts[2][crossing] = rows
    padded = np.hstack(parts)
    hops, lengths = padded[padded >= 0], (padded >= 0).sum(axis=1)
    latency = np.bincount(np.repeat(np.arange(len(lengths)), lengths), layout.links.latency[hops], len(lengths))
    return Paths(np.append(0, np.cumsum(lengths)), hops, latency.astype(float), remote)


def speeds(layout: Layout, sources: Any, targets: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The bandwidth and the latency of each transfer, if it were alone."""
    paths = route(layout, sources, targets)
    return paths.bandwidth(layout), paths.latency


def _nics(layout: Layout, source: Places, target: Places, stripes: Any) -> tuple[Ints, Ints]:
    """A GPU uses its nearest NIC, and a CPU that of the other end. On rails, the sender moves to the receiver's."""
    receiving = np.where(target.nic >= 0, target.nic, np.where(source.nic >= 0, source.nic, source.host + target.host))
    relays = layout.of_hosts("has_nvswitch")[source.host] & (layout.topology.rail_count() > 1)
    follows = (source.nic < 0) | relays | (layout.topology.plane_count() > 1)
    sending = np.where(follows, receiving, source.nic)
    return (sending + stripes) % layout.nics[source.host], (receiving + stripes) % layout.nics[target.host]


def _within(inside: HostTopology, a: str, b: str) -> list[int]:
    links = inside.within(a, b)
    return [_LOOPS_BACK] if links is None else links


def _outward(inside: HostTopology, device: str, nic: str) -> list[int]:
    return inside.to_nic(device, nic, outward=True)


def _inward(inside: HostTopology, device: str, nic: str) -> list[int]:
    return inside.to_nic(device, nic, outward=False)


def _inside(
    layout: Layout, wanted: Any, hosts: Ints, a: Ints, b: Ints, way: Callable[[HostTopology, str, str], list[int]]
) -> NDArray[np.int32]:
    """A row of links for each pair, padded with -1. Hosts of a kind share the search."""
    hosts = hosts[wanted]
    keys, inverse = np.unique(layout.kinds[hosts] << 20 | a[wanted] << 10 | b[wanted], return_inverse=True)
    found = []
    for key in keys.tolist():
        inside = layout.host_topologies[key >> 20]
        found.append(way(inside, inside.vertices[key >> 10 & 1023], inside.vertices[key & 1023]))
    width = max([1, *map(len, found)])
    table = np.array([links + [-1] * (width - len(links)) for links in found], np.int32).reshape(-1, width)[inverse]
    rows = np.full((len(wanted), width), -1, np.int32)
    rows[wanted] = np.where(table < 0, table, table + layout.first_link[hosts, None])
    return rows
