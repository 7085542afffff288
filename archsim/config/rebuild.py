"""Builds a tree again from its description in config.json."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from archsim.config.ports import Connection
from archsim.config.proxy import Proxy
from archsim.config.simobject import SimObject
from archsim.config.system import Root
from archsim.core.errors import ConfigError

Entry = dict[str, Any]
_ABOUT = ("type", "name", "path")
_ABOUT_THE_FILE = ("format", "version", "run")


def rebuild(tree: Entry, make: Callable[[Entry], SimObject], moved: Mapping[str, str]) -> Root:
    """`make` returns a new object of an entry's class. `moved` says where the input files are now."""
    root = Root()
    pairs = list(_build(root, {key: value for key, value in tree.items() if key not in _ABOUT_THE_FILE}, make))
    by_path = {member.path(): member for member, _ in pairs}
    for member, settings in pairs:
        for name, value in settings.items():
            parameter = member._parameters.get(name)
            if name in member._ports:
                peers = value["peer"] if isinstance(value["peer"], list) else [value["peer"]]
                member._connections[name] = [_connection(peer, by_path) for peer in peers]
            elif parameter and parameter.type.holds and value is not None:
                setattr(member, name, [by_path[path] for path in value] if parameter.vector else by_path[value])
            else:
                setattr(member, name, moved.get(value, value) if parameter and parameter.type.is_path else value)
    for member, _ in pairs:
        _inherit_again(member)
    return root


def _inherit_again(member: SimObject) -> None:
    """config.json has resolved values. Where a proxy gives the same, it is put back, for -P to act through."""
    for name, parameter in member._parameters.items():
        if isinstance(parameter.default, Proxy):
            recorded = member._values[name]
            member._values[name] = parameter.default
            with suppress(ConfigError):
                if getattr(member, name) == recorded:
                    continue
            member._values[name] = recorded


def _build(member: SimObject, entry: Entry, make: Callable[[Entry], SimObject]) -> Iterator[tuple[SimObject, Entry]]:
    """Makes the children. Yields each object with what is still to be set, once all exist."""
    settings: Entry = {}
    yield member, settings
    for name, value in entry.items():
        parts = value if isinstance(value, list) else [value]
        if parts and all(isinstance(part, dict) and "path" in part for part in parts):
            children = [make(part) for part in parts]
            setattr(member, name, children if isinstance(value, list) else children[0])
            for child, part in zip(children, parts, strict=True):
                yield from _build(child, part, make)
        elif name not in _ABOUT:
            settings[name] = value


def _connection(peer: str, by_path: Mapping[str, SimObject]) -> Connection:
    path, _, port = peer.rpartition(".")
    name, _, index = port.rstrip("]").partition("[")
    return Connection(getattr(by_path[path], name), int(index or 0))
