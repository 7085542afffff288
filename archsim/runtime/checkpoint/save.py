"""Saves a simulation as it stands."""

from __future__ import annotations

from pathlib import Path

from archsim.core.errors import ConfigError
from archsim.core.version import VERSION as RELEASE
from archsim.runtime.assembly import Assembly
from archsim.runtime.checkpoint import archive, state
from archsim.runtime.checkpoint.carried import Carrier, software_digest
from archsim.runtime.checkpoint.codec import Encoder
from archsim.runtime.checkpoint.manifest import EVENTS, VERSION, Arrays, Checkpoint, Manifest
from archsim.runtime.checkpoint.structure import describe_structure, describe_timing
from archsim.runtime.undeclared import fingerprints


def save_checkpoint(assembly: Assembly, folder: str | Path) -> None:
    """Writes a checkpoint into a folder. Raises ConfigError if it would lose some of a model's state."""
    _require_declared_state(assembly)
    arrays: Arrays = {EVENTS: assembly.queue.pending()}
    encoder = Encoder(arrays)
    objects = {member.path(): state.capture(member, encoder) for member in assembly.objects}
    for member in assembly.objects:
        if isinstance(member, Carrier) and (cargo := member.cargo()):
            # With an Encoder of its own, the cargo need be decoded only when it is wanted.
            objects[member.path()]["carried"] = Encoder(arrays).encode(cargo, f"{member.path()}/carried")
    manifest = Manifest(
        version=VERSION,
        archsim=RELEASE,
        software=assembly.carried_from or software_digest(),
        users_code=assembly.record.users_code_digest(),
        tick=assembly.now,
        finished=assembly.finished,
        exits=assembly.exits,
        period=assembly.period,
        activities=[member.path() for member in assembly.objects if member in assembly.activities],
        structure=describe_structure(assembly),
        timing=describe_timing(assembly.objects),
        retimed_at=assembly.retimed_at,
        handlers={str(number): name for name, number in assembly.handlers().items()},
        objects=objects,
        caveats=assembly.caveats,
        statistics=assembly.recorder.capture(),
    )
    archive.write(folder, Checkpoint(manifest, arrays))


def _require_declared_state(assembly: Assembly) -> None:
    for member in assembly.objects:
        at_start = assembly.fingerprints[member]
        for name, fingerprint in fingerprints(member).items():
            if fingerprint != at_start.get(name):
                raise ConfigError(f"{member.path()}.{name} has changed, so list it in {type(member).__name__}.state")
