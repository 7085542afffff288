"""Runs a user's Python file that defines a workload, or a part of one."""

import sys
import types
from importlib.machinery import PathFinder
from pathlib import Path

from archsim.io.reading import compile_python

# The folder of each neighbour that such a file has imported. Like `sys.modules`, this belongs to the process.
_folder_of_neighbour: dict[str, str] = {}


def run_as_module(path: Path) -> types.ModuleType:
    """Runs a Python file as a new module, which can import its neighbours as a script can."""
    module = types.ModuleType(f"archsim_workload_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # For annotations. A file of the same name replaces it.
    # Python remembers where a relative folder was when it first searched it, whatever the working folder is later.
    folder = str(path.parent.absolute())
    _forget_namesakes(folder)
    already_imported = set(sys.modules)
    sys.path.insert(0, folder)
    try:
        exec(compile_python(path), vars(module))
    finally:
        sys.path.remove(folder)
        for name in sys.modules.keys() - already_imported:
            if _has_module(folder, name):
                _folder_of_neighbour[name] = folder
    return module


def _has_module(folder: str, name: str) -> bool:
    return "." not in name and PathFinder.find_spec(name, [folder]) is not None


def _forget_namesakes(folder: str) -> None:
    """Forgets each neighbour of an earlier file in another folder, if this folder has a module of the same name.

    Otherwise, of two workloads that each have a `sizes.py` beside them, the second would run with the first's sizes.
    """
    namesakes = {name for name, home in _folder_of_neighbour.items() if home != folder and _has_module(folder, name)}
    for name in list(sys.modules):
        if name.partition(".")[0] in namesakes:
            del sys.modules[name]
