"""Finds all that is wrong with a tree of SimObjects and can be seen without building it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from archsim.config.registry import is_abstract
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError

MAX_LISTED = 40


def check_tree(objects: list[SimObject]) -> None:
    """Raises one ConfigError for all open ports, missing values and clashing paths, and then validates each object."""
    members = set(objects)
    paths = Counter(member.path() for member in objects)
    problems = [f"two objects have the path {path}" for path, count in paths.items() if count > 1]
    for member in objects:
        problems += [problem for port in member.ports() for problem in port.problems(members)]
        problems += _parameter_problems(member, members)
        if is_abstract(type(member)):
            problems.append(f"{member.path()} is a {type(member).__name__}, which is only a base for other classes")
    if len(problems) == 1:
        raise ConfigError(problems[0])
    if problems:
        lines = [f"the configuration has {len(problems)} problems:", *problems[:MAX_LISTED]]
        if len(problems) > MAX_LISTED:
            lines.append(f"and {len(problems) - MAX_LISTED} more")
        raise ConfigError("\n  ".join(lines))
    for member in objects:
        member.validate()


def _parameter_problems(member: SimObject, members: set[SimObject]) -> Iterator[str]:
    for name in member._parameters:
        try:
            value = getattr(member, name)
        except ConfigError as error:
            yield str(error)
            continue
        for item in value if isinstance(value, tuple) else [value]:
            if isinstance(item, SimObject) and item not in members:
                yield f"{member.path()}.{name} is a {type(item).__name__} that is not in the tree"
