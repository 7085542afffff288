"""What a point's result depends on: the files that it reads, and archsim's own code."""

from __future__ import annotations

import importlib.util
import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from archsim.core.version import VERSION
from archsim.io.reading import digest, file_digest

_PACKAGES = ("archsim", "archsim.configs", "archsim.workload_library")
_SYSTEM = ("/proc", "/sys", "/dev", sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))
_INSTALLED = ("site-packages", "dist-packages", ".dist-info", ".egg-info")


def _own_folders() -> list[Path]:
    return [Path(str(resources.files(package))) for package in _PACKAGES]


def code_digest(*suffixes: str) -> str:
    """The release, and its files: someone who edits a model does not change the release's number."""
    return f"{VERSION} ({_files_digest(suffixes)[:12]})"


@cache
def _files_digest(suffixes: tuple[str, ...]) -> str:
    files = {path for folder in _own_folders() for path in folder.rglob("*") if path.suffix in suffixes}
    return digest(sorted(file_digest(path) or "" for path in files))


def source_digest() -> str:
    """It leaves out compiled files, which differ between hosts that have the same archsim."""
    return code_digest(".py", ".yaml")


def input_name(path: str | Path, home: Path) -> str:
    """Relative if it can be, so that a project's folder can move."""
    whole = Path(path).absolute()
    return str(whole.relative_to(home) if whole.is_relative_to(home) else whole)


class Reads:
    """Notes the user's files that this process opens from now on, whichever code opens them. It cannot be undone."""

    def __init__(self, outdir: Path, *, hashing: bool) -> None:
        self.files: dict[str, str] = {}  # With the SHA-256 that each had when first opened, if `hashing`.
        self._hashing = hashing
        self._home = Path.cwd()
        self._ignored = [*map(Path, _SYSTEM), *_own_folders(), outdir.absolute()]
        self._seen: set[Path] = set()
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path = Path(os.fsdecode(arguments[0])).absolute()
        if path.suffix == ".pyc":
            with suppress(ValueError):
                path = Path(importlib.util.source_from_cache(str(path)))
        if path in self._seen:
            return
        self._seen.add(path)
        if arguments[2] & (os.O_WRONLY | os.O_CREAT) or any(part.endswith(_INSTALLED) for part in path.parts):
            return
        if not any(map(Path(os.path.normpath(path)).is_relative_to, self._ignored)) and os.path.isfile(path):  # noqa: PTH113 (it never raises)
            self.files[input_name(path, self._home)] = (self._hashing and file_digest(path)) or ""
