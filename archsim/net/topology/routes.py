"""The table of next hops by which a message network routes."""

from __future__ import annotations

from dataclasses import dataclass

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from archsim.core.errors import ConfigError
from archsim.net.topology.edges import Graph
from archsim.net.topology.wiring import Link, wire

MAX_ENDPOINTS = 1024
MAX_VERTICES = 4096
MAX_EDGES = 65_536


@dataclass(frozen=True)
class Routes:
    """A network's links, and the link that a message takes next wherever it is."""

    endpoints: int
    links: list[Link]
    next_link: NDArray[np.uint32]  # A position in `links`, by current vertex and destination endpoint.


def find_routes(graph: Graph, endpoints: int, owner: str) -> Routes:
    """Checks a graph, and returns routes with the fewest hops. `owner` begins the messages of errors.

    Where several links are equally good, the vertex and the destination pick one. That spreads the traffic, and still
    gives each pair of endpoints one path.
    """
    if endpoints > MAX_ENDPOINTS or len(graph) > MAX_VERTICES or graph.number_of_edges() > MAX_EDGES:
        raise ConfigError(
            f"{owner}: a network has at most {MAX_ENDPOINTS:,} endpoints, "
            f"{MAX_VERTICES:,} nodes and {MAX_EDGES:,} edges"
        )
    nodes, links = wire(graph, [str(endpoint) for endpoint in range(endpoints)], owner)
    sources = np.array([link.source for link in links], np.intp)
    targets = np.array([link.target for link in links], np.intp)
    next_link = np.zeros((len(nodes), endpoints), np.uint32)
    for destination in range(endpoints):
        hops_by_node = nx.single_source_shortest_path_length(graph, destination)
        distance = np.array([hops_by_node[node] for node in nodes])
        # The links that lead closer. They are sorted by source, so each vertex's choices stand together.
        closer = np.flatnonzero(distance[targets] < distance[sources])
        vertices, first_choice, choices = np.unique(sources[closer], return_index=True, return_counts=True)
        next_link[vertices, destination] = closer[first_choice + (destination + vertices) % choices]
    return Routes(endpoints, links, next_link)
