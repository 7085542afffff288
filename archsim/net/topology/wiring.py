"""Checks a topology's graph, numbers its nodes as vertices, and lists its directed links."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import networkx as nx

from archsim.core.errors import ConfigError, excerpt
from archsim.net.topology.edges import Graph, Node, parse_quantity


class Link(NamedTuple):
    """One direction of an edge, from one vertex to another."""

    source: int
    target: int
    bandwidth: Fraction  # Bytes per second.
    latency: Fraction  # Seconds.
    name: str  # For statistics, such as "node0-leaf0".
    dimension: int = 0  # On a torus, flows take the links with the lower values first.


class Wiring(NamedTuple):
    """A graph with numbered vertices, of which the endpoints come first."""

    nodes: list[Node]  # The graph's node for each vertex.
    links: list[Link]  # Sorted by source, and then by target.


def wire(graph: Graph, labels: Sequence[str], owner: str, planes: int = 1) -> Wiring:
    """Checks a graph, and returns its vertices and links.

    `labels` has each endpoint's name in statistics, and `owner` begins the messages of errors. Every node must be
    connected to one of the first `planes` endpoints.
    """
    _check_shape(graph, labels, owner, planes)
    endpoints = range(len(labels))
    switches = sorted(set(graph) - set(endpoints), key=_natural_order)
    nodes: list[Node] = [*endpoints, *switches]
    vertex_of = {node: vertex for vertex, node in enumerate(nodes)}
    names = [*labels, *map(_name_in_statistics, switches)]
    if len(set(names)) < len(names) or not all(names):
        raise ConfigError(f"{owner}: statistics name nodes by their letters and digits, so those must differ")

    # Parsing is slow, and most edges share the same two objects, so this remembers the results by their identities.
    parsed: dict[tuple[int, int], tuple[Fraction, Fraction]] = {}
    links = []
    for source, node in enumerate(nodes):
        edge_to = {vertex_of[neighbour]: edge for neighbour, edge in graph[node].items()}
        for target in sorted(edge_to):
            edge = edge_to[target]
            key = id(edge.get("bandwidth")), id(edge.get("latency"))
            if key not in parsed:
                ends = node, nodes[target]
                parsed[key] = _quantity(edge, "bandwidth", ends, owner), _quantity(edge, "latency", ends, owner)
            bandwidth, latency = parsed[key]
            name = f"{names[source]}-{names[target]}"
            links.append(Link(source, target, bandwidth, latency, name, edge.get("_dimension", 0)))
    return Wiring(nodes, links)


def _natural_order(node: Node) -> tuple[int, str]:
    """Returns a sort key that puts leaf2 before leaf10."""
    return len(str(node)), str(node)


def _name_in_statistics(node: Node) -> str:
    """Returns a node's letters and digits, with an underscore for whatever lies between: (0, 1) becomes 0_1."""
    return re.sub(r"\W+", "_", str(node), flags=re.ASCII).strip("_")


def _check_shape(graph: Graph, labels: Sequence[str], owner: str, planes: int) -> None:
    """Refuses a graph that lacks an endpoint, is not connected, or has an edge from a node to itself."""
    endpoints = range(len(labels))

    def describe(node: Node) -> str:
        if isinstance(node, int) and node in endpoints and labels[node] != str(node):
            return f"{node} ({labels[node]})"
        return excerpt(node)

    for endpoint in endpoints:
        if endpoint not in graph:
            raise ConfigError(
                f"{owner}: the graph has no node {describe(endpoint)}; the endpoints are 0 to {endpoints[-1]}"
            )
    reached: set[Node] = set()
    for first_of_plane in endpoints[:planes]:
        reached.update(nx.node_connected_component(graph, first_of_plane))
    for node in graph:
        if node not in reached:
            raise ConfigError(f"{owner}: the graph has no path from node {describe(0)} to node {describe(node)}")
        if graph.has_edge(node, node):
            raise ConfigError(f"{owner}: the graph has an edge from node {describe(node)} to itself")


def _quantity(edge: Mapping[str, object], name: str, ends: tuple[Node, Node], owner: str) -> Fraction:
    """Returns an edge's bandwidth or latency, and refuses the edge if that is missing or malformed."""
    one, other = ends
    if edge.get(name) is None:
        raise ConfigError(f"{owner}: the edge {one}-{other} has no {name}; give it one, or set the topology's {name}")
    try:
        return parse_quantity(name, edge[name], one, other)
    except ValueError as error:
        raise ConfigError(f"{owner}: {error}") from None
