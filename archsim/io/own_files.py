"""archsim's own files: where they are, and digests that tell whether they have changed."""

from functools import cache
from importlib import import_module
from pathlib import Path

from archsim.core.version import VERSION
from archsim.io.reading import digest, file_digest

_PACKAGES = ("archsim", "archsim.configs", "archsim.workload_library")
_SHOWN_DIGITS = 12


def folder_of(package: str) -> Path:
    """Returns the folder of one of archsim's packages. In an editable install, two lie outside that of `archsim`."""
    return Path(import_module(package).__path__[0])


def own_folders() -> list[Path]:
    """Returns the folders of archsim's modules, config scripts and workload files."""
    return [folder_of(package) for package in _PACKAGES]


def code_digest() -> str:
    """Returns archsim's release with a digest of its files, since editing a model does not change the release."""
    return f"{VERSION} ({_digest_of_own_files('.py', '.yaml', '.so')})"


def source_digest() -> str:
    """Returns the like of `code_digest` without the compiled files, which differ between hosts with one archsim."""
    return f"{VERSION} ({_digest_of_own_files('.py', '.yaml')})"


def is_own(path: str | Path) -> bool:
    """Returns whether a file comes with archsim."""
    return any(Path(path).resolve().is_relative_to(folder.resolve()) for folder in own_folders())


@cache
def _digest_of_own_files(*suffixes: str) -> str:
    files = {path for folder in own_folders() for path in folder.rglob("*") if path.suffix in suffixes}
    return digest(sorted(file_digest(path) or "" for path in files))[:_SHOWN_DIGITS]
