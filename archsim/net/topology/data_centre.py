"""The shapes of data centres' networks: a star, a fat tree, a torus and a dragonfly."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from fractions import Fraction

import networkx as nx

from archsim.config.param import Param, VectorParam
from archsim.core.errors import ConfigError
from archsim.net.topology.base import Topology
from archsim.net.topology.edges import Graph, Node

MAX_DRAGONFLY_GROUPS = 512  # The links between the groups grow with the square of this.


class UniformTopology(Topology):
    """A topology whose links are alike, unless it says otherwise."""

    abstract = True

    bandwidth = Param.Bandwidth("100Gb/s", "Bandwidth of a link, in each direction")
    latency = Param.Latency("1us", "Latency of a link")

    def _connect(
        self, graph: Graph, pairs: Iterable[tuple[Node, Node]], width: Fraction | int = 1, **attributes: int
    ) -> None:
        """Adds an edge for each pair of nodes, with the bandwidth of `width` links side by side."""
        graph.add_edges_from(pairs, bandwidth=self.bandwidth * width, latency=self.latency, **attributes)


class Star(UniformTopology):
    """One ideal switch."""

    def build(self, endpoints: int) -> Graph:
        graph: Graph = nx.Graph()
        self._connect(graph, ((endpoint, "switch") for endpoint in range(endpoints)))
        return graph

    def reducing_switch(self) -> str:
        return "switch"


class FatTree(UniformTopology):
    """Leaves under spines. With more leaves than a spine has ports, they form pods, and cores join the pods' spines."""

    leaf_size = Param.Int(16, "Endpoints per leaf, which is half of a switch's ports", minimum=2, maximum=256)
    taper = Param.Float(
        1, "Ratio of a leaf's bandwidth to its endpoints to its bandwidth to the spines", minimum=1, maximum=1000
    )
    rails = Param.Int(
        1, "Number of rails; NIC n of every host is on the leaves of rail n modulo rails", minimum=1, maximum=64
    )
    planes = Param.Bool(False, "Whether each rail is a network of its own, which no spine joins to the others")
    routing = Param.Choice(["ecmp", "spray"])(
        "ecmp", "Whether a pair of NICs takes one path, by a seeded hash, or all paths evenly"
    )

    def rail_count(self) -> int:
        return self.rails

    def plane_count(self) -> int:
        return self.rails if self.planes else 1

    def build(self, endpoints: int) -> Graph:
        graph: Graph = nx.Graph()
        leaf_of_endpoint = [f"leaf{self._leaf_of(endpoint)}" for endpoint in range(endpoints)]
        self._connect(graph, enumerate(leaf_of_endpoint))
        leaves = [f"leaf{number}" for number in range(len(set(leaf_of_endpoint)))]
        planes = self.plane_count()
        if len(leaves) > planes:  # A plane of one leaf needs no spine.
            for plane in range(planes):
                prefix = f"plane{plane}_" if planes > 1 else ""
                self._add_spines(graph, leaves[plane::planes], prefix)
        return graph

    def build_with_storage(self, hosts: int, bandwidth: Fraction) -> Graph:
        """Returns the graph of a front-end network, with the shared storage linked to each of the topmost switches."""
        graph = self.build(hosts)
        storage = hosts
        for level in ("core", "spine", "leaf"):
            if topmost := [node for node in graph if level in str(node)]:
                break
        links = ((storage, switch) for switch in topmost)
        graph.add_edges_from(links, bandwidth=bandwidth / len(topmost), latency=self.latency)
        return graph

    def _leaf_of(self, endpoint: int) -> int:
        """Returns the number of an endpoint's leaf. Leaf n is on rail n modulo `rails`, as endpoint n is."""
        position_on_rail, rail = divmod(endpoint, self.rails)
        return position_on_rail // self.leaf_size * self.rails + rail

    def _add_spines(self, graph: Graph, leaves: list[str], prefix: str) -> None:
        """Adds the spines above one plane's leaves, and cores above those if needed. `prefix` begins their names.

        Each leaf is linked to every spine of its pod. The kth spines of all pods are linked to the kth set of cores.
        """
        uplinks = self.leaf_size / Fraction(self.taper)  # A leaf's bandwidth to the spines, in links.
        if self.routing == "ecmp":
            spines_per_pod = math.ceil(uplinks)
            cores_per_spine = self.leaf_size
        else:  # Spraying loads parallel links equally at every moment, so they act as one link of their total width.
            spines_per_pod = 1
            cores_per_spine = 1
        leaf_to_spine = uplinks / spines_per_pod
        spine_to_core = uplinks * self.leaf_size / (spines_per_pod * cores_per_spine)

        ports_per_switch = 2 * self.leaf_size
        pods = [leaves] if len(leaves) <= ports_per_switch else _batches(leaves, self.leaf_size)
        for pod, leaves_of_pod in enumerate(pods):
            for position in range(spines_per_pod):
                spine = f"{prefix}spine{pod * spines_per_pod + position}"
                self._connect(graph, ((leaf, spine) for leaf in leaves_of_pod), leaf_to_spine)
                if len(pods) > 1:
                    cores = range(position * cores_per_spine, (position + 1) * cores_per_spine)
                    self._connect(graph, ((spine, f"{prefix}core{core}") for core in cores), spine_to_core)


class Torus(UniformTopology):
    """Endpoints in a grid that wraps around. Each has a link to each neighbour, and forwards for the others."""

    dimensions = VectorParam.Int(
        None, "Length of each side of the torus; if not given, the nearest to a cube", minimum=1
    )

    def build(self, endpoints: int) -> Graph:
        sides = self.dimensions or _nearest_cube(endpoints)
        if math.prod(sides) != endpoints:
            raise ConfigError(f"{self}.dimensions make {math.prod(sides):,} places, and there are {endpoints:,} NICs")
        graph: Graph = nx.empty_graph(endpoints)
        stride = 1  # Between the numbers of two neighbours along this side.
        for side in sides:
            if side > 1:
                pairs = ((endpoint, _next_along_side(endpoint, side, stride)) for endpoint in range(endpoints))
                width = 2 if side == 2 else 1  # On a side of 2, the link and its wrap-around are parallel.
                self._connect(graph, pairs, width, _dimension=stride)
            stride *= side
        return graph


def _next_along_side(endpoint: int, side: int, stride: int) -> int:
    """Returns an endpoint's next neighbour in one dimension of a torus. The last one's neighbour is the first."""
    coordinate = endpoint // stride % side
    next_coordinate = (coordinate + 1) % side
    return endpoint + (next_coordinate - coordinate) * stride


def _nearest_cube(count: int) -> tuple[int, ...]:
    """Returns three sides whose product is `count`, and whose sum is least, longest first: 12 gives (3, 2, 2)."""
    divisors = [number for number in range(1, math.isqrt(count) + 1) if count % number == 0]
    shapes = [(count // (y * z), y, z) for z in divisors for y in divisors if count % (y * z) == 0]
    return min(((x, y, z) for x, y, z in shapes if x >= y >= z), key=sum)


class Dragonfly(UniformTopology):
    """Groups of routers. Any two routers of a group have a link, and so have any two groups. Routes are minimal."""

    router_size = Param.Int(4, "Endpoints per router", minimum=1, maximum=256)
    group_size = Param.Int(8, "Routers per group", minimum=1, maximum=256)
    global_bandwidth = Param.Bandwidth(
        None, "Bandwidth between two groups; if not given, the bandwidth of the other links"
    )

    def build(self, endpoints: int) -> Graph:
        routers = [f"router{number}" for number in range(math.ceil(endpoints / self.router_size))]
        groups = _batches(routers, self.group_size)
        if len(groups) > MAX_DRAGONFLY_GROUPS:
            raise ConfigError(
                f"{self} would have {len(groups):,} groups, and has at most {MAX_DRAGONFLY_GROUPS}; make them larger"
            )
        graph: Graph = nx.Graph()
        self._connect(graph, ((endpoint, routers[endpoint // self.router_size]) for endpoint in range(endpoints)))
        for group in groups:
            self._connect(graph, itertools.combinations(group, 2))
        global_links = [
            (_gateway(groups, one, other), _gateway(groups, other, one))
            for one, other in itertools.combinations(range(len(groups)), 2)
        ]
        self._connect(graph, global_links, width=(self.global_bandwidth or self.bandwidth) / self.bandwidth)
        return graph


def _gateway(groups: list[list[str]], own: int, other: int) -> str:
    """Returns the router of a dragonfly's group that has the link to another group. The routers take those in turn."""
    position_among_others = other if other < own else other - 1
    routers = groups[own]
    return routers[position_among_others % len(routers)]


def _batches(switches: list[str], size: int) -> list[list[str]]:
    """Cuts a list into consecutive lists of `size`, of which the last may be shorter."""
    return [switches[start : start + size] for start in range(0, len(switches), size)]
