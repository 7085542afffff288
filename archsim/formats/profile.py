"""Reads PipeDream's layer profiles: a line for each node of a graph, and one for each edge.

    node<id> -- <description> -- forward_compute_time=<ms>, backward_compute_time=<ms>, activation_size=<bytes>,
        parameter_size=<bytes>[ -- stage_id=<k>]
    node<from> -- node<to>

The format is that of graph/graph.py in msr-fiddle/pipedream.
"""

import re
from pathlib import Path
from typing import NamedTuple

import networkx as nx

from archsim.core.errors import InputError, excerpt, suggestion
from archsim.io.reading import read_text

MAX_BYTES = 2**23
MAX_NODES = 10_000
MAX_EDGES = 50_000
MAX_MILLISECONDS = 10**8  # Of one pass through one layer: more than a day.
MAX_LAYER_BYTES = 10**15
_LIMITS = {
    "forward_compute_time": MAX_MILLISECONDS,
    "backward_compute_time": MAX_MILLISECONDS,
    "activation_size": MAX_LAYER_BYTES,
    "parameter_size": MAX_LAYER_BYTES,
}
_NODE = re.compile(r"node([0-9]{1,18})")
_STAGE = re.compile(r"stage_id ?= ?([0-9]{1,9})")
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][+-]?[0-9]{1,4})?")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]")


class Layer(NamedTuple):
    name: str
    forward: float  # Seconds.
    backward: float
    activation: int  # Bytes of its output.
    parameters: int  # Bytes.
    inputs: tuple[int, ...]  # The positions of its predecessors.
    update: float = 0.0  # Seconds of the optimiser's step. Files do not give it.
    flops: float = 0.0  # Of the forward pass. Files do not give them.
    stage: int | None = None  # The file's stage_id.
    kept: int = 0  # Bytes that it keeps for its backward pass, beside its output. Files do not give them.


class Profile(NamedTuple):
    name: str
    layers: tuple[Layer, ...]  # Each comes after its inputs.
    batch: int | None


class _BadLine(Exception):
    """What is wrong with a line, to which the reader adds the place."""


class _Node(NamedTuple):
    line: int
    loads_data: bool
    layer: Layer


def read_profile(path: str | Path) -> Profile:
    """The layers in the topological order that always takes the lowest id. `Input...` sources are dropped."""
    nodes, edges = _read_lines(path)
    graph = _graph(path, nodes, edges)
    order = [n for n in nx.lexicographical_topological_sort(graph) if graph.pred[n] or not nodes[n].loads_data]
    position = {node: k for k, node in enumerate(order)}
    layers = tuple(
        nodes[node].layer._replace(inputs=tuple(sorted(position[n] for n in graph.pred[node] if n in position)))
        for node in order
    )
    name = Path(path)
    return Profile((name.with_suffix("") if name.suffix in (".gz", ".bz2", ".xz") else name).stem, layers, None)


def _read_lines(path: str | Path) -> tuple[dict[int, _Node], dict[tuple[int, int], int]]:
    """The nodes by id, and the line of each edge. An edge may repeat, as it does for x + x."""
    nodes: dict[int, _Node] = {}
    edges: dict[tuple[int, int], int] = {}
    lines = read_text(path, MAX_BYTES).split("\n")
    for line, text in enumerate(lines, 1):
        if not (words := text.split()):
            continue
        first, *rest = " ".join(words).split(" -- ")
        try:
            if len(rest) == 1 and (target := _NODE.fullmatch(rest[0])):
                edges.setdefault((_node_id(first), int(target[1])), line)
            elif len(rest) < 2:
                raise _BadLine(f"{excerpt(text.strip())} is neither a whole node nor a whole edge; is it cut off?")
            elif (node := _node_id(first)) in nodes:
                raise _BadLine(f"node{node} is already defined on line {nodes[node].line}")
            else:
                nodes[node] = _Node(line, rest[0].startswith("Input"), _layer(node, rest))
        except _BadLine as cause:
            raise InputError(path, line, str(cause)) from None
        if len(nodes) > MAX_NODES or len(edges) > MAX_EDGES:
            raise InputError(path, line, f"a profile may have at most {MAX_NODES:,} nodes and {MAX_EDGES:,} edges")
    if len(nodes) == 1 and not edges and lines[-1].strip():  # No missing edge would show that its last number is cut.
        raise InputError(path, len(lines), "the only node's line has no line break at its end; is the file cut off?")
    return nodes, edges


def _node_id(text: str) -> int:
    if not (match := _NODE.fullmatch(text)):
        raise _BadLine(f"expected a name such as node12, not {excerpt(text)}")
    return int(match[1])


def _layer(node: int, parts: list[str]) -> Layer:
    """From a node's description, its fields, and perhaps its stage."""
    stage = None
    if len(parts) > 2 and ("stage" in parts[-1] or "_compute_time" in parts[-2]):
        if not (match := _STAGE.fullmatch(parts[-1])):
            raise _BadLine(f"expected stage_id=<a whole number from 0>, not {excerpt(parts[-1])}")
        stage, parts = int(match[1]), parts[:-1]
    values = _fields(parts[-1])
    forward, backward, activation, parameters = (values[field] for field in _LIMITS)
    kind = "".join(filter(str.isprintable, parts[0].partition("(")[0][:40]))
    name = f"node{node} {kind}".strip()
    return Layer(name, forward / 1000, backward / 1000, round(activation), round(parameters), (), stage=stage)


def _fields(text: str) -> dict[str, float]:
    if _DECIMAL_COMMA.search(text):
        raise _BadLine("a number holds a comma; write a decimal point, and no separator of thousands")
    values: dict[str, float] = {}
    for item in text.removesuffix(",").split(","):
        field, _, value = (part.strip() for part in item.partition("="))
        if not value:
            raise _BadLine(f"expected field=value, not {excerpt(item.strip())}; is the line cut off?")
        if field not in _LIMITS:
            raise _BadLine(f"unknown field {excerpt(field)}{suggestion(field[:48], _LIMITS)}")
        if field in values:
            raise _BadLine(f"{field} is given twice")
        terms = [value]
        if field == "activation_size" and value.startswith("["):
            if not value.endswith("]"):
                raise _BadLine(f"the list in {field} is not closed; is it cut off, or not separated by ';'?")
            terms = value[1:-1].split(";")
        values[field] = sum(_number(field, term.strip()) for term in terms)
        if values[field] > _LIMITS[field]:
            raise _BadLine(f"{field} is {excerpt(value)}, above the limit of {_LIMITS[field]:.0e}")
    if missing := [field for field in _LIMITS if field not in values]:
        raise _BadLine(f"{missing[0]} is missing")
    return values


def _number(field: str, text: str) -> float:
    if not _NUMBER.fullmatch(text):
        raise _BadLine(f"{field} is {excerpt(text)}, which is not a finite number")
    if float(text) < 0:
        raise _BadLine(f"{field} is negative: {text}")
    return float(text)


def _graph(path: str | Path, nodes: dict[int, _Node], edges: dict[tuple[int, int], int]) -> "nx.DiGraph[int]":
    """Refuses all but one connected graph without cycles."""
    if not nodes and not edges:
        raise InputError(path, None, "the file is empty")
    for edge, line in edges.items():
        for node in edge:
            if node not in nodes:
                raise InputError(path, line, f"the edge names node{node}, which no line defines")
    if all(node.loads_data for node in nodes.values()):
        raise InputError(path, None, "the profile has no layers, only Input nodes")
    if not edges and len(nodes) > 1:
        raise InputError(path, max(n.line for n in nodes.values()), "no edges follow the nodes; is the file cut off?")
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(edges)
    loop = {node: k for k, part in enumerate(nx.strongly_connected_components(graph)) for node in part}
    if looping := [(source, target) for source, target in edges if loop[source] == loop[target]]:
        # PipeDream numbers nodes as they run, so the edge that leads furthest back is the likely mistake.
        source, target = max(looping, key=lambda edge: edge[0] - edge[1])
        raise InputError(path, edges[source, target], f"the edge from node{source} to node{target} closes a cycle")
    pieces = sorted(nx.weakly_connected_components(graph), key=len)
    if len(pieces) > 1:
        stray = min(pieces[0])
        cause = f"the graph is in {len(pieces):,} pieces: no edges join node{stray} to node{min(pieces[-1])}"
        raise InputError(path, nodes[stray].line, f"{cause}; is the file cut off?")
    return graph
