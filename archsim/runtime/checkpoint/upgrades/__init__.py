"""Turns a checkpoint of any released version into one of the present version.

To change what a checkpoint holds, raise manifest.VERSION and append an upgrader from the version before. An upgrader
changes the manifest and the arrays in place. It spells out the old names that it needs, and imports no model.
"""

from collections.abc import Callable
from typing import NamedTuple

from archsim.runtime.checkpoint.manifest import VERSION, Arrays, Json
from archsim.runtime.checkpoint.upgrades.engine_owner import move_engine_to_cluster
from archsim.runtime.checkpoint.upgrades.names import key_by_name
from archsim.runtime.checkpoint.upgrades.thread_time import warn_of_parents_waits


class Upgrader(NamedTuple):
    """One step towards the present version."""

    last_version: int  # The last version that needs it.
    apply: Callable[[Json, Arrays], None]


UPGRADERS = (
    Upgrader(1, key_by_name),
    Upgrader(1, move_engine_to_cluster),
    Upgrader(1, warn_of_parents_waits),
)


def upgrade(manifest: Json, arrays: Arrays) -> None:
    """Applies, in order, the upgraders that a checkpoint's version needs."""
    for upgrader in UPGRADERS:
        if manifest["version"] <= upgrader.last_version:
            upgrader.apply(manifest, arrays)
    manifest["version"] = VERSION
