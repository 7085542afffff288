"""What a checkpoint of the present version holds. Everything in it is found by name, never by position."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias, TypedDict

from archsim.core.arrays import AnyArray
from archsim.stats.recorder import SavedStatistics

VERSION = 2
EVENTS = "events"  # The array of the pending events.

Json: TypeAlias = Any
Arrays: TypeAlias = dict[str, AnyArray]
# For each object's path: its type, its structural parameters, its ports' peers, and the digests of what it has built.
Structure: TypeAlias = dict[str, dict[str, Json]]
DERIVED = "_"  # In a Structure, the name of a digest starts with this. A digest that is None is unknown.


class _State(TypedDict):
    arrays: dict[str, str]  # For each of its tables and other arrays, the key in the checkpoint's arrays.
    counters: list[str]  # The keys of its tables of counters. Each counter is a field, with a name of its own.
    attributes: dict[str, Json]  # Those that its class lists in `state`, as codec.py encodes them.


class SavedObject(_State, total=False):
    """The state of one SimObject."""

    carried: Json  # Its program or its task graph, as codec.py encodes it. See carried.py.
    unnamed_arrays: list[str]  # Only in an upgraded checkpoint: the keys of its `state_arrays`, in their order.


class _Manifest(TypedDict):
    version: int
    archsim: str  # The release that wrote it.
    software: str | None  # A digest of the code that built its programs and graphs, if that is known.
    users_code: str | None  # A digest of the user's files that define its objects' classes, if that is known.
    tick: int
    finished: bool
    period: int | None  # Of the dumps of statistics.
    activities: list[str]  # The objects whose work has not ended.
    structure: Structure
    timing: dict[str, Json]  # The timing parameters, by their paths.
    retimed_at: int | None  # The tick of the last restore under other timing.
    handlers: dict[str, str]  # For each handler's number in the events, "path:name".
    objects: dict[str, SavedObject]  # By path.
    caveats: list[str]  # What every run that goes on from this state must say.
    statistics: SavedStatistics


class Manifest(_Manifest, total=False):
    """All of a checkpoint but its arrays."""

    exits: list[str]  # The reasons of the exits that models have asked for, and that the script has not yet seen.


class Checkpoint(NamedTuple):
    """A checkpoint in memory."""

    manifest: Manifest
    arrays: Arrays
