"""`-P path=value`: sets a parameter anywhere in the tree. The text is parsed, never executed."""

import re
from collections.abc import Sequence

from archsim.config.simobject import SimObject
from archsim.config.system import Root
from archsim.core.errors import ConfigError, excerpt, suggestion

_STEP = re.compile(r"(\w+)(?:\[([-\d:, ]{1,200})\])?")  # A name, and perhaps an index in brackets.


def apply_override(root: Root, assignment: str) -> None:
    """Carries out one assignment, such as `system.nodelet[:].cores=2`.

    A list of children takes an index such as `[3]`, `[0,2]` or `[2:4]`. Without an index, all of them are meant.
    """
    path, equals, text = (part.strip() for part in assignment.partition("="))
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    try:
        if not equals:
            raise ConfigError("expected path=value, such as system.nodelet[:].cores=2")
        set_parameter(root, path, text)
    except ConfigError as error:
        raise ConfigError(f"-P {excerpt(assignment, 120)}: {error}") from None


def set_parameter(root: Root, path: str, value: object) -> None:
    """Sets the parameter at a dotted path, on every object that the path selects.

    The text "None", or no text, clears a parameter whose default is None.
    """
    *steps, name = path.removeprefix("root.").split(".")
    targets: list[SimObject] = [root]
    for step in steps:
        targets = [child for target in targets for child in _select(target, step)]
    for selected in targets:
        target = next((owner for owner in selected.flag_owners() if name in owner._parameters), selected)
        parameter = target._parameters.get(name)
        if parameter is None:
            raise ConfigError(f"{target.path()} has no parameter '{name}'{suggestion(name, target._parameters)}")
        if isinstance(value, str) and value in ("", "None") and parameter.default is None:
            setattr(target, name, None)
        elif isinstance(value, SimObject):
            setattr(target, name, value.clone())  # An object can have only one parent.
        else:
            setattr(target, name, value)


def _select(parent: SimObject, step: str) -> Sequence[SimObject]:
    """Returns the children that one step of a path selects, such as `nodelet[2:4]` or `nodelet3`."""
    match = _STEP.fullmatch(step)
    if not match:
        raise ConfigError(f"{excerpt(step)} is not a name, or a name with an index")
    name, index = match.groups()
    members = {child._name: child for child in parent.children()} | parent._children
    if name not in members:
        raise ConfigError(f"{parent.path()} has no child '{name}'{suggestion(name, members)}")
    member = members[name]
    items = member if isinstance(member, tuple) else (member,)
    selected = items if index is None else _indexed(items, index)
    if not selected:
        raise ConfigError(f"[{index}] does not fit {parent._prefix()}{name}, which runs from 0 to {len(items) - 1}")
    return selected


def _indexed(items: Sequence[SimObject], index: str) -> Sequence[SimObject]:
    """Returns the items at "3", "0,2" or "2:4". Returns none if the index is malformed or beyond the list."""
    try:
        if ":" not in index:
            return [items[int(part)] for part in index.split(",")]
        bounds = [int(part) if part.strip() else None for part in index.split(":")]
        if len(bounds) > 3 or any(abs(bound or 0) > len(items) for bound in bounds):
            return []
        return items[slice(*bounds)]
    except (ValueError, IndexError):
        return []
