"""Finds other packages' objects, machines and workloads through their entry points.

A plugin is imported only when it is named or listed, so a broken one cannot stop a run that does not use it.
"""

from __future__ import annotations

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from archsim.core.errors import UserError


class BrokenPlugin(UserError):
    """A plugin cannot be loaded."""


def offered(noun: str) -> dict[str, EntryPoint]:
    """The entry points of the group `archsim.objects`, `archsim.machines` or `archsim.workloads`."""
    return {entry.name: entry for entry in entry_points(group=f"archsim.{noun}s")}


def load(entry: EntryPoint, base: type, *others: type) -> Any:
    """A subclass of `base`, or an instance of one of `others`."""
    who = f"the plugin '{entry.name}'{f' of {entry.dist.name}' if entry.dist else ''}"
    try:
        found = entry.load()
    except (Exception, SystemExit) as error:
        raise BrokenPlugin(f"{who} cannot be loaded: {type(error).__name__}: {error}") from None
    if not (isinstance(found, others) or (isinstance(found, type) and issubclass(found, base))):
        raise BrokenPlugin(f"{who} cannot be loaded: {entry.value} is not a {base.__name__} class")
    return found
