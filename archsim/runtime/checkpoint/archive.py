"""A checkpoint on disk: one zip archive of a JSON manifest and .npy arrays, ending in a digest of all before it."""

import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from archsim.core.errors import InputError
from archsim.io.guard import CHECKPOINT
from archsim.io.staging import new_file
from archsim.runtime.checkpoint.manifest import VERSION, Checkpoint
from archsim.runtime.checkpoint.upgrades import upgrade

NAME = "checkpoint.zip"
_MANIFEST = "manifest.json"
_DIGEST_BYTES = 64  # SHA-256 in hex, as the archive's comment.
_CHUNK_BYTES = 2**20


def file_in(folder: str | Path) -> Path:
    """Returns the path of the checkpoint in a folder. The file itself may be given in place of the folder."""
    return Path(folder) if Path(folder).is_file() else Path(folder) / NAME


def write(folder: str | Path, checkpoint: Checkpoint) -> None:
    """Writes a checkpoint. It takes an older one's place in one rename, once it is whole and on the disk."""
    with new_file(Path(folder) / NAME, CHECKPOINT) as staged, staged.open("w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = bytes(_DIGEST_BYTES)
            text = json.dumps({"format": "archsim-checkpoint", **checkpoint.manifest})
            archive.writestr(zipfile.ZipInfo(_MANIFEST), text, zipfile.ZIP_DEFLATED)
            for key, array in checkpoint.arrays.items():
                with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        digest = _digest_up_to_comment(file)
        file.seek(-_DIGEST_BYTES, os.SEEK_END)
        file.write(digest)


def read(folder: str | Path) -> Checkpoint:
    """Returns a checkpoint of any released version as one of the present version, or raises InputError."""
    path = file_in(folder)
    try:
        with path.open("rb") as file:
            if _digest_up_to_comment(file) != file.read():
                raise InputError(path, None, "the checkpoint is cut off or damaged, or is not one")
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read(_MANIFEST))
                if manifest["version"] not in range(1, VERSION + 1):
                    cause = f"this release reads versions 1 to {VERSION} of checkpoints, not {manifest['version']}"
                    raise InputError(path, None, cause)
                arrays = {
                    name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                    for name in archive.namelist()
                    if name != _MANIFEST
                }
        upgrade(manifest, arrays)
    except OSError as error:
        raise InputError(path, None, f"there is no checkpoint to read: {error.strerror}") from None
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise InputError(path, None, "this is not a checkpoint that archsim wrote") from None
    return Checkpoint(manifest, arrays)


def _digest_up_to_comment(file: IO[bytes]) -> bytes:
    """Returns the digest of all but the archive's comment, and leaves the file's position at that comment."""
    bytes_left = file.seek(0, os.SEEK_END) - _DIGEST_BYTES
    digest = hashlib.sha256()
    file.seek(0)
    while bytes_left > 0 and (chunk := file.read(min(bytes_left, _CHUNK_BYTES))):
        digest.update(chunk)
        bytes_left -= len(chunk)
    return digest.hexdigest().encode()
