"""Reads and writes PipeDream's layer profiles: a line for each node of a graph, and one for each edge.

    node<id> -- <description> -- forward_compute_time=<ms>, backward_compute_time=<ms>, activation_size=<bytes>,
        parameter_size=<bytes>[ -- stage_id=<k>]
    node<from> -- node<to>

The format is that of graph/graph.py in msr-fiddle/pipedream.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from archsim.core.errors import InputError, UserError, excerpt, suggestion
from archsim.formats.delimited import BadLine
from archsim.io.reading import read_text
from archsim.io.staging import new_file

if TYPE_CHECKING:  # networkx is slow to import, and the built-in models use this module without reading a file.
    import networkx as nx

MAX_BYTES = 2**23
MAX_NODES = 10_000
MAX_EDGES = 50_000
MAX_MILLISECONDS = 10**8  # Of one pass through one layer: more than a day.
MAX_LAYER_BYTES = 10**15
PROFILE_ROLE = "the profile"  # What a written file is, in the words of a message.
_MILLISECONDS_PER_SECOND = 1000
_MAX_DESCRIPTION_BYTES = 400  # With this, the most nodes and edges stay within MAX_BYTES.
_MAX_TYPE_LENGTH = 40  # Characters of a layer's type that go into its name.
_MAX_FIELD_LENGTH = 48  # Characters of an unknown field's name that are compared with the known ones.
_LIMIT_OF_FIELD = {  # Every node has these four fields.
    "forward_compute_time": MAX_MILLISECONDS,
    "backward_compute_time": MAX_MILLISECONDS,
    "activation_size": MAX_LAYER_BYTES,
    "parameter_size": MAX_LAYER_BYTES,
}
_NODE = re.compile(r"node([0-9]{1,18})")
_STAGE = re.compile(r"stage_id ?= ?([0-9]{1,9})")
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][+-]?[0-9]{1,4})?")
_IN_PLACE = re.compile(r"\binplace(=True)?\)")
_DECIMAL_COMMA = re.compile(r"[0-9],[0-9]")


class Layer(NamedTuple):
    """One layer of a model, with its times and sizes for one minibatch."""

    name: str
    forward: float  # Seconds of the forward pass.
    backward: float  # Seconds of the backward pass.
    activation: int  # Bytes of its output.
    parameters: int  # Bytes of its weights.
    inputs: tuple[int, ...]  # The positions of its predecessors among the profile's layers.
    update: float = 0.0  # Seconds of the optimiser's step. Files do not give it.
    flops: float = 0.0  # Operations of the forward pass. Files do not give them.
    stage: int | None = None  # The file's stage_id.
    kept: int = 0  # Bytes that it keeps for its backward pass, beside its output. Files do not give them.
    in_place: bool = False  # Whether its output overwrites an input. A file's description then says "inplace".

    @property
    def held(self) -> int:
        """The bytes of memory that it adds from a minibatch's forward pass to the backward pass."""
        return self.kept if self.in_place else self.kept + self.activation


class Profile(NamedTuple):
    """A model as a graph of layers, with what each layer costs."""

    name: str
    layers: tuple[Layer, ...]  # Each comes after its inputs.
    batch: int | None  # The samples per minibatch that the costs are for. Files do not give it.

    def scaled_to(self, batch: int) -> "Profile":
        """Returns the profile for another minibatch, taking the passes and the activations to grow in proportion."""
        assert self.batch
        factor = batch / self.batch
        layers = (
            layer._replace(
                forward=factor * layer.forward,
                backward=factor * layer.backward,
                activation=round(factor * layer.activation),
                flops=factor * layer.flops,
                kept=round(factor * layer.kept),
            )
            for layer in self.layers
        )
        return Profile(self.name, tuple(layers), batch)


class _Node(NamedTuple):
    """A node as its line defines it, before its inputs are known."""

    line: int
    loads_data: bool  # Its description starts with "Input".
    layer: Layer


class _Edge(NamedTuple):
    """An edge between two nodes, by their ids."""

    source: int
    target: int


def read_profile(path: str | Path) -> Profile:
    """Reads a profile, and puts its layers in the topological order that always takes the lowest id next.

    An `Input...` node that has no predecessor only loads data, and is left out.
    """
    import networkx as nx

    nodes, line_of_edge = _read_nodes_and_edges(path)
    graph = _build_graph(path, nodes, line_of_edge)
    _refuse_cycles(path, graph, line_of_edge)
    _refuse_separate_pieces(path, graph, nodes)
    order = nx.lexicographical_topological_sort(graph)
    layer_ids = [node_id for node_id in order if graph.pred[node_id] or not nodes[node_id].loads_data]
    position_of = {node_id: position for position, node_id in enumerate(layer_ids)}
    layers = []
    for node_id in layer_ids:
        inputs = sorted(position_of[source] for source in graph.pred[node_id] if source in position_of)
        layers.append(nodes[node_id].layer._replace(inputs=tuple(inputs)))
    return Profile(_model_name(Path(path)), tuple(layers), batch=None)


def write_profile(
    path: str | Path, layers: Sequence[Layer], input_bytes: int = 0, input_readers: Collection[int] = ()
) -> None:
    """Writes layers, with their names as descriptions, after one `Input` node. It refuses what could not be read.

    That node leads to the layers at the positions `input_readers`, and to all layers that have no inputs.
    """
    input_id = 1
    first_id = 2
    nodes = [_node_line(input_id, "Input", Layer("", 0, 0, input_bytes, 0, ()))]
    edges = []
    for position, layer in enumerate(layers):
        if max(layer.forward, layer.backward) * _MILLISECONDS_PER_SECOND > MAX_MILLISECONDS:
            raise UserError(f"{excerpt(layer.name)} takes more than a profile's limit of {MAX_MILLISECONDS:.0e} ms")
        if max(layer.activation, layer.parameters, input_bytes) > MAX_LAYER_BYTES:
            raise UserError(f"{excerpt(layer.name)} is above a profile's limit of {MAX_LAYER_BYTES:.0e} bytes")
        nodes.append(_node_line(first_id + position, _safe_description(layer.name), layer))
        sources = [first_id + source for source in layer.inputs]
        if not sources or position in input_readers:
            sources.insert(0, input_id)
        edges += [f"\tnode{source} -- node{first_id + position}" for source in sources]
    if len(nodes) > MAX_NODES or len(edges) > MAX_EDGES:
        raise UserError(
            f"the graph has {len(nodes):,} nodes and {len(edges):,} edges, and a profile may have {MAX_NODES:,} and "
            f"{MAX_EDGES:,}; count whole modules as layers"
        )
    with new_file(path, PROFILE_ROLE) as file:
        file.write_text("".join(f"{line}\n" for line in (*nodes, *edges)), encoding="utf-8")


def _node_line(node_id: int, description: str, layer: Layer) -> str:
    forward = layer.forward * _MILLISECONDS_PER_SECOND
    backward = layer.backward * _MILLISECONDS_PER_SECOND
    times = f"forward_compute_time={forward:.9f}, backward_compute_time={backward:.9f}"
    sizes = f"activation_size={layer.activation}, parameter_size={layer.parameters}"
    stage = "" if layer.stage is None else f" -- stage_id={layer.stage}"
    return f"node{node_id} -- {description} -- {times}, {sizes}{stage}"


def _safe_description(name: str) -> str:
    """Returns a layer's name as a description that no reader takes for several lines or parts, or for an input."""
    printable = "".join(character if character.isprintable() else " " for character in name)
    shortened = " ".join(printable.split()).encode()[:_MAX_DESCRIPTION_BYTES].decode(errors="ignore")
    description = re.sub("-{2,}", "-", shortened).strip() or "Layer"
    return f"_{description}" if description.startswith("Input") else description


def _model_name(path: Path) -> str:
    """Returns a file's name without its suffixes: "vgg16" for both vgg16.txt and vgg16.txt.gz."""
    if path.suffix in (".gz", ".bz2", ".xz"):
        path = path.with_suffix("")
    return path.stem


def _read_nodes_and_edges(path: str | Path) -> tuple[dict[int, _Node], dict[_Edge, int]]:
    """Returns a file's nodes by their ids, and the first line of each edge. An edge may repeat, as for x + x."""
    nodes: dict[int, _Node] = {}
    line_of_edge: dict[_Edge, int] = {}
    lines = read_text(path, MAX_BYTES).split("\n")
    for line, text in enumerate(lines, 1):
        single_spaced = " ".join(text.split())
        if not single_spaced:
            continue
        name, *parts = single_spaced.split(" -- ")
        try:
            if len(parts) == 1 and _NODE.fullmatch(parts[0]):
                line_of_edge.setdefault(_Edge(_parse_id(name), _parse_id(parts[0])), line)
            elif len(parts) < 2:
                raise BadLine(f"{excerpt(text.strip())} is neither a whole node nor a whole edge; is it cut off?")
            elif (node_id := _parse_id(name)) in nodes:
                raise BadLine(f"node{node_id} is already defined on line {nodes[node_id].line}")
            else:
                nodes[node_id] = _Node(line, parts[0].startswith("Input"), _parse_layer(node_id, parts))
        except BadLine as cause:
            raise InputError(path, line, str(cause)) from None
        if len(nodes) > MAX_NODES or len(line_of_edge) > MAX_EDGES:
            raise InputError(path, line, f"a profile may have at most {MAX_NODES:,} nodes and {MAX_EDGES:,} edges")
    # With a single node, no missing edge would show that the line's last number is cut short.
    if len(nodes) == 1 and not line_of_edge and lines[-1].strip():
        raise InputError(path, len(lines), "the only node's line has no line break at its end; is the file cut off?")
    return nodes, line_of_edge


def _parse_id(name: str) -> int:
    """Returns the id in a node's name: 12 for "node12"."""
    if not (match := _NODE.fullmatch(name)):
        raise BadLine(f"expected a name such as node12, not {excerpt(name)}")
    return int(match[1])


def _parse_layer(node_id: int, parts: list[str]) -> Layer:
    """Returns a layer without inputs, from the parts of its line: a description, the fields, and perhaps a stage."""
    stage = None
    # The description may itself hold " -- ", so the number of parts does not tell whether the last is a stage.
    if len(parts) > 2 and ("stage" in parts[-1] or "_compute_time" in parts[-2]):
        if not (match := _STAGE.fullmatch(parts[-1])):
            raise BadLine(f"expected stage_id=<a whole number from 0>, not {excerpt(parts[-1])}")
        stage = int(match[1])
        parts = parts[:-1]
    values = _parse_fields(parts[-1])
    layer_type = parts[0].partition("(")[0][:_MAX_TYPE_LENGTH]  # "Conv2d", of "Conv2d(3, 64, ...)".
    printable_type = "".join(filter(str.isprintable, layer_type))
    return Layer(
        name=f"node{node_id} {printable_type}".strip(),
        forward=values["forward_compute_time"] / _MILLISECONDS_PER_SECOND,
        backward=values["backward_compute_time"] / _MILLISECONDS_PER_SECOND,
        activation=round(values["activation_size"]),
        parameters=round(values["parameter_size"]),
        inputs=(),
        stage=stage,
        in_place=bool(_IN_PLACE.search(parts[0])),
    )


def _parse_fields(text: str) -> dict[str, float]:
    """Returns the value of each of a node's four fields, from text of the form "field=value, field=value"."""
    if _DECIMAL_COMMA.search(text):
        raise BadLine("a number holds a comma; write a decimal point, and no separator of thousands")
    values: dict[str, float] = {}
    for item in text.removesuffix(",").split(","):
        field, _, value = (part.strip() for part in item.partition("="))
        if not value:
            raise BadLine(f"expected field=value, not {excerpt(item.strip())}; is the line cut off?")
        if field not in _LIMIT_OF_FIELD:
            raise BadLine(f"unknown field {excerpt(field)}{suggestion(field[:_MAX_FIELD_LENGTH], _LIMIT_OF_FIELD)}")
        if field in values:
            raise BadLine(f"{field} is given twice")
        values[field] = _parse_value(field, value)
    for field in _LIMIT_OF_FIELD:
        if field not in values:
            raise BadLine(f"{field} is missing")
    return values


def _parse_value(field: str, text: str) -> float:
    """Returns a field's value. A layer with several outputs has a list such as "[1024; 512]", which is summed."""
    terms = [text]
    if field == "activation_size" and text.startswith("["):
        if not text.endswith("]"):
            raise BadLine(f"the list in {field} is not closed; is it cut off, or not separated by ';'?")
        terms = text[1:-1].split(";")
    value = sum(_parse_number(field, term.strip()) for term in terms)
    if value > _LIMIT_OF_FIELD[field]:
        raise BadLine(f"{field} is {excerpt(text)}, above the limit of {_LIMIT_OF_FIELD[field]:.0e}")
    return value


def _parse_number(field: str, text: str) -> float:
    """Returns a decimal number from 0 up. `field` is only for the message."""
    if not _NUMBER.fullmatch(text):
        raise BadLine(f"{field} is {excerpt(text)}, which is not a finite number")
    if float(text) < 0:
        raise BadLine(f"{field} is negative: {text}")
    return float(text)


def _build_graph(path: str | Path, nodes: dict[int, _Node], line_of_edge: dict[_Edge, int]) -> "nx.DiGraph[int]":
    """Returns the graph of node ids. Refuses a file that has no layers, lacks its edges, or names an unknown node."""
    import networkx as nx

    if not nodes and not line_of_edge:
        raise InputError(path, None, "the file is empty")
    for edge, line in line_of_edge.items():
        for node_id in edge:
            if node_id not in nodes:
                raise InputError(path, line, f"the edge names node{node_id}, which no line defines")
    if all(node.loads_data for node in nodes.values()):
        raise InputError(path, None, "the profile has no layers, only Input nodes")
    if not line_of_edge and len(nodes) > 1:
        last_line = max(node.line for node in nodes.values())
        raise InputError(path, last_line, "no edges follow the nodes; is the file cut off?")
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(nodes)
    graph.add_edges_from(line_of_edge)
    return graph


def _refuse_cycles(path: str | Path, graph: "nx.DiGraph[int]", line_of_edge: dict[_Edge, int]) -> None:
    """Refuses a graph that has a cycle, and names the edge that is most likely the mistake."""
    import networkx as nx

    components = nx.strongly_connected_components(graph)
    component_of = {node_id: number for number, component in enumerate(components) for node_id in component}
    in_cycles = [edge for edge in line_of_edge if component_of[edge.source] == component_of[edge.target]]
    if in_cycles:
        # PipeDream numbers nodes as they run, so the edge that leads furthest back is the likely mistake.
        suspect = max(in_cycles, key=lambda edge: edge.source - edge.target)
        cause = f"the edge from node{suspect.source} to node{suspect.target} closes a cycle"
        raise InputError(path, line_of_edge[suspect], cause)


def _refuse_separate_pieces(path: str | Path, graph: "nx.DiGraph[int]", nodes: dict[int, _Node]) -> None:
    """Refuses a graph that is not connected, and names a node of its smallest piece."""
    import networkx as nx

    pieces = sorted(nx.weakly_connected_components(graph), key=len)
    if len(pieces) > 1:
        stray = min(pieces[0])
        cause = f"the graph is in {len(pieces):,} pieces: no edges join node{stray} to node{min(pieces[-1])}"
        raise InputError(path, nodes[stray].line, f"{cause}; is the file cut off?")
