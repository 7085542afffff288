"""Checks a topology's graph and derives its directed links and next-hop table."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from archsim.core.errors import ConfigError, excerpt
from archsim.net.topology.base import QUANTITIES

MAX_ENDPOINTS = 1024
MAX_VERTICES = 4096
MAX_EDGES = 65_536


class Link(NamedTuple):
    """One direction of an edge. Vertices are numbered with the endpoints first."""

    source: int
    target: int
    bandwidth: Fraction
    latency: Fraction
    name: str
    dimension: int = 0  # Of a torus. Flows take the lower first.


@dataclass(frozen=True)
class Routes:
    endpoints: int
    links: list[Link]
    next_link: NDArray[np.uint32]  # By vertex and destination endpoint.


class Wiring(NamedTuple):
    nodes: list[Any]  # By vertex.
    names: list[str]
    links: list[Link]  # In the order of their sources.


def wire(graph: nx.Graph[Any], labels: Sequence[str], owner: str, planes: int = 1) -> Wiring:
    """Checks a graph whose endpoints have these names. Those that are equal modulo `planes` must be connected."""
    endpoints = range(len(labels))
    _check_shape(graph, labels, owner, planes)
    switches = sorted(set(graph) - set(endpoints), key=_natural_order)
    nodes = [*endpoints, *switches]
    number = {node: position for position, node in enumerate(nodes)}
    names = [*labels, *(re.sub(r"\W+", "_", str(node), flags=re.ASCII).strip("_") for node in switches)]
    if len(set(names)) < len(names) or not all(names):
        raise ConfigError(f"{owner}: statistics name nodes by their letters and digits, so those must differ")
    parsed: dict[tuple[int, int], tuple[Fraction, Fraction]] = {}  # By identity: most edges share their values.
    links = []
    for source, node in enumerate(nodes):
        for target, edge in sorted((number[neighbour], edge) for neighbour, edge in graph[node].items()):
            key = id(edge.get("bandwidth")), id(edge.get("latency"))
            if key not in parsed:
                parsed[key] = _quantities(edge, node, nodes[target], owner)
            name = f"{names[source]}-{names[target]}"
            links.append(Link(source, target, *parsed[key], name, edge.get("_dimension", 0)))
    return Wiring(nodes, names, links)


def find_routes(graph: nx.Graph[Any], endpoints: int, owner: str) -> Routes:
    """Routes take the fewest hops. Equal choices are spread by destination, so each pair has one path."""
    if endpoints > MAX_ENDPOINTS or len(graph) > MAX_VERTICES or graph.number_of_edges() > MAX_EDGES:
        raise ConfigError(
            f"{owner}: a network has at most {MAX_ENDPOINTS:,} endpoints, "
            f"{MAX_VERTICES:,} nodes and {MAX_EDGES:,} edges"
        )
    nodes, _, links = wire(graph, [str(endpoint) for endpoint in range(endpoints)], owner)
    sources, targets = (np.array([link[end] for link in links], np.intp) for end in (0, 1))
    next_link = np.zeros((len(nodes), endpoints), np.uint32)
    for destination in range(endpoints):
        hops = nx.single_source_shortest_path_length(graph, destination)
        distance = np.array([hops[node] for node in nodes])
        closer = np.flatnonzero(distance[targets] < distance[sources])
        vertices, first, choices = np.unique(sources[closer], return_index=True, return_counts=True)
        next_link[vertices, destination] = closer[first + (destination + vertices) % choices]
    return Routes(endpoints, links, next_link)


def _natural_order(node: object) -> tuple[int, str]:
    return len(str(node)), str(node)


def _check_shape(graph: nx.Graph[Any], labels: Sequence[str], owner: str, planes: int) -> None:
    def named(node: Any) -> str:
        is_endpoint = isinstance(node, int) and node in range(len(labels))
        return f"{node} ({labels[node]})" if is_endpoint and labels[node] != str(node) else excerpt(node)

    for endpoint in range(len(labels)):
        if endpoint not in graph:
            raise ConfigError(
                f"{owner}: the graph has no node {named(endpoint)}; the endpoints are 0 to {len(labels) - 1}"
            )
    reached = set().union(*(nx.node_connected_component(graph, n) for n in range(min(planes, len(labels)))))
    for node in graph:
        if node not in reached:
            raise ConfigError(f"{owner}: the graph has no path from node {named(0)} to node {named(node)}")
        if graph.has_edge(node, node):
            raise ConfigError(f"{owner}: the graph has an edge from node {named(node)} to itself")


def _quantities(edge: Mapping[str, Any], a: object, b: object, owner: str) -> tuple[Fraction, Fraction]:
    values = []
    for key, parameter in QUANTITIES.items():
        if edge.get(key) is None:
            raise ConfigError(f"{owner}: the edge {a}-{b} has no {key}; give it one, or set the topology's {key}")
        try:
            values.append(parameter.parse(edge.get(key)))
        except ValueError as error:
            raise ConfigError(f"{owner}: the edge {a}-{b} has the {key} {excerpt(edge.get(key))}: {error}") from None
    return values[0], values[1]
