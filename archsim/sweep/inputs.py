"""What a point's result depends on, besides archsim itself: the files that it reads."""

from __future__ import annotations

import hashlib
import importlib.util
import io
import os
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from archsim.io.own_files import own_folders
from archsim.io.reading import CHUNK_BYTES

Digests: TypeAlias = dict[str, str]  # Each file's name, with the SHA-256 of its content.

_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))
_INSTALLED_FOLDER_ENDINGS = ("site-packages", "dist-packages", ".dist-info", ".egg-info")


def input_name(path: str | Path, working_folder: Path) -> str:
    """Returns the name by which a sweep knows a file. It is relative if it can be, so that a project can move."""
    absolute = Path(path).absolute()
    return str(absolute.relative_to(working_folder) if absolute.is_relative_to(working_folder) else absolute)


class OpenedFiles:
    """Notes each of the user's files that this process opens for reading from now on, whichever code opens it.

    It uses an audit hook, which cannot be removed, so it belongs in a process that ends with the point.
    """

    def __init__(self, outdir: Path, *, hashing: bool) -> None:
        self.digests: Digests = {}  # As each file was when first opened. Without `hashing`, the digests are empty.
        self._hashing = hashing
        self._working_folder = Path.cwd()
        self._ignored_folders = [*map(Path, _SYSTEM_FOLDERS), *own_folders(), outdir.absolute()]
        self._seen: set[Path] = set()
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, arguments: tuple[object, ...]) -> None:
        if event != "open":
            return
        name, _mode, flags = arguments
        if not isinstance(name, (str, bytes, os.PathLike)) or not isinstance(flags, int):
            return  # A file descriptor.
        path = Path(os.fsdecode(name)).absolute()
        if path.suffix == ".pyc":  # An import that finds cached bytecode never opens the source.
            with suppress(ValueError):
                path = Path(importlib.util.source_from_cache(str(path)))
        if path in self._seen:
            return
        self._seen.add(path)
        is_written = flags & (os.O_WRONLY | os.O_CREAT)
        if not is_written and self._is_the_users(path):
            self.digests[input_name(path, self._working_folder)] = _digest_of_opened(path) if self._hashing else ""

    def _is_the_users(self, path: Path) -> bool:
        if any(part.endswith(_INSTALLED_FOLDER_ENDINGS) for part in path.parts):
            return False
        normalized = Path(os.path.normpath(path))
        if any(normalized.is_relative_to(folder) for folder in self._ignored_folders):
            return False
        return os.path.isfile(path)  # noqa: PTH113 (it never raises)


def _digest_of_opened(path: Path) -> str:
    """Returns the SHA-256 of the very file at a path, or '' if it cannot be read.

    Unlike `open`, FileIO is not led to a worker's copies by overlay.py. So if some code has gone round the overlay
    and read another file of the same name, the digest shows it.
    """
    running = hashlib.sha256()
    try:
        with io.FileIO(path) as file:
            while chunk := file.read(CHUNK_BYTES):
                running.update(chunk)
    except OSError:
        return ""
    return running.hexdigest()
