"""A network's graph as the value of a parameter: how it is read from a list of edges, and written as one.

In a YAML file, an edge is two nodes, and then perhaps its bandwidth and its latency: `[left, right, 50Gb/s, 5us]`.
"""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from archsim.config.param import Declare, Param
from archsim.config.parameter import ValueType
from archsim.config.units import show_bandwidth, show_time
from archsim.core.errors import excerpt
from archsim.net.topology.network import Graph, Node, is_graph, new_graph

# An edge's attributes, in the order in which a list gives them, each with a parameter that parses it.
QUANTITIES = {"bandwidth": Param.Bandwidth("An edge's bandwidth"), "latency": Param.Latency("An edge's latency")}


class _Edge(NamedTuple):
    """An entry of a list of edges."""

    one: Node
    other: Node
    quantities: dict[str, object]  # The QUANTITIES that it gives, as they were written.


def parse_quantity(name: str, value: object, one: Node, other: Node) -> Fraction:
    """Parses the bandwidth or the latency of the edge between two nodes. Its ValueError names the edge."""
    try:
        quantity: Fraction = QUANTITIES[name].parse(value)
    except ValueError as error:
        raise ValueError(f"the edge {one}-{other} has the {name} {excerpt(value)}: {error}") from None
    return quantity


def _parse_node(node: Node) -> Node:
    """Turns a string of digits into an endpoint's number, and leaves any other node as it is."""
    return int(node) if isinstance(node, str) and re.fullmatch(r"[0-9]{1,9}", node) else node


def _parse_edge(entry: object) -> _Edge:
    """Checks one entry of a list of edges. An empty string stands for a quantity that the edge does not give."""
    if not isinstance(entry, (list, tuple)) or not 2 <= len(entry) <= 4:
        raise ValueError("an edge is [node, node], and then its bandwidth and its latency, if it has its own")
    one, other = map(_parse_node, entry[:2])
    quantities = {name: value for name, value in zip(QUANTITIES, entry[2:], strict=False) if value != ""}
    for name, value in quantities.items():
        parse_quantity(name, value, one, other)
    return _Edge(one, other, quantities)


def _parse_graph(value: object) -> Graph:
    """Builds a graph from a list of edges, or checks that a networkx graph is of the plain, undirected kind."""
    if isinstance(value, list):
        graph = new_graph()
        for one, other, quantities in map(_parse_edge, value):
            if graph.has_edge(one, other):
                raise ValueError(f"the edge {one}-{other} is given twice; an edge holds in both directions")
            graph.add_edge(one, other, **quantities)
        return graph
    if not is_graph(value) or value.is_directed() or value.is_multigraph():
        raise ValueError("expected a networkx.Graph, undirected and with one edge per pair, or a list of edges")
    return value


def _show_graph(graph: Graph) -> list[list[int | str]]:
    """Returns a graph as a list of [node, node, bandwidth, latency]. A quantity that an edge lacks is empty."""

    def show_node(node: Node) -> int | str:
        return int(node) if isinstance(node, numbers.Integral) else str(node)

    def show_quantity(value: object, show_with_unit: Callable[[Fraction], str]) -> str:
        return show_with_unit(value) if isinstance(value, Fraction) else str(value)

    return [
        [
            show_node(one),
            show_node(other),
            show_quantity(attributes.get("bandwidth", ""), show_bandwidth),
            show_quantity(attributes.get("latency", ""), show_time),
        ]
        for one, other, attributes in graph.edges(data=True)
    ]


def _edge_names(graph: Graph) -> list[str]:
    """Returns a graph's shape without its rates, such as ["0-hub", "1-hub"]. A restore may not change that."""
    return sorted("-".join(sorted(map(str, ends))) for ends in graph.edges)


GraphParam = Declare(ValueType("GRAPH", _parse_graph, _show_graph, structure=_edge_names, row=_parse_edge))
