"""Runs a user's Python file that defines a workload, or a part of one."""

import sys
import types
from pathlib import Path

from archsim.io.reading import compile_python


def run_as_module(path: Path) -> types.ModuleType:
    """Runs a Python file as a new module, which can import its neighbours as a script can."""
    module = types.ModuleType(f"archsim_workload_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # For annotations. A file of the same name replaces it.
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile_python(path), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module
