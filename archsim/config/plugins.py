"""Finds other packages' objects, machines and workloads through their entry points.

A plugin is imported only when it is named or listed, so a broken one cannot stop a run that does not use it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from archsim.core.errors import UserError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


class BrokenPlugin(UserError):
    """The error for a plugin that cannot be loaded."""


def offered(noun: str) -> dict[str, EntryPoint]:
    """Returns the installed plugins of one kind, by name. `noun` is "object", "machine" or "workload"."""
    from importlib.metadata import entry_points  # It is slow to import, and most runs name no plugin.

    return {entry.name: entry for entry in entry_points(group=f"archsim.{noun}s")}


def load(entry: EntryPoint, base: type, *others: type) -> Any:
    """Imports and returns what a plugin offers, which must be a subclass of `base` or an instance of `others`."""
    who = f"the plugin '{entry.name}'"
    if entry.dist:
        who += f" of {entry.dist.name}"
    try:
        found = entry.load()
    except (Exception, SystemExit) as error:
        raise BrokenPlugin(f"{who} cannot be loaded: {type(error).__name__}: {error}") from None
    if not (isinstance(found, others) or (isinstance(found, type) and issubclass(found, base))):
        raise BrokenPlugin(f"{who} cannot be loaded: {entry.value} is not a {base.__name__} class")
    return found
