"""The table of next hops by which a message network routes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from archsim.core.errors import ConfigError
from archsim.net.topology.network import Graph, Network
from archsim.net.topology.paths import distances_from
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


def find_routes(graph: Network | Graph, endpoints: int, owner: str) -> Routes:
    """Checks a graph, and returns routes with the fewest hops. `owner` begins the messages of errors.

    Where several links are equally good, the vertex and the destination pick one. That spreads the traffic, and still
    gives each pair of endpoints one path.
    """
    network = graph if isinstance(graph, Network) else Network.of_graph(graph)
    edge_count = sum(len(alike.pairs) for alike in network.edges)
    if endpoints > MAX_ENDPOINTS or len(network.nodes) > MAX_VERTICES or edge_count > MAX_EDGES:
        raise ConfigError(
            f"{owner}: a network has at most {MAX_ENDPOINTS:,} endpoints, "
            f"{MAX_VERTICES:,} nodes and {MAX_EDGES:,} edges"
        )
    wiring = wire(network, [str(endpoint) for endpoint in range(endpoints)], owner)
    sources = wiring.sources
    targets = wiring.targets
    next_link = np.zeros((len(wiring.nodes), endpoints), np.uint32)
    for destination in range(endpoints):
        distance = distances_from(wiring.first_link, targets, destination)
        # The links that lead closer. They are sorted by source, so each vertex's choices stand together.
        closer = np.flatnonzero(distance[targets] < distance[sources])
        vertices, first_choice, choices = np.unique(sources[closer], return_index=True, return_counts=True)
        next_link[vertices, destination] = closer[first_choice + (destination + vertices) % choices]
    return Routes(endpoints, wiring.links(), next_link)
