"""Checks a topology's graph and derives its directed links and next-hop table."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from archsim.config.param import Param
from archsim.core.errors import ConfigError, excerpt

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


@dataclass(frozen=True)
class Routes:
    endpoints: int
    links: list[Link]
    next_link: NDArray[np.uint32]  # By vertex and destination endpoint.


def find_routes(graph: nx.Graph[Any], endpoints: int, owner: str) -> Routes:
    """Routes take the fewest hops. Equal choices are spread by destination, so each pair has one path."""
    _check_shape(graph, endpoints, owner)
    switches = sorted((node for node in graph if node not in range(endpoints)), key=_natural_order)
    nodes = [*range(endpoints), *switches]
    number = {node: position for position, node in enumerate(nodes)}
    names = [re.sub(r"\W+", "_", str(node), flags=re.ASCII).strip("_") for node in nodes]
    if len(set(names)) < len(names) or not all(names):
        raise ConfigError(f"{owner}: statistics name nodes by their letters and digits, so those must differ")
    links = [
        Link(
            source,
            target,
            *_quantities(graph, node, nodes[target], owner),
            f"{names[source]}-{names[target]}",
        )
        for source, node in enumerate(nodes)
        for target in sorted(number[neighbour] for neighbour in graph[node])
    ]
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


def _check_shape(graph: nx.Graph[Any], endpoints: int, owner: str) -> None:
    if endpoints > MAX_ENDPOINTS or len(graph) > MAX_VERTICES or graph.number_of_edges() > MAX_EDGES:
        raise ConfigError(
            f"{owner}: a network has at most {MAX_ENDPOINTS:,} endpoints, "
            f"{MAX_VERTICES:,} nodes and {MAX_EDGES:,} edges"
        )
    for endpoint in range(endpoints):
        if endpoint not in graph:
            raise ConfigError(f"{owner}: the graph has no node {endpoint}; the endpoints are 0 to {endpoints - 1}")
    reached = nx.node_connected_component(graph, 0)
    for node in graph:
        if node not in reached:
            raise ConfigError(f"{owner}: the graph has no path from node 0 to node {excerpt(node)}")
        if graph.has_edge(node, node):
            raise ConfigError(f"{owner}: the graph has an edge from node {excerpt(node)} to itself")


def _quantities(graph: nx.Graph[Any], a: object, b: object, owner: str) -> tuple[Fraction, Fraction]:
    edge = graph[a][b]
    values = []
    for key, declare in (("bandwidth", Param.Bandwidth), ("latency", Param.Latency)):
        try:
            values.append(declare(key).parse(edge.get(key)))
        except ValueError as error:
            raise ConfigError(f"{owner}: the edge {a}-{b} has the {key} {excerpt(edge.get(key))}: {error}") from None
    return values[0], values[1]
