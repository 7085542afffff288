"""The shapes of data centres' networks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import networkx as nx

from archsim.config.param import Param, VectorParam
from archsim.core.errors import ConfigError
from archsim.net.topology.base import Topology


class UniformTopology(Topology):
    """A topology whose links are alike, unless it says otherwise."""

    abstract = True

    bandwidth = Param.Bandwidth("100Gb/s", "Bandwidth of a link, in each direction")
    latency = Param.Latency("1us", "Latency of a link")

    def _join(
        self, graph: nx.Graph[Any], pairs: Iterable[tuple[Any, Any]], scale: Fraction | int = 1, **more: int
    ) -> None:
        graph.add_edges_from(pairs, bandwidth=self.bandwidth * scale, latency=self.latency, **more)


class Star(UniformTopology):
    """One ideal switch."""

    def build(self, endpoints: int) -> nx.Graph[Any]:
        graph: nx.Graph[Any] = nx.Graph()
        self._join(graph, ((endpoint, "switch") for endpoint in range(endpoints)))
        return graph

    def reducing_switch(self) -> str:
        return "switch"


class FatTree(UniformTopology):
    """Leaves under spines, with a level of pods between them once there are more leaves than a spine has ports."""

    leaf_size = Param.Int(16, "Endpoints on a leaf: half of a switch's ports", minimum=2, maximum=256)
    taper = Param.Float(1, "A leaf's bandwidth to its endpoints, over that to the spines", minimum=1, maximum=1000)
    rails = Param.Int(1, "NIC n of every host is on the leaves of rail n modulo this", minimum=1, maximum=64)
    planes = Param.Bool(False, "Whether each rail is a network of its own, which no spine joins to the others")
    routing = Param.Choice(["ecmp", "spray"])(
        "ecmp", "Whether a pair of NICs takes one path, by a seeded hash, or all paths evenly"
    )

    def rail_count(self) -> int:
        return self.rails

    def plane_count(self) -> int:
        return self.rails if self.planes else 1

    def build(self, endpoints: int) -> nx.Graph[Any]:
        graph: nx.Graph[Any] = nx.Graph()
        homes = [f"leaf{e // self.rails // self.leaf_size * self.rails + e % self.rails}" for e in range(endpoints)]
        self._join(graph, enumerate(homes))
        leaves, planes = [f"leaf{n}" for n in range(len(set(homes)))], self.plane_count()
        for plane in range(planes):
            if len(leaves) > planes:
                self._add_spines(graph, leaves[plane::planes], f"plane{plane}_" * (planes > 1))
        return graph

    def build_with_storage(self, hosts: int, bandwidth: Fraction) -> nx.Graph[Any]:
        """It hangs on the topmost switches."""
        graph = self.build(hosts)
        levels = ([node for node in graph if level in str(node)] for level in ("core", "spine", "leaf"))
        top = next(filter(None, levels))
        graph.add_edges_from(((hosts, node) for node in top), bandwidth=bandwidth / len(top), latency=self.latency)
        return graph

    def _add_spines(self, graph: nx.Graph[Any], leaves: list[str], prefix: str) -> None:
        """Spraying loads parallel links equally at every moment, so they are one link, of their total bandwidth."""
        size, ecmp = self.leaf_size, self.routing == "ecmp"
        upward = size / Fraction(self.taper)  # In links.
        spines, cores = (math.ceil(upward), size) if ecmp else (1, 1)
        pods = [leaves] if len(leaves) <= 2 * size else [leaves[n : n + size] for n in range(0, len(leaves), size)]
        for (pod, own), spine in itertools.product(enumerate(pods), range(spines)):
            name = f"{prefix}spine{pod * spines + spine}"
            self._join(graph, ((leaf, name) for leaf in own), upward / spines)
            if len(pods) > 1:
                above = ((name, f"{prefix}core{spine * cores + core}") for core in range(cores))
                self._join(graph, above, upward * size / (spines * cores))


class Torus(UniformTopology):
    """Endpoints in a grid that wraps around. Each has a link to each neighbour, and forwards for the others."""

    dimensions = VectorParam.Int(None, "Length of each side; none for the nearest to a cube", minimum=1)

    def build(self, endpoints: int) -> nx.Graph[Any]:
        sides = self.dimensions or _nearest_cube(endpoints)
        if math.prod(sides) != endpoints:
            raise ConfigError(f"{self}.dimensions make {math.prod(sides):,} places, and there are {endpoints:,} NICs")
        graph: nx.Graph[Any] = nx.empty_graph(endpoints)
        stride = 1
        for side in (side for side in sides if side > 1):
            wraps = [e // stride % side == side - 1 for e in range(endpoints)]
            pairs = ((e, e + stride - stride * side * wraps[e]) for e in range(endpoints))
            # On a side of 2, the link and its wrap-around are parallel.
            self._join(graph, pairs, 2 if side == 2 else 1, _dimension=stride)
            stride *= side
        return graph


def _nearest_cube(count: int) -> tuple[int, ...]:
    divisors = [n for n in range(1, math.isqrt(count) + 1) if count % n == 0]
    shapes = [(count // (a * b), b, a) for a in divisors for b in divisors if count % (a * b) == 0]
    return min(shapes, key=lambda shape: (sum(shape), shape != tuple(sorted(shape, reverse=True))))


class Dragonfly(UniformTopology):
    """Groups of routers with a link between each two, and a link between each two groups. Routes are minimal."""

    router_size = Param.Int(4, "Endpoints on a router", minimum=1, maximum=256)
    group_size = Param.Int(8, "Routers in a group", minimum=1, maximum=256)
    global_bandwidth = Param.Bandwidth(None, "Bandwidth between two groups; none for that of the other links")

    def build(self, endpoints: int) -> nx.Graph[Any]:
        graph: nx.Graph[Any] = nx.Graph()
        self._join(graph, ((e, f"router{e // self.router_size}") for e in range(endpoints)))
        routers = [f"router{n}" for n in range(-(-endpoints // self.router_size))]
        groups = [routers[n : n + self.group_size] for n in range(0, len(routers), self.group_size)]
        if len(groups) > 512:
            raise ConfigError(f"{self} would have {len(groups):,} groups, and has at most 512; make them larger")
        self._join(graph, (pair for group in groups for pair in itertools.combinations(group, 2)))
        ends = (
            (groups[a][(b - 1) % len(groups[a])], groups[b][a % len(groups[b])])
            for a, b in itertools.combinations(range(len(groups)), 2)
        )
        self._join(graph, ends, (self.global_bandwidth or self.bandwidth) / self.bandwidth)
        return graph
