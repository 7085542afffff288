"""Describes a tree of SimObjects, with its parameters and ports resolved, as config.json, config.ini and config.dot."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from archsim.config.ports import Connection, PortRef
from archsim.config.simobject import SimObject

FORMAT_VERSION = 1
IDENTITY_KEYS = ("type", "name", "path")  # The keys of an entry that are no parameter, child or port.

# One object in config.json: the identity keys, and a key for each parameter, child and port.
Entry: TypeAlias = dict[str, Any]


def describe(member: SimObject) -> Entry:
    """Returns the entry of an object and of all below it, in the form of gem5's config.json.

    A child's entry stands under the child's name, and a list of children is a list of entries.
    """
    entry: Entry = {"type": type(member).__name__, "name": member._name, "path": member.path()}
    for name, parameter in member._parameters.items():
        entry[name] = parameter.show(getattr(member, name))
    for name, child in member._children.items():
        entry[name] = [describe(each) for each in child] if isinstance(child, tuple) else describe(child)
    for port in member.ports():
        peers = [str(connection) for connection in port.connections]
        entry[port.declaration.name] = {
            "role": port.declaration.role,
            "peer": peers if port.declaration.vector else peers[0],
        }
    return entry


def child_entries(value: object) -> list[Entry]:
    """Returns the entries of the children that one value of an entry holds. A parameter or a port holds none."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict) and "path" in item]


def config_json(root: Entry, run: Mapping[str, object]) -> str:
    """Returns the text of config.json. `run` is what else is needed to repeat the run, such as its inputs."""
    return json.dumps({"format": "archsim-config", "version": FORMAT_VERSION, "run": run, **root}, indent=2) + "\n"


def config_ini(root: Entry) -> str:
    """Returns the text of config.ini, which has a section for each object."""
    return "\n".join(_ini_sections({**root, "format_version": FORMAT_VERSION}))


def _ini_sections(entry: Entry) -> Iterator[str]:
    children = [child for value in entry.values() for child in child_entries(value)]
    lines = [f"[{entry['path']}]", f"type={entry['type']}"]
    if children:
        lines.append(f"children={' '.join(child['name'] for child in children)}")
    for key, value in entry.items():
        if key not in IDENTITY_KEYS and not child_entries(value):
            lines.append(f"{key}={_ini_value(value)}")
    yield "\n".join(lines) + "\n"
    for child in children:
        yield from _ini_sections(child)


def _ini_value(value: object) -> str:
    if isinstance(value, dict):  # A port.
        return _ini_value(value["peer"])
    if isinstance(value, list):
        return " ".join(map(_ini_value, value))
    if isinstance(value, str) and value.isprintable():
        return value
    return "" if value is None else json.dumps(value)


def config_dot(root: SimObject) -> str:
    """Returns the text of config.dot, a diagram for Graphviz with a box for each object and an arrow for each wire."""
    lines = ["digraph config {", "  rankdir=LR; node [shape=box, style=rounded]; edge [fontsize=10];"]
    for child in root.children():
        lines += _dot_boxes(child, indent="  ")
    for member in root.descendants():
        for port in member.ports():
            if port.declaration.role in ("request", "network"):  # A wire is drawn from only one of its two ends.
                lines += [_dot_arrow(port, peer) for peer in port.connections]
    return "\n".join([*lines, "}", ""])


def _dot_arrow(port: PortRef, peer: Connection) -> str:
    ends = f'"{port.owner.path()}" -> "{peer.port.owner.path()}"'
    tooltip = f"{port.declaration.name} - {peer.port.declaration.name}"
    if port.declaration.role == "network":
        return f'  {ends} [label="{peer.port.declaration.name}", tooltip="{tooltip}", dir=both];'
    return f'  {ends} [label="{port.declaration.name}", tooltip="{tooltip}"];'


def _dot_boxes(member: SimObject, indent: str) -> Iterator[str]:
    """Yields an object's box, or a frame around its children's boxes. An object that only holds settings has none."""
    label = json.dumps(f"{member._name}\n{type(member).__name__}", ensure_ascii=False)
    box = f'{indent}"{member.path()}" [label={label}];'
    inner_lines = [line for child in member.children() for line in _dot_boxes(child, indent + "  ")]
    if inner_lines:
        yield f'{indent}subgraph "cluster_{member.path()}" {{ label="{member.path()}"; color=gray;'
        if member._ports:
            yield "  " + box
        yield from inner_lines
        yield f"{indent}}}"
    elif member._ports or member._component or not member.parameter_only:
        yield box
