"""Saves a simulation, and restores it into one that is built alike but may be timed differently."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from archsim.config.parameter import Parameter
from archsim.config.ports import Connection
from archsim.config.simobject import SimObject
from archsim.core.errors import ConfigError, InputError, excerpt
from archsim.core.simulation import Simulation
from archsim.core.version import VERSION
from archsim.runtime.checkpoint import archive, state
from archsim.runtime.checkpoint.codec import Decoder, Encoder

if TYPE_CHECKING:
    from archsim.runtime.instance import Instance

MAX_LISTED = 10
# It rises with each correction that makes the same configuration build another program, task graph or layout.
# A checkpoint without it is of revision 1.
MODEL_REVISION = 2
WITHOUT_EFFECT_ON_TIME = ("trace_out", "max_threads")
Structure = dict[str, dict[str, Any]]


def save(instance: Instance, folder: str | Path) -> None:
    encoder = Encoder()
    arrays = encoder.arrays
    for member in instance.objects:
        before, now = instance.fingerprints[member], state.undeclared(member)
        for name in (name for name in now if now[name] != before.get(name)):
            raise ConfigError(f"{member.path()}.{name} has changed, so list it in {type(member).__name__}.state")
    handlers = _handlers(instance)
    arrays["events"] = instance.queue.pending()
    manifest = {
        "archsim": VERSION,
        "revision": MODEL_REVISION,
        "tick": instance.now,
        "finished": instance.finished,
        "period": instance.period,
        "activities": [member.path() for member in instance.objects if member in instance.activities],
        "structure": _structure(instance),
        "timing": _timing(instance),
        "retimed_at": instance.retimed_at,
        "handlers": {number: name for name, number in handlers.items()},
        "objects": {member.path(): state.capture(member, encoder) for member in instance.objects},
        "statistics": instance.recorder.capture(),
    }
    archive.write(folder, manifest, arrays)


class Restoration:
    """A checkpoint that has been read, and found whole, before the work of building its machine."""

    def __init__(self, folder: str | Path) -> None:
        self.path = archive.file_in(folder)
        self._manifest, self._arrays = archive.read(folder)
        self._outdated: list[str] = []  # What the models now build otherwise, from the same configuration.

    def check(self, instance: Instance, built: bool) -> None:
        """Before the objects are `built`, it compares the configuration; after, what they made of it too."""
        old = self._manifest["structure"]
        flexible = [member for member in instance.objects if member.cold_state is not None]
        added = [member for member in flexible if member.path() not in old]
        new = _structure(instance, built, added)
        self._cold = [
            m for m in flexible if m in added or any(_changes(_below(m, old), _below(m, new), m.descendants()))
        ]
        for member in self._cold:
            old, new = (_as_wires(member, structure, member in added) for structure in (old, new))
        changes = list(_changes(old, new, instance.objects))
        if built and self._manifest.get("revision", 1) < MODEL_REVISION:
            self._outdated = changes  # The configuration itself has passed the first check.
        elif changes:
            more = [f"and {len(changes) - MAX_LISTED} more"] if len(changes) > MAX_LISTED else []
            heading = "only timing may differ from the checkpoint's configuration, but"
            raise InputError(self.path, None, "\n  ".join([heading, *changes[:MAX_LISTED], *more]))

    def apply(self, instance: Instance) -> list[str]:
        """Takes the place of `startup`. Returns what the user should know."""
        if self._outdated:
            return [self._simulate_again(instance)]
        manifest, events, handlers = self._manifest, self._arrays["events"], _handlers(instance)
        decoder = Decoder(self._arrays)
        try:
            for saved in manifest["objects"].values():
                saved["attributes"] = {name: decoder.decode(value) for name, value in saved["attributes"].items()}
            cold = {part for member in self._cold for part in member.descendants()}
            for member in (member for member in instance.objects if member not in cold):
                state.put_back(member, manifest["objects"][member.path()], self._arrays)
                if member.path() in manifest["activities"]:
                    instance.begin(member)
            for member in (member for member in self._cold if member.path() in manifest["objects"]):
                saved = manifest["objects"][member.path()]["arrays"]
                kept = {name: saved[name] for name in member.cold_state or ()}
                state.put_back(member, {"arrays": kept, "attributes": {}}, self._arrays)
            used, positions = np.unique(events["handler"], return_inverse=True)
            events["handler"] = np.array([handlers[manifest["handlers"][str(n)]] for n in used], "u4")[positions]
        except (KeyError, ValueError) as error:
            raise InputError(self.path, None, f"the checkpoint does not fit these models: {error}") from None
        instance.queue.resume(manifest["tick"], events)
        instance.finished = manifest["finished"]
        instance.recorder.put_back(manifest["statistics"])
        instance.periodic_dump(manifest["period"])
        timing = _timing(instance)
        retimed = [name for name, value in manifest.get("timing", {}).items() if timing.get(name, value) != value]
        instance.retimed_at = instance.now if retimed else manifest.get("retimed_at")
        told: dict[str, list[SimObject]] = {}
        for member in self._cold:
            added = member.path() not in manifest["objects"]
            if member.start_cold(added):
                change = "was added" if added else "has changed"
                text = f"{change} since the checkpoint, so it starts cold, and all statistics start here"
                told.setdefault(text, []).append(member)
        started_anew = bool(told)
        if started_anew:  # Otherwise a ratio could have counters from two windows.
            instance.recorder.reset()
        for member in instance.objects:
            if note := member.restored():
                told.setdefault(note, []).append(member)
        notes = [f"{_some_of(members)} {text}" for text, members in told.items()]
        if instance.retimed_at == instance.now and not started_anew:
            cause = _some_of(retimed) if retimed else "the network's bandwidth"
            notes.append(
                f"{cause} has changed since the checkpoint, so times and rates that span tick {instance.now} "
                "mix the old timing and the new"
            )
        return notes

    def _simulate_again(self, instance: Instance) -> str:
        """Reaches the checkpoint's tick from tick 0, with the same windows. The saved dumps stay as they are."""
        manifest, statistics = self._manifest, self._manifest["statistics"]
        for member in instance.objects:
            member.startup()
        if statistics["reset"]:
            Simulation.simulate(instance, statistics["reset"])
            instance.recorder.reset()
        Simulation.simulate(instance, None if manifest["finished"] else manifest["tick"] - instance.now)
        instance.started, instance.last_exit = False, None
        instance.recorder.put_back_dumps(statistics)
        instance.periodic_dump(manifest["period"])
        return (
            f"the checkpoint is from before a correction, and {self._outdated[0]} now; "
            f"so the run was simulated again up to tick {instance.now}, with the timing that it has now"
        )


def _some_of(things: Sequence[object]) -> str:
    return f"{things[0]} (and {len(things) - 1} more)" if len(things) > 1 else str(things[0])


def _timing(instance: Instance) -> dict[str, Any]:
    """The parameters that a restore may change and that bear on times, by their paths."""
    return {
        f"{member.path()}.{name}": parameter.show(getattr(member, name))
        for member in instance.objects
        for name, parameter in member._parameters.items()
        if parameter.is_timing and name not in WITHOUT_EFFECT_ON_TIME
    }


def _handlers(instance: Instance) -> dict[str, int]:
    return {
        f"{member.path()}:{name}": number
        for member in instance.objects
        for name, number in (member._component.handlers.items() if member._component else ())
    }


def _structure(instance: Instance, built: bool = True, added: Sequence[SimObject] = ()) -> Structure:
    """For each object, all that a restore must find unchanged. Wires pass through the objects that were `added`."""
    return {
        member.path(): {
            "type": type(member).__name__,
            **{n: _value(instance, member, p) for n, p in member._parameters.items() if not p.is_timing},
            **{port.declaration.name: [str(_beyond(c, added)) for c in port.connections] for port in member.ports()},
            **({f"_{name}": digest for name, digest in member.derived_structure().items()} if built else {}),
        }
        for member in instance.objects
    }


def _beyond(connection: Connection, added: Sequence[SimObject]) -> Connection:
    for _ in added:  # Which bounds a circle.
        if connection.port.owner in added:
            (other,) = (port for port in connection.port.owner.ports() if port != connection.port)
            connection = other.connections[0]
    return connection


def _below(member: SimObject, structure: Structure) -> Structure:
    return {path: entry for path, entry in structure.items() if f"{path}.".startswith(f"{member.path()}.")}


def _as_wires(member: SimObject, structure: Structure, added: bool) -> Structure:
    """Without an object that starts cold, but for its type and its ports if it was there before."""
    below = _below(member, structure)
    rest = {path: entry for path, entry in structure.items() if path not in below}
    if not added:
        rest[member.path()] = {name: below[member.path()].get(name) for name in ("type", *member._ports)}
    return rest


def _value(instance: Instance, member: SimObject, parameter: Parameter[Any]) -> Any:
    value = getattr(member, parameter.name)
    if parameter.type.is_path and value in instance.inputs:
        return f"a file with the SHA-256 {instance.inputs[value]}"  # It may have moved.
    return parameter.type.structure(value) if parameter.type.structure else parameter.show(value)


def _changes(old: Structure, new: Structure, members: Iterable[SimObject]) -> Iterator[str]:
    yield from (f"{path} was removed" for path in old if path not in new and path.rpartition(".")[0] in ("", *new))
    yield from (f"{path} was added" for path in new if path not in old and path.rpartition(".")[0] in ("", *old))
    for member in (member for member in members if member.path() in old):
        before, after = old[member.path()], new[member.path()]
        for name in ["type"] if before["type"] != after["type"] else after:
            # A parameter that is newer than the checkpoint had its default then.
            parameter = member._parameters.get(name)
            if name not in before and parameter and member._values[name] == parameter.default:
                continue
            if name[0] == "_" and before.get(name) != after[name]:
                yield f"{member.path()} has another {name[1:]}"
            elif before.get(name) != after[name]:
                yield f"{member.path()}.{name} was {excerpt(before.get(name))} and is {excerpt(after[name])}"
