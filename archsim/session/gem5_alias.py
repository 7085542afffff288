"""Lets a script that the `archsim` command runs import archsim.gem5 as `m5`. Nothing is installed under that name."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType

from archsim.core.errors import ConfigError

_GEM5S_MAIN = "__m5_main__"
_NO_LIBRARY = "archsim cannot honour gem5's standard library; build the memory system from m5.objects"


class _NoSuchModule(ConfigError, ModuleNotFoundError):
    """The error for one of gem5's modules that archsim lacks."""


class _MainName(str):
    """The name `__main__`, for a script that compares its name with the one that gem5 gives it."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other in ("__main__", _GEM5S_MAIN)

    def __ne__(self, other: object) -> bool:
        return not self == other


def run_as_main(code: CodeType, namespace: dict[str, object]) -> None:
    """Runs a script's code. If it asks whether its name is gem5's `__m5_main__`, the answer is yes."""
    if _GEM5S_MAIN in repr(code.co_consts):
        namespace["__name__"] = _MainName("__main__")
    exec(code, namespace)


class _Alias:
    """A finder and a loader of the module `m5`."""

    def __init__(self, outdir: Path, on_import: Callable[[], None]) -> None:
        self._outdir = outdir
        self._on_import = on_import

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Finds `m5`, and refuses those of gem5's modules that archsim lacks."""
        if name == "m5":
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        if name.startswith("m5."):
            raise _NoSuchModule(f"archsim's m5 has no module '{name}'")
        if name == "gem5" and not getattr(PathFinder.find_spec(name), "origin", None):  # It is no module of the user's.
            raise _NoSuchModule(_NO_LIBRARY)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to Python to make the module that `exec_module` replaces."""

    def exec_module(self, module: ModuleType) -> None:
        """Puts archsim.gem5 and its modules in the place of `m5` and its modules."""
        import archsim.gem5 as gem5

        gem5.options.outdir = str(self._outdir)
        sys.modules.update({"m5": gem5, **gem5.submodules()})
        self._on_import()


@contextmanager
def m5_importable(outdir: Path, on_import: Callable[[], None]) -> Iterator[None]:
    """Makes `import m5` work within the block. `on_import` is called when a script first does that."""
    alias = _Alias(outdir, on_import)
    sys.meta_path.insert(0, alias)
    try:
        yield
    finally:
        sys.meta_path.remove(alias)
        for name in [name for name in sys.modules if name.partition(".")[0] == "m5"]:
            del sys.modules[name]
