"""A checkpoint on disk: one zip archive of a JSON manifest and .npy arrays, ending in a digest of all before."""

import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from archsim.core.errors import InputError
from archsim.io.guard import CHECKPOINT
from archsim.io.staging import new_file
from archsim.runtime.checkpoint.codec import Arrays

NAME = "checkpoint.zip"
VERSION = 1
_DIGEST_BYTES = 64  # SHA-256 in hex, as the archive's comment.


def file_in(folder: str | Path) -> Path:
    return Path(folder) if Path(folder).is_file() else Path(folder) / NAME


def write(folder: str | Path, manifest: dict[str, Any], arrays: Arrays) -> None:
    """The new file takes the old one's place in one rename, once it is whole and on the disk."""
    with new_file(Path(folder) / NAME, CHECKPOINT) as staged, staged.open("w+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = bytes(_DIGEST_BYTES)
            text = json.dumps({"format": "archsim-checkpoint", "version": VERSION, **manifest})
            archive.writestr(zipfile.ZipInfo("manifest.json"), text, zipfile.ZIP_DEFLATED)
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        digest = _digest(file)
        file.seek(-_DIGEST_BYTES, os.SEEK_END)
        file.write(digest)


def read(folder: str | Path) -> tuple[dict[str, Any], Arrays]:
    path = file_in(folder)
    try:
        with path.open("rb") as file:
            if _digest(file) != file.read():
                raise InputError(path, None, "the checkpoint is cut off or damaged, or is not one")
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read("manifest.json"))
                if manifest["version"] != VERSION:
                    raise InputError(path, None, f"this release reads version {VERSION}, not {manifest['version']}")
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                return manifest, {n[:-4]: np.lib.format.read_array(archive.open(n), allow_pickle=False) for n in names}
    except OSError as error:
        raise InputError(path, None, f"there is no checkpoint to read: {error.strerror}") from None
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise InputError(path, None, "this is not a checkpoint that archsim wrote") from None


def _digest(file: IO[bytes]) -> bytes:
    """Of all but the file's last bytes, at which it leaves the file."""
    left, digest = file.seek(0, os.SEEK_END) - _DIGEST_BYTES, hashlib.sha256()
    file.seek(0)
    while left > 0 and (chunk := file.read(min(left, 2**20))):
        digest.update(chunk)
        left -= len(chunk)
    return digest.hexdigest().encode()
