"""The program or the task graph that a checkpoint carries.

A thread's state is a position in its program, and a task's state is a row of its graph. So a checkpoint is of use
only with the program or graph that it was saved with. A later release may build another from the same configuration,
if only because a kernel was reworded. The object is then offered the old one, and runs that instead.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import importlib.resources
import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

from archsim.runtime.checkpoint.manifest import Json

Parts: TypeAlias = dict[str, Json]  # Plain data and arrays, by name.


@dataclass
class Offer:
    """What a checkpoint carries for one object. It is offered only if other software wrote the checkpoint."""

    digests: Mapping[str, str]  # What the object's `derived_structure` returned then.
    same_timing: bool  # Whether all timing parameters are as they were.
    read: Callable[[], Parts]  # Returns what the object's `parts_to_carry` returned then.
    taken: str | None = None

    def differs_from(self, digests: Mapping[str, str]) -> bool:
        """Returns whether any of these digests, of what the object has just built, was another then."""
        return any(self.digests.get(name) != digest for name, digest in digests.items())

    def take(self, what: str) -> None:
        """Notes that the object runs what was carried. `what` names it for the user, as in "program"."""
        self.taken = what


class Carrier:
    """A base of the SimObjects whose program or task graph goes into their checkpoints."""

    _offer: Offer | None = None  # A restore sets this for the length of `create`.

    def parts_to_carry(self) -> Parts | None:
        """Returns what `create` has built, or None if there is nothing to carry."""
        raise NotImplementedError


@cache
def software_digest() -> str:
    """Returns a digest of archsim's own files, and of the versions of what it builds programs and graphs with.

    If this is unchanged and a program differs from the checkpoint's, the user has changed that program.
    """
    versions = [platform.platform(), platform.python_version(), *map(importlib.metadata.version, ("numpy", "networkx"))]
    digest = hashlib.sha256(repr(versions).encode())
    for package in ("archsim", "archsim.workload_library"):
        folder = Path(str(importlib.resources.files(package)))
        for path in sorted(folder.rglob("*")):
            if path.suffix in (".py", ".so", ".yaml"):
                digest.update(path.read_bytes())
    return digest.hexdigest()
