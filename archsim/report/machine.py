"""The machine as a diagram, from config.json. Parts that are alike become one box."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from archsim.report.charts import Box, Diagram
from archsim.report.page import Picture, Section
from archsim.report.results import Document, read_document, reporting_damage

Entry: TypeAlias = Document  # One SimObject in config.json, with its parameters, ports and children.

# The parameters that a box shows, where it has them. A type with none of them shows its first few.
HEADLINE = (
    *("nodes", "gpus_per_node", "gpu", "nics", "clock", "cores", "threads_per_core", "size", "assoc", "line_size"),
    *("bandwidth", "latency", "link_bandwidth", "link_latency", "port_bandwidth", "group_size", "leaf_size"),
    *("outstanding", "degree", "transport", "protocol"),
)
NOT_DRAWN = {"costs", "replacement_policy", "transport", "collectives"}  # Settings of a part, and no hardware.
IDENTITY = {"type", "name", "path", "socket", "workload"}  # Keys in which parts may differ and still be alike.
MAX_VARIANTS = 4  # A kind with more different parts than this is drawn as one box all the same.
LINE_CHARACTERS = 39  # In an outermost box.


class Kind(NamedTuple):
    """What the parts of one list share: `nodelet0` and `nodelet1` are both ("nodelet", "Nodelet")."""

    name: str
    type: str


def machine_section(folder: Path, workloads: Sequence[str], remark: str = "") -> Iterator[Section]:
    """Yields the section with the diagram of a run's machine, unless it has no parts.

    `workloads` are the paths of the objects that are no hardware, and `remark` starts the caption.
    """
    path = folder / "config.json"
    config = read_document(path, "config")
    with reporting_damage(path):
        parts = [
            part
            for child in _children(config)
            for part in (_children(child) if child["type"] in ("System", "Cluster") else [child])
            if part["path"] not in workloads or _ports(part)  # A trace's player is wired like hardware.
        ]
        diagram = _diagram(parts, config)
    if parts:
        caption = "A stack stands for parts that are alike, and a line for wires. config.ini has every parameter."
        yield Section("The machine", [Picture("machine", diagram, remark + caption)])


def find_entry(config: Entry, path: str) -> Entry:
    """Returns the entry of the object with this dotted path."""
    return {entry["path"]: entry for entry in _subtree(config)}[path]


def _is_entry(value: object) -> bool:
    return isinstance(value, dict) and "path" in value


def _children(entry: Entry) -> list[Entry]:
    """Returns the children that are hardware."""
    items = (item for value in entry.values() for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if _is_entry(item) and item["name"] not in NOT_DRAWN]


def _ports(entry: Entry) -> list[Document]:
    return [value for value in entry.values() if isinstance(value, dict) and "role" in value]


def _subtree(entry: Entry) -> Iterator[Entry]:
    """Yields an entry and all the hardware below it."""
    yield entry
    for child in _children(entry):
        yield from _subtree(child)


def _parameters(entry: Entry) -> dict[str, str]:
    """Returns the text of each parameter that is set, leaving out the ports, the children and IDENTITY."""
    return {
        name: str(value)
        for name, value in entry.items()
        if name not in IDENTITY and value is not None and not isinstance(value, dict)
        if not (isinstance(value, list) and any(map(_is_entry, value)))
    }


def _kind(entry: Entry) -> Kind:
    return Kind(re.sub(r"\d+$", "", entry["name"]), entry["type"])


def _groups(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Sorts entries into groups of one kind that are alike all the way down. Each group becomes one box."""
    kinds: dict[Kind, dict[str, list[Entry]]] = {}
    for entry in entries:
        likeness = repr([(member["type"], _parameters(member)) for member in _subtree(entry)])
        kinds.setdefault(_kind(entry), {}).setdefault(likeness, []).append(entry)
    groups: list[list[Entry]] = []
    for variants in kinds.values():
        if len(variants) <= MAX_VARIANTS:
            groups += variants.values()
        else:
            groups.append([entry for variant in variants.values() for entry in variant])
    return groups


def _box(group: Sequence[Entry], siblings: Sequence[Entry], depth: int = 0) -> Box:
    """Returns the box of a group. It also shows each parameter in which the group differs from its `siblings`."""
    first = group[0]
    same_kind = [entry for entry in siblings if _kind(entry) == _kind(first)]
    count = sum(entry["nodes"] if entry["type"] == "Host" else 1 for entry in group)  # One Host stands for many.
    name = first["name"] if count == 1 else f"{count:,} \N{MULTIPLICATION SIGN} {_kind(first).name}"
    lines = textwrap.wrap(_description(first, same_kind), LINE_CHARACTERS - 3 * depth, max_lines=6)
    variants = {repr([_parameters(member) for member in _subtree(entry)]) for entry in group}
    if len(variants) > 1:
        lines.append(f"They differ; this is {first['name']}")
    cousins = _distinct([child for entry in same_kind for child in _children(entry)])
    inner = []
    for children in _groups(_children(first)):
        # A single child is compared with its namesakes under the siblings, and a list with all their children.
        compared = [cousin for cousin in cousins if cousin["name"] == children[0]["name"] or len(children) > 1]
        inner.append(_box(children, compared, depth + 1))
    return Box(name, lines, inner, repeated=count > 1)


def _description(entry: Entry, others: Sequence[Entry]) -> str:
    """Returns "Type: name=value, ...", with the headline parameters and those in which any of `others` differs."""
    own = _parameters(entry)
    theirs = [_parameters(other) for other in others]
    headline = [name for name in HEADLINE if name in own] or list(own)[:2]
    differing = [name for name in own if any(other.get(name) != own[name] for other in theirs)]
    shown = dict.fromkeys([*headline, *differing])
    if entry["type"] == "Host":
        shown.pop("nodes", None)  # The box's name has the count.
    facts = ", ".join(f"{name}={own[name]}" for name in shown)
    return f"{entry['type']}: {facts}".removesuffix(": ")


def _distinct(entries: Sequence[Entry]) -> list[Entry]:
    """Returns one of each set of entries that have the same name, parameters and type."""
    return list({(entry["name"], repr(_parameters(entry)), entry["type"]): entry for entry in entries}.values())


def _wires(groups: Sequence[Sequence[Entry]], config: Entry) -> set[tuple[int, int]]:
    """Returns the wires between groups, each as the numbers of the group that asks and of the one that answers."""
    members = [(number, member) for number, group in enumerate(groups) for top in group for member in _subtree(top)]
    group_of = {member["path"]: number for number, member in members}
    wires = set()
    for number, member in members:
        for port in _ports(member):
            if port["role"] in ("request", "endpoint"):
                for peer in port["peer"] if isinstance(port["peer"], list) else [port["peer"]]:
                    peer_owner = peer.rpartition(".")[0]
                    wires.add((number, group_of.get(peer_owner, number)))
    for child in _children(config):
        if child["type"] == "Cluster":  # Its hosts reach its network without ports.
            wires |= {(group_of[host["path"]], group_of[child["network"]["path"]]) for host in child["hosts"]}
    return {(source, target) for source, target in wires if source != target}


def _columns(group_count: int, wires: set[tuple[int, int]]) -> list[list[int]]:
    """Returns the groups in each column: first those that nothing asks, then those that the last column asks."""
    unplaced = set(range(group_count))
    columns: list[list[int]] = []
    while unplaced:
        if columns:
            column = {target for source, target in wires if source in columns[-1]} & unplaced
        else:
            column = unplaced - {target for _, target in wires}
        columns.append(sorted(column or {min(unplaced)}))
        unplaced -= set(columns[-1])
    return columns


def _diagram(parts: Sequence[Entry], config: Entry) -> Diagram:
    groups = _groups(parts)
    wires = _wires(groups, config)
    columns = _columns(len(groups), wires)
    places = {group: (x, y) for x, column in enumerate(columns) for y, group in enumerate(column)}
    boxes = [[_box(groups[number], parts) for number in column] for column in columns]
    return Diagram(boxes, [(places[source], places[target]) for source, target in sorted(wires)])
