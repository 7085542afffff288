"""Captures all that a run has changed in an object, and puts it back. It knows no model."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import cast

from archsim.config.simobject import SimObject
from archsim.core.arrays import AnyArray, Rows
from archsim.core.errors import ConfigError
from archsim.core.table import Table
from archsim.runtime.checkpoint.codec import Encoder
from archsim.runtime.checkpoint.manifest import Arrays, SavedObject
from archsim.runtime.undeclared import declared_state


def capture(member: SimObject, encoder: Encoder) -> SavedObject:
    """Returns one object's state. Its arrays go into the encoder's, under the keys that the result holds."""
    path = member.path()
    saved = SavedObject(arrays={}, counters=[], attributes={})
    for name, array in _arrays(member).items():
        saved["arrays"][name] = f"{path}/{name}"
        encoder.arrays[f"{path}/{name}"] = array
    for table in _counter_tables(member):
        key = f"{path}/counters from {_fields(table.array)[0]}"
        saved["counters"].append(key)
        encoder.arrays[key] = table.array
    for name in declared_state(member):
        try:
            saved["attributes"][name] = encoder.encode(getattr(member, name), f"{path}/{name}")
        except (TypeError, AttributeError) as error:
            raise ConfigError(f"{path}.{name} cannot be saved in a checkpoint: {error}") from None
    return saved


def has_state(member: SimObject) -> bool:
    """Returns whether a checkpoint would hold anything for this object."""
    return bool(_arrays(member) or _counter_tables(member) or declared_state(member))


def only_tables(saved: SavedObject, names: Collection[str]) -> SavedObject:
    """Returns an object's saved state, cut down to these tables."""
    arrays = {name: key for name, key in saved["arrays"].items() if name in names}
    return SavedObject(arrays=arrays, counters=[], attributes={})


def misfits(member: SimObject, saved: SavedObject, arrays: Arrays) -> Iterator[str]:
    """Yields a sentence for each saved array, field, counter or attribute that has no place in the object.

    What the object has beyond them is newer than the checkpoint, and keeps the value that it starts with.
    """
    targets = _arrays(member)
    growable = {name for name, table in _state_tables(member).items() if table.growable}
    for name, source in _saved_arrays(member, saved, arrays).items():
        if name not in targets or (name not in growable and targets[name].shape != source.shape):
            yield f"{member} has no '{name}' of the shape {source.shape}"
        else:
            yield from (f"{member} has no field '{field}' in '{name}'" for field in _lacking(source, targets[name]))
    counters = _counters(member)
    for name, source in _saved_counters(saved, arrays).items():
        if name not in counters or counters[name].shape != source.shape:
            yield f"{member} has no counter '{name}' of the shape {source.shape}"
    for name in saved["attributes"]:
        if name not in declared_state(member):
            yield f"{member} does not list '{name}' in its state"


def put_back(member: SimObject, saved: SavedObject, arrays: Arrays) -> None:
    """Gives an object its saved state, which must have no misfits and have its attributes decoded."""
    sources = _saved_arrays(member, saved, arrays)
    for name, table in _state_tables(member).items():
        if table.growable and name in sources:
            table.resize(len(sources[name]))
    targets = _arrays(member)
    for name, source in sources.items():
        _copy_by_field(source, targets[name])
    counters = _counters(member)
    for name, source in _saved_counters(saved, arrays).items():
        counters[name][...] = source
    for name, value in saved["attributes"].items():
        setattr(member, name, value)


def _state_tables(member: SimObject) -> dict[str, Table]:
    return member._component.state if member._component else {}


def _counter_tables(member: SimObject) -> list[Table]:
    return member._component.counters if member._component else []


def _arrays(member: SimObject) -> Arrays:
    """Returns the object's tables and other arrays, by name."""
    return {name: table.array for name, table in _state_tables(member).items()} | dict(member.state_arrays())


def _counters(member: SimObject) -> Arrays:
    """Returns a view of each of the object's counters, by name, whichever table it is in."""
    return {field: table.array[field] for table in _counter_tables(member) for field in _fields(table.array)}


def _saved_arrays(member: SimObject, saved: SavedObject, arrays: Arrays) -> Arrays:
    keys = dict(saved["arrays"])
    if "unnamed_arrays" in saved:
        keys.update(zip(member.state_arrays(), saved["unnamed_arrays"], strict=False))
    return {name: arrays[key] for name, key in keys.items()}


def _saved_counters(saved: SavedObject, arrays: Arrays) -> Arrays:
    return {field: _column(arrays[key], field) for key in saved["counters"] for field in _fields(arrays[key])}


def _fields(array: AnyArray) -> tuple[str, ...]:
    return array.dtype.names or ()


def _column(array: AnyArray, field: str) -> AnyArray:
    """Returns a view of one field of a table."""
    return cast(Rows, array)[field]


def _lacking(source: AnyArray, target: AnyArray) -> Iterator[str]:
    """Yields the fields of the source, nested ones too, for which the target has no field of that name and shape."""
    for field in _fields(source):
        if field not in _fields(target) or _column(source, field).shape[1:] != _column(target, field).shape[1:]:
            yield field
        else:
            yield from (f"{field}.{inner}" for inner in _lacking(_column(source, field), _column(target, field)))


def _copy_by_field(source: AnyArray, target: AnyArray) -> None:
    """Copies each field, nested ones too, to the field of the same name. numpy itself would go by position."""
    if not _fields(source):
        target[...] = source
    for field in _fields(source):
        _copy_by_field(_column(source, field), _column(target, field))
