"""Runs a user's Python file that defines a workload, or a part of one."""

import sys
import types
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from archsim.io.notices import notify
from archsim.io.reading import compile_python, file_digest


class _Neighbour(NamedTuple):
    """A module that such a file has imported from its own folder."""

    folder: str
    file: str | None  # None for a package that is only a folder.
    digest: str | None


# By the modules' names. Like `sys.modules`, this belongs to the process.
_neighbours: dict[str, _Neighbour] = {}


def run_as_module(path: Path) -> types.ModuleType:
    """Runs a Python file as a new module, which can import its neighbours as a script can."""
    module = types.ModuleType(f"archsim_workload_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # For annotations. A file of the same name replaces it.
    code = compile_python(path)
    # Python remembers where a relative folder was when it first searched it, whatever the working folder is later.
    folder = str(path.parent.absolute())
    _forget_outdated_neighbours(folder)
    _warn_of_hidden_neighbours(path, folder, code.co_names)
    already_imported = set(sys.modules)
    sys.path.insert(0, folder)
    try:
        exec(code, vars(module))
    finally:
        sys.path.remove(folder)
        _note_neighbours(folder, sys.modules.keys() - already_imported)
    return module


def _note_neighbours(folder: str, new_modules: set[str]) -> None:
    """Notes which of the modules that a file has just imported lie in its folder."""
    for name in new_modules:
        package = name.partition(".")[0]
        file = getattr(sys.modules[name], "__file__", None)
        is_users = package in new_modules or package in _neighbours  # archsim itself may lie in the folder too.
        if is_users and _has_module(folder, name) and (file is None or Path(file).is_relative_to(folder)):
            _neighbours[name] = _Neighbour(folder, file, file and file_digest(file))


def _has_module(folder: str, name: str) -> bool:
    """Returns whether a folder has a module, or the package that holds it."""
    return PathFinder.find_spec(name.partition(".")[0], [folder]) is not None


def _forget_outdated_neighbours(folder: str) -> None:
    """Has Python import the earlier files' neighbours anew, if one was edited or has a namesake in this folder.

    Otherwise, of two workloads that each have a `sizes.py` beside them, the second would run with the first's sizes.
    All are forgotten together, because they may have imported each other.
    """
    if any(_is_outdated(name, neighbour, folder) for name, neighbour in _neighbours.items()):
        for name in _neighbours:
            sys.modules.pop(name, None)
        _neighbours.clear()


def _is_outdated(name: str, neighbour: _Neighbour, folder: str) -> bool:
    if neighbour.folder != folder:
        return _has_module(folder, name)
    return neighbour.file is not None and file_digest(neighbour.file) != neighbour.digest


def _warn_of_hidden_neighbours(path: Path, folder: str, names: tuple[str, ...]) -> None:
    """Warns if the file names a neighbour, in whose place it will get a module that something else has imported."""
    for name in names:
        imported = getattr(sys.modules.get(name), "__file__", None)
        neighbour = Path(folder, f"{name}.py")
        if imported and neighbour.is_file() and neighbour.resolve() != Path(imported).resolve():
            notify(f"{path}: '{name}' is {imported}, which was imported before, and not {neighbour}; rename one")
