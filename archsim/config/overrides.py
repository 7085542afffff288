"""`-P path=value`: sets a parameter anywhere in the tree. The text is parsed, never executed."""

import re
from typing import Any

from archsim.config.simobject import SimObject
from archsim.config.system import Root
from archsim.core.errors import ConfigError, excerpt, suggestion

_STEP = re.compile(r"(\w+)(?:\[([-\d:, ]{1,200})\])?")


def apply_override(root: Root, assignment: str) -> None:
    """`system.nodelet[:].cores=2`. A list takes `[3]`, `[0,2]` or `[2:4]`, and means all of it without one."""
    path, equals, text = (part.strip() for part in assignment.partition("="))
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    try:
        if not equals:
            raise ConfigError("expected path=value, such as system.nodelet[:].cores=2")
        set_parameter(root, path, text)
    except ConfigError as error:
        raise ConfigError(f"-P {excerpt(assignment, 120)}: {error}") from None


def set_parameter(root: Root, path: str, value: Any) -> None:
    *steps, name = path.removeprefix("root.").split(".")
    targets: list[SimObject] = [root]
    for step in steps:
        targets = [child for target in targets for child in _select(target, step)]
    for target in targets:
        parameter = target._parameters.get(name)
        if parameter is None:
            raise ConfigError(f"{target.path()} has no parameter '{name}'{suggestion(name, target._parameters)}")
        cleared = isinstance(value, str) and value in ("", "None") and parameter.default is None
        setattr(target, name, None if cleared else value.clone() if isinstance(value, SimObject) else value)


def _select(parent: SimObject, step: str) -> list[SimObject]:
    match = _STEP.fullmatch(step)
    if not match:
        raise ConfigError(f"{excerpt(step)} is not a name, or a name with an index")
    name, index = match.groups()
    members: dict[str, Any] = {child._name: child for child in parent.children()} | parent._children
    if name not in members:
        raise ConfigError(f"{parent.path()} has no child '{name}'{suggestion(name, members)}")
    items = list(members[name]) if isinstance(members[name], tuple) else [members[name]]
    try:
        if index is None:
            return items
        if ":" not in index:
            return [items[int(part)] for part in index.split(",")]
        bounds = [int(part) if part.strip() else None for part in index.split(":")]
        if len(bounds) <= 3 and all(abs(b or 0) <= len(items) for b in bounds) and items[slice(*bounds)]:
            return items[slice(*bounds)]
    except (ValueError, IndexError):
        pass
    raise ConfigError(f"[{index}] does not fit {parent._prefix()}{name}, which runs from 0 to {len(items) - 1}")
