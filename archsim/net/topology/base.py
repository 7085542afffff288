"""Topologies. Each makes a networkx graph whose nodes 0, 1, ... are the endpoints; the rest are switches."""

from __future__ import annotations

import itertools
import numbers
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import networkx as nx

from archsim.config.param import Declare, Param
from archsim.config.parameter import ValueType
from archsim.config.simobject import SimObject
from archsim.config.units import show_bandwidth, show_time
from archsim.core.errors import excerpt
from archsim.io.notices import notify

MAX_NAMED = 5
QUANTITIES = {"bandwidth": Param.Bandwidth("Of an edge"), "latency": Param.Latency("Of an edge")}


class Topology(SimObject):
    """The shape of a network. Where one is expected, a networkx graph will do."""

    abstract = True
    parameter_only = True

    def build(self, endpoints: int) -> nx.Graph[Any]:
        """Every edge has a `bandwidth` and a `latency`, which hold in each direction."""
        raise NotImplementedError

    def build_with_storage(self, hosts: int, bandwidth: Fraction) -> nx.Graph[Any]:
        """A front end, whose last endpoint is the storage, and has this bandwidth over all its links."""
        graph = self.build(hosts + 1)
        for _, _, edge in graph.edges(hosts, data=True) if hosts in graph else ():
            edge["bandwidth"] = bandwidth / len(graph[hosts])
        return graph

    def rail_count(self) -> int:
        """Endpoints that are equal modulo this are nearest to each other."""
        return 1

    def plane_count(self) -> int:
        """Only endpoints that are equal modulo this are connected."""
        return 1

    def reducing_switch(self) -> str | None:
        """The switch that can sum what all endpoints send it, if there is one."""
        return None

    @classmethod
    def coerce(cls, value: object) -> object:
        return GraphTopology(graph=value) if isinstance(value, nx.Graph) else value


class DirectLinks(Topology):
    """Endpoints that are linked to each other, as the switches of a GroupedTopology are."""

    link_bandwidth = Param.Bandwidth("2.5GB/s", "Bandwidth between two switches")
    link_latency = Param.Latency("500ns", "Latency between two switches")
    switch_links = Param.Int(None, "Most links from a switch to others; none for a link to each", minimum=2)

    def build(self, endpoints: int) -> nx.Graph[Any]:
        graph: nx.Graph[Any] = nx.empty_graph(endpoints)
        graph.add_edges_from(self._switch_pairs(endpoints), bandwidth=self.link_bandwidth, latency=self.link_latency)
        return graph

    def _switch_pairs(self, switches: int) -> Iterator[tuple[int, int]]:
        """All pairs if the links suffice. Otherwise a ring with chords, spaced to keep paths short."""
        if self.switch_links is None or switches - 1 <= self.switch_links:
            yield from itertools.combinations(range(switches), 2)
            return
        chords, stride = self.switch_links // 2, 0
        for chord in range(chords):
            longest = (switches - 1) // 2 - (chords - 1 - chord)
            stride = min(max(stride + 1, round(switches ** (chord / chords))), longest)
            yield from ((a, (a + stride) % switches) for a in range(switches))
        if self.switch_links % 2 and switches % 2 == 0:
            yield from ((a, a + switches // 2) for a in range(switches // 2))


class Crossbar(Topology):
    """One switch. The last endpoint is a NIC, whose port is as wide as all the others together."""

    port_bandwidth = Param.Bandwidth("1.2GB/s", "Bandwidth between an endpoint and its switch")
    port_latency = Param.Latency("100ns", "Latency between an endpoint and its switch")

    def build(self, endpoints: int) -> nx.Graph[Any]:
        graph: nx.Graph[Any] = nx.Graph()
        for endpoint in range(endpoints):
            width = max(endpoint, 1) if endpoint == endpoints - 1 else 1
            graph.add_edge(endpoint, "switch0", bandwidth=self.port_bandwidth * width, latency=self.port_latency)
        return graph


class GroupedTopology(DirectLinks):
    """Endpoints in groups around a switch (a node's crossbar, or a chassis), and links between the switches."""

    group_size = Param.Int(8, "Endpoints on one switch", minimum=1)
    port_bandwidth = Crossbar.port_bandwidth
    port_latency = Crossbar.port_latency
    endpoints_are_nodes = Param.Bool(False, "Whether a task graph's host is an endpoint, and not a whole group")

    def build(self, endpoints: int) -> nx.Graph[Any]:
        graph: nx.Graph[Any] = nx.Graph()
        for endpoint in range(endpoints):
            switch = f"switch{endpoint // self.group_size}"
            graph.add_edge(endpoint, switch, bandwidth=self.port_bandwidth, latency=self.port_latency)
        for a, b in self._switch_pairs(-(-endpoints // self.group_size)):
            graph.add_edge(f"switch{a}", f"switch{b}", bandwidth=self.link_bandwidth, latency=self.link_latency)
        return graph


def _parse_edge(edge: object) -> tuple[Any, Any, dict[str, Any]]:
    if not isinstance(edge, (list, tuple)) or not 2 <= len(edge) <= 4:
        raise ValueError("an edge is [node, node], and then its bandwidth and its latency, if it has its own")
    a, b = (int(end) if isinstance(end, str) and re.fullmatch(r"[0-9]{1,9}", end) else end for end in edge[:2])
    given = {key: value for key, value in zip(QUANTITIES, edge[2:], strict=False) if value != ""}
    for key, value in given.items():
        try:
            QUANTITIES[key].parse(value)
        except ValueError as error:
            raise ValueError(f"the edge {a}-{b} has the {key} {excerpt(value)}: {error}") from None
    return a, b, given


def _parse_graph(value: object) -> nx.Graph[Any]:
    if isinstance(value, list):
        graph: nx.Graph[Any] = nx.Graph()
        for a, b, given in map(_parse_edge, value):
            if graph.has_edge(a, b):
                raise ValueError(f"the edge {a}-{b} is given twice; an edge holds in both directions")
            graph.add_edge(a, b, **given)
        return graph
    if not isinstance(value, nx.Graph) or value.is_directed() or value.is_multigraph():
        raise ValueError("expected a networkx.Graph, undirected and with one edge a pair, or a list of edges")
    return value


def _show_graph(graph: nx.Graph[Any]) -> list[list[Any]]:
    """An edge is [node, node, bandwidth, latency], and a quantity that it lacks is empty."""

    def quantity(value: object, show: Callable[[Fraction], str]) -> str:
        return show(value) if isinstance(value, Fraction) else str(value)

    return [
        [
            *(int(end) if isinstance(end, numbers.Integral) else str(end) for end in ends),
            quantity(edge.get("bandwidth", ""), show_bandwidth),
            quantity(edge.get("latency", ""), show_time),
        ]
        for *ends, edge in graph.edges(data=True)
    ]


def _edges(graph: nx.Graph[Any]) -> list[str]:
    return sorted("-".join(sorted(map(str, ends))) for ends in graph.edges)


class GraphTopology(Topology):
    """A graph of your own. An edge's `bandwidth` and `latency` attributes override the parameters."""

    graph = Declare(ValueType("GRAPH", _parse_graph, _show_graph, structure=_edges, row=_parse_edge))(
        "A networkx graph, or a list of [node, node, bandwidth, latency]"
    )
    bandwidth = Param.Bandwidth(None, "Bandwidth of the edges that give none")
    latency = Param.Latency(None, "Latency of the edges that give none")

    def build(self, endpoints: int) -> nx.Graph[Any]:
        graph = self.graph.copy()
        self._warn_of_dead_ends(graph, endpoints)
        for _, _, edge in graph.edges(data=True):
            edge.setdefault("bandwidth", self.bandwidth)
            edge.setdefault("latency", self.latency)
        return graph

    def _warn_of_dead_ends(self, graph: nx.Graph[Any], endpoints: int) -> None:
        """A switch with one neighbour carries nothing. It is most often a misspelt name, whose edge is then lost."""
        dead_ends = [node for node in graph if node not in range(endpoints) and len(set(graph[node]) - {node}) < 2]
        if dead_ends and endpoints > 1:
            names = ", ".join(excerpt(str(node)) for node in dead_ends[:MAX_NAMED])
            more = f" and {len(dead_ends) - MAX_NAMED} more" if len(dead_ends) > MAX_NAMED else ""
            notify(
                f"{self}.graph has nodes that lead nowhere, so their edges carry nothing: {names}{more}; "
                f"the endpoints are 0 to {endpoints - 1}, and any other node is a switch"
            )
