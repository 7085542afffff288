"""config.json, config.ini and config.dot: every object, with its parameters and ports resolved."""

import json
from collections.abc import Iterator
from typing import Any

from archsim.config.simobject import SimObject

FORMAT_VERSION = 1


def describe(member: SimObject) -> dict[str, Any]:
    """The tree as gem5's config.json has it: a child stands under its name, a list of them as a list."""
    entry: dict[str, Any] = {"type": type(member).__name__, "name": member._name, "path": member.path()}
    for name, parameter in member._parameters.items():
        entry[name] = parameter.show(getattr(member, name))
    for name, child in member._children.items():
        entry[name] = [describe(c) for c in child] if isinstance(child, tuple) else describe(child)
    for port in member.ports():
        peers = [str(connection) for connection in port.connections]
        entry[port.declaration.name] = {
            "role": port.declaration.role,
            "peer": peers if port.declaration.vector else peers[0],
        }
    return entry


def config_json(root: dict[str, Any], run: dict[str, Any]) -> str:
    return json.dumps({"format": "archsim-config", "version": FORMAT_VERSION, "run": run, **root}, indent=2) + "\n"


def config_ini(root: dict[str, Any]) -> str:
    return "\n".join(_sections({**root, "format_version": FORMAT_VERSION}))


def _sections(entry: dict[str, Any]) -> Iterator[str]:
    items = [item for value in entry.values() for item in (value if isinstance(value, list) else [value])]
    children = [item for item in items if isinstance(item, dict) and "path" in item]
    lines = [f"[{entry['path']}]", f"type={entry['type']}"]
    if children:
        lines.append(f"children={' '.join(child['name'] for child in children)}")
    names = {child["name"] for child in children}
    for key, value in entry.items():
        if key not in ("type", "name", "path") and key not in names and not _lists_children(value):
            lines.append(f"{key}={_ini_value(value)}")
    yield "\n".join(lines) + "\n"
    for child in children:
        yield from _sections(child)


def _lists_children(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _ini_value(value: Any) -> str:
    if isinstance(value, dict):
        return _ini_value(value["peer"])
    if isinstance(value, list):
        return " ".join(map(_ini_value, value))
    if isinstance(value, str) and value.isprintable():
        return value
    return "" if value is None else json.dumps(value)


def config_dot(root: SimObject) -> str:
    """For Graphviz: an object with ports is a box, inside a frame if it has such children, and a wire is an arrow."""
    lines = ["digraph config {", "  rankdir=LR; node [shape=box, style=rounded]; edge [fontsize=10];"]
    lines += (line for child in root.children() for line in _dot_objects(child, "  "))
    for port in (port for member in root.descendants() for port in member.ports()):
        for peer in port.connections if port.declaration.role in ("request", "network") else ():
            ends = f'"{port.owner.path()}" -> "{peer.port.owner.path()}"'
            both = ", dir=both" * (port.declaration.role == "network")
            own, theirs = port.declaration.name, peer.port.declaration.name
            lines.append(f'  {ends} [label="{theirs if both else own}", tooltip="{own} - {theirs}"{both}];')
    return "\n".join([*lines, "}", ""])


def _dot_objects(member: SimObject, indent: str) -> Iterator[str]:
    label = json.dumps(f"{member._name}\n{type(member).__name__}", ensure_ascii=False)
    inner = [line for child in member.children() for line in _dot_objects(child, indent + "  ")]
    box = [f'{indent}"{member.path()}" [label={label}];']
    if not inner:
        yield from box if member._ports or not member.parameter_only or member._component else ()
        return
    yield f'{indent}subgraph "cluster_{member.path()}" {{ label="{member.path()}"; color=gray;'
    yield from [*(["  " + box[0]] if member._ports else []), *inner, f"{indent}}}"]
