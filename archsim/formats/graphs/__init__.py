"""Reads graphs from Matrix Market files and edge lists. Every graph is taken as undirected and simple."""

from archsim.formats.graphs.graph import Graph
from archsim.formats.graphs.reader import read_graph

__all__ = ["Graph", "read_graph"]
